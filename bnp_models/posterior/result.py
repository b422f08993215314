"""The saved form of a result, and reading one component of it.

A factory describes itself in ``constant_data``: the variable ``bnp_format`` holds the format
version, and its one coordinate holds a JSON description. So even what a plain ``pm.sample``
returns can be read without the model.
"""

import json
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bnp_models.families.family import Family
from bnp_models.families.likelihood import Group
from bnp_models.inputs.format import FORMAT_VARIABLE, FORMAT_VERSION, SPARSE_STATISTIC
from bnp_models.inputs.table import Column, Table


@dataclass(frozen=True)
class Component:
    """The part of a result that one factory, or one hand-written prior, accounts for."""

    idata: Any
    spec: dict[str, Any]

    @property
    def kind(self) -> str:
        """The factory's name."""
        return self.spec["model"]

    @property
    def has_views(self) -> bool:
        """Whether each column follows a partition of its own choice."""
        return "view" in self.spec["variables"]

    @property
    def size(self) -> float:
        """K or M."""
        return self.spec["size"] or math.inf

    @property
    def z(self) -> xr.DataArray:
        """The structure's draws."""
        return self.draws("z")

    def has(self, key: str) -> bool:
        """Tell whether the posterior holds draws of a variable."""
        return self.spec["variables"].get(key) in self.idata["posterior"].data_vars

    def draws(self, key: str) -> xr.DataArray:
        """Return a variable's draws, with chain and draw first."""
        if not self.has(key):
            raise ValueError(
                f"The posterior has no {self.spec['variables'].get(key, key)!r}. "
                "Sample again without leaving it out of var_names."
            )
        return samples_first(self.idata["posterior"][self.spec["variables"][key]])

    def flat(self, key: str) -> np.ndarray:
        """Return a variable with chains and draws on one axis, repeating it if it was fixed."""
        name, n_samples = self.spec["variables"].get(key), self.z.shape[0] * self.z.shape[1]
        if key in self.spec["fixed"]:
            value = np.asarray(self.spec["fixed"][key], float)
        elif found := [g for g in ("constant_data", "observed_data") if self._holds(g, name)]:
            value = self.idata[found[0]][name].values
            if found[0] == "observed_data" and value.shape == (1,):  # ArviZ pads scalars.
                value = value[0]
        else:
            draws = self.draws(key).values
            return draws.reshape(n_samples, *draws.shape[2:])
        return np.broadcast_to(value, (n_samples, *value.shape))

    def _holds(self, group: str, name: str | None) -> bool:
        return group in self.idata.children and name in self.idata[group].data_vars

    @property
    def rows(self) -> pd.Index:
        """The row labels."""
        return self.z.get_index(self.z.dims[2])

    @property
    def columns(self) -> tuple[Column, ...]:
        """The modelled columns."""
        return tuple(Column(n, kind, tuple(levels)) for n, kind, levels in self.spec["columns"])

    @property
    def table(self) -> Table:
        """The data."""
        if "columns" not in self.spec:
            made = "a hand-written model" if self.kind == "custom" else self.kind
            raise ValueError(f"This needs a factory's model of a table, and not {made}.")
        observed = self.idata["observed_data"][self.spec["variables"]["y"]]
        return Table(observed.values, self.columns, observed.get_index(observed.dims[0]))

    @property
    def groups(self) -> list[Group]:
        """The families and their columns."""
        columns = self.columns
        return [
            Group(Family.registry[family], tuple(columns[j] for j in positions), tuple(positions))
            for family, positions in self.spec["groups"]
        ]


def samples_first(draws: Any) -> Any:
    """Put chain and draw first, restoring either if a selection has dropped it."""
    dropped = [dim for dim in ("chain", "draw") if dim not in draws.dims]
    return draws.expand_dims(dropped).transpose("chain", "draw", ...)


def components(idata: Any) -> list[Component]:
    """Return every component that a result describes."""
    if not isinstance(idata, xr.DataTree) or "posterior" not in idata.children:
        raise TypeError("Expected the result of bnp.sample or pm.sample, with a posterior group.")
    if not all(idata["posterior"].sizes.get(dim, 1) for dim in ("chain", "draw")):
        raise ValueError("The result has no draws.")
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


def component(idata: Any, name: str | None = None) -> Component:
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
    stats = idata["sample_stats"].data_vars if "sample_stats" in idata.children else {}
    known_sparse = {"sparse": True} if SPARSE_STATISTIC.format(variable) in stats else {}
    return Component(idata, bare_spec(variable) | known_sparse)


def bare_spec(variable: str) -> dict[str, Any]:
    """Describe a hand-written prior over structure."""
    names = {"name": variable, "variables": {"z": variable}}
    return {"model": "custom", **names, "fixed": {}, "hypers": []}
