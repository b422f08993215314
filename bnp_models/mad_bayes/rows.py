"""Rows in blocks, in memory or on Dask, behind one interface.

Blocks depend on the data alone, never on the number of threads or workers, and their results are
combined in order. So a fit gives the same answer however it is scheduled.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import DTypeLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from bnp_models._jit import usable_cores
from bnp_models.data.arguments import TableLike, check_count
from bnp_models.data.frames import in_memory

BLOCK_ROWS = 16_384
FIRST_EPOCH = 4  # Blocks. Each later epoch is twice as long, as proposals get rarer.


def thread_map(
    function: Callable[..., Any], items: Sequence[Any], n_threads: int | None
) -> list[Any]:
    """Map on plain threads. The kernels release the GIL, and no thread outlives the call."""
    if n_threads is None:
        limit = os.environ.get("OMP_NUM_THREADS", "")
        n_threads = int(limit) if limit.isdecimal() and int(limit) else usable_cores()
    n_threads = min(check_count("n_threads", n_threads), len(items))
    if n_threads <= 1:
        return list(map(function, items))
    with ThreadPoolExecutor(n_threads) as pool:
        return list(pool.map(function, items))


class Rows:
    """A matrix in memory."""

    lazy = False

    def __init__(self, x: Any, n_threads: int | None = 1) -> None:
        self.x, self.n_threads = x, n_threads
        self.sizes = np.diff([*range(0, len(x), BLOCK_ROWS), len(x)])
        self.starts = np.cumsum(self.sizes) - self.sizes

    def __len__(self) -> int:
        return int(self.sizes.sum())

    def epochs(self) -> Iterator[range]:
        """Yield the blocks that work at the same time."""
        start, length = 0, FIRST_EPOCH
        while start < len(self.sizes):
            yield range(start, min(start + length, len(self.sizes)))
            start, length = start + length, 2 * length

    def map(self, function: Callable[..., Any], calls: Iterable[tuple[Any, ...]]) -> list[Any]:
        """For each call (block, *arguments), run ``function(the block's rows, *arguments)``."""

        def run(call: tuple[Any, ...]) -> Any:
            return function(self.x[self.starts[call[0]] :][: self.sizes[call[0]]], *call[1:])

        return thread_map(run, list(calls), self.n_threads)

    def apply(
        self, function: Callable[..., Any], matrix: np.ndarray, dtype: DTypeLike, flat: bool
    ) -> Any:
        """Return ``function(rows, matrix)`` for all rows: one value each if `flat`."""
        return np.concatenate(self.map(function, ((b, matrix) for b in range(len(self.sizes)))))

    def sample(
        self, rng: np.random.Generator, most: int, weights: np.ndarray | None = None
    ) -> np.ndarray:
        """Return all the rows, or `most` of them at random, in their order.

        With `weights`, rows repeat in proportion to those: exactly, if they are few and whole.
        """
        if weights is None:
            chosen = (
                np.arange(len(self)) if len(self) <= most else rng.choice(len(self), most, False)
            )
        else:
            n = min(round(max(weights.sum(), np.count_nonzero(weights))), most)
            marks = (np.arange(n) + 0.5) * (weights.sum() / n)
            chosen = np.cumsum(weights).searchsorted(marks, "right")
        parts = np.split(chosen := np.sort(chosen), np.searchsorted(chosen, self.starts[1:]))
        calls = ((b, part - self.starts[b]) for b, part in enumerate(parts) if len(part))
        x = np.concatenate(self.map(_take, calls))
        # Squared distances must fit in the data's own precision.
        size, limit = float(np.abs(x).max()), float(np.finfo(x.dtype).max) ** 0.4
        if size and not 1 / limit < size < limit:
            raise ValueError(
                f"X has values of size {size:.1e}, too extreme for {x.dtype}. Rescale it."
            )
        return x


class DaskRows(Rows):
    """A Dask array. Whichever scheduler is active runs the blocks."""

    lazy = True

    def __init__(self, x: Any) -> None:
        if x.ndim != 2 or x.dtype.kind not in "biuf":
            raise ValueError(f"X must be a numeric matrix, got {x.ndim} dimensions of {x.dtype}.")
        x = x[:].compute_chunk_sizes() if np.isnan(x.shape).any() else x
        if 0 in x.shape:
            raise ValueError(f"X is empty: its shape is {x.shape}.")
        x = x.astype("float32" if x.dtype == "float32" else "float64")
        # Any block may have a mask, whatever the array says of itself.
        self.x = x.map_blocks(np.ma.filled, np.nan, meta=np.empty((0, 0), x.dtype)).rechunk({1: -1})
        self.sizes = np.array(self.x.chunks[0])
        self.starts = np.cumsum(self.sizes) - self.sizes
        self._blocks = self.x.to_delayed().ravel()

    def map(self, function: Callable[..., Any], calls: Iterable[tuple[Any, ...]]) -> list[Any]:
        import dask

        run = dask.delayed(_on_block)
        return list(dask.compute(*(run(self._blocks[b], function, *rest) for b, *rest in calls)))

    def apply(
        self, function: Callable[..., Any], matrix: np.ndarray, dtype: DTypeLike, flat: bool
    ) -> Any:
        shape = {"drop_axis": 1} if flat else {"chunks": (self.x.chunks[0], (len(matrix),))}
        meta = np.empty((0,) * (2 - flat), dtype)
        return self.x.map_blocks(_on_block, function, matrix, dtype=dtype, meta=meta, **shape)


def _take(x: np.ndarray, positions: np.ndarray) -> np.ndarray:
    return x[positions]


def _on_block(block: np.ndarray, function: Callable[..., Any], *arguments: Any) -> Any:
    block = np.ascontiguousarray(block)
    _check_finite(block)
    return function(block, *arguments)


def _check_finite(x: np.ndarray, names: Sequence[str] | None = None) -> None:
    with np.errstate(all="ignore"):
        suspect = not np.isfinite(np.vdot(x, x))  # The quickest pass over the cells.
    if suspect and len(bad := np.flatnonzero(~np.isfinite(x).all(0))):
        column = bad[0] if names is None else repr(str(names[bad[0]]))
        raise ValueError(
            f"Column {column} of X has NaN, infinity or masked cells. Fill or drop those rows."
        )


def _in_memory(estimator: BaseEstimator, X: TableLike, reset: bool) -> np.ndarray:
    """Validate as scikit-learn does, but name the column at fault."""
    X = in_memory(X)
    for name, cells in X.items() if isinstance(X, pd.DataFrame) else ():
        if cells.dtype.kind == "O" and pd.to_numeric(cells.dropna(), errors="coerce").hasnans:
            raise ValueError(f"Column {name!r} of X holds labels, not numbers. Drop or encode it.")
    options = {"dtype": [np.float64, np.float32], "order": "C", "ensure_all_finite": False}
    x = validate_data(estimator, X, reset=reset, **options)
    _check_finite(x, getattr(estimator, "feature_names_in_", None))
    return x


def as_rows(estimator: BaseEstimator, X: Any, reset: bool, allow_lazy: bool = True) -> Rows:
    """Validate an estimator's input as scikit-learn does, leaving Dask's data where it is."""
    array = getattr(X, "data", X) if hasattr(X, "dims") else X  # Unwrap xarray.
    if not hasattr(array, "__dask_graph__"):
        return Rows(_in_memory(estimator, X, reset), estimator.n_threads)
    if not allow_lazy:
        raise TypeError(f"{type(estimator).__name__} needs its data in memory. Pass X.compute().")
    try:
        import dask.array
    except ImportError:
        raise ImportError("Lazy data needs Dask: install bnp-models with its dask extra.") from None
    names = getattr(array, "columns", None)
    if hasattr(array, "to_dask_array"):
        single = names is not None and all(str(kind).lower() == "float32" for kind in array.dtypes)
        array = array.astype("float32" if single else "float64").to_dask_array(lengths=True)
    if not isinstance(array, dask.array.Array):
        raise TypeError(
            "X must be one lazy matrix. Turn a Dataset into one with .to_dataarray().T."
        )
    rows = DaskRows(array)
    one_row = np.zeros((1, rows.x.shape[1]))
    validate_data(
        estimator, one_row if names is None else pd.DataFrame(one_row, None, names), reset=reset
    )
    return rows
