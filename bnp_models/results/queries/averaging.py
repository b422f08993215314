"""Average a model's predictive over the draws.

A new row's observed cells are data too, so each draw counts in proportion to its density of them.
"""

import contextlib
import math
from collections.abc import Iterator, Sequence

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from scipy.special import softmax

from bnp_models.data.arguments import Domain, check_choice, check_number
from bnp_models.results.component import component
from bnp_models.results.progress import progress
from bnp_models.results.queries.predictive import Predictive
from bnp_models.results.queries.rounds import Rounds

MOST_NUMBERS = 25_000_000  # In a working array. Rows are taken in batches to keep within it.
TOLERANCE = 0.02


def predictive_of(idata: xr.DataTree, name: str | None) -> Predictive:
    """Return the predictive of a result's component."""
    part = component(idata, name)
    if part.record.predictive is None:
        raise ValueError(part.record.instead_of_queries)
    return part.record.load("predictive")(part)


def named_columns(model: Predictive, columns: Sequence[str] | str) -> list[int]:
    """Return the positions of some modelled columns."""
    names = model.table.names[: model.n_modelled]
    chosen = [columns] if isinstance(columns, str) else columns
    return [names.index(check_choice("Each of columns", str(each), names)) for each in chosen]


def batches(costs: np.ndarray) -> Iterator[np.ndarray]:
    """Yield runs of the rows that have a cost, which is how many numbers each needs."""
    rows = np.flatnonzero(costs)
    batch = np.cumsum(costs[rows]) // MOST_NUMBERS
    yield from (each for each in np.split(rows, np.flatnonzero(np.diff(batch)) + 1) if len(each))


def by_gaps(x: np.ndarray) -> np.ndarray:
    """Return an order in which rows that lack the same cells lie together, and so share work."""
    return np.lexsort(np.packbits(np.isnan(x), axis=1).T)


@contextlib.contextmanager
def rounds_of(model: Predictive, tolerance: float, what: str, work: int) -> Iterator[Rounds]:
    """Begin a query. `work` is the rows times the draws that it is sure to need."""
    tolerance = check_number("tolerance", tolerance, Domain("0 or more", low=0, closed=True))
    with progress(what, work) as bar:
        # So many draws settle any probability. A row that wants more would hold up the rest.
        most = (0.5 / tolerance) ** 2 if tolerance > 1e-6 else math.inf
        yield Rounds(model.order(), tolerance, bar, most=most)


def given_weights(log_densities: np.ndarray) -> np.ndarray:
    """Return the weights of the draws on the first axis, from their densities of given cells."""
    if not np.isfinite(log_densities).all():
        raise ValueError(
            "The density of the given cells is too extreme to divide by. Give fewer of them, or "
            "values nearer to the data."
        )
    return softmax(log_densities, axis=0)


def weighted_quantiles(values: np.ndarray, weights: np.ndarray, levels: ArrayLike) -> np.ndarray:
    """Return quantiles over the first axis. Unlike NumPy's, they do not jump as weights change."""
    order = np.argsort(values, axis=0)
    values, weights = (np.take_along_axis(each, order, 0) for each in (values, weights))
    below, found = weights.cumsum(0) / weights.sum(0), []
    for level in np.clip(levels, 1e-9, 1 - 1e-9):  # The mean of the quantiles near this one.
        reach = min(level, 1 - level) / 5
        shares = np.diff(below.clip(level - reach, level + reach), axis=0, prepend=level - reach)
        found.append((np.where(shares > 0, values, 0) * shares).sum(0) / shares.sum(0))
    return np.array(found)
