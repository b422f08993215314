"""BP-means (Broderick, Kulis and Jordan, 2013)."""

from collections.abc import Callable
from typing import Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from bnp_models.data.arguments import MissingCodes, Seed, TableLike, check_count
from bnp_models.errors import DataWarning, warn
from bnp_models.mad_bayes.base import PenalisedMixin
from bnp_models.mad_bayes.columns import check_columns
from bnp_models.mad_bayes.encoding import encode, solve_independent
from bnp_models.mad_bayes.feature_search import Sample
from bnp_models.mad_bayes.feature_steps import FeaturePass
from bnp_models.mad_bayes.occ import descend
from bnp_models.mad_bayes.plainest import plainest
from bnp_models.mad_bayes.rows import as_rows
from bnp_models.mad_bayes.settings import (
    check_descent,
    check_penalty,
    check_wanted,
    component_limit,
    generator,
)

START_ROWS = 1000


class BPMeans(PenalisedMixin, BaseEstimator):
    """Explain each row as a sum of binary features, with a price on each feature.

    It lowers ``||X - ZA||^2 + penalty * K``, the small-variance limit of the linear-Gaussian model
    under the beta process. Of several equally good answers it returns the plainest. Data may be a
    Dask array.

    Parameters
    ----------
    penalty : float, optional
        In squared data units. Default: inside the widest gap between what one more feature gains
        and what the next does; or none, if `n_components` is given.
    n_components : int, optional
        Fix the number of features.
    n_init : int, optional
        Restarts, on up to 1,000 random rows. Default: from 20 to 200, more for smaller data, and
        up to 1,000 with `n_components`.
    max_features : int, optional
        Stop with an error beyond this. Default: 64, or half the rows from 40 rows on.
    max_iter, tol, missing, n_threads, verbose, random_state
        As in `DPMeans`.

    Attributes
    ----------
    components_ : numpy.ndarray
        A, features by columns, commonest first and in the data's precision.
    allocation_ : numpy.ndarray or dask.array.Array
        Z, rows by features.
    n_components_, n_iter_ : int
    penalty_, objective_, residual_ : float
        ``residual_`` is the objective without its penalty.
    objective_history_ : numpy.ndarray
        The objective after each pass from the best start. It never rises.

    References
    ----------
    Broderick, Kulis and Jordan (2013). MAD-Bayes: MAP-based asymptotic derivations from Bayes.

    Examples
    --------
    >>> import bnp_models as bnp
    >>> images, _ = bnp.datasets.make_shapes(200, noise_sd=0.2, random_seed=1)
    >>> bnp.BPMeans(random_state=0).fit(images).n_components_
    4
    """

    missing: MissingCodes = None  # For a pickle that was saved without it.

    def __init__(
        self,
        penalty: float | None = None,
        *,
        n_components: int | None = None,
        n_init: int | None = None,
        max_iter: int = 100,
        tol: float = 1e-7,
        max_features: int | None = None,
        missing: MissingCodes = None,
        n_threads: int | None = None,
        verbose: bool | None = None,
        random_state: Seed = None,
    ) -> None:
        self.penalty = penalty
        self.n_components = n_components
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.max_features = max_features
        self.missing = missing
        self.n_threads = n_threads
        self.verbose = verbose
        self.random_state = random_state

    def fit(self, X: TableLike, y: None = None) -> Self:
        """Find the features of `X`, a matrix of rows by columns. `y` is ignored."""
        rows, rng = as_rows(self, X, reset=True), generator(self.random_state)
        penalty, descent = check_penalty("penalty", self.penalty), check_descent(self)
        limit = component_limit("max_features", self.max_features, len(rows), 64, 0.5)
        wanted = check_wanted("n_components", self.n_components, len(rows))
        x, most = rows.sample(rng, START_ROWS), wanted or limit
        check_columns(self, x, len(rows))
        sample = Sample(x)
        n_init = self._restarts(sample.x.size)
        # With a fixed number of features the penalty is a constant, so the search ignores it.
        active, price = (0.0, 0.0) if wanted else _prices(rng, sample, penalty, len(x) / len(rows))

        def begin(features: np.ndarray, may_open: bool) -> FeaturePass:
            return FeaturePass(features, active, most, may_open and not wanted, x.dtype)

        def run(features: np.ndarray) -> tuple[FeaturePass, list[float]]:
            rounded = features.astype(x.dtype).astype(float)
            return descend(rows, begin, rounded, *descent, self.verbose)

        start = sample.search(rng, price, most, n_init, self.n_threads)
        state, history = _descend_to_plainest(run, start, x, len(rows))
        features, penalty = _used_features(state, wanted), penalty or active
        self._record(features.astype(x.dtype), penalty, np.add(history, penalty * (wanted or 0)))
        self.allocation_ = rows.apply(encode, features, np.int8, flat=False)
        self.n_components_, self.residual_ = len(features), float(state.squares)
        return self

    def _restarts(self, n_cells: int) -> int:
        usual = np.clip(10**7 // n_cells, 20, 1000) // (5 if self.n_components is None else 1)
        return check_count("n_init", max(usual, 20) if self.n_init is None else self.n_init)

    def transform(self, X: TableLike) -> np.ndarray:
        """Return the features that each row holds, as 0 and 1, lazily if `X` is lazy."""
        return self._per_component(X, _held)

    def inverse_transform(self, X: TableLike) -> np.ndarray:
        """Return the rows that these features add up to."""
        check_is_fitted(self)
        return (X if hasattr(X, "__dask_graph__") else np.asarray(X)) @ self.components_


def _held(x: np.ndarray, features: np.ndarray) -> np.ndarray:
    return encode(x, features.astype(float)).astype(x.dtype)


def _prices(
    rng: np.random.Generator, sample: Sample, penalty: float | None, share: float
) -> tuple[float, float]:
    """Return the penalty for all the rows, and the one for a sample of this `share` of them."""
    if penalty is not None and share == 1:
        return penalty, penalty
    gap, noise = sample.choose_penalty(rng)
    penalty = penalty or gap / share
    # Over enough rows even noise repays any penalty, so a start leaves noise alone.
    return penalty, max(penalty * share, min(noise, gap))


def _descend_to_plainest(
    run: Callable[[np.ndarray], tuple[FeaturePass, list[float]]],
    start: np.ndarray,
    sample: np.ndarray,
    n_rows: int,
) -> tuple[FeaturePass, list[float]]:
    """Descend, and again from the same fit in plainer terms, where some rows may do better."""
    state, history = run(start)
    kept, features = solve_independent(state.gram, state.gram @ state.components)
    plain, more = run(plainest(features[kept], state.gram[np.ix_(kept, kept)], n_rows, sample))
    # Rewriting changes the objective by rounding alone, which is not a rise to record.
    rounding = 1e-5 * abs(history[-1]) + 1e-12 * np.sum(sample**2) * n_rows / len(sample)
    if more[-1] > history[-1] + rounding:
        return state, history
    return plain, [value for value in history if value > more[0]] + more


def _used_features(state: FeaturePass, wanted: int | None) -> np.ndarray:
    """Return the features that some row holds, padded with zeros to the `wanted` number."""
    features = state.components[np.diag(state.gram) > 0]
    if wanted and len(features) < wanted:
        warn(f"Only {len(features)} features are of any use; the rest are zero.", DataWarning)
        return np.pad(features, [(0, wanted - len(features)), (0, 0)])
    return features
