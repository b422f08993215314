"""The dimensions that a factory gave each of its variables, from its description."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from bnp_models.families.family import Family
from bnp_models.posterior.coordinates import Axis


def factory_axes(spec: Mapping[str, Any], rows: pd.Index | None) -> dict[str, list[Axis]]:
    """Return each variable's axes. A base measure's hyperparameter may lack the first ones."""
    prefix = spec["name"].replace("::", "_") + "_" * bool(spec["name"])

    def axis(name: str, labels: Any) -> Axis:
        return Axis(prefix + name, None if labels is None else pd.Index(labels))

    slots, columns = spec["slots"], spec.get("columns", [])
    row, column = axis("row", rows), axis("column", [name for name, _, _ in columns])
    feature, value = axis("feature", range(slots[0])), axis("value", range(slots[-1]))
    found = {
        "z": [row, feature] if "n_active" in spec["variables"] else [row],
        "y": [row, column if columns else axis("other_row", rows)],
        "view": [column],
        "intercept": [column],
        "effects": [value if spec.get("sparse") else feature, column],
        "weights": [value, axis("other_value", value.labels)],
    }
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
