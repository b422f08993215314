"""What a fit of a mixture found."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.special import softmax

from bnp_models.models.mixture.group_figure import groups
from bnp_models.models.mixture.mfm import TABLE
from bnp_models.models.mixture.regression_figure import regression
from bnp_models.models.mixture.result import GroupedResult
from bnp_models.plots.partitions import clusters as draw_clusters
from bnp_models.report import atoms, counts
from bnp_models.report.chains import verdict
from bnp_models.report.findings import FOUND, Findings, Listing, Picture, Section
from bnp_models.report.fit_check import check_table
from bnp_models.report.words import counted, listed, probability
from bnp_models.results.component import Component
from bnp_models.results.queries.averaging import named_columns, predictive_of
from bnp_models.results.queries.describe import describe_cells
from bnp_models.results.summaries.clusters import describe_groups, uncensored
from bnp_models.results.summaries.draws import evenly
from bnp_models.results.summaries.partition import partition
from bnp_models.results.summaries.separation import separation

MOST_COUNTS = 10
MOST_CURVES = 4
MOST_COLUMNS, MOST_EFFECTS = 20, 30
MOST_ROWS = 1000  # That a regression is judged on.
_PRIORS = {
    "dp_mixture": "A Dirichlet process is the prior on the clusters. It sets no bound on their "
    "number, and expects a few small ones beside the large.",
    "mfm_mixture": "The population has a finite number of clusters, and that number has a prior.",
    "hdp_mixture": "The known groups share their clusters, and each group has its own shares of "
    "them. A hierarchical Dirichlet process is the prior, with no bound on their number.",
}
_MODEL = (
    "Each row belongs to one cluster, and its cells come from that cluster's distribution. {} The "
    "base measure of each column says what kind of distribution a cluster has. The default, "
    "PooledStudentT, is a bell shape with heavy tails, after a transform that takes out skew. It "
    "allows for rounding, for the levels of a scale, for censoring, and for spikes such as zeros."
)


def findings(part: Component, outcome: str | None = None) -> Findings:
    """Summarise a mixture, and the regression of a numeric `outcome` on the other columns."""
    idata, name = part.idata, part.name
    labels = partition(idata, name=name)
    empty = np.isnan(part.table.values).all(1)
    headline, text = counts.describe_partition(labels.values, empty, part)
    apart = separation(cells := uncensored(part), labels.values, part.covariates)
    shown = cells.select(apart.index[:MOST_COLUMNS])
    clusters = describe_groups(shown, labels.values, labels["certainty"].values)
    how = "Each cluster's number of rows, their certainty, and their means or commonest labels."
    if len(apart) > MOST_COLUMNS:
        how += f" These {MOST_COLUMNS} of the {len(apart):,} columns tell them apart best."
    listing = Listing("Clusters", how, counts.mark_clusters(clusters, labels.values, empty, part))
    listings, pictures = [listing, *atoms.of_clusters(part, labels.values)], []
    if len(apart) > 1 and labels.values.any():
        how = "The share of a column's variation that lies between the clusters, largest first."
        listings.append(
            Listing("Columns that tell the clusters apart", how, apart[:MOST_COLUMNS].to_frame())
        )
    if part.has("covariate_effects"):
        listings.append(_effect_listing(part))
    if isinstance(part, GroupedResult):
        sizes = part.rows_by_group(labels.values).add_prefix("cluster ").rename_axis(columns=None)
        how = "How many of each group's rows are in each cluster."
        listings.append(Listing("Groups", how, sizes))
        pictures.append(Picture(how, lambda: groups(idata, labels, name=name)))
    if outcome is not None:
        listings.append(_regression_listing(part, outcome))
        others = [c.name for c in part.columns if not c.labelled and c.name != outcome]
        caption = "The mean of {} given {} alone, and where new rows fall."
        pictures += [
            Picture(caption.format(outcome, x), partial(regression, idata, outcome, x, name=name))
            for x in others[:MOST_CURVES]
        ]
    caption = "The factor scores" if part.n_factors else "The data"
    caption += ", coloured by cluster. A hollow point is a row whose cluster is in doubt."
    pictures.append(Picture(caption, lambda: draw_clusters(idata, labels, name=name)))
    sure = counts.cluster_spread(part, labels)
    if part.has("n_components"):
        sure = sure._replace(listings=[*sure.listings, _component_listing(part)])
    sections = verdict(part, Section(FOUND, text, listings, pictures), sure, check_table(part))
    table = labels.to_dataframe()[["cluster", "certainty", "every_chain"]]
    model = _MODEL.format(_PRIORS[part.record.name])
    if part.n_factors:
        model += (
            " This table is wide, so its clusters lie in the scores of "
            f"{counted(part.n_factors, 'factor')}, and each column has its own loadings and noise. "
            "It has no spikes."
        )
    if known := part.covariates.names:
        model += f" The covariates, {listed(known)}, shift all clusters alike."
    if part.has_own_likelihood:
        model += " An outcome with a hand-written likelihood also informs the clusters."
    return Findings(headline, table, model, sections)


def _effect_listing(part: Component) -> Listing:
    draws = part.flat("covariate_effects")
    columns = next(group for group in part.groups if group.family.column_type == "real").labels(
        "column"
    )
    index = pd.MultiIndex.from_product([part.description.labels["covariate"], columns])
    draws = draws.reshape(len(draws), -1)
    clearest = np.argsort(-abs(draws.mean(0)) / (draws.std(0) + 1e-300), kind="stable")[
        :MOST_EFFECTS
    ]
    found = [draws[:, clearest].mean(0), *np.quantile(draws[:, clearest], [0.05, 0.95], axis=0)]
    names = pd.Index([f"{known} on {column}" for known, column in index[clearest]], name="effect")
    how = "What a covariate adds to a column near its mean, with a 90% interval, clearest first."
    return Listing(
        "Effects of the covariates",
        how,
        pd.DataFrame(np.transpose(found), names, ["mean", "lower", "upper"]),
    )


def _component_listing(part: Component) -> Listing:
    drawn = pd.Series(part.flat("n_components").astype(int), name="components")
    likeliest = drawn.value_counts(normalize=True).head(MOST_COUNTS)
    table = likeliest.sort_index().to_frame("probability")
    if TABLE in part.description.fixed:
        table["prior"] = softmax(part.description.fixed[TABLE])[table.index - 1]
    how = "The likeliest numbers of components. They include any that no row belongs to."
    return Listing("Components", how, table.map(probability))


def _regression_listing(part: Component, outcome: str) -> Listing:
    model = predictive_of(part.idata, part.name)
    (j,), table = named_columns(model, outcome), model.table
    known = np.flatnonzero(~model.unknown(table.values)[:, j])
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
