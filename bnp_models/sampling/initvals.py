"""A user's starting labels, in the shape and type that the model stores them in."""

from typing import Any

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable

from bnp_models._pymc.structure import StructureRV
from bnp_models.data.arguments import is_symbolic
from bnp_models.processes.labels import by_first_appearance


def checked_initvals(model: pm.Model, initvals: Any) -> Any:
    """Return `initvals`, a mapping or one per chain, with our priors' labels made to fit."""
    if not isinstance(initvals, dict):
        return [each and checked_initvals(model, each) for each in initvals]
    checked = {getattr(key, "name", key): value for key, value in initvals.items()}
    for key, value in checked.items():
        rv = model.named_vars.get(key)
        ours = rv is not None and rv.owner and isinstance(rv.owner.op, StructureRV)
        if ours and rv.ndim == rv.owner.op.ndim_supp and np.ndim(value) and not is_symbolic(value):
            checked[key] = _labels(rv, np.asarray(value))
    return checked


def _labels(rv: TensorVariable, given: np.ndarray) -> np.ndarray:
    """Refuse labels that storing would change, and pad a matrix of features with empty slots."""
    (n, *slots), prefix = rv.owner.op.core_shape, f"initvals for {rv.name!r} must"
    if not slots and given.dtype.kind in "iu" and np.any(given.astype(rv.dtype) != given):
        given = by_first_appearance(given)  # Large labels name a partition as well as small ones.
    with np.errstate(invalid="ignore"):
        if given.dtype.kind not in "biuf" or not np.array_equal(given.astype(rv.dtype), given):
            raise ValueError(f"{prefix} be whole numbers from 0 to {np.iinfo(rv.dtype).max}.")
    if not slots:
        if given.shape != (n,):
            raise ValueError(f"{prefix} have a label for each of {n} rows, got {given.shape}.")
        return given.astype(rv.dtype)
    matrix = given[:, None] if given.ndim == 1 else given
    if matrix.ndim > 2 or len(matrix) != n or matrix.shape[1] > slots[0]:
        raise ValueError(
            f"{prefix} have {n} rows and at most max_features={slots[0]} columns, "
            f"got {given.shape}."
        )
    return np.pad(matrix.astype(rv.dtype), [(0, 0), (0, slots[0] - matrix.shape[1])])
