"""The intervals through which a sampler sees its latent cells. ``data/intervals.py`` finds them.

`Blocks.x` holds each cell's present latent value, so every other move takes the cells as exact. A
column with spikes has one more block, which says for each row whether its cell came from a spike.
If it did, the latent value is missing.
"""

import math
from typing import NamedTuple

import numba
import numpy as np

from bnp_models._jit import inlined, lean
from bnp_models.moves.algebra import cholesky
from bnp_models.moves.blocks import Blocks

NO_SPIKE = 0  # The other levels of a block of spikes are the spikes, in order.


class Intervals(NamedTuple):
    """Arrays shaped like `Blocks.x`. If no column is `latent`, all but the first two are empty."""

    raw_low: np.ndarray  # Before the column's transform. The two ends of an exact cell are equal.
    raw_high: np.ndarray
    low: np.ndarray  # After it.
    high: np.ndarray
    # Where the latent value lies: its share of the way up, or its distance from the one finite
    # end, or NaN if it is missing. A transform that changes keeps the value in this place.
    place: np.ndarray
    spikes: np.ndarray  # A bit for each spike that the cell could be.
    latent: np.ndarray  # Whether each column has any cell that is an interval.
    shift: np.ndarray  # What covariates add after the transform, or empty. It has been taken off.


def exact_cells(raw: np.ndarray) -> Intervals:
    """Return the intervals of a table that has none."""
    none, latent = np.empty((0, 0)), np.zeros(len(raw), bool)
    return Intervals(raw, raw, none, none, none, none.astype(np.uint8), latent, none)


INTERVALS = numba.typeof(exact_cells(np.empty((0, 0))))


@inlined
def value_at(low: float, high: float, place: float) -> float:
    """Return the latent value that has this place in an interval."""
    if low == -math.inf:
        return high - place
    return low + place * (1.0 if high == math.inf else high - low)


@inlined
def set_cell(blocks: Blocks, cells: Intervals, column: int, row: int, value: float) -> None:
    """Give a cell a latent value inside its interval."""
    low, high = cells.low[column, row], cells.high[column, row]
    blocks.x[column, row] = blocks.filled[column, row] = value
    if low == -math.inf:
        cells.place[column, row] = high - value
    else:
        cells.place[column, row] = (value - low) / (1.0 if high == math.inf else high - low)


@lean
def spike_block(blocks: Blocks, column: int) -> int:
    """Return the block of a column's spikes, or -1. Such blocks come last."""
    for at in range(len(blocks.layout) - 1, -1, -1):
        b = blocks.layout[at]
        if b.column == b.x_from:
            break
        if b.column == column:
            return at
    return -1


@inlined
def spike_share(shares: np.ndarray, bits: int) -> float:
    """Add up the probabilities of some spikes."""
    total = 0.0
    for level in range(1, len(shares)):
        total += shares[level] * ((bits >> (level - 1)) & 1)
    return total


@lean
def pick_spike(shares: np.ndarray, bits: int, threshold: float) -> int:
    """Return the level at which `spike_share` passes a threshold, or else `NO_SPIKE`."""
    for level in range(1, len(shares)):
        threshold -= shares[level] * ((bits >> (level - 1)) & 1)
        if threshold < 0:
            return level
    return NO_SPIKE


@lean
def factor_in_order(scale: np.ndarray, order: np.ndarray, factor: np.ndarray) -> None:
    """Write the Cholesky factor of a scale matrix with its columns in this order."""
    for i in range(len(order)):
        for j in range(i + 1):
            factor[i, j] = scale[max(order[i], order[j]), min(order[i], order[j])]
    cholesky(factor[: len(order)])
