"""The mixture's list of moves, and where a chain starts."""

import math

import numpy as np

from bnp_models.compiling import lean
from bnp_models.families.blocks import Blocks, add_rows, log_predictive
from bnp_models.kernels.mixture.hyperparameters import Learned, update_base, update_concentration
from bnp_models.kernels.mixture.rows import reassign_rows
from bnp_models.kernels.mixture.split_merge import split_merge
from bnp_models.kernels.mixture.state import Clusters, count_sizes, draw_atoms, fill_missing, tally

MOST_STARTING_CLUSTERS = 30
SPLIT_MERGE_PROPOSALS = 2
SWEEPS_PER_BASE_UPDATE = 4  # On small tables the base measure costs more than the rows do.


@lean
def sweep(
    rng: np.random.Generator,
    blocks: Blocks,
    clusters: Clusters,
    concentration: float,
    discount: float,
    concentration_prior: np.ndarray,
    learned: Learned,
    n_sweeps: int,
) -> float:
    """Run every move `n_sweeps` times, from labels and atoms. Return the concentration.

    The moves between `tally` and `draw_atoms` have the atoms integrated out. That is exact
    because the atoms are redrawn before anything reads them again.
    """
    count_sizes(clusters)
    for done in range(n_sweeps):
        reassign_rows(rng, blocks, clusters, concentration, discount)
        fill_missing(rng, blocks, clusters)
        tally(blocks, clusters)
        split_merge(rng, blocks, clusters, concentration, discount, SPLIT_MERGE_PROPOSALS)
        for prior in concentration_prior:  # It has no rows when the concentration is not ours.
            concentration = update_concentration(rng, clusters, concentration, discount, prior)
        if done % SWEEPS_PER_BASE_UPDATE == 0:
            update_base(rng, blocks, clusters, learned)
        draw_atoms(rng, blocks, clusters)
    return concentration


def disperse(rng: np.random.Generator, blocks: Blocks, clusters: Clusters) -> None:
    """Seat every row with the most alike of a random number of random rows.

    Chains then start with too few clusters and with too many, so that R-hat means something.
    """
    z = clusters.z
    most = min(len(clusters.sizes), len(z), MOST_STARTING_CLUSTERS)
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
    for _ in range(10 if blocks.incomplete.any() else 1):
        tally(blocks, clusters)
        draw_atoms(rng, blocks, clusters)
        fill_missing(rng, blocks, clusters)
