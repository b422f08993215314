"""Average a model's predictive over the draws.

A new row's observed cells are data too, so each draw counts in proportion to its density of them.
"""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import softmax

from bnp_models.errors import DataWarning, warn
from bnp_models.inputs.arguments import TableLike, check_choice
from bnp_models.inputs.covariates import beside, has_labels
from bnp_models.inputs.new_rows import frame_like, table_like
from bnp_models.inputs.table import Table, quoted
from bnp_models.posterior.result import component
from bnp_models.prediction.predictive import Predictive

MOST_NUMBERS = 25_000_000  # In a working array. Rows are taken in batches to keep within it.


def predictive_of(idata: xr.DataTree, name: str | None) -> Predictive:
    """Return the predictive of a result's component."""
    part = component(idata, name)
    if part.kind == "custom":
        raise ValueError(
            "A result does not record a hand-written likelihood. To predict new rows, give them "
            "labels with bnp.conditional, pick their atoms with those, and draw from the model."
        )
    if part.record.predictive is None:
        raise ValueError(part.record.instead_of_queries)
    return part.record.load("predictive")(part)


def read_rows(
    model: Predictive, data: TableLike, covariates: TableLike, expect_all: bool = False
) -> tuple[pd.DataFrame, Table]:
    """Return new rows as they were given, and as the model's table."""
    modelled, names = model.table.columns[: model.n_modelled], model.covariates.names
    if covariates is not None and not names:
        raise ValueError("covariates were given, but the model was fitted without any.")
    if data is None:
        given = frame = frame_like(covariates, names)
    else:
        own = model.part.spec.get("all_columns", [column.name for column in modelled])
        given = frame = frame_like(data, own, names)
        if covariates is not None:
            given = _beside_rows(frame, has_labels(data), covariates, names)
    if not names:
        table = table_like(frame, modelled, expect_all)
    else:
        known = model.read_covariates(given)
        rest = frame.drop(columns=names, errors="ignore")
        values = table_like(rest, modelled, expect_all).values
        table = Table(np.hstack([values, known.values]), model.table.columns, frame.index)
    beyond = model.ranges.beyond(table.values[:, : model.n_modelled])
    for j in np.flatnonzero(beyond.any(0)):
        column, i = table.columns[j], beyond[:, j].argmax()
        cells = table.values[beyond[:, j], j]
        wider = "count" if column.numeric and np.all((cells >= 0) & (cells % 1 == 0)) else "real"
        warn(
            f"Column {column.name!r} was fitted as {column.type}, on a range that rules out "
            f"{table.values[i, j]:g} in row {table.rows[i]} ({beyond[:, j].sum():,} such in all). "
            "Each counts as the nearest value that the fit saw. To allow it, fit again with "
            f"types={{{column.name!r}: {wider!r}}}.",
            DataWarning,
        )
    return frame, table


def _beside_rows(
    frame: pd.DataFrame, labelled: bool, covariates: TableLike, names: list[str]
) -> pd.DataFrame:
    """Return the covariates of each row. A dict of single values serves them all."""
    known = frame_like(covariates, names)
    if twice := [name for name in names if name in frame and name in known]:
        raise ValueError(f"Both the rows and covariates= have {quoted(twice)}. Give it once.")
    if isinstance(covariates, Mapping) and len(known) == 1:
        known = known.iloc[[0] * len(frame)]
    known = beside(frame, labelled, known, has_labels(covariates))
    return known.assign(**{name: frame[name].array for name in names if name in frame})


def chosen_rows(
    model: Predictive, data: TableLike, covariates: TableLike, expect_all: bool = False
) -> tuple[pd.DataFrame | None, Table]:
    """Return what `read_rows` does, or without `data` the fitted table."""
    if data is not None:
        return read_rows(model, data, covariates, expect_all)
    if covariates is not None:
        raise ValueError("covariates= is for new rows. The result has those of the fitted rows.")
    return None, model.table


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
