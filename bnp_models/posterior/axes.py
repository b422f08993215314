"""The dimensions that a factory gave each of its variables, from its description."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import pandas as pd

from bnp_models import registry
from bnp_models.families.family import Family
from bnp_models.posterior.coordinates import Axis


def factory_axes(spec: Mapping[str, Any], rows: pd.Index | None) -> dict[str, list[Axis]]:
    """Return each variable's axes. A base measure's hyperparameter may lack the first ones."""
    prefix = spec["name"].replace("::", "_") + "_" * bool(spec["name"])

    def axis(name: str, labels: Iterable[Hashable] | None) -> Axis:
        return Axis(prefix + name, None if labels is None else pd.Index(labels))

    slots, columns = spec["slots"], spec.get("columns", [])
    values = range(slots[-1])
    known = {"row": rows, "other_row": rows, "column": [name for name, _, _ in columns]}
    known |= {"feature": range(slots[0]), "value": values, "other_value": values}
    arrays = registry.find(spec["model"]).dims
    found = {key: [axis(dim, known.get(dim)) for dim in own] for key, own in arrays.items()}
    for name, positions in spec.get("groups", ()):
        family, own = Family.registry[name], [columns[j] for j in positions]
        names = [name for name, _, _ in own]
        levels = [f"{name}={level}" for name, _, levels in own for level in levels]
        labels, kind = {"column": names, "column2": names, "level": levels}, family.column_type
        axes = {dim: axis(f"{kind}_{dim}", each) for dim, each in labels.items()}
        for atom, dims in family.atoms.items():
            found[atom] = [axis("cluster", range(slots[-1])), *map(axes.__getitem__, dims)]
        for hyper, dims in family.hypers().items():
            found[f"{kind}_{hyper}"] = [axes[dim] for dim in dims]
    return found
