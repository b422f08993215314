"""DP-means (Kulis and Jordan, 2012)."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils.validation import check_is_fitted

from bnp_models.data.arguments import (
    Domain,
    MissingCodes,
    Seed,
    TableLike,
    check_array,
    check_count,
)
from bnp_models.mad_bayes.base import PenalisedMixin
from bnp_models.mad_bayes.clouds import SAMPLE_ROWS, find_clouds
from bnp_models.mad_bayes.cluster_steps import converge, penalty_for, seed_centres
from bnp_models.mad_bayes.columns import check_columns
from bnp_models.mad_bayes.nearest import label_rows, search
from bnp_models.mad_bayes.occ import too_small
from bnp_models.mad_bayes.rows import Rows, as_rows, thread_map
from bnp_models.mad_bayes.settings import (
    check_descent,
    check_penalty,
    check_wanted,
    component_limit,
    generator,
)

START_ROWS = 10_000


class DPMeans(PenalisedMixin, ClusterMixin, BaseEstimator):
    """K-means with a price on each cluster, in place of a fixed number of them.

    It lowers ``sum ||x - centre||^2 + penalty * K``, the small-variance limit of the
    Dirichlet-process mixture. A row farther than ``sqrt(penalty)`` from every centre opens a
    cluster, and clusters are merged or deleted where that pays. Data may be a Dask array.

    Parameters
    ----------
    penalty : float, optional
        In squared data units. Default: find the clouds of a sample that stand apart, with a dip in
        density between them, and start from those with a penalty that keeps them.
    n_clusters : int, optional
        Choose the penalty to give about this many clusters.
    n_init : int, optional
        Restarts, on up to 10,000 random rows. Default: 10, or 1 if there are more rows than that.
        With neither `penalty` nor `n_clusters`, up to five searches for clouds take their place.
    init : array_like, optional
        Centres to start from, in place of the restarts.
    max_iter : int, default 100
        The most passes over the data.
    tol : float, default 1e-7
        Stop when a pass lowers the objective by less than this share.
    max_clusters : int, optional
        Stop with an error beyond this. Default: 1,000, or 80% of the rows from 40 rows on.
    missing : list or dict, optional
        The codes that mean "no answer", as in `dp_mixture`. A fit refuses them, as it does NaN.
        ``[]`` says that there are none.
    n_threads : int, optional
        Default: ``OMP_NUM_THREADS``, or every core. It never changes the result.
    verbose : bool, optional
        Whether to show progress. Default: for Dask, and from five million rows.
    random_state : int, numpy.random.Generator or RandomState, optional

    Attributes
    ----------
    cluster_centers_ : numpy.ndarray
        Largest cluster first, in the data's precision. ``components_`` is the same array.
    labels_ : numpy.ndarray or dask.array.Array
    n_clusters_, n_iter_ : int
    penalty_, objective_ : float
    objective_history_ : numpy.ndarray
        The objective after each pass. It never rises.

    References
    ----------
    Kulis and Jordan (2012). Revisiting k-means: new algorithms via Bayesian nonparametrics.

    Examples
    --------
    >>> import bnp_models as bnp
    >>> data, _ = bnp.datasets.make_blobs(300, n_clusters=3, random_seed=1)
    >>> bnp.DPMeans(random_state=0).fit(data).n_clusters_
    3
    """

    missing: MissingCodes = None  # For a pickle that was saved without it.

    def __init__(
        self,
        penalty: float | None = None,
        *,
        n_clusters: int | None = None,
        n_init: int | None = None,
        init: ArrayLike | None = None,
        max_iter: int = 100,
        tol: float = 1e-7,
        max_clusters: int | None = None,
        missing: MissingCodes = None,
        n_threads: int | None = None,
        verbose: bool | None = None,
        random_state: Seed = None,
    ) -> None:
        self.penalty = penalty
        self.n_clusters = n_clusters
        self.n_init = n_init
        self.init = init
        self.max_iter = max_iter
        self.tol = tol
        self.max_clusters = max_clusters
        self.missing = missing
        self.n_threads = n_threads
        self.verbose = verbose
        self.random_state = random_state

    def fit(self, X: TableLike, y: None = None, sample_weight: ArrayLike | None = None) -> Self:
        """Find the clusters of `X`, a matrix of rows by columns. `y` is ignored.

        A row's squared distance counts `sample_weight` times, as if the row were repeated.
        """
        rows, rng = as_rows(self, X, reset=True), generator(self.random_state)
        penalty, descent = check_penalty("penalty", self.penalty), check_descent(self)
        most = component_limit("max_clusters", self.max_clusters, len(rows), 1000, 0.8)
        wanted = check_wanted("n_clusters", self.n_clusters, len(rows))
        if wanted and penalty:
            raise ValueError("Give penalty or n_clusters, not both: each decides the other.")
        if wanted and self.max_clusters and wanted > most:
            raise ValueError(f"n_clusters={wanted} is more than max_clusters={most}.")
        weights, sample = _weights(sample_weight, len(rows)), rows.sample(rng, START_ROWS)
        check_columns(self, sample, len(rows))
        is_whole, total = len(sample) == len(rows), len(rows)
        if weights is not None:
            sample, total = rows.sample(rng, START_ROWS, weights), weights.sum()
        # The start is found among rows of weight 1, each of which stands for this much.
        unit = 1.0 if weights is None else min(total / len(sample), 1.0)
        n_init = (10 if is_whole else 1) if self.n_init is None else self.n_init
        n_init, start = check_count("n_init", n_init), None
        if penalty is None:
            most = self.max_clusters or max(most, 2 * (wanted or 0))
            if wanted:
                few = Rows(sample).sample(rng, max(SAMPLE_ROWS, 10 * wanted))
                penalty = unit * penalty_for(rng, few, wanted)
            else:  # The lowest objective would go to any restart that happened to cut a cloud.
                start, penalty, _ = find_clouds(
                    rng, sample, round(total / unit), n_init, self.n_threads
                )
                penalty *= unit
                if len(start) > most:
                    raise too_small(penalty, most, "clusters")
        if self.init is not None:
            start = check_array("init", self.init).astype(rows.x.dtype)
            if start.shape[1:] != rows.x.shape[1:] or not len(start):
                raise ValueError(f"init must be centres by {rows.x.shape[1]} columns.")
        if start is None:

            def restart(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, list[float]]:
                seeds = seed_centres(rng, sample, penalty / unit, most)
                return seeds, *converge(Rows(sample), seeds, penalty / unit, most, *descent)[::2]

            runs = thread_map(restart, rng.spawn(n_init), self.n_threads)
            if wanted:  # The nearest count wins, and the objective only breaks ties.
                best = min(runs, key=lambda run: (abs(len(run[1]) - wanted), run[2][-1]))
            else:
                best = min(runs, key=lambda run: run[2][-1])
            # With all the rows in the sample, run it again from its seeds to record its history.
            start = best[0] if is_whole else best[1]
        centres, sizes, history = converge(
            rows, start, penalty, most, *descent, self.verbose, weights
        )
        self._record(centres[np.lexsort([*centres.T, -sizes])], penalty, history)
        self.cluster_centers_, self.n_clusters_ = self.components_, len(centres)
        self.labels_ = rows.apply(label_rows, self.components_, np.int32, flat=True)
        return self

    def predict(self, X: TableLike) -> np.ndarray:
        """Return each row's nearest cluster, lazily if `X` is lazy."""
        check_is_fitted(self)
        return as_rows(self, X, reset=False).apply(label_rows, self.components_, np.int32, True)

    def score(self, X: TableLike, y: None = None, sample_weight: ArrayLike | None = None) -> float:
        """Return minus the objective on `X`: its squared distances, and each cluster's penalty."""
        check_is_fitted(self)
        rows = as_rows(self, X, reset=False)
        weights = _weights(sample_weight, len(rows))
        by_block = (
            np.split(weights, rows.starts[1:]) if weights is not None else [1.0] * len(rows.sizes)
        )
        calls = ((at, self.components_, own) for at, own in enumerate(by_block))
        return -float(sum(rows.map(_squares, calls)) + self.penalty_ * self.n_clusters_)

    def transform(self, X: TableLike) -> np.ndarray:
        """Return each row's distance to each centre, lazily if `X` is lazy."""
        return self._per_component(X, _distances)


def _weights(sample_weight: ArrayLike | None, n_rows: int) -> np.ndarray | None:
    if sample_weight is None:
        return None
    weights = check_array(
        "sample_weight", np.asarray(sample_weight), Domain("0 or more", low=0, closed=True)
    )
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight needs {n_rows:,} numbers, got the shape {weights.shape}.")
    if not weights.any():
        raise ValueError("Every sample_weight is zero.")
    return weights


def _squares(x: np.ndarray, centres: np.ndarray, weights: np.ndarray | float) -> float:
    return float(np.sum(search(x, centres)[1] * weights, dtype=float))


def _distances(x: np.ndarray, centres: np.ndarray) -> np.ndarray:
    return cdist(x, centres).astype(x.dtype)
