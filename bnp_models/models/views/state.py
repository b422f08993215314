"""The arrays that the moves on views work on."""

from typing import NamedTuple

import numba
import numpy as np

from bnp_models._jit import compiled, lean
from bnp_models.moves.blocks import Blocks
from bnp_models.moves.partitions.state import Clusters, count_sizes, sum_rows

BACKGROUND = -1  # Its slot is the last one.
FEWEST_TABLES = 2  # In a view.


class Views(NamedTuple):
    """One `Clusters` per slot, stacked. Each has the statistics of every column, in it or not."""

    slot_of: np.ndarray  # Each column.
    n_columns: np.ndarray  # In each slot. A slot with none is empty.
    z: np.ndarray
    sizes: np.ndarray
    stats: np.ndarray
    atoms: np.ndarray
    rows: np.ndarray


_ROW, _ROWS, _CUBE = numba.int64[::1], numba.int64[:, ::1], numba.float64[:, :, ::1]
VIEWS = numba.types.NamedTuple((_ROW, _ROW, _ROWS, _ROWS, _CUBE, _CUBE, _ROW), Views)


def new_views(blocks: Blocks, n_slots: int, n_tables: int) -> Views:
    """Return a state with every column in the background."""
    width, n_rows, last = blocks.layout["column"].max() + 1, blocks.x.shape[1], blocks.layout[-1]
    views = Views(
        np.full(width, BACKGROUND),
        np.append(np.zeros(n_slots, np.int64), width),
        np.zeros((n_slots + 1, n_rows), np.int64),
        np.zeros((n_slots + 1, n_tables), np.int64),
        np.zeros((n_slots + 1, n_tables, last["stats_to"])),
        np.zeros((n_slots + 1, n_tables, last["atom_to"])),
        np.arange(n_rows),
    )
    seat(blocks, views, BACKGROUND, views.z[BACKGROUND])
    return views


@compiled
def clusters_of(views: Views, slot: int) -> Clusters:
    """Return one slot as a mixture. It shares memory with `views`."""
    z, sizes, stats, atoms = views.z[slot], views.sizes[slot], views.stats[slot], views.atoms[slot]
    return Clusters(z, sizes, stats, atoms, views.rows)


@compiled
def only(blocks: Blocks, labels: np.ndarray, label: int) -> Blocks:
    """Return the table with only the columns that have this label."""
    layout, n = blocks.layout.copy(), 0
    for at in range(len(layout)):
        if labels[blocks.layout[at].column] == label:
            layout[n] = blocks.layout[at]
            n += 1
    return Blocks(layout[:n], blocks.prior, blocks.x, blocks.filled, blocks.incomplete)


@compiled
def seat(blocks: Blocks, views: Views, slot: int, labels: np.ndarray) -> None:
    """Store a slot's partition in order of first appearance, and tally every column under it."""
    clusters = clusters_of(views, slot)
    number, n_tables = np.zeros(len(clusters.sizes), np.int64), 0
    for row in range(len(labels)):
        if number[labels[row]] == 0:
            n_tables += 1
            number[labels[row]] = n_tables
        clusters.z[row] = number[labels[row]] - 1
    count_sizes(clusters)
    sum_rows(blocks, clusters)


@lean
def move_column(views: Views, column: int, slot: int) -> None:
    """Put a column in a slot."""
    views.n_columns[views.slot_of[column]] -= 1
    views.n_columns[slot] += 1
    views.slot_of[column] = slot
