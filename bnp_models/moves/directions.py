"""Hunt for a direction along which rows fall into two groups. Only searches use it."""

import numpy as np
from scipy.special import ndtri

STARTS, STEPS = 8, 12
MOST_ROWS = 5000  # That the hunt looks at.
SMALLEST_SHARE = 0.04  # Of the rows, on either side of a cut. Row updates find smaller groups.


def two_groups(rng: np.random.Generator, components: np.ndarray) -> np.ndarray:
    """Return a split of the rows along a direction in which they are far from normal.

    Directions come from Hyvärinen's (1999) fixed-point iteration, half of them for two modes and
    half for skewness. Each is cut where that explains most, beyond what it would of a normal.
    """
    every = np.linalg.qr(components - components.mean(0))[0] * len(components) ** 0.5
    points = every[rng.permutation(len(every))[:MOST_ROWS]]
    n, skew = len(points), np.arange(STARTS) % 2 == 1
    directions = rng.standard_normal((points.shape[1], STARTS))
    for _ in range(STEPS):
        directions /= np.linalg.norm(directions, axis=0) + 1e-300
        along = points @ directions
        bent = np.where(skew, along**2, np.tanh(along))
        directions = points.T @ bent / n - ~skew * (1 - bent**2).mean(0) * directions
    along = np.sort(points @ directions, axis=0)
    below = np.arange(max(int(SMALLEST_SHARE * n), 1), n - max(int(SMALLEST_SHARE * n), 1) + 1)
    share = (below / n)[:, None]
    sums = np.cumsum(along - along.mean(0), axis=0)[below - 1] / (n * along.std(0) + 1e-300)
    normal = np.exp(-(ndtri(share) ** 2)) / (2 * np.pi)
    left = (share * (1 - share) - sums**2) / (share * (1 - share) - normal)
    cut, start = np.unravel_index(left.argmin(), left.shape)
    z = every @ directions[:, start] > along[below[cut] - 1, start]
    return (z if 2 * z.sum() < len(z) else ~z).astype(np.int32)
