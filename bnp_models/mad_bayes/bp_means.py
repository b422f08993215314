"""BP-means (Broderick, Kulis and Jordan, 2013)."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from bnp_models.errors import DataWarning, warn
from bnp_models.inputs.arguments import check_count
from bnp_models.mad_bayes.encoding import encode, solve_independent
from bnp_models.mad_bayes.feature_search import Sample
from bnp_models.mad_bayes.feature_steps import FeaturePass
from bnp_models.mad_bayes.occ import descend
from bnp_models.mad_bayes.plainest import plainest
from bnp_models.mad_bayes.rows import Rows, as_rows
from bnp_models.mad_bayes.settings import check_descent, check_penalty, component_limit, generator

START_ROWS = 1000


class BPMeans(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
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
    max_iter, tol, n_threads, verbose, random_state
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

    Examples
    --------
    >>> import bnp_models as bnp
    >>> images, _ = bnp.datasets.make_shapes(200, noise_sd=0.2, random_seed=1)
    >>> bnp.BPMeans(random_state=0).fit(images).n_components_
    4
    """

    def __init__(
        self,
        penalty: float | None = None,
        *,
        n_components: int | None = None,
        n_init: int | None = None,
        max_iter: int = 100,
        tol: float = 1e-7,
        max_features: int | None = None,
        n_threads: int | None = None,
        verbose: bool | None = None,
        random_state: Any = None,
    ) -> None:
        self.penalty = penalty
        self.n_components = n_components
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.max_features = max_features
        self.n_threads = n_threads
        self.verbose = verbose
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the features of `X`, a matrix of rows by columns. `y` is ignored."""
        rows, rng = as_rows(self, X, reset=True), generator(self.random_state)
        penalty, descent = check_penalty("penalty", self.penalty), check_descent(self)
        fixed = self.n_components is not None
        most = component_limit("max_features", self.max_features, len(rows), 64, 0.5)
        if fixed and (most := check_count("n_components", self.n_components)) > len(rows):
            raise ValueError(f"n_components={most} is more than n_samples={len(rows)}.")
        x = rows.sample(rng, START_ROWS)
        sample, share, price = Sample(x), len(x) / len(rows), 0.0
        usual = np.clip(10**7 // sample.x.size, 20, 1000) // (1 if fixed else 5)
        n_init = check_count("n_init", max(usual, 20) if self.n_init is None else self.n_init)
        if not fixed and (penalty is None or share < 1):
            gap, noise = sample.choose_penalty(rng)
            penalty = penalty or gap / share
            # Over enough rows even noise repays any penalty, so a start leaves noise alone.
            price = max(penalty * share, min(noise, gap))
        elif not fixed and penalty:
            price = penalty
        self.penalty_ = penalty or 0.0
        active = 0.0 if fixed else self.penalty_

        def run(rows: Rows, features: np.ndarray, verbose: bool | None) -> tuple[Any, list[float]]:
            def begin(features: np.ndarray, may_open: bool) -> FeaturePass:
                return FeaturePass(features, active, most, may_open and not fixed, x.dtype)

            return descend(rows, begin, features.astype(x.dtype).astype(float), *descent, verbose)

        state, history = run(
            rows, sample.search(rng, price, most, n_init, self.n_threads), self.verbose
        )
        # The same fit in plainer terms may let some rows do better still.
        kept, features = solve_independent(state.gram, state.gram @ state.components)
        plain = plainest(features[kept], state.gram[np.ix_(kept, kept)], len(rows), x)
        plain_state, more = run(rows, plain, self.verbose)
        if more[-1] <= history[-1] + 1e-5 * abs(history[-1]) + 1e-12 * np.sum(x**2) / share:
            # Rewriting changes the objective by rounding alone, which is not a rise to record.
            state, history = plain_state, [v for v in history if v > more[0]] + more
        features = state.components[np.diag(state.gram) > 0]
        if fixed and len(features) < most:
            warn(f"Only {len(features)} features are of any use; the rest are zero.", DataWarning)
            features = np.pad(features, [(0, most - len(features)), (0, 0)])
        self.components_ = features.astype(x.dtype)
        self.allocation_ = rows.apply(encode, features, np.int8, flat=False)
        self.n_components_ = self._n_features_out = len(features)
        self.objective_history_ = np.array(history) + fixed * self.penalty_ * most
        self.objective_, self.residual_ = float(self.objective_history_[-1]), float(state.squares)
        self.n_iter_ = len(history)
        return self

    def transform(self, X: Any) -> Any:
        """Return the features that each row holds, as 0 and 1, lazily if `X` is lazy."""
        check_is_fitted(self)
        rows = as_rows(self, X, reset=False)
        return rows.apply(encode, self.components_.astype(float), np.int8, False).astype(
            rows.x.dtype
        )

    def inverse_transform(self, X: Any) -> Any:
        """Return the rows that these features add up to."""
        check_is_fitted(self)
        return (X if hasattr(X, "__dask_graph__") else np.asarray(X)) @ self.components_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
