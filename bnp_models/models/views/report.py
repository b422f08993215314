"""What a fit of views found."""

import numpy as np
import pandas as pd
import xarray as xr

from bnp_models.inputs.table import Table
from bnp_models.models.views import figures
from bnp_models.posterior.clusters import describe_groups
from bnp_models.posterior.features import features, view_of_each_column
from bnp_models.posterior.result import component
from bnp_models.report.findings import Findings, Listing, Picture, counted, diagnose, label_table

MOST_DESCRIBED = 8


def findings(idata: xr.DataTree) -> Findings:
    """Summarise `sparse_crp_views`."""
    found, table = features(idata), component(idata).table
    owner, names = view_of_each_column(found), np.array(table.names, object)
    overview = pd.DataFrame(
        {
            "support": found["support"].values,
            "clusters": found["n_values"].values,
            "columns": [", ".join(names[owner == f]) for f in found["feature"].values],
        }
    ).rename_axis("view")
    meaning = "Support is the share of draws that have this view. "
    meaning += f"In no view: {', '.join(names[owner < 0])}." if np.any(owner < 0) else ""
    if len(overview) > MOST_DESCRIBED:
        meaning += f" The clusters of the first {MOST_DESCRIBED} views are described."
    described = []
    for f in np.unique(owner[owner >= 0])[:MOST_DESCRIBED]:
        columns = tuple(table.columns[j] for j in np.flatnonzero(owner == f))
        own = describe_groups(
            Table(table.values[:, owner == f], columns, table.rows), found.values[:, f]
        )
        how = "Means, or the commonest value, over each cluster's rows."
        described.append(Listing(f"Clusters of view {f}", how, own))
    diagnostics, chain_pictures = diagnose(idata)
    pictures = [
        Picture(
            "The table by view. Red lines part its clusters.", lambda: figures.views(idata, found)
        ),
        Picture("Dark blocks are columns that belong together.", lambda: figures.dependence(idata)),
    ]
    return Findings(
        f"{counted(len(overview), 'view')} in {counted(len(names), 'column')}",
        label_table(found, "view"),
        [diagnostics, *described[::-1], Listing("Views", meaning, overview)],
        [*pictures, *chain_pictures],
    )
