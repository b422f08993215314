"""Put a result's arrays back in the order that the model had, by their names and labels."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from bnp_models.data.table import quoted

SAMPLE_DIMS = ("chain", "draw")


class Axis(NamedTuple):
    """A dimension, and the labels that it must have. With None, it may have any."""

    name: str
    labels: pd.Index | None = None


def samples_first[Draws: (xr.DataArray, xr.Dataset)](draws: Draws) -> Draws:
    """Put chain and draw first and in order, restoring either if a selection has dropped it."""
    dropped = [dim for dim in SAMPLE_DIMS if dim not in draws.dims]
    if any(dim in draws.coords and draws[dim].ndim for dim in dropped):
        raise ValueError("The result's chains and draws are stacked. Call .unstack() on it first.")
    draws = draws.expand_dims(dropped).transpose(*SAMPLE_DIMS, ...)
    indexes = {dim: draws.get_index(dim) for dim in SAMPLE_DIMS}
    # Repeated numbers come from runs laid end to end, which are in order already.
    shuffled = [d for d, at in indexes.items() if at.is_unique and not at.is_monotonic_increasing]
    return draws.isel({dim: indexes[dim].argsort() for dim in shuffled})


def own_dims(array: xr.DataArray) -> list[Hashable]:
    """Return the dimensions other than chain and draw."""
    return [dim for dim in array.dims if dim not in SAMPLE_DIMS]


def arranged(array: xr.DataArray, axes: Sequence[Axis]) -> xr.DataArray:
    """Return an array with these axes last, or say what it lacks."""
    names, found = [axis.name for axis in axes], own_dims(array)
    renamed = [dim for dim in found if dim not in names]
    if len(found) != len(axes) or len(renamed) > 1:
        raise ValueError(
            f"{array.name!r} has the dimensions {found}, and the model gave it {names}. Use the "
            "whole result, with the names that it came with."
        )
    dims = [name if name in found else renamed[0] for name in names]
    array = array.transpose(..., *dims)
    for dim, axis in zip(dims, axes, strict=True):
        if axis.labels is not None:
            array = in_order(array, dim, axis.labels)
    return array


def in_order(array: xr.DataArray, dim: Hashable, labels: pd.Index) -> xr.DataArray:
    """Select these labels along a dimension. One with no labels must have the right length."""
    index = array.indexes.get(dim)
    if len(labels) == array.sizes[dim] and (index is None or index.equals(labels)):
        return array
    if index is None:
        problem = f"has {array.sizes[dim]} entries, not {len(labels)}"
    elif len(absent := labels[~labels.isin(index)]):
        problem = f"lacks {quoted(absent.tolist())}"
    elif not index.is_unique:
        problem = "has repeated labels, in another order than the rest of the result"
    else:
        return array.isel({dim: index.get_indexer(labels)})
    raise ValueError(
        f"The dimension {dim!r} of {array.name!r} {problem}. This cannot be answered from a "
        "subset or a partly relabelled result. Use the whole result, and select from the answer."
    )


def whole_numbers(array: xr.DataArray, low: int, stop: float) -> xr.DataArray:
    """Return labels as integers, since compiled code indexes with them unchecked."""
    values = array.values
    whole = values.dtype.kind in "iu" or np.array_equal(values, np.trunc(values * 1.0))
    if not (whole and low <= values.min(initial=low) and values.max(initial=low) < stop):
        limit = f" to {stop - 1}" if np.isfinite(stop) else ""
        raise ValueError(
            f"The labels in {array.name!r} must be whole numbers from {low}{limit}, with none "
            "missing. Select draws with isel or sel, not with where."
        )
    return array.copy(data=values if values.dtype.kind in "iu" else values.astype(np.int32))
