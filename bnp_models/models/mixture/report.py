"""What a fit of a mixture found."""

import pandas as pd
import xarray as xr

from bnp_models.figures.partitions import clusters as draw_clusters
from bnp_models.figures.partitions import similarity
from bnp_models.posterior.clusters import describe_groups
from bnp_models.posterior.partition import partition
from bnp_models.posterior.result import component
from bnp_models.report.findings import (
    Findings,
    Listing,
    Picture,
    counted,
    diagnose,
)

MOST_COUNTS = 10


def findings(idata: xr.DataTree) -> Findings:
    """Summarise a mixture."""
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
    return Findings(
        f"{counted(len(clusters), 'cluster')} in {counted(len(labels), 'row')}",
        labels.to_dataframe()[["cluster", "certainty"]],
        listings,
        [
            Picture("The data, coloured by cluster.", lambda: draw_clusters(idata, labels)),
            Picture(
                "Dark blocks are clusters that the posterior is sure of.",
                lambda: similarity(idata, labels),
            ),
            *chain_pictures,
        ],
    )
