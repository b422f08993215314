"""The saved form of a result, and reading one component of it.

A factory describes itself in ``constant_data``: the variable ``bnp_format`` holds the format
version, and its one coordinate holds a JSON description. So even what a plain ``pm.sample``
returns can be read without the model.
"""

import functools
import json
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bnp_models import registry
from bnp_models.families.likelihood import Group
from bnp_models.inputs.columns import Column
from bnp_models.inputs.folder_names import restore_names
from bnp_models.inputs.format import (
    FORMAT_ATTRIBUTE,
    FORMAT_VARIABLE,
    FORMAT_VERSION,
    OUTCOME_STATISTIC,
    SPARSE_STATISTIC,
)
from bnp_models.inputs.ranges import outside
from bnp_models.inputs.table import Table
from bnp_models.posterior.axes import columns_of, factory_axes, groups_of
from bnp_models.posterior.coordinates import (
    SAMPLE_DIMS,
    Axis,
    arranged,
    own_dims,
    samples_first,
    whole_numbers,
)
from bnp_models.posterior.statistics import row_dimensions, statistics

type Arguments = tuple[pd.DataFrame, dict[str, object]]  # Of a factory: the data, and the rest.


@dataclass(frozen=True)
class Component:
    """The part of a result that one factory, or one hand-written prior, accounts for."""

    idata: xr.DataTree
    spec: dict[str, Any]

    @property
    def kind(self) -> str:
        """The factory's name."""
        return self.spec["model"]

    @property
    def name(self) -> str:
        """What picks this component out, as a function's ``name=``."""
        return self.spec["name"]

    @property
    def record(self) -> registry.Model:
        """What the registry says of the factory."""
        return registry.find(self.kind)

    def own(self, part: registry.Part) -> Callable[..., Any] | None:
        """Return an optional function of the factory's record, with this component filled in."""
        if self.kind == "custom" or getattr(self.record, part) is None:
            return None
        return functools.partial(self.record.load(part), self)

    @functools.cached_property
    def has_outcome(self) -> bool:
        """Whether a factory's labels also had the user's own likelihood below them."""
        return OUTCOME_STATISTIC.format(self.spec["variables"]["z"]) in statistics(self.idata)

    def dim(self, name: str) -> str:
        """Return the full name of one of a factory's dimensions."""
        return self.spec["name"].replace("::", "_") + "_" * bool(self.spec["name"]) + name

    @property
    def slot_dim(self) -> str:
        """The dimension of a mixture's slots."""
        return self.dim("cluster")

    @property
    def has_views(self) -> bool:
        """Whether each column follows a partition of its own choice."""
        return "view" in self.spec["variables"]

    @property
    def size(self) -> float:
        """K or M."""
        return self.spec["size"] or math.inf

    @functools.cached_property
    def z(self) -> xr.DataArray:
        """The structure's draws: chain, draw, row, and then slot if it has features."""
        z = self._stored("z")
        if self.kind != "custom":
            z = arranged(z, factory_axes(self.spec, None)["z"])
        elif len(dims := own_dims(z)) == 2:
            rows = row_dimensions(self.idata).get(str(z.name), f"{z.name}_dim_0")
            z = z.transpose(*SAMPLE_DIMS, rows if rows in dims else dims[0], ...)
            if z.shape[3] < self.spec.get("slots", [0])[0]:
                raise ValueError(f"This needs every slot of {z.name!r}, and not a subset.")
        if 0 in z.shape:
            raise ValueError("The result has no rows.")
        return whole_numbers(z, 0, math.inf if self.kind == "custom" else self._n_labels)

    @property
    def _n_labels(self) -> int:
        binary = "effects" in self.spec["variables"] and not self.spec["sparse"]
        return 2 if binary else self.spec["slots"][-1]

    def has(self, key: str) -> bool:
        """Tell whether the posterior holds draws of a variable."""
        return self._holds("posterior", self.spec["variables"].get(key))

    def _holds(self, group: str, name: str | None) -> bool:
        return group in self.idata.children and name in self.idata[group].data_vars

    def _stored(self, key: str) -> xr.DataArray:
        if not self.has(key):
            raise ValueError(
                f"The posterior has no {self.spec['variables'].get(key, key)!r}. "
                "Sample again without leaving it out of var_names."
            )
        return samples_first(self.idata["posterior"].data_vars[self.spec["variables"][key]])

    def _arranged(self, key: str, array: xr.DataArray) -> xr.DataArray:
        """Order a factory's variable as its model did, with the rows as `z` has them."""
        axes, dims = factory_axes(self.spec, self.rows).get(key, []), own_dims(array)
        if not axes and array.shape == (1,):  # ArviZ pads scalar data.
            return array.squeeze()
        if key in self.spec.get("own_axes", ()):
            array = array.assign_coords({dim: array.get_index(dim).map(str) for dim in dims})
            own = self.spec["own_axes"][key]
            axes = [Axis(dim, labels and pd.Index(labels)) for dim, labels in own]
        elif key in self.spec["user_priors"]:  # An older result, which knows only our dimensions.
            known = [axis for axis in axes if axis.name in dims]
            axes = (
                known if len(known) == len(dims) else [Axis(str(d)) for d in sorted(dims, key=str)]
            )
        elif key in self.spec["hypers"]:
            axes = axes[: len(dims)]  # A default prior on a matrix is on its diagonal.
        array = arranged(array, axes)
        return whole_numbers(array, -1, self.spec["slots"][0]) if key == "view" else array

    def flat(self, key: str) -> np.ndarray:
        """Return a variable with chains and draws on one axis, repeating it if it was fixed."""
        name, n_samples = self.spec["variables"].get(key), self.z.shape[0] * self.z.shape[1]
        if key in self.spec["fixed"]:
            value = np.asarray(self.spec["fixed"][key], float)
        elif found := [g for g in ("constant_data", "observed_data") if self._holds(g, name)]:
            value = self._arranged(key, self.idata[found[0]].data_vars[name]).values
        else:
            draws = (self.z if key == "z" else self._arranged(key, self._stored(key))).values
            return np.ascontiguousarray(draws).reshape(n_samples, *draws.shape[2:])
        return np.broadcast_to(value, (n_samples, *value.shape))

    @property
    def rows(self) -> pd.Index:
        """The row labels."""
        return self.z.get_index(self.z.dims[2])

    def require_all_rows(self, purpose: str) -> None:
        """Refuse a result whose rows were cut down after sampling."""
        y, row = self.spec["variables"]["y"], self.z.dims[2]
        fitted = self.idata["observed_data"][y].sizes if self._holds("observed_data", y) else {}
        n_rows = self.spec.get("n_rows", fitted.get(row, len(self.rows)))
        repeats = self.rows.nunique(dropna=False) < self.spec.get("n_row_labels", 0)
        if len(self.rows) != n_rows or repeats:
            raise ValueError(
                f"{purpose} cannot come from a subset of the rows, or from repeats: the model was "
                f"fitted to {n_rows:,}, and this result has {len(self.rows):,} with "
                f"{len(set(self.rows)):,} labels. Use the whole result, and select from the answer."
            )

    @property
    def observed(self) -> np.ndarray:
        """The data's cells, or a network's links."""
        if not self._holds("observed_data", name := self.spec["variables"]["y"]):
            raise ValueError(f"The result's observed_data has no {name!r}. Use the whole result.")
        return np.ascontiguousarray(
            self._arranged("y", self.idata["observed_data"].data_vars[name]), float
        )

    @property
    def columns(self) -> tuple[Column, ...]:
        """The modelled columns."""
        return columns_of(self.spec)

    @property
    def table(self) -> Table:
        """The data."""
        if "columns" not in self.spec:
            made = "a hand-written model" if self.kind == "custom" else self.kind
            raise ValueError(f"This needs a factory's model of a table, and not {made}.")
        table = Table(self.observed, self.columns, self.rows)
        for column, cells in zip(table.columns, table.values.T, strict=True):
            no_level = (cells < 0) | (cells >= len(column.levels))
            if np.any(no_level if column.labelled else outside(column, cells)):
                raise ValueError(f"The result's column {column.name!r} was changed after sampling.")
        return table

    @property
    def groups(self) -> list[Group]:
        """The families and their columns."""
        return groups_of(self.spec)


def components(idata: xr.DataTree) -> list[Component]:
    """Return every component that a result describes."""
    if not isinstance(idata, xr.DataTree) or "posterior" not in idata.children:
        raise TypeError("Expected the result of bnp.sample or pm.sample, with a posterior group.")
    if not all(idata["posterior"].sizes.get(dim, 1) for dim in ("chain", "draw")):
        raise ValueError("The result has no draws.")
    if FORMAT_ATTRIBUTE not in idata.attrs:
        _require_written(restore_names(idata))
    constants = idata["constant_data"].data_vars if "constant_data" in idata.children else {}
    found = []
    for name, marker in constants.items():
        if str(name).endswith(FORMAT_VARIABLE):
            if (version := int(marker.item())) > FORMAT_VERSION:
                raise ValueError(
                    f"This result has format version {version}, and this bnp-models reads "
                    f"versions up to {FORMAT_VERSION}. Upgrade bnp-models."
                )
            found.append(Component(idata, json.loads(marker[marker.dims[0]].item())))
    return found


def _require_written(idata: xr.DataTree) -> None:
    """Refuse a Zarr trace that was interrupted. It was filled in advance, with NaN and zeros."""
    posterior = samples_first(idata["posterior"].to_dataset())
    floats = [each for each in posterior.data_vars.values() if each.dtype.kind == "f" and each.size]
    firsts = [each.isel(dict.fromkeys(own_dims(each), 0)) for each in floats]
    if firsts and np.all([each.isel(draw=-1).isnull() for each in firsts], axis=0).any():
        written = np.any([each.notnull() for each in firsts], axis=0).sum(1)
        raise ValueError(
            "The result has draws that were never written, as an interrupted Zarr trace does. Its "
            f"chains hold {written.tolist()} real ones. Keep those, as in "
            f"idata.isel(chain=[{written.argmax()}], draw=slice({written.max()}))."
        )


def component(idata: xr.DataTree, name: str | None = None) -> Component:
    """Return `any_component`, for a function that summarises or predicts its rows."""
    part = any_component(idata, name)
    if part.kind != "custom" and part.record.instead_of_rows:
        raise ValueError(part.record.instead_of_rows)
    return part


def any_component(idata: xr.DataTree, name: str | None = None) -> Component:
    """Return the only component, or the one whose factory or label variable has this `name`."""
    found = components(idata)
    names = [part.spec["name"] for part in found]
    if name is not None:
        found = [p for p in found if name in (p.spec["name"], p.spec["variables"]["z"])]
    if len(found) > 1:
        raise ValueError(f"The result has several components. Pass name= as one of {names}.")
    if found:
        return found[0]
    variable = name or "z"
    if variable not in idata["posterior"].data_vars:
        known = f" Its components are {names}." if names else ""
        raise ValueError(f"The posterior has no labels called {variable!r}.{known} Pass name=.")
    known_sparse = (
        {"sparse": True} if SPARSE_STATISTIC.format(variable) in statistics(idata) else {}
    )
    return Component(idata, bare_spec(variable) | known_sparse)


def bare_spec(variable: str) -> dict[str, Any]:
    """Describe a hand-written prior over structure."""
    names = {"name": variable, "variables": {"z": variable}}
    return {"model": "custom", **names, "fixed": {}, "hypers": [], "user_priors": []}
