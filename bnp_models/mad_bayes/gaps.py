"""Where a cluster falls into two.

Given enough rows, halving even one Gaussian cloud repays any penalty. So a cluster is cut only
where its rows thin out.
"""

import numpy as np

BINS = 12
POWER_ITERATIONS = 10
# The root of a count has a standard deviation of 1/2, so chance seldom gives a dip this deep.
LEAST_DIP = 2.0


def beyond_gap(x: np.ndarray) -> np.ndarray:
    """Mark the rows past the deepest gap along the principal axis of `x`; none if it has no gap."""
    x = x - x.mean(0, dtype=float)
    along = x @ x[np.argmax(np.einsum("ij,ij->i", x, x))]
    if np.ptp(along) <= 1e-6 * np.abs(along).max():
        return np.zeros(len(x), bool)
    for _ in range(POWER_ITERATIONS):
        along = x @ (along / np.abs(along).max() @ x)
    counts, edges = np.histogram(along, min(BINS, 2 + len(x) // 5))
    peaks = np.minimum(np.maximum.accumulate(counts), np.maximum.accumulate(counts[::-1])[::-1])
    dips = (np.sqrt(peaks) - np.sqrt(counts)) * (2 * counts < peaks)
    deepest = np.argmax(dips)
    return (along > edges[deepest : deepest + 2].mean()) & (dips[deepest] > LEAST_DIP)
