"""Results of formats 1 and 2, as format 3 has them. No other file knows of an old format.

To read an old result, only its description need change: that says what each variable is called.
To line it up with a model, as `resume` does, its variables must have today's names too.
"""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from bnp_models.results.description import Description
from bnp_models.results.format import (
    FORMAT_ATTRIBUTE,
    FORMAT_VERSION,
    HAND_WRITTEN,
    SETTINGS_ATTRIBUTE,
)

_DETAILS = {  # Format 2 kept each model's own facts among the common ones.
    "all_columns",
    "bias_prior",
    "covariates",
    "directed",
    "group_column",
    "intercept_prior",
    "scale",
    "shape",
    "standardize",
}
_DERIVED = " in units"  # Ends the key of each variable that format 2 worked out from the atoms.
_MOVED = "own_"  # Began the name of whatever made way for one of those.


def description_of(stored: str, version: int) -> Description:
    """Parse a description of any format."""
    if version > FORMAT_VERSION:
        raise ValueError(
            f"This result has format version {version}, and this bnp-models reads versions up to "
            f"{FORMAT_VERSION}. Upgrade bnp-models."
        )
    fields = json.loads(stored)
    return Description.of(fields if version == FORMAT_VERSION else _as_format_3(fields))


def _as_format_3(old: dict[str, Any]) -> dict[str, Any]:
    new = {key: old[key] for key in old.keys() - _DETAILS - {"groups", "sparse"}}
    new["details"] = {key: old[key] for key in old.keys() & _DETAILS}
    new["families"] = [group[:2] for group in old.get("groups", ())]
    if old["model"] == "sparse_crp_network":  # Its nodes had no sociabilities.
        new["fixed"] = {**old.get("fixed", {}), "sociability_sd": 0.0}
    if old["model"] == "custom":
        new |= {"model": HAND_WRITTEN, "user_priors": ["z"]}
        new["details"] = {"many_valued": old.get("sparse")}
    return new


def with_current_names(idata: xr.DataTree, markers: Mapping[str, Description]) -> xr.DataTree:
    """Return a result with the variables that today's factories make, given its old `markers`.

    Those that are gone were functions of the others. The result that is passed does not change.
    """
    if not markers:
        return idata
    idata = idata.copy()
    posterior, constants = (idata[key].to_dataset() for key in ("posterior", "constant_data"))
    names: dict[str, str | None] = {}
    for marker, old in markers.items():
        posterior, new, changes = _renamed(posterior, old)
        (dim,), names = constants[marker].dims, names | changes
        constants = constants.drop_vars([marker, dim])
        constants[marker] = xr.DataArray([FORMAT_VERSION], [(dim, [new.to_json()])])
    if SETTINGS_ATTRIBUTE in posterior.attrs:
        settings = json.loads(posterior.attrs[SETTINGS_ATTRIBUTE])
        kept = (names.get(name, name) for name in settings.get("variables", ()))
        settings["variables"] = list(filter(None, kept))
        posterior = posterior.assign_attrs({SETTINGS_ATTRIBUTE: json.dumps(settings)})
    idata["posterior"], idata["constant_data"] = posterior, constants
    for attributes in (each.attrs for each in (idata, idata["posterior"])):
        attributes.update(dict.fromkeys(attributes.keys() & {FORMAT_ATTRIBUTE}, FORMAT_VERSION))
    return idata


def _renamed(
    posterior: xr.Dataset, old: Description
) -> tuple[xr.Dataset, Description, dict[str, str | None]]:
    """Also return each changed variable's new name, or None if it is gone."""
    prefix, variables = f"{old.name}::" * bool(old.name), dict[str, str]()
    names: dict[str, str | None] = {}
    for key, name in old.variables.items():
        new_key = key.removesuffix(_DERIVED)
        if key == f"cluster_covariance{_DERIVED}":
            new_key = "cluster_variance"
            if name in posterior:
                whole = posterior[name].transpose(
                    ..., old.dim("real_column"), old.dim("real_column2")
                )
                diagonal = np.diagonal(whole.values, axis1=-2, axis2=-1)
                posterior = posterior.assign({name: (whole.dims[:-1], diagonal)})
        if key.endswith(_DERIVED) and new_key not in ("cluster_mean", "cluster_variance"):
            names[name] = None
            continue
        is_moved = key.endswith(_DERIVED) or name == prefix + _MOVED + key
        variables[new_key] = names[name] = prefix + new_key if is_moved else name
    gone = [name for name, new in names.items() if new is None]
    posterior = posterior[[name for name in posterior if name not in gone]]
    moved = {name: new for name, new in names.items() if name in posterior}
    dims = (str(dim) for dim in posterior.dims if str(dim).startswith(old.dim(_MOVED)))
    moved |= {dim: old.dim(dim.removeprefix(old.dim(_MOVED))) for dim in dims}
    standing_for = {"real_scale": "real_covariance", "real_kappa": "real_kappa"}
    hypers = [standing_for[k.removesuffix(_DERIVED)] if _DERIVED in k else k for k in old.hypers]
    return posterior.rename(moved), replace(old, variables=variables, hypers=hypers), names
