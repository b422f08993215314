"""What a MAD-Bayes fit found."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from sklearn.base import clone

from bnp_models.data.table import Table
from bnp_models.mad_bayes import BPMeans, DPMeans, HardHDP, penalty_path
from bnp_models.plots import path
from bnp_models.plots.partitions import pairs
from bnp_models.report import counts, fit_check
from bnp_models.report.features import feature_pictures
from bnp_models.report.findings import FOUND, Findings, Listing, Picture, Section
from bnp_models.report.words import counted
from bnp_models.results.summaries.clusters import describe_groups, insert_summary

MOST_PATH_CELLS = 200_000
_NOISE = (
    "Errors are taken to be equally large in every column. It has penalties in place of priors."
)
MODELS = {
    DPMeans: "DP-means gives each row to its nearest centre, and adds a centre wherever that "
    "lowers the sum of squared errors by more than the penalty.",
    HardHDP: "The hard HDP gives each row to a centre that all groups share. It pays one penalty "
    "for each centre, and another for each group that uses it.",
    BPMeans: "BP-means writes each row as a sum of features, and adds a feature wherever that "
    "lowers the sum of squared errors by more than the penalty.",
}


class Estimate(NamedTuple):
    """A fitted estimator, the complete rows that it saw among all, and how they were scaled."""

    estimator: DPMeans | BPMeans | HardHDP
    table: Table
    all_rows: pd.Index
    complete: np.ndarray
    origin: np.ndarray
    scale: np.ndarray

    @property
    def components(self) -> pd.DataFrame:
        """The centres or features, in the data's units."""
        shift = 0 if isinstance(self.estimator, BPMeans) else self.origin
        values = self.estimator.components_ * self.scale + shift
        return pd.DataFrame(values, columns=self.table.names)


def estimate_findings(estimate: Estimate, image_shape: tuple[int, ...] | None = None) -> Findings:
    """Summarise the fit of an estimator."""
    fit = estimate.estimator
    headline, labels, found = (
        _features(estimate, image_shape) if isinstance(fit, BPMeans) else _clusters(estimate)
    )
    # By position, since row labels may repeat.
    labels = labels.astype("Int64").set_axis(np.flatnonzero(estimate.complete))
    labels = labels.reindex(range(len(estimate.all_rows))).set_axis(estimate.all_rows)
    sections = [found, _sureness(estimate), _check(estimate)]
    model = f"{MODELS[type(fit)]} {_NOISE}"
    if np.any(estimate.scale != 1):
        model += " For the fit and the penalty, each column was divided by its standard deviation."
    return Findings(headline, labels, model, sections)


def _clusters(estimate: Estimate) -> tuple[str, pd.DataFrame, Section]:
    fit, table = estimate.estimator, estimate.table
    headline, text = counts.describe_partition(fit.labels_)
    described = counts.mark_clusters(describe_groups(table, fit.labels_), fit.labels_)
    listings = [Listing("Clusters", "Each one's number of rows, and their means.", described)]
    if isinstance(fit, HardHDP):
        how = "How many of each group's rows are in each cluster."
        listings.append(Listing("Groups", how, fit.group_counts_.add_prefix("cluster ")))
    sure = np.ones(len(fit.labels_), bool)
    picture = Picture("The data, coloured by cluster.", lambda: pairs(table, fit.labels_, sure))
    labels = pd.DataFrame({"cluster": fit.labels_})
    return headline, labels, Section(FOUND, text, listings, [picture])


def _features(
    estimate: Estimate, image_shape: tuple[int, ...] | None
) -> tuple[str, pd.DataFrame, Section]:
    held, effects = estimate.estimator.allocation_, estimate.components.rename_axis("feature")
    sizes, array = held.sum(0), xr.DataArray(effects, dims=("feature", "column"))
    found = xr.DataArray(held, {"size": ("feature", sizes)}, ("row", "feature"))
    shown = effects.iloc[:, :12].copy()
    insert_summary(shown, 0, "size", sizes)
    how = "How many rows hold each, and what it adds to a row in the first columns."
    pictures = feature_pictures(found.assign_attrs(effects=array), image_shape)
    headline = f"{counted(len(sizes), 'feature')} in {counted(len(held), 'row')}"
    text = f"The features are held by {counts.sized(sizes)} rows." if len(sizes) else "No feature."
    section = Section(FOUND, text, [Listing("Features", how, shown)], pictures)
    return headline, pd.DataFrame(held).add_prefix("feature_"), section


def _sureness(estimate: Estimate) -> Section:
    fit, x, pictures = estimate.estimator, estimate.table.values, []
    if isinstance(fit, HardHDP):
        numbers = {"local penalty": fit.local_penalty_, "global penalty": fit.global_penalty_}
    else:
        numbers = {"penalty": fit.penalty_}
        if x.size <= MOST_PATH_CELLS:
            other, x = clone(fit).set_params(n_init=5), (x - estimate.origin) / estimate.scale
            caption = "A count that lasts over a wide range of penalties depends little on them."
            pictures.append(Picture(caption, lambda: path.penalty_path(penalty_path(other, x))))
    numbers |= {"objective": fit.objective_, "passes over the data": fit.n_iter_}
    answer = (
        "Unknown. This method gives one answer and no probabilities, and it has no chains to "
        "compare. The penalty decides the count, so try others. A sampled "
        "model would say how sure the count is."
    )
    table = pd.Series(numbers, dtype=float).to_frame("value")
    listing = Listing("Fit", "Where the search ended.", table)
    return Section(counts.QUESTION, answer, [listing], pictures, doubtful=True)


def _check(estimate: Estimate) -> Section:
    """Simulate from the model that the estimator is the limit of: fitted values and round noise."""
    fit, table, rng = estimate.estimator, estimate.table, np.random.default_rng(0)
    rows = rng.integers(len(table.rows), size=fit_check.n_simulated(len(table.columns)))
    atoms = estimate.components.to_numpy()
    if isinstance(fit, BPMeans):
        fitted = fit.allocation_[rows] @ atoms + estimate.origin
    else:
        fitted = atoms[fit.labels_[rows]]
    noise = np.sqrt(np.mean(((table.values[rows] - fitted) / estimate.scale) ** 2))
    simulated = rng.normal(fitted, noise * estimate.scale)
    return fit_check.compare(table, simulated, "the fitted values plus normal errors")
