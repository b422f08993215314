"""Where a chain starts, and what tuning adds to a sweep. None of it is exact."""

import numpy as np

from bnp_models._jit import YES, compiled
from bnp_models.models.hmm.chain import Chain
from bnp_models.models.hmm.split_merge import can_split, try_merge, try_split
from bnp_models.moves.blocks import Blocks
from bnp_models.moves.partitions.state import Clusters

MOST_STRETCHES = 8
LONG_LAUNCH = np.int64(12)  # Scans.


def stretches(rng: np.random.Generator, n_rows: int, n_slots: int) -> np.ndarray:
    """Cut the rows at a few random places, so that chains start apart and R-hat means something."""
    n_states = int(np.exp(rng.uniform(0, np.log(min(MOST_STRETCHES, n_slots) + 1))))
    cuts = np.sort(rng.choice(n_rows - 1, n_states - 1, replace=False))
    return cuts.searchsorted(np.arange(n_rows))


@compiled
def regroup(rng: np.random.Generator, blocks: Blocks, clusters: Clusters, chain: Chain) -> None:
    """Try to split every state, and to merge every pair."""
    sizes = clusters.sizes
    for k in np.flatnonzero(sizes):
        if can_split(sizes, k):
            try_split(rng, blocks, clusters, chain, k, LONG_LAUNCH)
    for first in np.flatnonzero(sizes):
        for second in np.flatnonzero(sizes[:first]):
            if sizes[first] and sizes[second]:
                try_merge(rng, blocks, clusters, chain, (first, second), YES)
