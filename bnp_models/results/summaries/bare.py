"""Wrap an array of labels from any sampler as a result, so that the summaries can read it."""

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from bnp_models.results.component import Component, component
from bnp_models.results.coordinates import SAMPLE_DIMS, own_dims, samples_first
from bnp_models.results.kinds import PartitionResult

type LabelDraws = xr.DataTree | ArrayLike

EXPECTED = (
    "Expected the result of bnp.sample or pm.sample, or an array of cluster labels: draws by "
    "rows, or chains by draws by rows"
)


def labelled_component(idata: LabelDraws, name: str | None) -> Component:
    """Return a result's component, or one that holds a bare array of labels."""
    if isinstance(idata, xr.DataTree):
        (part := component(idata, name)).require_labels()
        return part
    if name is not None:
        raise ValueError("name= chooses a component of a result, and an array of labels has none.")
    row, rows = "row", idata.columns if isinstance(idata, pd.DataFrame) else None
    if isinstance(idata, xr.DataArray) and idata.ndim > 1:
        if len(own_dims(idata)) == 1:
            idata = samples_first(idata)
        elif "row" in idata.dims:
            idata = idata.transpose(..., "row")
        row, rows = str(idata.dims[-1]), idata.get_index(idata.dims[-1])
    z = _checked(idata)
    codes = np.empty((z.size // z.shape[-1], z.shape[-1]), np.min_scalar_type(-z.shape[-1] - 1))
    for out, draw in zip(codes, z.reshape(codes.shape), strict=True):
        out[:] = pd.factorize(draw)[0]  # Compiled code indexes with labels, so they must be small.
    posterior = xr.Dataset(
        {"z": ((*SAMPLE_DIMS, row), codes.reshape(-1, *z.shape[-2:]))},
        {row: np.arange(z.shape[-1]) if rows is None else rows.to_numpy()},
    )
    return component(xr.DataTree.from_dict({"posterior": posterior}))


def one_partition(idata: LabelDraws, name: str | None) -> PartitionResult:
    """Return `labelled_component`, if each of its draws is one partition."""
    part = labelled_component(idata, name)
    if not isinstance(part, PartitionResult):
        raise ValueError("This result has features, not one partition. Use bnp.features(idata).")
    return part


def _checked(labels: ArrayLike) -> np.ndarray:
    if not isinstance(labels, list | tuple) and not hasattr(labels, "shape"):
        raise TypeError(f"{EXPECTED}. Got {type(labels).__name__}.")
    try:
        z = np.asarray(labels)
    except ValueError:
        raise ValueError(f"{EXPECTED}. These draws differ in length.") from None
    if z.ndim not in (2, 3) or not z.size:
        raise ValueError(f"{EXPECTED}. Got the shape {z.shape}.")
    if np.ma.is_masked(labels) or (z.dtype.kind not in "iub" and pd.isna(z).any()):
        raise ValueError("Some cluster labels are missing. Every draw must label every row.")
    # Python's own integers, and pandas' nullable ones, arrive as objects.
    if z.dtype.kind == "O" and pd.api.types.infer_dtype(z.ravel()) == "integer":
        return z
    if z.dtype.kind not in "iubf":
        raise TypeError(f"{EXPECTED}. Labels must be whole numbers, and these are {z.dtype.name}.")
    if z.dtype.kind == "f" and (odd := np.isinf(z) | (z != np.trunc(z))).any():
        raise ValueError(f"{EXPECTED}. Labels must be whole numbers, and one is {z[odd][0]}.")
    return z
