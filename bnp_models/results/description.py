"""What a model says of each of its components, so that a result can be read without the model.

It is stored as JSON in the one coordinate of ``bnp_format``. ``docs/results.md`` has the format.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from bnp_models.data.columns import Column, Recording, Window

type OwnAxis = tuple[str, list[str] | None]  # A dimension, and its labels as text.


@dataclass(frozen=True, kw_only=True)
class Description:
    """One component. Its variables are known by keys, which are their names without a prefix."""

    model: str  # The name of its record in the registry.
    name: str
    variables: Mapping[str, str]  # The full name of each key.
    slots: Sequence[int] = ()  # The size of each of the record's caps.
    size: float | None = None  # K or M, if it is finite.
    fixed: Mapping[str, Any] = field(default_factory=dict)  # The hyperparameters that are numbers.
    hypers: Sequence[str] = ()  # The keys that have a row in summaries.
    user_priors: Sequence[str] = ()
    own_axes: Mapping[str, Sequence[OwnAxis]] = field(default_factory=dict)  # Of those priors.
    n_rows: int | None = None
    n_row_labels: int = 0  # The distinct ones.
    columns: tuple[Column, ...] = ()  # Of the table, if the data are one.
    families: Sequence[tuple[str, Sequence[int]]] = ()  # Each class, and its columns' positions.
    dims: Mapping[str, Sequence[str]] = field(default_factory=dict)  # Beside the record's.
    labels: Mapping[str, Sequence[Any]] = field(default_factory=dict)  # Of further dimensions.
    draws: int | None = None  # Of a default run, if that is not PyMC's number.
    unstored: Sequence[str] = ()  # The names of free variables that a run leaves out.
    always_stored: Sequence[str] = ()
    details: Mapping[str, Any] = field(default_factory=dict)  # For the model's own result to read.

    def to_json(self) -> str:
        """Return the stored form."""
        return json.dumps(vars(self))

    @classmethod
    def of(cls, fields: Mapping[str, Any]) -> Self:
        """Return the description that was parsed from JSON."""
        return cls(**{**fields, "columns": columns_from(fields.get("columns", ()))})

    def dim(self, name: str) -> str:
        """Return the full name of one of the component's dimensions."""
        return self.name.replace("::", "_") + "_" * bool(self.name) + name


def columns_from(stored: Iterable[Sequence[Any]]) -> tuple[Column, ...]:
    """Return columns that have been through JSON, which makes every tuple a list."""
    return tuple(
        each._replace(
            levels=tuple(each.levels),
            knots=tuple((a, b) for a, b in each.knots),
            missing=tuple(each.missing),
            leeway=tuple(each.leeway),
            recording=each.recording and _recording_from(each.recording),
            windows=tuple(map(Window._make, each.windows)),
        )
        for each in (Column(*fields) for fields in stored)
    )


def _recording_from(stored: Iterable[Any]) -> Recording:
    return Recording._make(tuple(each) if isinstance(each, list) else each for each in stored)
