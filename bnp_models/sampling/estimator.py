"""`DPMixture`: the Dirichlet-process mixture as a scikit-learn estimator."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from bnp_models.data.arguments import (
    ColumnTypes,
    Hyper,
    MissingCodes,
    Seed,
    TableLike,
    check_choice,
)
from bnp_models.data.frames import as_frame, in_memory
from bnp_models.data.new_rows import table_like
from bnp_models.mad_bayes.settings import generator
from bnp_models.models.large import fit as blocks
from bnp_models.models.large import labels
from bnp_models.models.large.passes import pieces
from bnp_models.models.large.result import BlockResult
from bnp_models.models.large.source import Block, Source, as_source, is_lazy
from bnp_models.models.mixture.bases import Measures
from bnp_models.models.mixture.dp import dp_mixture
from bnp_models.results.component import Component, component
from bnp_models.results.queries.predict import predict
from bnp_models.results.queries.scores import score
from bnp_models.results.queries.simulate import simulate
from bnp_models.results.summaries.draws import evenly
from bnp_models.results.summaries.partition import partition
from bnp_models.sampling.sample import sample

MOST_FOR_GIBBS = 10_000  # Rows.
SCORED_DRAWS = 8  # Of a fit by blocks. Its draws are much alike.


class DPMixture(DensityMixin, BaseEstimator):
    """A Dirichlet-process mixture, in the place of scikit-learn's ``BayesianGaussianMixture``.

    It samples the posterior, for a table of any size. The table may have labels and missing cells,
    and may be a Dask array or frame, a Zarr array, or the path of Parquet files.

    Parameters
    ----------
    concentration, base, types, missing
        As in `dp_mixture`. A fit by blocks takes numbers as hyperparameters, and no priors.
    max_clusters : int, optional
        As in `dp_mixture`. In a fit by blocks it bounds only the search, and is 256 by default.
    method : {"auto", "gibbs", "blocks"}, default "auto"
        "gibbs" is `sample` on `dp_mixture`. "blocks" searches a growing sample of the rows, and
        then makes a few passes over all of them. It keeps no labels. The default takes blocks for
        lazy data, and for over 10,000 rows.
    draws, tune : int, optional
        How many draws to keep, and how many to discard first. The default is that of `sample`, or
        by blocks from 400 passes down to 4 as the table grows, after a quarter as many.
    n_threads : int, optional
        Default: every core. It never changes the result.
    verbose : bool, optional
        Whether to show progress. Default: by blocks, in a terminal or a notebook.
    random_state : int, numpy.random.Generator or RandomState, optional

    Attributes
    ----------
    weights_ : numpy.ndarray
        Each cluster's share of the rows, largest first.
    means_, covariances_ : numpy.ndarray
        Those of each cluster's rows, in the numeric columns and the data's units.
    numeric_columns_ : list of str
        The names of those columns.
    n_components_ : int
        The number of clusters.
    idata_ : xarray.DataTree
        The posterior, for `summary`, `describe_clusters`, `predict` and the rest.

    Examples
    --------
    >>> import bnp_models as bnp
    >>> data, _ = bnp.datasets.make_blobs(12_000, n_clusters=3, random_seed=1)
    >>> fit = bnp.DPMixture(draws=10, tune=5, random_state=0).fit(data)
    >>> fit.weights_[:3].round(1)
    array([0.3, 0.3, 0.3])
    """

    def __init__(
        self,
        concentration: Hyper = None,
        *,
        base: Measures = None,
        max_clusters: int | None = None,
        types: ColumnTypes = None,
        missing: MissingCodes = None,
        method: str = "auto",
        draws: int | None = None,
        tune: int | None = None,
        n_threads: int | None = None,
        verbose: bool | None = None,
        random_state: Seed = None,
    ) -> None:
        self.concentration = concentration
        self.base = base
        self.max_clusters = max_clusters
        self.types = types
        self.missing = missing
        self.method = method
        self.draws = draws
        self.tune = tune
        self.n_threads = n_threads
        self.verbose = verbose
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _source(self, X: Any, reset: bool) -> Source:
        """Validate as scikit-learn does, but let frames keep their labels."""
        if not reset:
            check_is_fitted(self)
        if is_lazy(X):
            source = as_source(X, self.n_threads)
            one_row = pd.DataFrame(np.zeros((1, len(source.names))), columns=source.names)
            is_named = source.names != [f"x{j}" for j in range(len(source.names))]
            validate_data(self, one_row if is_named else one_row.to_numpy(), reset=reset)
            return source
        is_table = hasattr(X := in_memory(X), "columns") or isinstance(X, dict | xr.Dataset)
        if is_table and not issparse(X):  # One sparse format is a dict.
            X = X if isinstance(X, pd.DataFrame) else as_frame(X)
            validate_data(self, X, reset=reset, skip_check_array=True)
        else:
            options = {"ensure_all_finite": "allow-nan", "ensure_min_samples": 1 + reset}
            X = validate_data(self, X, reset=reset, dtype=[np.float64, np.float32], **options)
        source = Source(X, self.n_threads)
        if not reset and source.names != self._names:  # Only one of the two had names.
            source = Source(as_frame(X).set_axis(self._names, axis=1), self.n_threads)
        return source

    def fit(self, X: TableLike, y: None = None) -> Self:
        """Sample the posterior of `X`, a table of rows by columns. `y` is ignored."""
        method = check_choice("method", self.method, ("auto", "gibbs", "blocks"))
        source, rng = self._source(X, reset=True), generator(self.random_state)
        keys = "concentration", "base", "max_clusters", "types", "missing"
        given = {key: getattr(self, key) for key in keys}
        lengths = {key: n for key in ("draws", "tune") if (n := getattr(self, key)) is not None}
        is_large = source.lazy or len(source) > MOST_FOR_GIBBS
        if method == "blocks" or (method == "auto" and is_large):
            idata = blocks.fit(rng, source, **given, **lengths, quiet=self.verbose is False)
        elif source.lazy:
            raise ValueError("method='gibbs' needs the table in memory. Pass X.compute().")
        else:
            model, quiet = dp_mixture(source.x, **given), not self.verbose
            idata = sample(model, **lengths, random_seed=rng, cores=self.n_threads, quiet=quiet)
        self.idata_, self._names = idata, source.names
        self._describe(component(idata))
        return self

    def _describe(self, part: Component) -> None:
        numbers = [column.name for column in part.columns if not column.labelled]
        if isinstance(part, BlockResult):
            sizes, means = part.lasting_sizes(), part.lasting_means()
            covariances = np.array(part.flat("cluster_scatter")[0, : len(sizes)])
        else:
            self._labels = partition(part.idata).values
            cells, sizes = part.table.to_frame()[numbers], np.bincount(self._labels)
            own = [cells[self._labels == k] for k in range(len(sizes))]
            means = np.array([each.mean() for each in own])
            covariances = np.array([_covariance(each - each.mean()) for each in own])
        self.weights_, self.means_, self.covariances_ = sizes / sizes.sum(), means, covariances
        self.numeric_columns_, self.n_components_ = numbers, len(sizes)

    def fit_predict(self, X: TableLike, y: None = None) -> Any:
        """Fit `X`, and return each row's cluster. Lazy rows get lazy labels."""
        return self.predict(X) if self.fit(X)._by_blocks else self._labels.copy()

    @property
    def _by_blocks(self) -> BlockResult | None:
        return part if isinstance(part := component(self.idata_), BlockResult) else None

    def predict(self, X: TableLike) -> Any:
        """Return each row's likeliest cluster, lazily if `X` is on Dask."""
        source = self._source(X, reset=False)
        if part := self._by_blocks:
            return labels.labels(part, source)
        return source.each(_labels, np.empty(0, int), self.idata_, self._names)

    def predict_proba(self, X: TableLike) -> Any:
        """Return each row's probability of each cluster, given that it is in one of them."""
        source = self._source(X, reset=False)
        if part := self._by_blocks:
            return labels.shares(part, source)
        return source.each(_shares, np.empty((0, self.n_components_)), self.idata_, self._names)

    def score_samples(self, X: TableLike) -> Any:
        """Return each row's log posterior predictive density.

        A rounded cell's probability is divided by its step, so that this compares with the density
        of a model that takes cells as exact. `bnp_models.score` gives the probability itself.
        """
        source, idata = self._source(X, reset=False), self.idata_
        if self._by_blocks:
            idata = idata.isel(draw=evenly(idata["posterior"].sizes["draw"], SCORED_DRAWS))
        return source.each(_densities, np.empty(0), idata, self._names)

    def score(self, X: TableLike, y: None = None) -> float:
        """Return the mean of `score_samples`."""
        return float(self.score_samples(X).mean())

    def sample(self, n_samples: int = 1) -> tuple[Any, np.ndarray]:
        """Draw new rows, and a cluster for each. They are a frame if a frame was fitted."""
        check_is_fitted(self)
        rng = generator(self.random_state)
        rows = simulate(self.idata_, n_samples, random_seed=rng)
        if part := self._by_blocks:
            shares = labels.shares(part, Source(rows, self.n_threads))
        else:
            shares = _shares(rows, 0, self.idata_, list(rows))
        drawn = (shares.cumsum(1)[:, :-1] < rng.random((len(rows), 1))).sum(1)
        if hasattr(self, "feature_names_in_"):
            return rows, drawn
        return rows.reindex(columns=self._names).to_numpy(float), drawn


def _covariance(deviations: pd.DataFrame) -> np.ndarray:
    """Each pair of columns uses the rows that have both."""
    x, seen = deviations.fillna(0).to_numpy(), deviations.notna().to_numpy(float)
    with np.errstate(invalid="ignore"):
        return x.T @ x / (seen.T @ seen)


def _frames(block: Block, start: int, names: list[str]) -> Iterator[pd.DataFrame]:
    return (pd.DataFrame(piece).set_axis(names, axis=1) for piece, _ in pieces(block, start))


def _shares(block: Block, start: int, idata: xr.DataTree, names: list[str]) -> np.ndarray:
    modelled = component(idata).column_names
    found = [predict(idata, each[modelled])["membership"] for each in _frames(block, start, names)]
    shares = np.vstack(found)[:, :-1] + 1e-300
    return shares / shares.sum(1, keepdims=True)


def _labels(block: Block, start: int, idata: xr.DataTree, names: list[str]) -> np.ndarray:
    shares = _shares(block, start, idata, names)
    return np.where(np.isnan(shares[:, 0]), -1, shares.argmax(1))


def _densities(block: Block, start: int, idata: xr.DataTree, names: list[str]) -> np.ndarray:
    columns, found = component(idata).columns, []
    steps = np.log([column.recorded.step or 1.0 for column in columns])
    for frame in _frames(block, start, names):
        seen = ~np.isnan(table_like(frame, columns).values) if steps.any() else None
        found.append(
            score(idata, frame[[c.name for c in columns]]).values
            - (0 if seen is None else seen @ steps)
        )
    return np.concatenate(found)
