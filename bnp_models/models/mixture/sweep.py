"""The mixture's list of moves, and where a chain starts."""

import math
from typing import NamedTuple

import numpy as np

from bnp_models.compiling import NO, YES, lean
from bnp_models.families.blocks import Blocks, add_rows, log_predictive
from bnp_models.moves.partitions.base_measure import Learned, update_base
from bnp_models.moves.partitions.collapsed_rows import reseat_at
from bnp_models.moves.partitions.rows import reassign_rows
from bnp_models.moves.partitions.split_merge import split_merge
from bnp_models.moves.partitions.state import (
    Clusters,
    count_occupied,
    count_sizes,
    draw_atoms,
    fill_missing,
    sum_rows,
)
from bnp_models.moves.partitions.urn import Learner, Urn, learn

MOST_STARTING_CLUSTERS = 30
SWEEPS_PER_SLOW_MOVE = 4  # On small tables two of the moves cost more than the rest do.


class Effort(NamedTuple):
    """How much of each move a sweep makes. It is fixed after tuning."""

    proposals: int  # To split or merge.
    reseat: int  # The address of `reseat_rows`, or 0 to leave it out.
    searching: bool  # Also try about one split a cluster, with no merge to balance it.


@lean
def sweep(
    rng: np.random.Generator,
    blocks: Blocks,
    clusters: Clusters,
    urn: Urn,
    learner: Learner,
    learned: Learned,
    turns: tuple[int, int],
    effort: Effort,
    counts: np.ndarray,
) -> None:
    """Make the sweeps that are numbered `range(*turns)`, from labels and atoms.

    The moves between `sum_rows` and `draw_atoms` have the atoms integrated out. That is exact
    because the atoms are redrawn before anything reads them again.
    """
    count_sizes(clusters)
    for done in range(turns[0], turns[1]):
        reassign_rows(rng, blocks, clusters, urn)
        fill_missing(rng, blocks, clusters)
        sum_rows(blocks, clusters)
        if effort.reseat and done % SWEEPS_PER_SLOW_MOVE == 0:
            reseat_at(effort.reseat, (rng, blocks, clusters, urn))
        split_merge(rng, blocks, clusters, urn, effort.proposals, counts, YES)
        if effort.searching and done == 0:
            split_merge(rng, blocks, clusters, urn, count_occupied(clusters.sizes) ** 2, counts, NO)
        learn(rng, learner, urn, len(clusters.z), count_occupied(clusters.sizes))
        if done % SWEEPS_PER_SLOW_MOVE == 0:
            update_base(rng, blocks, clusters, learned)
        draw_atoms(rng, blocks, clusters)


def disperse(rng: np.random.Generator, blocks: Blocks, clusters: Clusters, most: int) -> None:
    """Seat every row with the most alike of up to `most` random rows.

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


def settle(rng: np.random.Generator, blocks: Blocks, clusters: Clusters) -> None:
    """Draw atoms, and missing cells, that suit the starting labels."""
    count_sizes(clusters)
    for _ in range(10 if blocks.incomplete.any() or blocks.layout["reweigh"].any() else 1):
        sum_rows(blocks, clusters)
        draw_atoms(rng, blocks, clusters)
        fill_missing(rng, blocks, clusters)
