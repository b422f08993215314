"""How much work a draw of the default mixture gets. Tuning decides, and it is then fixed.

Under that base measure many partitions of a real table are about as likely, so chains need more
work to move among them. On a small table that work is cheap.
"""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import entr

FEWEST_PROPOSALS = 2  # To split or merge, in a sweep.
MOST_PROPOSALS = 150  # They then cost as much as the rest of a sweep.
BATCH = 50  # Draws.
MOST_WORK = 1_500_000  # Cells times clusters, in the sweeps of one draw.
SEARCH_DRAWS, FIRST_TRIAL = 50, 8
TUNE, TRIAL_SWEEPS = 500, 40
MOST_TRIED, MOST_GUIDED = 50_000, 5000  # Rows.
TRIAL_BATCHES = 12  # Over all the chains, to tell whether tuning may stop.
SLOWEST_SIZES, SLOWEST_HYPER = 10, 25  # In draws per effective one.


def proposals_for(sizes: np.ndarray) -> int:
    """Return the proposals in a sweep, for clusters of these sizes."""
    n_rows = sizes.sum()
    typical_count = min(1 / np.sum((sizes / n_rows) ** 2), 12)
    return min(FEWEST_PROPOSALS + int(typical_count**3 / 3 * min(1, 600 / n_rows)), MOST_PROPOSALS)


def jumps_for(sizes: np.ndarray) -> int:
    """Return the guided proposals in a sweep that makes any."""
    return max(round(min(len(sizes[sizes > 0]), 20) / 2 * min(1, 250 / int(sizes.sum()))), 1)


def sweeps_of_trials(tune: int, affordable: int) -> float:
    """Return what one draw of the search may spend on trials."""
    return min(TRIAL_SWEEPS, 8 * affordable) * min(tune / TUNE, 1)


def most_sweeps(sizes: np.ndarray, n_columns: int, incomplete: np.ndarray) -> int:
    """Return how many sweeps a draw can afford. A row with gaps costs about three without."""
    work = (len(incomplete) + 2 * incomplete.sum()) * np.count_nonzero(sizes) * max(n_columns, 8)
    return max(MOST_WORK // int(work), 1)


def size_summaries(sizes: np.ndarray) -> np.ndarray:
    """Return the entropy of the clusters' shares and their number, along the last axis."""
    shares = sizes / sizes.sum(-1, keepdims=True)
    return np.array([entr(shares).sum(-1), (sizes > 0).sum(-1)]).T


def _slowness(draws: np.ndarray) -> np.ndarray:
    """Return each column's draws per effective one, from the means of whole batches."""
    between = draws.reshape(-1, BATCH, draws.shape[-1]).mean(1).var(0, ddof=1)
    within = draws.var(0)
    return BATCH * between / np.where(np.ptp(draws, axis=0) > 0, within, np.inf)


def trial_length(n_chains: int) -> int:
    """Return the draws of tuning after which `has_settled` is asked."""
    return SEARCH_DRAWS + BATCH * max(math.ceil(TRIAL_BATCHES / n_chains), 3)


def has_settled(signs: ArrayLike) -> bool:
    """Tell from chains by draws of `size_summaries` and hyperparameters whether tuning may stop.

    The batches of all the chains are compared. So chains that disagree, drift or mix slowly go on.
    """
    slowness = _slowness(np.concatenate(np.asarray(signs)[:, SEARCH_DRAWS:]))
    return bool(slowness[:2].max() < SLOWEST_SIZES and slowness.max() < SLOWEST_HYPER)
