"""Average a model's predictive over the draws.

A new row's observed cells are data too, so each draw counts in proportion to its density of them.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import xarray as xr
from scipy.special import softmax

from bnp_models.data.arguments import check_choice
from bnp_models.results.component import component
from bnp_models.results.queries.predictive import Predictive

MOST_NUMBERS = 25_000_000  # In a working array. Rows are taken in batches to keep within it.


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


def draw_weights(model: Predictive, x: np.ndarray) -> np.ndarray:
    """Return each draw's posterior weight given each new row: draws by rows."""
    if np.isnan(x[:, : model.n_modelled]).all():
        return np.full((model.n_draws, len(x)), 1 / model.n_draws)
    return softmax(model.log_densities(x, None), axis=0)


def sample_cells(
    rng: np.random.Generator, model: Predictive, x: np.ndarray, own: np.ndarray | None, n: int
) -> np.ndarray:
    """Return `n` joint samples of each row's missing cells: cells in reading order, by samples."""
    if own is None:
        cumulative = np.cumsum(draw_weights(model, x), axis=0)
    else:  # The posterior has seen these rows already.
        cumulative = np.arange(1.0, model.n_draws + 1)[:, None]
    # Systematic resampling: a draw makes a row's samples up to its entry of `ends`.
    ends = np.minimum(cumulative / cumulative[-1] * n + rng.random(cumulative.shape[1]), n)
    missing, done = np.isnan(x), np.zeros(len(x), int)
    cell = np.cumsum(missing).reshape(x.shape) - 1
    samples = np.empty((missing.sum(), n))
    for draw, end in enumerate(ends):
        counts = end.astype(int) - done
        if counts.any():
            rows = np.repeat(np.arange(len(x)), counts)
            position = np.arange(len(rows)) + (done + counts - np.cumsum(counts))[rows]
            drawn = model.complete(rng, draw, x[rows], None if own is None else own[rows])
            i, j = np.nonzero(missing[rows])
            samples[cell[rows[i], j], position[i]] = drawn[i, j]
            done += counts
    return samples
