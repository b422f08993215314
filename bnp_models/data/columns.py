"""What is known of one column of a table."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np


class Traits(NamedTuple):
    """How the cells of one type of column are seen. Other code asks this, not the type's name."""

    kind: str  # The `column_type` of the base measures that model it.
    low: float = -np.inf  # The ends of its range, which a cell may equal.
    high: float = np.inf
    whole: bool = False  # Whether cells must be whole numbers.
    has_levels: bool = False  # Whether cells must be among the column's `levels`.
    n_levels: int | None = None  # If the type fixes it.
    ordered: bool = True

    @property
    def discrete(self) -> bool:
        """Whether a cell has a probability, and not a density."""
        return self.whole or self.has_levels

    @property
    def ends(self) -> list[float]:
        """The finite ends of the range."""
        return [end for end in (self.low, self.high) if np.isfinite(end)]

    @property
    def needs_indicators(self) -> bool:
        """Whether arithmetic on the cells needs a column of 0 and 1 for each level."""
        return not self.ordered and self.n_levels != 2


# Saved results hold these names.
TRAITS = {
    "real": Traits("real"),
    "positive": Traits("real", low=0),
    "proportion": Traits("real", low=0, high=1),
    "count": Traits("count", low=0, whole=True),
    "ordinal": Traits("ordinal", has_levels=True),
    "binary": Traits("binary", has_levels=True, n_levels=2, ordered=False),
    "categorical": Traits("categorical", has_levels=True, ordered=False),
}
TYPES = (*TRAITS, "ignore")
UNORDERED = tuple(name for name, traits in TRAITS.items() if not traits.ordered)


class Column(NamedTuple):
    """A column's name and type, and the `levels` that its cells can take, if they are few."""

    name: str
    type: str
    levels: tuple[Hashable, ...] = ()
    numeric: bool = False  # Whether the levels are numbers, which the cells then hold themselves.
    knots: tuple[tuple[float, float], ...] = ()  # Of the map in ``wild.py``, if it has one.
    missing: tuple[float | str, ...] = ()  # Codes for "no answer", in new rows too.

    @property
    def traits(self) -> Traits:
        """The record of the column's type."""
        return TRAITS[self.type]

    @property
    def labelled(self) -> bool:
        """Whether the cells are positions in `levels`."""
        return bool(self.levels) and not self.numeric

    @property
    def cells(self) -> np.ndarray:
        """The cell that stands for each level."""
        return np.array(self.levels if self.numeric else range(len(self.levels)), float)

    @property
    def kind(self) -> str:
        """The type whose base measure models this column."""
        return self.traits.kind


def as_read(columns: Sequence[Column]) -> dict[str, object]:
    """Return the arguments by which a factory reads these columns again, with nothing inferred."""
    return {
        "types": {column.name: column.type for column in columns},
        "missing": {column.name: column.missing for column in columns},
    }
