"""`simulate`: new rows, drawn whole or given some of their cells."""

import numpy as np
import pandas as pd
import xarray as xr

from bnp_models.data.arguments import Seed, TableLike, check_count
from bnp_models.data.table import Table
from bnp_models.results.component import component
from bnp_models.results.queries.averaging import batches, predictive_of, rounds_of
from bnp_models.results.queries.predictive import Predictive
from bnp_models.results.queries.rounds import Ratio, Rounds, Turn
from bnp_models.results.queries.rows import blank_row, read_conditions

FEWEST_DRAWS, SAMPLES_PER_DRAW = 200, 4
UNEVEN = 0.1  # A row gets more draws while its density has this relative error.


def simulate(
    idata: xr.DataTree,
    n: int = 1,
    *,
    given: TableLike = None,
    covariates: TableLike = None,
    paths: int | None = None,
    random_seed: Seed = None,
    name: str | None = None,
) -> pd.DataFrame:
    """Draw new rows from the posterior predictive distribution.

    Each row is drawn alone, as the next one, and may open a new cluster, value or feature. For
    `hdp_hmm`, the rows follow each other and continue a sequence.

    Parameters
    ----------
    idata : xarray.DataTree
        The result of sampling a mixture, views, a linear feature model, or `hdp_hmm`.
    n : int, default 1
        The number of rows to draw, for each given row.
    given : dict or table, optional
        Cells to condition on: a dict from column to value, or new rows as `predict` takes them.
        A row that the model rules out gets NaN, and it is an error if no other is given. For
        `hdp_hmm` they are the sequences to continue. Default: that of the last fitted row.
    covariates : table, optional
        The given rows' covariates, if the model has some and they are not in `given`. With neither,
        each drawn row takes those of a random fitted row.
    paths : int, optional
        For `hdp_hmm`, how many continuations to draw. Their quantiles are a forecast's band.
    random_seed : int or numpy.random.Generator, optional
    name : str, optional
        Which component, if the model has several.

    Returns
    -------
    pandas.DataFrame
        The modelled columns and any covariates. If several rows were given, the index is
        (row, sample). For `hdp_hmm` it is the ``step``, after the ``sequence`` if several were
        given and the ``path`` if `paths` was.

    Examples
    --------
    >>> import bnp_models as bnp
    >>> idata = bnp.sample(bnp.dp_mixture(bnp.datasets.faithful()), random_seed=1, quiet=True)
    >>> new = bnp.simulate(idata, 100, given={"eruptions": 4.5}, random_seed=1)
    >>> bool(new["waiting"].median() > 75)
    True
    """
    rng, n = np.random.default_rng(random_seed), check_count("n", n)
    if own := component(idata, name).own("simulate"):
        if covariates is not None:
            raise ValueError("A sequence has no covariates. Put its labels among its columns.")
        return own(rng, n, paths, given)
    if paths is not None:
        raise ValueError("paths is for hdp_hmm. Here n is the number of independent rows.")
    model = predictive_of(idata, name)
    columns = model.table.columns
    if given is not None or covariates is not None:
        rows = read_conditions(model, given, covariates)
    elif model.covariates.columns:
        x = model.table.values[rng.integers(len(model.table.rows), size=n)]
        x[:, : model.n_modelled] = np.nan
        return Table(_completed(rng, model, x, 1), columns, pd.RangeIndex(n)).as_given()
    else:
        rows = blank_row(model)
    labels = rows.whole.rows
    index = pd.MultiIndex.from_product([labels, range(n)], names=["row", "sample"])
    drawn = np.full((len(index), len(columns)), np.nan)
    drawn[np.repeat(rows.possible, n)] = _completed(rng, model, rows.answerable().values, n)
    return Table(drawn, columns, index if len(labels) > 1 else pd.RangeIndex(n)).as_given()


def _completed(rng: np.random.Generator, model: Predictive, x: np.ndarray, n: int) -> np.ndarray:
    """Return `n` copies of each new row, with its missing cells drawn."""
    missing, drawn = model.unknown(x), np.repeat(x[:, None], n, axis=1)
    blank, n_rows = np.isnan(x[:, : model.n_modelled]).all(), int(missing.any(1).sum())
    first = max(FEWEST_DRAWS, n * (n_rows if blank else 1) // SAMPLES_PER_DRAW)
    with rounds_of(model, UNEVEN, "Simulating", n_rows * (n + first * (not blank))) as rounds:
        for rows in batches(missing.sum(1) * n + missing.any(1) * 3 * model.n_draws * (not blank)):
            own = rounds._replace(order=model.order(rng.random()), first=first, most=np.inf)
            draws, weights = own.order[:first], np.ones((min(first, model.n_draws), 1))
            if not blank:
                draws, weights = _weighted_draws(model, own, x[rows])
            samples = _sample_cells(rng, model, own, x[rows], draws, weights, n)
            i, j = np.nonzero(missing[rows])
            drawn[rows[i], :, j] = samples[:, rng.permutation(n)]  # They come in the draws' order.
    return drawn.reshape(-1, x.shape[1])


def _weighted_draws(
    model: Predictive, rounds: Rounds, x: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return some draws, and their weights given each row."""

    def terms(turn: Turn) -> tuple[np.ndarray, np.ndarray]:
        return model.seat(turn.draw, x[turn.rows], None).log_density, np.zeros(len(turn.rows))

    ratio = Ratio(rounds, len(x), terms)
    return np.array(ratio.draws), ratio.shares()[0]


def _sample_cells(
    rng: np.random.Generator,
    model: Predictive,
    rounds: Rounds,
    x: np.ndarray,
    draws: np.ndarray,
    weights: np.ndarray,
    n: int,
) -> np.ndarray:
    """Return `n` joint samples of each row's missing cells: cells in reading order, by samples."""
    # Systematic resampling: a draw makes a row's samples up to its share of them.
    shares, offsets = np.cumsum(weights, 0) / weights.sum(0), rng.random(len(x))
    shares[-1] = 1
    missing, done = model.unknown(x), np.zeros(len(x), int)
    cell = np.cumsum(missing).reshape(x.shape) - 1
    samples = np.empty((missing.sum(), n))
    for draw, share in zip(draws.tolist(), shares, strict=True):
        counts = np.minimum(share * n + offsets, n).astype(int) - done
        if counts.any():
            rows = np.repeat(np.arange(len(x)), counts)
            position = np.arange(len(rows)) + (done + counts - np.cumsum(counts))[rows]
            drawn = model.complete(rng, draw, x[rows], None)
            i, j = np.nonzero(missing[rows])
            samples[cell[rows[i], j], position[i]] = drawn[i, j]
            done += counts
            rounds.bar.update(len(rows))
    return samples
