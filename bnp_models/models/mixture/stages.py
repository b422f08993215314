"""Start a large table's chain from a search of a random sample, which grows by stages.

Most clusters show in a few thousand rows, where a sweep costs next to nothing. Each larger sample
begins from the last one's atoms, and looks for what was too rare or too slight to show before.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from bnp_models.models.mixture.families_sampler import FamiliesSampler
from bnp_models.moves.partitions.given_atoms import draw_labels
from bnp_models.moves.sampler import Values

FIRST_ROWS, GROWTH, MOST_ROWS = 2000, 4, 32_000
FIRST_DRAWS, LATER_DRAWS = 100, 30
MOST_REPEATS, STILL_GROWING = 4, 1.05  # A stage repeats while the clusters grow by this factor.


class Stage(NamedTuple):
    """A sampler that has searched some rows, and its last draw."""

    sampler: FamiliesSampler
    values: Values

    def labels_for(self, rng: np.random.Generator, other: FamiliesSampler) -> np.ndarray:
        """Seat another sampler's rows at these atoms. It takes these hyperparameters."""
        other.load_hypers(self.values)
        other.start_cells(self.values)
        used, sizes = np.unique(self.values["z"], return_counts=True)
        atoms = np.empty((len(used), other.likelihood.n_atom))
        for key, index in other.likelihood.atom_index.items():
            atoms[:, index] = self.values[key][used]
        return draw_labels(rng, other.likelihood.blocks, atoms, np.log(sizes))[0]


def search(rng: np.random.Generator, sampler: FamiliesSampler, values: Values, n: int) -> Stage:
    """Make `n` draws of tuning from these values."""
    sampler.begin(rng, n)
    for _ in range(n):
        values = values | sampler.draw(values)
    return Stage(sampler, values)


def _sizes(n_rows: int) -> Iterator[int]:
    size = FIRST_ROWS
    while 2 * size <= min(n_rows, MOST_ROWS):
        yield size
        size *= GROWTH
    yield min(n_rows, MOST_ROWS)


def by_stages(
    rng: np.random.Generator,
    shuffled: np.ndarray,
    make: Callable[[np.ndarray], tuple[FamiliesSampler, np.ndarray]],
    hypers: Values,
) -> Stage:
    """Search ever more of some rows. `make` returns a table's sampler, and its default labels."""
    stage = None
    for size in _sizes(len(shuffled)):
        sampler, z = make(shuffled[:size])
        if stage is None:
            stage = search(rng, sampler, hypers | {"z": z}, FIRST_DRAWS)
            continue
        values = stage.values | {"z": stage.labels_for(rng, sampler)}
        for _ in range(MOST_REPEATS):
            before, stage = _count(values["z"]), search(rng, sampler, values, LATER_DRAWS)
            if _count((values := stage.values)["z"]) < STILL_GROWING * before:
                break
    assert stage
    return stage


def _count(z: np.ndarray) -> int:
    """Count the clusters that are more than a few stray rows."""
    return int(np.sum(np.bincount(z) >= 10))
