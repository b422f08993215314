"""Start a large table's chain from a search of a random sample, which grows by stages.

Most clusters show in a few thousand rows, where a sweep costs next to nothing. Each larger sample
begins from the last one's atoms, and looks for what was too rare or too slight to show before.
"""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bnp_models.models.mixture.search import join_clusters
from bnp_models.moves.partitions.given_atoms import draw_labels
from bnp_models.moves.partitions.state import draw_atoms
from bnp_models.moves.sampler import Values

if TYPE_CHECKING:
    from bnp_models.models.mixture.sampler import MixtureSampler

FIRST_ROWS, GROWTH, MOST_ROWS = 2000, 4, 32_000
FIRST_DRAWS, LATER_DRAWS = 100, 30
DRAWS_PER_JOIN = 5
# A stage repeats until its clusters stop growing in number. It waits longer if the last one grew.
MOST_REPEATS, PATIENCE = 16, 4


class Stage(NamedTuple):
    """A sampler that has searched some rows, and its last draw."""

    sampler: "MixtureSampler"
    values: Values

    def labels_for(self, rng: np.random.Generator, other: "MixtureSampler") -> np.ndarray:
        """Seat another sampler's rows at these atoms. It takes these hyperparameters."""
        other.load_hypers(self.values)
        other.start_cells(self.values)
        used, sizes = np.unique(self.values["z"], return_counts=True)
        atoms = np.empty((len(used), other.likelihood.n_atom))
        for key, index in other.likelihood.atom_index.items():
            atoms[:, index] = self.values[key][used]
        return draw_labels(rng, other.likelihood.blocks, atoms, np.log(sizes))[0]


def search(rng: np.random.Generator, sampler: "MixtureSampler", values: Values, n: int) -> Stage:
    """Make `n` draws of tuning from these values."""
    sampler.begin(rng, n)
    for done in range(n):
        values = values | sampler.draw(values)
        if done % DRAWS_PER_JOIN == DRAWS_PER_JOIN // 2:
            blocks, clusters = sampler.likelihood.blocks, sampler.clusters
            join_clusters(blocks, clusters, sampler.urn)
            draw_atoms(rng, blocks, clusters)
            values = values | sampler.values(values)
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
    make: Callable[[np.ndarray], "MixtureSampler"],
    hypers: Values,
) -> Stage:
    """Search ever more of some rows. `make` returns the sampler of a table."""
    stage, patience = None, 2
    for size in _sizes(len(shuffled)):
        sampler = make(shuffled[:size])
        if stage is None:
            stage = search(rng, sampler, hypers | {"z": np.zeros(size, int)}, FIRST_DRAWS)
            continue
        values = stage.values | {"z": stage.labels_for(rng, sampler)}
        counts = [_count(values["z"])]
        while len(counts) <= MOST_REPEATS and len(counts) - np.argmax(counts) <= patience:
            stage = search(rng, sampler, values, LATER_DRAWS)
            counts.append(_count((values := stage.values)["z"]))
        patience = PATIENCE if max(counts) > counts[0] else 1
    assert stage
    return stage


def _count(z: np.ndarray) -> int:
    """Count the clusters that are more than a few stray rows."""
    return int(np.sum(np.bincount(z) >= 10))
