"""What `DPMeans` and `BPMeans` do alike."""

from collections.abc import Callable, Sequence

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from bnp_models.data.arguments import TableLike
from bnp_models.mad_bayes.rows import as_rows


class PenalisedMixin(ClassNamePrefixFeaturesOutMixin, TransformerMixin):
    """A transformer that lowers a sum of squares plus one penalty for each component."""

    components_: np.ndarray

    def _record(
        self, components: np.ndarray, penalty: float, history: Sequence[float] | np.ndarray
    ) -> None:
        self.components_, self._n_features_out = components, len(components)
        self.penalty_, self.objective_ = penalty, float(history[-1])
        self.objective_history_, self.n_iter_ = np.array(history), len(history)

    def _per_component(self, X: TableLike, function: Callable[..., np.ndarray]) -> np.ndarray:
        """Return ``function(rows, components)`` in the precision of `X`, lazily if it is lazy."""
        check_is_fitted(self)
        rows = as_rows(self, X, reset=False)
        return rows.apply(function, self.components_, rows.x.dtype, flat=False)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
