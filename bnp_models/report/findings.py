"""What a fit found, in a form that the terminal, the CSV and the HTML page can all show."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from bnp_models import plots
from bnp_models.diagnostics.convergence import convergence_problems, summary
from bnp_models.errors import warn
from bnp_models.posterior.clusters import describe_clusters
from bnp_models.posterior.features import features
from bnp_models.posterior.partition import partition


class Listing(NamedTuple):
    """A table with its title and a sentence on how to read it."""

    title: str
    explanation: str
    table: pd.DataFrame


class Picture(NamedTuple):
    """A caption, and a function that draws the figure and returns its axes."""

    caption: str
    draw: Callable[[], Any]


class Findings(NamedTuple):
    """A fit's results."""

    headline: str
    labels: pd.DataFrame
    listings: list[Listing]
    pictures: list[Picture]


def counted(n: int, noun: str) -> str:
    """Return "1 row" or "2 rows"."""
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def readable(value: Any) -> str:
    """Format a cell: four significant digits, without an exponent where that is short."""
    if not isinstance(value, float):
        return str(value)
    if value != value:
        return ""
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e9 else f"{value:.4g}"


def diagnose(idata: Any) -> tuple[Listing, list[Picture]]:
    """Return the table and the figures that show whether the chains converged, or warn."""
    table = summary(idata)
    for problem in convergence_problems(idata, table):
        warn(str(problem), type(problem))
    table = table[["mean", "sd", "ess_bulk", "r_hat"]].assign(
        ess_bulk=table["ess_bulk"].round(), r_hat=table["r_hat"].map("{:.3f}".format, "ignore")
    )
    advice = "Trust the fit if every R-hat is at most 1.01 and every ESS is at least 400."
    pictures = [
        Picture("The chains should agree on this count.", lambda: plots.count(idata)),
        Picture("The chains should overlap and show no trend.", lambda: plots.trace(idata)),
    ]
    return Listing("Diagnostics", advice, table), pictures


def mixture_findings(idata: Any) -> Findings:
    """Summarise a mixture."""
    labels = partition(idata)
    clusters = describe_clusters(idata, labels)
    diagnostics, chain_pictures = diagnose(idata)
    meaning = (
        "Means, or the commonest value, over each cluster's rows. Certainty is how often the "
        "posterior keeps a row in its cluster."
    )
    return Findings(
        f"{counted(len(clusters), 'cluster')} in {counted(len(labels), 'row')}",
        labels.to_dataframe()[["cluster", "certainty"]],
        [diagnostics, Listing("Clusters", meaning, clusters)],
        [
            Picture("The data, coloured by cluster.", lambda: plots.clusters(idata, labels)),
            Picture(
                "Dark blocks are clusters that the posterior is sure of.",
                lambda: plots.similarity(idata, labels),
            ),
            *chain_pictures,
        ],
    )


def label_table(found: xr.DataArray, noun: str) -> pd.DataFrame:
    """Return what `features` found, as it is saved."""
    return found.to_pandas().add_prefix(f"{noun}_").rename_axis(columns=None)


def feature_table(found: xr.DataArray) -> pd.DataFrame:
    """Return a line for each feature that `features` found."""
    return found["feature"].to_dataframe()[["support", "size", "n_values"]]


def feature_pictures(found: xr.DataArray, image_shape: tuple[int, ...] | None) -> list[Picture]:
    """Return the figures of who has which feature, and of the effects if rows are pictures."""

    def allocation() -> Any:
        ax = plots.allocation(found.values[np.lexsort(found.values.T[::-1])])
        ax.xaxis.set_major_formatter(lambda x, _: f"{x - 1:g}")  # From 0, as in the tables.
        return ax

    pictures = []
    if image_shape is not None:
        caption = "The effects as pictures."
        pictures.append(Picture(caption, lambda: plots.feature_images(found, image_shape)))
    if found.size:
        caption = "Each row's value of each feature, with the rows sorted. Grey is 0."
        pictures.append(Picture(caption, allocation))
    return pictures


def feature_findings(idata: Any, image_shape: tuple[int, ...] | None = None) -> Findings:
    """Summarise an IBP or a sparse product."""
    found = features(idata)
    diagnostics, chain_pictures = diagnose(idata)
    table = feature_table(found)
    strengths = abs(found.attrs["effects"]).fillna(0)
    names = strengths["column"].values
    largest = strengths.max("value") if "value" in strengths.dims else strengths
    table["largest effects on"] = [", ".join(names[np.argsort(-e)[:3]]) for e in largest.values]
    meaning = (
        "Support is the share of draws that have the feature. Size counts the rows whose value of "
        "it is not 0."
    )
    return Findings(
        f"{counted(len(table), 'feature')} in {counted(len(found), 'row')}",
        label_table(found, "feature"),
        [diagnostics, Listing("Features", meaning, table)],
        [
            *feature_pictures(found, image_shape),
            Picture("What each feature adds to a row.", lambda: plots.effects(found)),
            *chain_pictures,
        ],
    )
