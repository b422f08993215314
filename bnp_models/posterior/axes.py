"""The dimensions that a factory gave each of its variables, from its description."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import pandas as pd

from bnp_models import registry
from bnp_models.families.family import Family
from bnp_models.families.likelihood import Group
from bnp_models.inputs.columns import Column
from bnp_models.posterior.coordinates import Axis


def columns_of(spec: Mapping[str, Any], key: str = "columns") -> tuple[Column, ...]:
    """Return the modelled columns. Format 1 has only the first three fields of each."""
    columns = (Column(*fields) for fields in spec[key])
    return tuple(
        each._replace(
            levels=tuple(each.levels),
            knots=tuple((a, b) for a, b in each.knots),
            missing=tuple(each.missing),
        )
        for each in columns
    )


def groups_of(spec: Mapping[str, Any]) -> list[Group]:
    """Return the families and their columns. Format 1 has no prefixes."""
    columns = columns_of(spec)
    return [
        Group(Family.registry[family], tuple(columns[j] for j in at), tuple(at), *prefix)
        for family, at, *prefix in spec["groups"]
    ]


def factory_axes(spec: Mapping[str, Any], rows: pd.Index | None) -> dict[str, list[Axis]]:
    """Return each variable's axes. A base measure's hyperparameter may lack the first ones."""
    prefix = spec["name"].replace("::", "_") + "_" * bool(spec["name"])

    def axis(name: str, labels: Iterable[Hashable] | None) -> Axis:
        return Axis(prefix + name, None if labels is None else pd.Index(labels))

    slots, columns = spec["slots"], columns_of(spec) if "columns" in spec else ()
    values = range(slots[-1])
    known = {"row": rows, "other_row": rows, "column": [column.name for column in columns]}
    known |= {"feature": range(slots[0]), "value": values, "other_value": values}
    known |= {"cluster": values}
    known |= spec.get("labels", {})
    arrays = {**registry.find(spec["model"]).dims, **spec.get("dims", {})}
    found = {key: [axis(dim, known.get(dim)) for dim in own] for key, own in arrays.items()}
    for group in groups_of(spec) if "groups" in spec else ():
        named = {group.hyper_name(name): dims for name, dims in group.family.hypers().items()}
        for key, dims in (named | group.family.atoms).items():
            first = [axis("cluster", values)] * (key not in named)
            found[key] = first + [axis(group.dim_name(dim), group.labels(dim)) for dim in dims]
    return found
