"""Make PyMC's Zarr trace safe to interrupt, and able to store any names and labels anywhere.

This imports Zarr, so import it only once a run has such a trace.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from pymc.backends.zarr import ZarrChain, ZarrTrace
from zarr import Group

from bnp_models import interrupts
from bnp_models.data.folder_names import folder_name, restore_names
from bnp_models.data.row_labels import exact, storable


class _SafeChain(ZarrChain):
    def buffer(self, group: str, var_name: str, value: object) -> None:
        super().buffer(group, folder_name(var_name), value)


class SafeTrace(ZarrTrace):
    """What `make_safe` turns a trace into."""

    def init_trace(self, *args: Any, **kwargs: Any) -> None:
        """Make the empty arrays, and a writer for each chain."""
        super().init_trace(*args, **kwargs)
        for chain in self.straces:
            chain.__class__ = _SafeChain

    def create_group(self, name: str, data_dict: dict[str, np.ndarray]) -> Group | None:
        """Store data. PyMC calls this before it makes any other array."""
        self.vars_to_dims = {
            folder_name(variable): [dim and folder_name(dim) for dim in dims]
            for variable, dims in self.model.named_vars_to_dims.items()
        }
        labelled = {dim: labels for dim, labels in self.model.coords.items() if labels is not None}
        self.coords = {folder_name(dim): _as_array(labels) for dim, labels in labelled.items()}
        return super().create_group(name, _by_folder(data_dict))

    def init_group_with_empty(
        self,
        group: Group,
        var_dtype_and_shape: dict[str, Any],
        chains: int,
        draws: int,
        extra_var_attrs: dict[str, Any] | None = None,
    ) -> Group:
        """Make room for draws."""
        attributes = extra_var_attrs and _by_folder(extra_var_attrs)
        arrays = _by_folder(var_dtype_and_shape)
        return super().init_group_with_empty(group, arrays, chains, draws, attributes)

    def split_warmup_groups(self) -> None:
        """Set the tuning draws apart. That rewrites each array in place, so it must finish."""
        with interrupts.after_this_block():
            super().split_warmup_groups()

    def to_datatree(self, *args: Any, **kwargs: Any) -> xr.DataTree:
        """Open the store, with the model's own names."""
        return restore_names(super().to_datatree(*args, **kwargs))

    def draws_written(self) -> list[int]:
        """Return how many draws of each chain, after tuning, have reached the store."""
        if not hasattr(self, "straces"):  # It was stopped while the arrays were being made.
            return []
        return (self.root["_sampling_state"]["draw_idx"][:] - self.tuning_steps).tolist()


def make_safe(trace: ZarrTrace) -> None:
    """Change the user's trace in place, since PyMC and the user both hold it."""
    if not isinstance(trace, SafeTrace):
        own = type(trace)
        trace.__class__ = SafeTrace if own is ZarrTrace else type("Safe", (SafeTrace, own), {})


def _by_folder[Value](named: Mapping[str, Value]) -> dict[str, Value]:
    return {folder_name(name): value for name, value in named.items()}


def _as_array(labels: tuple[object, ...]) -> np.ndarray:
    """Zarr holds no objects, such as periods or dates with a time zone."""
    array = np.array(exact(labels))
    return np.array(storable(pd.Index(array)).tolist()) if array.dtype == object else array
