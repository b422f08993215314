"""Credible intervals for groups of rows.

Each draw of the partition says which rows a group has. Given those rows, a mean has Student's
posterior and a share has Jeffreys'. An interval comes from the mixture of these over the draws.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse, special

from bnp_models.data.table import Table
from bnp_models.results.summaries.draws import Partitions, overlap, spaced

type Law = Callable[[np.ndarray | float], np.ndarray]  # Its values are draws by groups by columns.

FEWEST_DRAWS, MOST_DRAWS = 100, 1000
MOST_CELLS = 50_000_000  # Draws times rows times columns.
MOST_LAWS = 100_000  # Draws times groups times columns.
HALVINGS = 24


def memberships(draws: Partitions, labels: np.ndarray, n_columns: int) -> np.ndarray:
    """Return the group of each row in some of the draws, for groups numbered without gaps.

    A draw's cluster counts for the group that it shares most rows with. If it is also the main
    cluster of other groups, then the draw has no boundary between them, and their rows stay put.
    """
    most = min(MOST_CELLS // len(labels), MOST_LAWS // (labels.max() + 1)) // n_columns
    some = spaced(draws, int(np.clip(most, FEWEST_DRAWS, MOST_DRAWS)))
    found = np.empty(some.labels.shape[::-1], np.min_scalar_type(labels.max()))
    per_draw = np.split(overlap(some, labels), some.offsets[1:-1])
    for out, drawn, counts in zip(found, some.labels.T, per_draw, strict=True):
        stays = (counts == counts.max(0))[drawn, labels]
        out[:] = np.where(stays, labels, counts.argmax(1)[drawn])
    return found


def size_intervals(members: np.ndarray, tail: float) -> tuple[np.ndarray, np.ndarray]:
    """Return bounds by groups for the number of rows, and for the share of the population."""
    sizes = np.array([np.bincount(each) for each in members])
    return (
        np.quantile(sizes, [tail, 1 - tail], axis=0, method="inverted_cdf"),
        _share_intervals(sizes, members.shape[1], np.ones(len(sizes)), tail),
    )


def column_intervals(
    table: Table,
    members: np.ndarray,
    commonest: dict[int, np.ndarray],
    tail: float,
    dependence: np.ndarray | float = 1.0,
) -> np.ndarray:
    """Return bounds by groups by columns: for a mean, or for the share of a `commonest` code.

    `dependence` is how many rows are worth an independent one.
    """
    distinct = {each.tobytes(): each for each in members}
    keys = [each.tobytes() for each in members]
    weights = np.array([keys.count(key) for key in distinct])
    n_groups, seen = int(members.max()) + 1, ~np.isnan(table.values)
    n, totals, squares = np.empty((3, len(distinct), n_groups, len(table.columns)))
    for s, groups in enumerate(distinct.values()):
        cells = np.where(seen, table.values, 0)
        for j, codes in commonest.items():
            cells[:, j] = table.values[:, j] == codes[groups]
        add = sparse.csc_array((np.ones(len(groups)), groups, np.arange(len(groups) + 1)))
        n[s], totals[s] = add @ seen, add @ cells
        squares[s] = add @ (seen * (cells - (totals[s] / np.maximum(n[s], 1))[groups]) ** 2)
    n, totals, squares = n / dependence, totals / dependence, squares / dependence
    bounds, coded = np.empty((2, *n.shape[1:])), np.isin(np.arange(n.shape[2]), list(commonest))
    bounds[..., coded] = _share_intervals(totals[..., coded], n[..., coded], weights, tail)
    n, totals, squares = (each[..., ~coded] for each in (n, totals, squares))
    numbers = table.values[:, ~coded]
    bounds[..., ~coded] = _mean_intervals(numbers, n, totals, squares, weights, tail)
    return bounds


def _share_intervals(
    hits: np.ndarray, n: np.ndarray | int, weights: np.ndarray, tail: float
) -> np.ndarray:
    a, b = hits + 0.5, n - hits + 0.5
    lower, upper = _mixture_interval(
        lambda x: special.betainc(a, b, x), lambda p: special.betaincinv(a, b, p), weights, tail
    )
    # Jeffreys' interval never reaches 1, so it would miss a group in which all rows are alike.
    always = np.average(hits == n, axis=0, weights=weights) > tail
    return np.array([lower, np.where(always, 1.0, upper)])


def _mean_intervals(
    cells: np.ndarray,
    n: np.ndarray,
    totals: np.ndarray,
    squares: np.ndarray,
    weights: np.ndarray,
    tail: float,
) -> np.ndarray:
    ordered = np.sort(cells, axis=0)
    low, high, gaps = np.fmin.reduce(ordered), np.fmax.reduce(ordered), np.diff(ordered, axis=0)
    # Rows that tie, as counts and ratings do, still leave doubt of the size of the column's step.
    step = np.nan_to_num(np.fmin.reduce(np.where(gaps > 0, gaps, np.nan), initial=np.nan), nan=1)
    mean, dof = totals / np.maximum(n, 1), np.maximum(n - 1, 1)
    error = np.sqrt(np.maximum(squares, step**2) / dof / np.maximum(n, 1))
    few = n < 2  # These say nothing of the spread, so half the mass is at each end of the range.

    def cdf(x: np.ndarray | float) -> np.ndarray:
        return np.where(few, 0.5, special.stdtr(dof, (x - mean) / error))

    def quantile(p: np.ndarray | float) -> np.ndarray:
        t = np.where(few, np.where(p < 0.5, -np.inf, np.inf), special.stdtrit(dof, p))
        return np.clip(mean + error * t, low, high)

    return _mixture_interval(cdf, quantile, weights, tail)


def _mixture_interval(cdf: Law, quantile: Law, weights: np.ndarray, tail: float) -> np.ndarray:
    """Bisect for each quantile of a mixture, which lies between those of its parts."""
    levels, bounds = np.clip([tail, 1 - tail], 1e-15, 1 - 1e-15), []  # SciPy's t fails at 0.
    if len(weights) == 1:
        return np.array([quantile(p)[0] for p in levels])
    for p in levels:
        parts = quantile(p)
        low, high = parts.min(0), parts.max(0)
        for _ in range(HALVINGS):
            middle = (low + high) / 2
            below = np.average(cdf(middle), axis=0, weights=weights) < p
            low, high = np.where(below, middle, low), np.where(below, high, middle)
        bounds.append(low if p < 0.5 else high)
    return np.array(bounds)
