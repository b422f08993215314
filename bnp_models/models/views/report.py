"""What a fit of views found."""

import numpy as np
import pandas as pd

from bnp_models.data.table import Table
from bnp_models.models.views import figures
from bnp_models.models.views.draws import column_views, least_size
from bnp_models.models.views.result import ViewsResult, view_of_each_column
from bnp_models.report import counts
from bnp_models.report.chains import verdict
from bnp_models.report.features import label_table
from bnp_models.report.findings import FOUND, Findings, Listing, Picture, Section
from bnp_models.report.fit_check import check_table
from bnp_models.report.words import counted, listed
from bnp_models.results.summaries.clusters import describe_groups, uncensored
from bnp_models.results.summaries.features import features

MOST_DESCRIBED = 8
_MODEL = (
    "Each column belongs to one view, or to none. Each view divides the rows into clusters in its "
    "own way, and columns in different views are independent. A product of sparse Chinese "
    "restaurant processes is the prior, with no bound on the number of views or of clusters. The "
    "base measure of each column says what kind of distribution a cluster has."
)


def findings(part: ViewsResult) -> Findings:
    """Summarise `sparse_crp_views`."""
    idata, name = part.idata, part.name
    found, table = features(idata, name=name), uncensored(part)
    owner, names = view_of_each_column(found), np.array(table.names, object)
    overview = pd.DataFrame(
        {
            "support": found["support"].values,
            "clusters": found["n_values"].values,
            "columns": [", ".join(names[owner == f]) for f in found["feature"].values],
        }
    ).rename_axis("view")
    meaning = "The views that most draws have, with their numbers of clusters."
    if len(overview) > MOST_DESCRIBED:
        meaning += f" The clusters of the first {MOST_DESCRIBED} views are described."
    described, text = [], [f"Views that recur in most of the draws: {len(overview)}."]
    for f in np.unique(owner[owner >= 0])[:MOST_DESCRIBED]:
        columns = tuple(table.columns[j] for j in np.flatnonzero(owner == f))
        cells, z = Table(table.values[:, owner == f], columns, table.rows), found.values[:, f]
        own = counts.mark_clusters(describe_groups(cells, z), z)
        how = "Each cluster's number of rows, and their means or commonest labels."
        described.append(Listing(f"Clusters of view {f}", how, own))
        split = counts.describe_partition(z)[0].rpartition(" in ")[0]
        text.append(f"View {f}, of {listed(names[owner == f], 4)}, has {split}.")
    if np.any(owner < 0):
        text.append(f"In none of them: {listed(names[owner < 0], 20)}.")
    by_view = "The table by view. Lines part its clusters."
    together = "Dark blocks are columns that belong together."
    pictures = [
        Picture(by_view, lambda: figures.views(idata, found, name=name)),
        Picture(together, lambda: figures.dependence(idata, name=name)),
    ]
    least, listings = least_size(part), [Listing("Views", meaning, overview), *described]
    main, every = (
        np.array([len(set(view) - {-1}) for view in column_views(part, size)])
        for size in (least, 1)
    )
    rule = f"setting apart {least} rows or more"
    sections = verdict(
        part,
        Section(FOUND, " ".join(text), listings, pictures),
        counts.spread(part, "view", rule, int((found["size"] >= least).sum()), main, every),
        check_table(part),
    )
    headline = f"{counted(len(overview), 'view')} in {counted(len(names), 'column')}"
    return Findings(headline, label_table(found, "view"), _MODEL, sections)
