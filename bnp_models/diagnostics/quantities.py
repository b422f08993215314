"""Quantities of a result that relabelling cannot change."""

from typing import Any

import numpy as np
import xarray as xr
from scipy.special import entr

from bnp_models.posterior.draws import as_partitions, distances
from bnp_models.posterior.result import Component, component, components

MOST_ANCHORS = 4


def chosen_components(idata: Any, name: str | None) -> list[Component]:
    """Return the named component, or else all of them."""
    return (components(idata) if name is None else []) or [component(idata, name)]


def label_free(idata: Any, name: str | None = None) -> xr.Dataset:
    """Return the draws of every quantity that it makes sense to diagnose.

    A variable with an "anchor" dimension is a distance from the last draw of each of several
    chains. Chains that settle on different structures disagree about at least one of those.
    """
    posterior, found = idata["posterior"].to_dataset(), {}
    parts = chosen_components(idata, name)
    for part in parts:
        prefix = "".join(str(part.z.name).rpartition("::")[:2])
        if part.kind == "custom" and part.z.name != "z":
            prefix = f"{part.z.name}::"
        for key, values in _partition_quantities(part.z).items():
            values = np.round(values, 12).reshape(*part.z.shape[:2], *values.shape[1:])
            found[prefix + key] = (("chain", "draw", "anchor")[: values.ndim], values)
    dataset = xr.Dataset(found, {"chain": parts[0].z["chain"], "draw": parts[0].z["draw"]})
    ours = {v for part in components(idata) or parts for v in part.spec["variables"].values()}
    hypers = [part.spec["variables"][key] for part in parts for key in part.spec["hypers"]]
    for key, variable in posterior.data_vars.items():
        # In a hand-written model any vector may be indexed by labels, so only scalars are safe.
        safe = variable.ndim == 2 or parts[0].kind != "custom"
        if key not in dataset and (key in hypers or (name is None and key not in ours and safe)):
            dataset[key] = variable
    return dataset


def _partition_quantities(z: xr.DataArray) -> dict[str, np.ndarray]:
    draws, n_rows = as_partitions(z), z.shape[2]
    last = [(chain + 1) * z.shape[1] - 1 for chain in range(min(z.shape[0], MOST_ANCHORS))]
    return {
        "n_clusters": np.diff(draws.offsets),
        "largest_share": np.maximum.reduceat(draws.sizes, draws.offsets[:-1]) / n_rows,
        "entropy": draws.total(entr(draws.sizes / n_rows)),
        "partition_distance": np.stack([distances(draws, draws.labels[:, s]) for s in last], -1),
    }
