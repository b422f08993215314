"""Turn whatever holds the user's data into a pandas frame, without changing the original."""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import xarray as xr

from bnp_models.data.arguments import TableLike, is_symbolic
from bnp_models.data.row_labels import as_text, storable


def as_frame(data: TableLike) -> pd.DataFrame:
    """Return `data` as a frame with unique text column names and storable row labels."""
    frame = _convert(data)
    if 0 in frame.shape:
        raise ValueError(f"data is empty: it has {len(frame)} rows and {frame.shape[1]} columns.")
    names = pd.Index([as_text(name) for name in frame.columns])
    if names.has_duplicates:
        raise ValueError(f"Column {names[names.duplicated()][0]!r} appears twice. Rename one.")
    frame = frame.set_axis(names, axis=1).set_axis(storable(frame.index), axis=0)
    for name in [name for name, dtype in frame.dtypes.items() if isinstance(dtype, pd.ArrowDtype)]:
        frame[name] = pa.array(frame[name]).to_pandas().array
    return frame


def in_memory(data: Any) -> Any:
    """Compute Dask's data, turn Arrow's tables into frames, and masked cells into NaN.

    NumPy would accept all of these, and drop their masks and names. Anything else is left alone.
    """
    if isinstance(data, xr.Dataset):
        return data.copy(data={name: in_memory(each.data) for name, each in data.items()})
    if isinstance(data, xr.DataArray):
        return data.copy(deep=False, data=in_memory(data.data))
    if hasattr(data, "__dask_graph__"):
        data = data.compute()
    if isinstance(data, list | tuple) and any(map(np.ma.isMaskedArray, data)):
        return [in_memory(row) for row in data]
    if np.ma.isMaskedArray(data):
        if data.dtype.names:
            return pd.DataFrame({name: in_memory(data[name]) for name in data.dtype.names})
        kind = data.dtype if data.dtype.kind in "fc" else float if data.dtype.kind in "biu" else "O"
        return np.ma.filled(data.astype(kind), np.nan)
    native = isinstance(data, pd.DataFrame | pd.Series) or _is_polars(data)
    if not native and (hasattr(data, "__arrow_c_stream__") or hasattr(data, "__arrow_c_array__")):
        with suppress(pa.ArrowInvalid):  # A lone column is not a table.
            return pa.table(data).to_pandas()
    return data


def _is_polars(data: object) -> bool:
    return type(data).__module__.startswith("polars")


def _convert(data: Any) -> pd.DataFrame:
    data = in_memory(data)
    if isinstance(data, pd.DataFrame):
        return data
    if isinstance(data, pd.Series):
        return data.to_frame("x0" if data.name is None else data.name)
    if isinstance(data, xr.Dataset):
        if len(data.sizes) != 1:
            raise ValueError(f"A Dataset must have one dimension, got {tuple(data.sizes)}.")
        return data.to_dataframe()[list(data.data_vars)]
    if isinstance(data, xr.DataArray) and data.ndim in (1, 2):
        return _convert(data.to_pandas())
    if _is_polars(data):
        return _from_polars(data)
    if is_symbolic(data):
        raise TypeError(
            "data is a PyMC variable. Pass its values; pm.Data cannot hold missing cells."
        )
    if isinstance(data, dict):
        return pd.DataFrame({name: in_memory(cells) for name, cells in data.items()})
    if hasattr(data, "toarray"):
        raise TypeError("data is a sparse matrix. Pass data.toarray(): every cell is modelled.")
    if isinstance(data, str) or hasattr(data, "__fspath__"):
        raise TypeError(
            f"data must be a table, not the path {str(data)!r}. Use bnp.read_table(path)."
        )
    return _from_array(data)


def _from_polars(data: Any) -> pd.DataFrame:
    if hasattr(data, "collect"):
        data = data.collect()
    columns = data.get_columns() if hasattr(data, "get_columns") else [data]
    return pd.DataFrame({column.name: _polars_cells(column) for column in columns})


def _polars_cells(column: Any) -> np.ndarray | pd.Categorical:
    if str(column.dtype).startswith("Enum"):
        return pd.Categorical(column.to_list(), column.dtype.categories.to_list(), ordered=True)
    if str(column.dtype).startswith("Categorical"):
        return pd.Categorical(column.to_list())
    return column.to_numpy()


def _from_array(data: Any) -> pd.DataFrame:
    try:
        array = np.asarray(data)
    except ValueError:
        raise ValueError("data has rows of different lengths.") from None
    if array.dtype.names:
        return pd.DataFrame(array)
    if array.ndim not in (1, 2):
        raise ValueError(
            f"data must have one or two dimensions (rows, columns), got shape {array.shape}. "
            "Flatten images with data.reshape(len(data), -1)."
        )
    if array.dtype.kind == "U":  # NumPy would turn a list's numbers and NaNs into text.
        array = np.asarray(data, dtype=object)
    frame = pd.DataFrame(array, copy=False)
    return frame.set_axis([f"x{j}" for j in range(frame.shape[1])], axis=1)
