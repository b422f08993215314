"""The state of a mixture, and the updates that keep the partition as it is."""

from typing import NamedTuple

import numba
import numpy as np

from bnp_models._jit import lean
from bnp_models.moves.blocks import Blocks, add_rows, draw_atom, fill, reweigh


class Clusters(NamedTuple):
    """A partition stored in slots. An empty slot has size 0."""

    z: np.ndarray  # Each row's slot.
    sizes: np.ndarray
    stats: np.ndarray  # Slots by sufficient statistics.
    atoms: np.ndarray  # Slots by parameters.
    rows: np.ndarray  # 0 .. N - 1, to slice from.


def new_clusters(n_rows: int, n_slots: int, n_stats: int, n_atom: int) -> Clusters:
    """Allocate a state."""
    z, sizes = np.zeros(n_rows, np.int64), np.zeros(n_slots, np.int64)
    stats, atoms = np.zeros((n_slots, n_stats)), np.zeros((n_slots, n_atom))
    return Clusters(z, sizes, stats, atoms, np.arange(n_rows))


CLUSTERS = numba.typeof(new_clusters(0, 0, 0, 0))  # For signatures.


@lean
def clear(values: np.ndarray) -> None:
    """Set a vector to zero."""
    for i in range(len(values)):
        values[i] = 0


@lean
def count_occupied(sizes: np.ndarray) -> int:
    """Return the number of clusters."""
    total = 0
    for size in sizes:
        total += size > 0
    return total


@lean
def first_empty(sizes: np.ndarray) -> int:
    """Return the lowest empty slot, or the number of slots if all are taken."""
    for k in range(len(sizes)):
        if sizes[k] == 0:
            return k
    return len(sizes)


@lean
def count_sizes(clusters: Clusters) -> None:
    """Recompute the sizes from the labels."""
    clear(clusters.sizes)
    for k in clusters.z:
        clusters.sizes[k] += 1


@lean
def sum_rows(blocks: Blocks, clusters: Clusters) -> None:
    """Recompute the statistics from the labels, so that rounding never accumulates."""
    for k in range(len(clusters.sizes)):
        if clusters.sizes[k]:
            clear(clusters.stats[k])
    add_rows(blocks, clusters.rows, clusters.z, clusters.stats)


@lean
def draw_atoms(rng: np.random.Generator, blocks: Blocks, clusters: Clusters) -> None:
    """Gibbs: draw each cluster's parameters given its rows."""
    for k in range(len(clusters.sizes)):
        if clusters.sizes[k]:
            draw_atom(rng, blocks, clusters.stats[k], clusters.atoms[k])


@lean
def fill_missing(rng: np.random.Generator, blocks: Blocks, clusters: Clusters) -> None:
    """Gibbs: draw each row's weight, and its missing cells in joint blocks, given its atom."""
    if reweigh(rng, blocks, clusters.atoms, clusters.z, clusters.rows):
        return
    for row in clusters.rows:
        if blocks.incomplete[row]:
            fill(rng, blocks, clusters.atoms[clusters.z[row]], row)
