"""What is known of one column of a table."""

from collections.abc import Hashable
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
