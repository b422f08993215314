"""The law of a wide row's weight, given its squared distance from its cluster.

The prior is Gamma(df / 2, df / 2), cut off at `HEAVIEST`. Two rows that are copies can have a
factor to themselves and no residual. With no cut their weights would grow with the columns, and
pull df to its floor.
"""

import math

import numpy as np
from scipy.special import gammainc, gammaincinv, gammaln, hyp1f1

HEAVIEST = 4.0
UNDERFLOW = 1e-250


def _log_below(shape: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Return log P(Gamma(shape, 1) < x)."""
    (shape, x), found = np.broadcast_arrays(shape, x), np.zeros(np.broadcast(shape, x).shape)
    matters = x < shape + 8 * np.sqrt(shape) + 25
    a, x = shape[matters], x[matters]
    own = np.log(np.maximum(below := gammainc(a, x), UNDERFLOW))
    if (far := below < UNDERFLOW).any():
        a, x = a[far], x[far]
        own[far] = a * np.log(x) - x - gammaln(a + 1) + np.log(hyp1f1(1, a + 1, x))
    found[matters] = own
    return found


def log_student(distance: np.ndarray, n_cells: np.ndarray, df: float) -> np.ndarray:
    """Return the log of the prior mean of w^(n_cells / 2) exp(-w distance / 2)."""
    if math.isinf(df):
        return -distance / 2
    half, shape = df / 2, (df + n_cells) / 2
    constant = gammaln(shape) - gammaln(half) - n_cells / 2 * math.log(half)
    cut = _log_below(shape, (df + distance) / 2 * HEAVIEST) - math.log(
        gammainc(half, half * HEAVIEST)
    )
    return constant - shape * np.log1p(distance / df) + cut


def weight_at(
    uniform: np.ndarray, distance: np.ndarray, n_cells: np.ndarray, df: float
) -> np.ndarray:
    """Return a quantile of each row's weight, with its scores summed out."""
    if math.isinf(df):
        return np.ones(distance.shape)
    shape, end = (df + n_cells) / 2, (df + distance) / 2 * HEAVIEST
    level = _log_below(shape, end) + np.log(np.maximum(uniform, UNDERFLOW))
    x = gammaincinv(shape, np.exp(np.maximum(level, math.log(UNDERFLOW))))
    if (far := level < math.log(UNDERFLOW)).any():  # Newton's method, in the logarithm.
        a, t = shape[far], np.log(end[far])
        for _ in range(20):
            t -= (_log_below(a, np.exp(t)) - level[far]) * hyp1f1(1, a + 1, np.exp(t)) / a
        x[far] = np.exp(t)
    return np.clip(x / end * HEAVIEST, UNDERFLOW, HEAVIEST)


def draw_weights(
    rng: np.random.Generator, distance: np.ndarray, n_cells: np.ndarray, df: float
) -> np.ndarray:
    """Draw them. Few pass the cut, and only those need the slower `weight_at`."""
    if math.isinf(df):
        return np.ones(distance.shape)
    found = np.maximum(2 * rng.standard_gamma((df + n_cells) / 2) / (df + distance), UNDERFLOW)
    if (over := found > HEAVIEST).any():
        found[over] = weight_at(rng.random(over.sum()), distance[over], n_cells[over], df)
    return found
