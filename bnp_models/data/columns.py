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


class Recording(NamedTuple):
    """How a latent value becomes a cell. ``recording.py`` finds it, for ``intervals.py``."""

    step: float  # Of the grid that cells are rounded to, or 0.
    floor: float  # Any value beyond one of these two is recorded as that one.
    ceiling: float
    spikes: tuple[float, ...] = ()  # Values that have a probability of their own.
    values: tuple[float, ...] = ()  # The levels of a scale, which then has no step.
    cuts: tuple[float, ...] = ()  # The latent values between those levels.


class Window(NamedTuple):
    """The limits of a censored cell, as in ``pandas.Interval``, and the number that stands in."""

    cell: float
    low: float
    high: float
    closed: str


class Column(NamedTuple):
    """A column's name and type, and the `levels` that its cells can take, if they are few."""

    name: str
    type: str
    levels: tuple[Hashable, ...] = ()
    numeric: bool = False  # Whether the levels are numbers, which the cells then hold themselves.
    knots: tuple[tuple[float, float], ...] = ()  # Of the map in ``wild.py``, if it has one.
    missing: tuple[float | str, ...] = ()  # Codes for "no answer", in new rows too.
    recording: Recording | None = None  # If its cells are seen as intervals.
    windows: tuple[Window, ...] = ()  # Those of its censored cells.
    lags: int = 0  # How many later rows each of its cells helps to predict.
    # If few cells vouch for a guessed range: the bounds on new cells, and those cells' own range.
    leeway: tuple[float, ...] = ()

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
        return "real" if self.recording else self.traits.kind

    @property
    def recorded(self) -> Recording:
        """Its `recording`, or one that changes no value in its range."""
        return self.recording or Recording(0.0, self.traits.low, self.traits.high)

    @property
    def has_intervals(self) -> bool:
        """Whether its cells have probabilities, or some do, and not only densities."""
        if not (how := self.recording):
            return False
        at_end = how.floor == self.traits.low or how.ceiling == self.traits.high
        return bool(how.step or how.values or how.spikes or self.windows or at_end)

    @property
    def support(self) -> np.ndarray:
        """The cells that it can hold, if they are few."""
        return np.array(self.recorded.values) if self.recorded.values else self.cells

    @property
    def discrete(self) -> bool:
        """Whether it is shown by probabilities, and not by a density."""
        return self.traits.discrete or bool(self.recorded.values)


def as_read(columns: Sequence[Column]) -> dict[str, object]:
    """Return the arguments by which a factory reads these columns again, with nothing inferred."""
    return {
        "types": {column.name: column.type for column in columns},
        "missing": {column.name: column.missing for column in columns},
    }
