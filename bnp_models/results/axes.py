"""The dimensions that a factory gave each of its variables, from its description."""

from collections.abc import Hashable, Iterable
from typing import Any

import pandas as pd

from bnp_models import registry
from bnp_models.families.family import Family
from bnp_models.families.likelihood import Group
from bnp_models.results.coordinates import Axis
from bnp_models.results.description import Description

MOMENTS = "cluster_mean", "cluster_variance"  # In the data's units, beside a warped family's atoms.
_BY_TYPE = {"cluster_rate": "count", "cluster_probability": "binary", "cluster_shares": "ordinal"}


def groups_of(description: Description) -> list[Group]:
    """Return the families and their columns."""
    named = ((Family.registry[name], tuple(at)) for name, at in description.families)
    return [Group(family, family.columns_at(description.columns, at), at) for family, at in named]


def by_type(group: Group) -> dict[str, tuple[str, str, list[str]]]:
    """Return what describes a cluster in the group's counts, flags and ordinal columns.

    Each has its columns' type, a dimension and its labels, as under that type's own base measure.
    """
    found = {}
    for key, kind in _BY_TYPE.items() if group.has_moments else ():
        if own := [column for column in group.columns if column.recording and column.type == kind]:
            dim = "level" if kind == "ordinal" else "column"
            labels = group._replace(columns=tuple(own)).labels(dim)
            found[key] = kind, f"{kind}_{dim}", list(map(str, labels))
    return found


def factory_axes(description: Description, rows: pd.Index | None) -> dict[str, list[Axis]]:
    """Return each variable's axes. A base measure's hyperparameter may lack the first ones."""

    def axis(name: str, labels: Iterable[Hashable] | None) -> Axis:
        return Axis(description.dim(name), None if labels is None else pd.Index(labels))

    features, values = range(description.slots[0]), range(description.slots[-1])
    known: dict[str, Any] = {"row": rows, "other_row": rows, "feature": features}
    known |= dict.fromkeys(("value", "other_value", "cluster"), values)
    known |= {"column": [column.name for column in description.columns], **description.labels}
    groups = groups_of(description)
    known |= {g.dim_name("column"): g.labels("column") for g in groups}
    arrays = {**registry.find(description.model).dims, **description.dims}
    found = {key: [axis(dim, known.get(dim)) for dim in own] for key, own in arrays.items()}
    for group in groups:
        named = {group.hyper_name(name): dims for name, dims in group.family.hypers().items()}
        moments = dict.fromkeys(MOMENTS if group.has_moments else (), ("column",))
        for key, dims in (named | group.family.atoms | moments).items():
            first = [] if key in named else [axis("cluster", values)]
            found[key] = first + [axis(group.dim_name(dim), group.labels(dim)) for dim in dims]
        for key, (_, dim, labels) in by_type(group).items():
            found[key] = [axis("cluster", values), axis(dim, labels)]
    return found
