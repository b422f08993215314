"""What a fit found, in a form that the terminal, the CSV and the HTML page can all show."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bnp_models import plots
from bnp_models.diagnostics.convergence import summary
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


@dataclass
class Findings:
    """A fit's results."""

    headline: str
    labels: pd.DataFrame
    listings: list[Listing]
    pictures: list[Picture]
    warnings: list[str] = field(default_factory=list)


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
    """Return the table and the figures that show whether the chains converged."""
    table = summary(idata)[["mean", "sd", "ess_bulk", "r_hat"]]
    table = table.assign(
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


def _allocation(z: np.ndarray) -> Any:
    """Draw a feature matrix with its features numbered from 0, as in the tables."""
    ax = plots.allocation(z)
    ax.xaxis.set_major_formatter(lambda position, _: f"{position - 1:g}")
    return ax


def feature_findings(idata: Any, image_shape: tuple[int, ...] | None = None) -> Findings:
    """Summarise an IBP or a sparse product."""
    found = features(idata)
    diagnostics, pictures = diagnose(idata)
    table = found["feature"].to_dataframe()[["support", "size", "n_values"]]
    strengths = abs(found.attrs["effects"]).fillna(0)
    names = strengths["column"].values
    largest = strengths.max("value") if "value" in strengths.dims else strengths
    table["largest effects on"] = [", ".join(names[np.argsort(-e)[:3]]) for e in largest.values]
    meaning = (
        "Support is the share of draws that have the feature. Size counts the rows whose value of "
        "it is not 0."
    )
    labels = found.to_pandas().rename(columns="feature_{}".format).rename_axis(columns=None)
    pictures.insert(0, Picture("What each feature adds to a row.", lambda: plots.effects(found)))
    if found.size:
        caption = "Each row's value of each feature, with the rows sorted. Grey is 0."
        ordered = found.values[np.lexsort(found.values.T[::-1])][:: 1 + len(found) // 1000]
        pictures.insert(1, Picture(caption, lambda: _allocation(ordered)))
    if image_shape is not None:
        caption = "The effects as pictures."
        pictures.insert(0, Picture(caption, lambda: plots.feature_images(found, image_shape)))
    headline = f"{counted(len(table), 'feature')} in {counted(len(found), 'row')}"
    return Findings(headline, labels, [diagnostics, Listing("Features", meaning, table)], pictures)
