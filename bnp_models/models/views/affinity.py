"""Propose which columns leave a view together, from how strongly pairs of them depend.

The affinities come from the data alone and never change, so they are only a proposal: a poor
table of them costs time, not exactness.
"""

import math

import numpy as np
import pandas as pd

from bnp_models._jit import compiled
from bnp_models.moves.draws import shuffle

STAYS, LEAVES, ELSEWHERE = 0, 1, 2
NOTABLE = 4.0  # The affinity above which a column would rather leave the background.
MOST_BINS, MOST_ROWS = 6, 5000


def _bins(cells: np.ndarray, categorical: bool, n_bins: int) -> np.ndarray:
    """Return each cell's quantile or common level, and -1 if it is missing."""
    column = pd.Series(cells)
    levels = column.value_counts().index
    if categorical or len(levels) <= n_bins:
        return np.minimum(levels.get_indexer(column), MOST_BINS - 1)
    return (column.rank(pct=True) * n_bins - 1e-9).fillna(-1).to_numpy(int)


def affinities(x: np.ndarray, categorical: np.ndarray) -> np.ndarray:
    """Return Pearson's chi-squared for each pair of columns of `x`, as a z-score under chance."""
    x = x[:, :: -(-x.shape[1] // MOST_ROWS)]
    n_bins = int(np.clip(math.sqrt(x.shape[1] / 10), 2, MOST_BINS))
    bins = np.array([_bins(*column, n_bins) for column in zip(x, categorical, strict=True)])
    member = (bins[:, None] == np.arange(MOST_BINS)[:, None]).astype(np.float32)
    scores = np.empty((len(x), len(x)))
    for j, own in enumerate(member):
        tables = (member.reshape(-1, x.shape[1]) @ own.T).reshape(len(x), MOST_BINS, MOST_BINS)
        across, down = tables.sum(2), tables.sum(1)
        total = np.maximum(across.sum(1), 1)[:, None, None]
        expected = across[:, :, None] * down[:, None] / total
        statistic = ((tables - expected) ** 2 / np.maximum(expected, 1e-9)).sum((1, 2))
        dof = np.maximum(((across > 0).sum(1) - 1) * ((down > 0).sum(1) - 1), 1)
        scores[j] = (statistic - dof) / np.sqrt(2 * dof)
    return scores


@compiled
def share_columns(
    rng: np.random.Generator,
    affinity: np.ndarray,
    side: np.ndarray,
    stayer: int,
    leaver: int,
    replay: bool,
) -> float:
    """Draw the `side` of each column that is not ELSEWHERE, or replay it. Return log q.

    Columns come in random order, and each leans to the side that has its closest column so far.
    A `stayer` below zero stands for the background.
    """
    order, limit, log_q = np.arange(len(side)), math.log(10 * len(side)), 0.0
    shuffle(rng, order)
    closest = np.empty((2, len(side)))
    for other in range(len(side)):
        closest[STAYS, other] = affinity[stayer, other] if stayer >= 0 else NOTABLE
        closest[LEAVES, other] = affinity[leaver, other]
    side[leaver] = LEAVES
    for column in order:
        if side[column] == ELSEWHERE or column in (stayer, leaver):
            continue
        lean = 2 * (closest[LEAVES, column] - closest[STAYS, column])
        p = 1 / (1 + math.exp(-min(max(lean, -limit), limit)))
        if not replay:
            side[column] = LEAVES if rng.random() < p else STAYS
        log_q += math.log(p if side[column] == LEAVES else 1 - p)
        if side[column] == LEAVES or stayer >= 0:
            for other in range(len(side)):
                nearest = max(closest[side[column], other], affinity[column, other])
                closest[side[column], other] = nearest
    return log_q
