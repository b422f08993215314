"""What a fit of a mixture found."""

from functools import partial

import numpy as np
import pandas as pd
import xarray as xr

from bnp_models.figures.partitions import clusters as draw_clusters
from bnp_models.figures.partitions import similarity
from bnp_models.models.mixture.group_figure import groups
from bnp_models.models.mixture.regression_figure import regression
from bnp_models.posterior.clusters import describe_groups
from bnp_models.posterior.draws import evenly
from bnp_models.posterior.groups import is_grouped, rows_by_group
from bnp_models.posterior.partition import partition
from bnp_models.posterior.result import component
from bnp_models.prediction.averaging import named_columns, predictive_of
from bnp_models.prediction.cells import describe_cells
from bnp_models.report.findings import (
    Findings,
    Listing,
    Picture,
    counted,
    diagnose,
)

MOST_COUNTS = 10
MOST_CURVES = 4
MOST_ROWS = 1000  # That a regression is judged on.


def findings(idata: xr.DataTree, outcome: str | None = None) -> Findings:
    """Summarise a mixture, and the regression of a numeric `outcome` on the other columns."""
    labels, part = partition(idata), component(idata)
    clusters = describe_groups(part.table, labels.values, labels["certainty"].values)
    diagnostics, chain_pictures = diagnose(idata)
    meaning = (
        "Means, or the commonest value, over each cluster's rows. Certainty is how often the "
        "posterior keeps a row in its cluster."
    )
    listings = [diagnostics, Listing("Clusters", meaning, clusters)]
    if part.has("n_components"):
        counts = pd.Series(part.flat("n_components"), name="components")
        shares = counts.value_counts(normalize=True).head(MOST_COUNTS).sort_index()
        how = "The likeliest numbers of components. They include any that no row belongs to."
        listings.insert(1, Listing("Components", how, shares.to_frame("probability")))
    table, pictures = labels.to_dataframe()[["cluster", "certainty"]], []
    if is_grouped(part):
        counts = rows_by_group(part, labels.values).add_prefix("cluster ").rename_axis(columns=None)
        how = "How many of each group's rows are in each cluster."
        listings.append(Listing("Groups", how, counts))
        pictures.append(Picture(how, lambda: groups(idata, labels)))
    if outcome is not None:
        listings.append(_regression_listing(idata, outcome))
        others = [c.name for c in part.columns if not c.labelled and c.name != outcome]
        caption = "The mean of {} given {} alone, and where new rows fall."
        pictures += [
            Picture(caption.format(outcome, x), partial(regression, idata, outcome, x))
            for x in others[:MOST_CURVES]
        ]
    return Findings(
        f"{counted(len(clusters), 'cluster')} in {counted(len(labels), 'row')}",
        table,
        listings,
        [
            *pictures,
            Picture("The data, coloured by cluster.", lambda: draw_clusters(idata, labels)),
            Picture(
                "Dark blocks are clusters that the posterior is sure of.",
                lambda: similarity(idata, labels),
            ),
            *chain_pictures,
        ],
    )


def _regression_listing(idata: xr.DataTree, outcome: str) -> Listing:
    model = predictive_of(idata, None)
    (j,), table = named_columns(model, outcome), model.table
    known = np.flatnonzero(~np.isnan(table.values[:, j]))
    rows = known[evenly(len(known), MOST_ROWS)]
    x, y = table.values[rows], table.values[rows, j]
    x[:, j] = np.nan
    cells = describe_cells(model, table._replace(values=x, rows=table.rows[rows]), True, 0.9, 0)
    mean, lower, upper = (cells.moments[key][:, j] for key in ("mean", "lower", "upper"))
    found = {
        "standard deviation of the outcome": y.std(),
        "root mean square error": np.sqrt(np.mean((y - mean) ** 2)),
        "mean width of the 90% intervals": np.mean(upper - lower),
        "share of cells inside them": np.mean((lower <= y) & (y <= upper)),
    }
    how = (
        f"The outcome of {counted(len(rows), 'row')}, predicted from their other cells. The fit "
        "has seen these rows, so new ones will do somewhat worse."
    )
    return Listing(f"Regression of {outcome}", how, pd.Series(found).to_frame("value"))
