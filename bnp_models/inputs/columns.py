"""What is known of one column of a table."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

TYPES = ("real", "positive", "proportion", "count", "ordinal", "binary", "categorical", "ignore")
CONTINUOUS = ("real", "positive", "proportion")


class Column(NamedTuple):
    """A column's name and type, and the `levels` that its cells can take, if they are few."""

    name: str
    type: str
    levels: tuple[Hashable, ...] = ()
    numeric: bool = False  # Whether the levels are numbers, which the cells then hold themselves.
    knots: tuple[tuple[float, float], ...] = ()  # Of the map in ``wild.py``, if it has one.
    missing: tuple[float | str, ...] = ()  # Codes for "no answer", in new rows too.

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
        return "real" if self.type in CONTINUOUS else self.type


def as_read(columns: Sequence[Column]) -> dict[str, object]:
    """Return the arguments by which a factory reads these columns again, with nothing inferred."""
    return {
        "types": {column.name: column.type for column in columns},
        "missing": {column.name: column.missing for column in columns},
    }
