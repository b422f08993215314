"""The step that a column was rounded to, in whatever unit it now has."""

import numpy as np

from bnp_models.data.ranges import ROWS_TO_JUDGE

OFF_GRID = 0.01  # In steps: how far a change of unit, or single precision, may have moved a cell.
FEWEST_VALUES = 5  # In a small table, fewer would lie on some grid by chance.
# Between the two nearest values, by the number of values. With more, a grid would fit by chance.
MOST_STEPS = {2: 1, 3: 1, 4: 4, 5: 20, 6: 100}
SINGLE = 2.0**-22  # Of the largest value. Any finer grid is that of single precision itself.
NOISE = 1e-11  # Of the largest value. Closer cells differ only by arithmetic.


def step_of(x: np.ndarray) -> float:
    """Return the largest step of a grid that holds every cell, or 0 if there is none."""
    values = np.unique(x)
    largest = np.abs(values).max(initial=0)
    telling = len(values) >= (2 if len(x) >= ROWS_TO_JUDGE else FEWEST_VALUES)
    if len(values) > 1 and largest <= 2**53 and np.array_equal(values, values.round()):
        return float(np.gcd.reduce(np.diff(values.astype(np.int64)))) if telling else 1.0
    values = values[np.diff(values, prepend=-np.inf) > NOISE * largest]
    if not telling or len(values) < 2:
        return 0.0
    gaps = np.sort(np.diff(values))
    steps = gaps[0] / np.arange(1, MOST_STEPS[min(len(values), 6)] + 1)
    is_single = largest < 1e38 and np.array_equal(values, values.astype(np.float32))
    steps = steps[steps > (SINGLE if is_single else 100 * NOISE) * largest]
    smallest = gaps[:8] / steps[:, None]
    for step in steps[(abs(smallest - smallest.round()) < 10 * OFF_GRID).all(1)]:
        for n in range(len(gaps).bit_length() + 1):  # Each estimate counts the next gaps' steps.
            step = gaps[: 2**n].sum() / (gaps[: 2**n] / step).round().sum()
        for each in (float(f"{step:.3g}"), float(step)):
            places = (values - values[0]) / each
            if abs(places - places.round()).max() < OFF_GRID:
                return each
    return 0.0


def tidy(x: np.ndarray, step: float) -> np.ndarray:
    """Return points of a grid without the noise of arithmetic, as 0.3 for 3 * 0.1."""
    return x if step % 1 == 0 else x.round(4 - int(np.floor(np.log10(step)))) + 0.0
