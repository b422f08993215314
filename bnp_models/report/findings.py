"""What a fit found, in a form that the terminal, the CSV and the HTML page can all show."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes

from bnp_models.figures import processes
from bnp_models.figures.features import feature_images
from bnp_models.posterior.features import features
from bnp_models.posterior.result import Component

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


def counted(n: int, noun: str) -> str:
    """Return "1 row" or "2 rows"."""
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def listed(items: Sequence[object] | np.ndarray, most: int = 8) -> str:
    """Return "a, b and c", with no more than `most` items."""
    words = [*map(str, items[:most]), *[f"{len(items) - most:,} more"] * (len(items) > most)]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def percent(share: float) -> str:
    """Format a share, and never round it to a certainty."""
    if 0 < share < 0.01 or 0.99 < share < 1:
        return "under 1%" if share < 0.5 else "over 99%"
    return f"{share:.0%}"


def readable(value: object) -> str:
    """Format a cell: four significant digits, without an exponent where that is short."""
    if not isinstance(value, float):
        return str(value)
    if value != value:
        return ""
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e9 else f"{value + 0.0:.4g}"


def label_table(found: xr.DataArray, noun: str) -> pd.DataFrame:
    """Return what `features` found, as it is saved."""
    return found.to_pandas().add_prefix(f"{noun}_").rename_axis(columns=None)


def feature_table(found: xr.DataArray) -> pd.DataFrame:
    """Return a line for each feature that `features` found."""
    return found["feature"].to_dataframe()[["support", "n_chains", "size", "n_values"]]


def minority_listing(part: Component) -> list[Listing]:
    """Return a table of the features that only some chains found, if there are any."""
    table = feature_table(features(part.idata, any_chain=True, name=part.name))
    table = table[table["n_chains"] < part.n_chains].reset_index(drop=True)
    meaning = "Other chains explain the data without these, so do not rely on them."
    return [Listing("Features that only some chains found", meaning, table)][: len(table)]


def feature_pictures(
    found: xr.DataArray, image_shape: tuple[int, ...] | None = None, part: Component | None = None
) -> list[Picture]:
    """Return the figures of who has which feature, and of the effects if rows are pictures."""

    def allocation() -> Axes:
        ax = processes.allocation(found.values[np.lexsort(found.values.T[::-1])])
        ax.xaxis.set_major_formatter(lambda x, _: f"{x - 1:g}")  # From 0, as in the tables.
        return ax

    pictures = []
    if image_shape is not None:
        source, name = (found, None) if part is None else (part.idata, part.name)
        caption = "The effects as pictures."
        pictures.append(Picture(caption, lambda: feature_images(source, image_shape, name=name)))
    if found.size:
        caption = "Each row's value of each feature, with the rows sorted. Grey is 0."
        pictures.append(Picture(caption, allocation))
    return pictures
