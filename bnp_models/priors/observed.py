"""Observed partitions, whose labels are whatever the user's data call the clusters."""

from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
from numpy.typing import ArrayLike
from pytensor.tensor import TensorVariable

from bnp_models.data.arguments import is_symbolic

LARGEST_EXACT = 2**52  # Labels pass through floating point on their way to `conditional`.


class Partition(pm.Discrete):
    """A distribution over partitions that reads ``observed=``."""

    def __new__(cls, *args: Any, observed: Any = None, **kwargs: Any) -> TensorVariable:
        """Add the variable to the model in context."""
        if observed is not None:
            slots = kwargs.get("max_clusters")
            observed = observed if is_symbolic(observed) else as_numbers(observed, slots)
            kwargs["any_labels"] = slots is None
        return super().__new__(cls, *args, observed=observed, **kwargs)


def as_numbers(labels: ArrayLike, slots: int | None) -> np.ndarray:
    """Keep whole numbers that fit. Number other labels by category, or by first appearance."""
    if isinstance(labels, pd.DataFrame) and labels.shape[1] == 1:
        labels = labels.iloc[:, 0]
    given = np.asanyarray(labels)
    flat = pd.Series(given.ravel() if given.ndim != 1 or np.ma.isMA(given) else labels)
    if flat.isna().any():
        raise ValueError(
            f"The observed partition has no label at position {flat.isna().argmax()}. Leave such "
            "rows out: the law of the others does not depend on them."
        )
    if isinstance(flat.dtype, pd.CategoricalDtype) and given.dtype.kind not in "iu":
        flat = flat.cat.codes
    values = np.asarray(flat.infer_objects())
    low, high = (-LARGEST_EXACT, LARGEST_EXACT) if slots is None else (0, slots)
    numeric = values.dtype.kind in "biuf"
    if not (numeric and np.all((values >= low) & (values < high) & (values % 1 == 0))):
        values = pd.factorize(flat)[0]
        if values.max() >= high:
            raise ValueError(
                f"The observed partition has {values.max() + 1:,} clusters, which is more than "
                f"max_clusters={slots}."
            )
    return values.astype(np.int64).reshape(given.shape)
