"""How much work a draw of the default mixture gets. Tuning decides, and it is then fixed.

Under that base measure many partitions of a real table are about as likely, so chains need more
work to move among them. On a small table that work is cheap.
"""

import numpy as np
from scipy.special import entr

FEWEST_PROPOSALS = 2  # To split or merge, in a sweep.
MOST_PROPOSALS = 150  # They then cost as much as the rest of a sweep.
BATCH = 50  # Draws.
WANTED = 8  # Draws per effective one.
MOST_REPEATS = 4


def proposals_for(sizes: np.ndarray) -> int:
    """Return the proposals in a sweep, for clusters of these sizes."""
    n_rows = sizes.sum()
    typical_count = min(1 / np.sum((sizes / n_rows) ** 2), 12)
    return min(FEWEST_PROPOSALS + int(typical_count**3 / 3 * min(1, 600 / n_rows)), MOST_PROPOSALS)


def repeats_for(sizes: np.ndarray) -> int:
    """Return a factor for the sweeps, from how slowly some draws of the sizes changed."""
    if len(sizes) < 4 * BATCH:
        return 1
    shares = sizes[len(sizes) % BATCH :] / sizes[0].sum()
    traces = np.array([entr(shares).sum(1), np.count_nonzero(shares, axis=1)])
    between = traces.reshape(2, -1, BATCH).mean(2).var(1, ddof=1)
    slowness = BATCH * between / (traces.var(1) + 1e-12)
    return int(np.clip(round(slowness.max() / WANTED), 1, MOST_REPEATS))
