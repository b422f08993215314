"""Split groups of rows where the posterior's draws most often do.

A row is a vector of indicators, one for each cluster of each draw. Products of such vectors are
the similarity matrix, so two-means on them bisects that matrix without building it.
"""

import heapq

import numpy as np
import pandas as pd
from scipy import sparse

from bnp_models.results.summaries.draws import Partitions, as_partitions, fewest_rows, spaced

type Points = np.ndarray | sparse.csr_array

STARTS = 12
MOST_ROUNDS = 20
MOST_CELLS = 2_000_000  # Rows times draws.
FEWEST_DRAWS, MOST_DRAWS = 50, 1000


def split_groups(
    draws: Partitions, labels: np.ndarray, n_groups: int, cells: pd.DataFrame | None
) -> np.ndarray:
    """Bisect the groups of `labels`, the best split first, until there are `n_groups`."""
    some = spaced(draws, int(np.clip(MOST_CELLS // len(labels), FEWEST_DRAWS, MOST_DRAWS)))
    labels, fewest = labels.copy(), fewest_rows(np.bincount(labels))
    fresh, queue = list(range(labels.max() + 1)), list[tuple[float, int, np.ndarray]]()
    for new in range(len(fresh), n_groups):
        for group in fresh:
            if len(rows := np.flatnonzero(labels == group)) > 1:
                own = None if cells is None else cells.iloc[rows]
                worth, side = _bisect(as_partitions(some.labels[rows].T), own, fewest)
                heapq.heappush(queue, (-worth, group, rows[side]))
        _, group, rows = heapq.heappop(queue)
        labels[rows], fresh = new, [group, new]
    return labels


def _bisect(
    draws: Partitions, cells: pd.DataFrame | None, fewest: float
) -> tuple[float, np.ndarray]:
    """Return the worth of a group's best split, and one side of it.

    The worth is about twice the smaller side's rows, times the share of draws that make the split.
    """
    n_rows, columns = len(draws.labels), (draws.labels + draws.offsets[:-1]).ravel()
    points = sparse.csr_array(
        (np.ones(len(columns)), columns, np.arange(n_rows + 1) * draws.n_draws)
    )

    def worth(side: np.ndarray, least: float = 0.0) -> float:
        n, gap = side.sum(), _contrast(points, side)[1]
        between = n * (n_rows - n) / n_rows * (gap @ gap) / draws.n_draws
        return max(between, least) * min(1, min(n, n_rows - n) / fewest) ** 2

    sides = [each for start in _starts(draws, fewest) for each in (start, _refined(points, start))]
    found = [(worth(side), side) for side in sides]
    # If no draw splits the group, the data do. That split beats only those of a few stray rows.
    if (side := _by_cells(cells)) is not None:
        found.append((worth(side, n_rows / (n_rows + fewest)), side))
    halves = 1e-12 * n_rows, np.arange(n_rows) < n_rows // 2
    return max(found, key=lambda each: each[0], default=halves)


def _starts(draws: Partitions, fewest: float) -> list[np.ndarray]:
    """Return the second largest cluster of some draws, chosen among both tiny and larger ones."""
    order = np.lexsort((-draws.sizes, np.repeat(np.arange(draws.n_draws), np.diff(draws.offsets))))
    split = np.flatnonzero(np.diff(draws.offsets) > 1)
    seconds, found = order[draws.offsets[split] + 1], {}
    for kind in (draws.sizes[seconds] >= fewest, draws.sizes[seconds] < fewest):
        for k in np.flatnonzero(kind)[:: 1 + kind.sum() // STARTS]:
            side = draws.labels[:, split[k]] == seconds[k] - draws.offsets[split[k]]
            found[side.tobytes()] = side
    return list(found.values())


def _by_cells(cells: pd.DataFrame | None) -> np.ndarray | None:
    """Split along the first principal component of the ranks, which no unit or wild cell sways."""
    if cells is None:
        return None
    ranks = cells.rank(pct=True)
    points = (ranks - ranks.mean()).fillna(0).to_numpy()
    first = np.linalg.svd(points, full_matrices=False)[0][:, 0]
    side = first * np.sign(first[np.abs(first).argmax()]) > 1e-12
    return _refined(points, side) if points.any() and not side.all() else None


def _contrast(points: Points, side: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the midpoint of the two sides' centres, and their difference."""
    one, other = (points.T @ np.column_stack([side / side.sum(), ~side / (~side).sum()])).T
    return (one + other) / 2, one - other


def _refined(points: Points, side: np.ndarray) -> np.ndarray:
    """Run two-means from a start. scikit-learn's takes too long to set up for so many runs."""
    for _ in range(MOST_ROUNDS):
        middle, gap = _contrast(points, side)
        nearer = points @ gap > middle @ gap
        if np.array_equal(nearer, side) or nearer.all() or not nearer.any():
            break
        side = nearer
    return side
