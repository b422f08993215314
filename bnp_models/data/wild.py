"""Cells that lie far outside the others, and a map of their column that draws them in.

However heavy its tails, a mixture feels a cell in proportion to the log of its distance, and
that can tip the choice between two partitions of the other rows. The map is increasing and
piecewise linear, and leaves the other cells where they are. So with its Jacobian the model is
still a density of the cells as they stand.
"""

import math
from types import ModuleType

import numpy as np

from bnp_models.data.columns import Column
from bnp_models.data.ranges import ROWS_TO_JUDGE, limits

WILD_GAP = 5  # The least gap before a wild cell, in ranges of the cells on its near side.
WILD_SHARE = 0.02
FEWEST_IN_GROUP = 3  # Distinct values.
MARGIN = 0.25  # In standard deviations: from the last tame cell to the gap, and across the gap.


def wild_cells(values: np.ndarray) -> np.ndarray:
    """Tell which cells lie beyond a wide gap, with few others. `values` is rows by columns."""
    wild = np.zeros(values.shape, bool)
    for x, found in zip(values.T, wild.T, strict=True):
        seen = np.sort(x[~np.isnan(x)])
        few = max(int(WILD_SHARE * len(seen)), 1)
        if len(seen) < ROWS_TO_JUDGE or np.count_nonzero(np.diff(seen[few:-few])) < 2:
            continue
        for sign, ordered in ((1, seen), (-1, -seen[::-1])):
            tail = ordered[-few - 1 :]
            beyond = np.diff(tail) > WILD_GAP * (tail[:-1] - ordered[few])
            if beyond.any():
                found |= sign * x > tail[beyond.argmax()]
    return wild


def with_knots(column: Column, x: np.ndarray) -> Column:
    """Give a continuous column the corners of its map. Far cells that form a group stay put."""
    wild, knots = wild_cells(x[:, None])[:, 0], list[tuple[float, float]]()
    if not wild.any():
        return column
    tame = x[~wild & ~np.isnan(x)]
    for sign, limit in zip((-1, 1), limits(column, x), strict=True):
        last = np.max(sign * tame)
        far = np.unique(sign * x[sign * x > last])
        if not len(far) or (len(far) >= FEWEST_IN_GROUP and np.ptp(far) <= np.ptp(tame)):
            continue
        margin = MARGIN * min(tame.std(), far[0] - last)
        reach = far[-1] - (start := last + margin)
        length = reach + min(reach, (sign * limit - far[-1]) / 2)
        knots += [(sign * start,) * 2]
        knots += [(sign * (start + length), sign * (start + margin * length / reach))]
        knots += [(limit, limit)] * math.isfinite(limit)
    return column._replace(knots=tuple(sorted((float(a), float(b)) for a, b in knots)))


def drawn_in(
    column: Column, x: np.ndarray, inverse: bool = False, library: ModuleType = np
) -> tuple[np.ndarray, np.ndarray]:
    """Return the map of some cells and its slope there, in NumPy or another `library`."""
    before, after = np.transpose(column.knots)[:: -1 if inverse else 1]
    slopes = np.concatenate([[1], np.diff(after) / np.diff(before), [1]])
    # Each piece is measured from its end nearer to zero, so that the other costs no digits.
    ends = np.clip(np.arange(len(slopes)) + np.array([[-1], [0]]), 0, len(before) - 1)
    near = np.where(np.less(*abs(before[ends])), *ends)
    piece = library.sum(x[..., None] > before, axis=-1)
    start, image, slope = (
        library.take(each, piece) for each in (before[near], after[near], slopes)
    )
    return image + slope * (x - start), library.where(library.isnan(x), 1.0, slope)


def is_drawn_in(column: Column, x: np.ndarray) -> np.ndarray:
    """Tell which cells the column's map moves."""
    return drawn_in(column, x)[1] != 1 if column.knots else np.zeros(len(x), bool)
