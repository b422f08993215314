"""What a MAD-Bayes fit found."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from bnp_models.figures import path
from bnp_models.figures.partitions import pairs
from bnp_models.inputs.table import Table
from bnp_models.mad_bayes import BPMeans, DPMeans, penalty_path
from bnp_models.posterior.clusters import describe_groups, insert_summary
from bnp_models.report.findings import Findings, Listing, Picture, counted, feature_pictures

MOST_PATH_CELLS = 200_000


class Estimate(NamedTuple):
    """A fitted estimator, the complete rows that it saw among all, and how they were scaled."""

    estimator: DPMeans | BPMeans
    table: Table
    all_rows: pd.Index
    complete: np.ndarray
    origin: np.ndarray
    scale: np.ndarray

    @property
    def components(self) -> pd.DataFrame:
        """The centres or features, in the data's units."""
        shift = self.origin if hasattr(self.estimator, "labels_") else 0
        values = self.estimator.components_ * self.scale + shift
        return pd.DataFrame(values, columns=self.table.names)


def estimate_findings(estimate: Estimate, image_shape: tuple[int, ...] | None = None) -> Findings:
    """Summarise a DP-means or BP-means fit."""
    fit, table = estimate.estimator, estimate.table
    if hasattr(fit, "labels_"):
        noun, labels = "cluster", pd.DataFrame({"cluster": fit.labels_})
        listing = Listing("Clusters", "Each one's means.", describe_groups(table, fit.labels_))
        sure = np.ones(len(labels), bool)
        pictures = [
            Picture("The data, coloured by cluster.", lambda: pairs(table, fit.labels_, sure))
        ]
    else:
        noun, labels = "feature", pd.DataFrame(fit.allocation_).add_prefix("feature_")
        sizes, effects = fit.allocation_.sum(0), estimate.components.rename_axis("feature")
        array = xr.DataArray(effects, dims=("feature", "column"))
        coords, dims = {"size": ("feature", sizes)}, ("row", "feature")
        found = xr.DataArray(fit.allocation_, coords, dims, attrs={"effects": array})
        shown = effects.iloc[:, :12].copy()
        insert_summary(shown, 0, "size", sizes)
        listing = Listing("Features", "What each adds to a row, in the first columns.", shown)
        pictures = feature_pictures(found, image_shape)
    if table.values.size <= MOST_PATH_CELLS:
        x = (table.values - estimate.origin) / estimate.scale
        caption = "A number of components that lasts over a wide range of penalties is a safe one."
        pictures.append(
            Picture(caption, lambda: path.penalty_path(penalty_path(fit.set_params(n_init=5), x)))
        )
    numbers = {"penalty": fit.penalty_, "objective": fit.objective_, "passes": fit.n_iter_}
    summary = Listing("Fit", "A point estimate, with no uncertainty.", pd.DataFrame(numbers, [""]))
    headline = f"{counted(len(fit.components_), noun)} in {counted(len(labels), 'row')}"
    # By position, since row labels may repeat.
    labels = labels.astype("Int64").set_axis(np.flatnonzero(estimate.complete))
    labels = labels.reindex(range(len(estimate.all_rows))).set_axis(estimate.all_rows)
    return Findings(headline, labels, [summary, listing], pictures)
