"""What a fit found, in a form that the terminal, the CSV and the HTML page can all show."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes

from bnp_models.diagnostics.convergence import convergence_problems, summary
from bnp_models.errors import warn
from bnp_models.figures import chains, processes
from bnp_models.figures.features import feature_images
from bnp_models.posterior.features import features


class Listing(NamedTuple):
    """A table with its title and a sentence on how to read it."""

    title: str
    explanation: str
    table: pd.DataFrame


class Picture(NamedTuple):
    """A caption, and a function that draws the figure and returns its axes."""

    caption: str
    draw: Callable[[], Axes | np.ndarray]


class Findings(NamedTuple):
    """A fit's results."""

    headline: str
    labels: pd.DataFrame
    listings: list[Listing]
    pictures: list[Picture]


def counted(n: int, noun: str) -> str:
    """Return "1 row" or "2 rows"."""
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def readable(value: object) -> str:
    """Format a cell: four significant digits, without an exponent where that is short."""
    if not isinstance(value, float):
        return str(value)
    if value != value:
        return ""
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e9 else f"{value:.4g}"


def diagnose(idata: xr.DataTree) -> tuple[Listing, list[Picture]]:
    """Return the table and the figures that show whether the chains converged, or warn."""
    table = summary(idata)
    for problem in convergence_problems(idata, table):
        warn(str(problem), type(problem))
    table = table[~table.index.str.startswith("covariate_effects")]  # They have their own table.
    table = table[["mean", "sd", "ess_bulk", "r_hat"]].assign(
        ess_bulk=table["ess_bulk"].round(), r_hat=table["r_hat"].map("{:.3f}".format, "ignore")
    )
    advice = "Trust the fit if every R-hat is at most 1.01 and every ESS is at least 400."
    pictures = [
        Picture("The chains should agree on this count.", lambda: chains.count(idata)),
        Picture("The chains should overlap and show no trend.", lambda: chains.trace(idata)),
    ]
    return Listing("Diagnostics", advice, table), pictures


def label_table(found: xr.DataArray, noun: str) -> pd.DataFrame:
    """Return what `features` found, as it is saved."""
    return found.to_pandas().add_prefix(f"{noun}_").rename_axis(columns=None)


def feature_table(found: xr.DataArray) -> pd.DataFrame:
    """Return a line for each feature that `features` found."""
    return found["feature"].to_dataframe()[["support", "n_chains", "size", "n_values"]]


def minority_listing(idata: xr.DataTree) -> list[Listing]:
    """Return a table of the features that only some chains found, if there are any."""
    table = feature_table(features(idata, any_chain=True))
    table = table[table["n_chains"] < idata["posterior"].sizes["chain"]].reset_index(drop=True)
    meaning = "Other chains explain the data without these, so do not rely on them."
    return [Listing("Features that only some chains found", meaning, table)][: len(table)]


def feature_pictures(
    found: xr.DataArray, image_shape: tuple[int, ...] | None, idata: xr.DataTree | None = None
) -> list[Picture]:
    """Return the figures of who has which feature, and of the effects if rows are pictures."""

    def allocation() -> Axes:
        ax = processes.allocation(found.values[np.lexsort(found.values.T[::-1])])
        ax.xaxis.set_major_formatter(lambda x, _: f"{x - 1:g}")  # From 0, as in the tables.
        return ax

    pictures = []
    if image_shape is not None:
        caption, source = "The effects as pictures.", found if idata is None else idata
        pictures.append(Picture(caption, lambda: feature_images(source, image_shape)))
    if found.size:
        caption = "Each row's value of each feature, with the rows sorted. Grey is 0."
        pictures.append(Picture(caption, allocation))
    return pictures
