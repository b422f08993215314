"""The tables and figures that a report shows of any model's features."""

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes

from bnp_models.plots import processes
from bnp_models.plots.features import feature_images
from bnp_models.report.findings import Listing, Picture
from bnp_models.results.component import Component
from bnp_models.results.summaries.features import features

HOW_TO_READ = "The features that most draws have. Size counts the rows whose value is not 0."


def label_table(found: xr.DataArray, noun: str) -> pd.DataFrame:
    """Return what `features` found, as it is saved."""
    return found.to_pandas().add_prefix(f"{noun}_").rename_axis(columns=None)


def feature_table(found: xr.DataArray) -> pd.DataFrame:
    """Return the support, chains, size and values of each feature that `features` found."""
    return found["feature"].to_dataframe()[["support", "n_chains", "size", "n_values"]]


def minority_listing(part: Component) -> list[Listing]:
    """Return a table of the features that only some chains found, if there are any."""
    table = feature_table(features(part.idata, any_chain=True, name=part.name))
    table = table[table["n_chains"] < part.n_chains].reset_index(drop=True)
    meaning = "Other chains explain the data without these, so do not rely on them."
    return [Listing("Features that only some chains found", meaning, table)] if len(table) else []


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
