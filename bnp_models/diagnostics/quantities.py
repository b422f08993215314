"""Quantities of a result that relabelling cannot change."""

import math
from typing import Any

import numpy as np
import xarray as xr
from scipy.special import entr

from bnp_models.posterior.draws import as_partitions, distances
from bnp_models.posterior.feature_draws import feature_draws, structure_distance
from bnp_models.posterior.result import Component, component, components, samples_first
from bnp_models.posterior.views import column_views, grouping_distance, least_size

MOST_ANCHORS = 4
MOST_ELEMENTS = 100  # Of one of the user's own variables.


def _chosen_components(idata: Any, name: str | None) -> list[Component]:
    """Return the named component, or else all of them."""
    if (found := components(idata)) and name is None:
        return found
    z = idata["posterior"].data_vars.get("z")
    plausible = z is not None and z.dtype.kind == "i" and z.ndim > 2
    return [component(idata, name)] if name is not None or plausible else []


def label_free(idata: Any, name: str | None = None) -> xr.Dataset:
    """Return the draws of every quantity that it makes sense to diagnose.

    A variable with an "anchor" dimension is a distance from the last draw of each of several
    chains. Chains that settle on different structures disagree about at least one of those.
    """
    parts, found = _chosen_components(idata, name), {}
    posterior = samples_first(idata["posterior"].to_dataset())
    for part in (part for part in parts if part.has("z")):
        prefix = "" if part.z.name == "z" else f"{part.spec['name']}::"
        measure = _partition_quantities if part.z.ndim == 3 else _feature_quantities
        for key, values in measure(part).items():
            values = np.round(values, 12).reshape(*part.z.shape[:2], *values.shape[1:])
            dims = ("chain", "draw", f"{prefix}anchor")[: values.ndim]
            found[prefix + key] = (dims, values)
    dataset = xr.Dataset(found, {"chain": posterior["chain"], "draw": posterior["draw"]})
    ours = {v for part in components(idata) or parts for v in part.spec["variables"].values()}
    hypers = [part.spec["variables"][key] for part in parts for key in part.spec["hypers"]]
    for key, variable in posterior.data_vars.items():
        users = name is None and key not in ours and _cannot_follow_labels(variable, parts)
        if key not in dataset and (key in hypers or users):
            dataset[key] = variable
    return dataset


def _cannot_follow_labels(variable: xr.DataArray, parts: list[Component]) -> bool:
    """Tell whether a user's variable is safe: a scalar, or a short array not shaped like slots."""
    shape, slots = variable.shape[2:], [part.spec.get("slots") for part in parts]
    if not shape or not parts:
        return True
    shaped_like_slots = None in slots or any(n in shape for each in slots for n in each or ())
    return (
        variable.dtype.kind == "f" and math.prod(shape) <= MOST_ELEMENTS and not shaped_like_slots
    )


def _partition_quantities(part: Component) -> dict[str, np.ndarray]:
    draws, n_rows, last = as_partitions(part.z), len(part.rows), _anchors(part)
    return {
        "n_clusters": np.diff(draws.offsets),
        "largest_share": np.maximum.reduceat(draws.sizes, draws.offsets[:-1]) / n_rows,
        "entropy": draws.total(entr(draws.sizes / n_rows)),
        "partition_distance": np.stack([distances(draws, draws.labels[:, s]) for s in last], -1),
    }


def _feature_quantities(part: Component) -> dict[str, np.ndarray]:
    draws, n_rows = feature_draws(part), len(part.rows)
    sizes = draws.sizes[draws.feature]
    found = {
        "n_active": part.flat("z").any(1).sum(1),
        "n_substantial": np.bincount(
            draws.draw[sizes >= max(2, 0.05 * n_rows)], None, draws.n_draws
        ),
        "features_per_row": np.bincount(draws.draw, sizes, draws.n_draws) / n_rows,
    }
    if part.spec.get("sparse"):
        n_values = draws.distinct.max(1).astype(int)[draws.feature] + 1
        found["n_values"] = np.bincount(draws.draw, n_values, draws.n_draws).astype(int)
    if part.has_views:
        view = column_views(part, least_size(part))
        found["columns_in_views"] = (view >= 0).sum(1)
        found["grouping_distance"] = np.stack(
            [grouping_distance(view, a) for a in _anchors(part)], -1
        )
    distance = [structure_distance(draws, anchor) for anchor in _anchors(part)]
    return found | {"structure_distance": np.stack(distance, -1)}


def _anchors(part: Component) -> list[int]:
    """Return the last draws of the first few chains."""
    n_chains, n_draws = part.z.shape[:2]
    return [(chain + 1) * n_draws - 1 for chain in range(min(n_chains, MOST_ANCHORS))]
