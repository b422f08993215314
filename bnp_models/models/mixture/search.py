"""Where a mixture's chain starts, and what tuning adds to a sweep. None of it is exact."""

import math

import numpy as np

from bnp_models._jit import compiled
from bnp_models._jit.vector_math import add_multiple
from bnp_models.moves.blocks import Blocks, add_rows, gather, log_marginal, log_predictive
from bnp_models.moves.draws import draw_pair, log_uniform
from bnp_models.moves.partitions.split_merge import can_split, new_work, try_split
from bnp_models.moves.partitions.state import Clusters, count_occupied
from bnp_models.moves.partitions.urn import Urn, weigh_merge

MOST_STARTING_CLUSTERS = 30


def disperse(rng: np.random.Generator, blocks: Blocks, clusters: Clusters, most: int) -> np.ndarray:
    """Seat every row with the most alike of up to `most` random rows, and return the labels.

    Chains then start with too few clusters and with too many, so that R-hat means something.
    """
    z = clusters.z
    most = min(most, len(z), MOST_STARTING_CLUSTERS)
    seeds = rng.choice(len(z), int(math.exp(rng.uniform(0, math.log(most + 1)))), replace=False)
    z[seeds] = np.arange(len(seeds))
    clusters.stats[:] = 0
    add_rows(blocks, seeds, z, clusters.stats)
    best, log_p = np.full(len(z), -np.inf), np.empty(len(z))
    for k in range(len(seeds)):
        for start in range(0, len(z), 4096):
            rows = slice(start, start + 4096)
            log_predictive(blocks, clusters.stats[k], blocks.x[:, rows].copy(), log_p[rows])
        z[log_p > best] = k
        np.maximum(best, log_p, out=best)
    return z


@compiled
def split_clusters(rng: np.random.Generator, blocks: Blocks, clusters: Clusters, urn: Urn) -> None:
    """Try about one split for each cluster, with no merges to balance them."""
    work, z = new_work(blocks, clusters), clusters.z
    if len(z) > 1:
        for _ in range(count_occupied(clusters.sizes) ** 2):
            i, j = draw_pair(rng, len(z))
            if z[i] == z[j]:
                threshold = log_uniform(rng)
                if can_split(clusters, urn):
                    try_split(rng, blocks, clusters, urn, i, j, threshold, work)


@compiled
def _log_allocation(blocks: Blocks, clusters: Clusters, first: int, second: int) -> float:
    """Return about how likely two clusters' rows are to be divided just as they are."""
    z, sizes, total = clusters.z, clusters.sizes, 0.0
    rows = np.flatnonzero((z == first) | (z == second))
    cells, log_p = np.empty((len(blocks.x), len(rows))), np.empty((2, len(rows)))
    gather(blocks, blocks.filled, rows, cells)
    log_predictive(blocks, clusters.stats[first], cells, log_p[0])
    log_predictive(blocks, clusters.stats[second], cells, log_p[1])
    for i, row in enumerate(rows):
        log_odds = log_p[1, i] - log_p[0, i] + math.log(sizes[second] / sizes[first])
        total -= np.logaddexp(0.0, log_odds if z[row] == first else -log_odds)
    return total


@compiled
def join_clusters(blocks: Blocks, clusters: Clusters, urn: Urn) -> None:
    """Merge each pair that is likelier as one cluster than as two, however those share its rows.

    On many rows an exact merge of two halves of one cluster is all but never accepted.
    """
    sizes, stats = clusters.sizes, clusters.stats
    for first in np.flatnonzero(sizes):
        for second in np.flatnonzero(sizes[:first]):
            both, count = stats[first] + stats[second], count_occupied(sizes)
            gain = log_marginal(blocks, both) - weigh_merge(urn, sizes, count, first, second)
            gain -= log_marginal(blocks, stats[first]) + log_marginal(blocks, stats[second])
            if gain > 0 and gain + _log_allocation(blocks, clusters, first, second) > 0:
                for row in np.flatnonzero(clusters.z == second):
                    clusters.z[row] = first
                add_multiple(stats[first], 1.0, stats[second])
                sizes[first], sizes[second] = sizes[first] + sizes[second], 0
