"""Many draws of a small mixture in one call, with no Python between them."""

from typing import NamedTuple

import numba
import numpy as np

from bnp_models._jit import RNG, indirect, lean
from bnp_models.models.mixture.sweep import Effort
from bnp_models.moves.blocks import BLOCKS, Blocks
from bnp_models.moves.hyperpriors import encode
from bnp_models.moves.partitions.base_measure import LEARNED, Learned
from bnp_models.moves.partitions.state import CLUSTERS, Clusters, count_occupied
from bnp_models.moves.partitions.urn import URN, Learner, Urn
from bnp_models.moves.tally import new_tally

_LEARNER = numba.typeof(Learner(0, np.empty(0), encode(None)))
_REST = map(numba.typeof, ((0, 0), Effort(0, 0, 0, 0), new_tally(1)[0]))
SWEEP = numba.none(RNG, BLOCKS, CLUSTERS, URN, _LEARNER, LEARNED, *_REST)
_sweep = indirect(SWEEP)  # By its address, or the moves would be compiled a second time.


class Kept(NamedTuple):
    """The state after each draw. It begins as zeros."""

    z: np.ndarray
    atoms: np.ndarray
    prior: np.ndarray  # Of the base measure.
    hypers: np.ndarray  # Of the prior over labels, if they are learned.
    tally: np.ndarray
    could_grow: np.ndarray  # Whether every slot is in use, and the prior would open another.


@lean
def keep_draws(
    sweep: int,
    rng: np.random.Generator,
    blocks: Blocks,
    clusters: Clusters,
    urn: Urn,
    learner: Learner,
    learned: Learned,
    turns: tuple[int, int],
    effort: Effort,
    kept: Kept,
) -> None:
    """Call `sweep` for each draw, and copy the state."""
    sizes = clusters.sizes
    for d in range(len(kept.z)):
        _sweep(sweep, (rng, blocks, clusters, urn, learner, learned, turns, effort, kept.tally[d]))
        for row, k in enumerate(clusters.z):
            kept.z[d, row] = k
        for k in range(len(sizes)):
            for a in range(clusters.atoms.shape[1] if sizes[k] else 0):
                kept.atoms[d, k, a] = clusters.atoms[k, a]
        for h, value in enumerate(blocks.prior):
            kept.prior[d, h] = value
        for h, value in enumerate(learner.values):
            kept.hypers[d, h] = value
        kept.could_grow[d] = count_occupied(sizes) == len(sizes) and urn.opening[-1] > 0
