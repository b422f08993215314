"""What a fit found, in a form that the terminal, the CSV and the HTML page can all show."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

FOUND = "What was found?"


class Listing(NamedTuple):
    """A table with its title and a sentence on how to read it."""

    title: str
    explanation: str
    table: pd.DataFrame


class Picture(NamedTuple):
    """A caption, and a function that draws the figure and returns its axes."""

    caption: str
    draw: Callable[[], Axes | np.ndarray]


class Section(NamedTuple):
    """A reader's question, its answer in plain words, and the evidence for that."""

    question: str
    answer: str
    listings: Sequence[Listing] = ()
    pictures: Sequence[Picture] = ()
    doubtful: bool = False  # Whether the answer is a reason for care.


class Findings(NamedTuple):
    """A fit's results. The first section is what was found."""

    headline: str
    labels: pd.DataFrame
    model: str  # What it assumes, in words.
    sections: list[Section]
