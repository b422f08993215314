"""What a fit of the hidden Markov model found."""

import numpy as np
import pandas as pd
import xarray as xr

from bnp_models.models.hmm.figure import states
from bnp_models.models.hmm.fit_check import check_series
from bnp_models.models.hmm.result import SequenceResult
from bnp_models.models.hmm.transitions import transitions
from bnp_models.report import counts
from bnp_models.report.chains import verdict
from bnp_models.report.findings import FOUND, Findings, Listing, Picture, Section
from bnp_models.report.words import counted, probability, with_range
from bnp_models.results.summaries.clusters import describe_groups, insert_summary, uncensored
from bnp_models.results.summaries.partition import partition
from bnp_models.results.summaries.separation import separation

MOST_COLUMNS, MOST_STATES, MOST_CHANGES = 20, 12, 15
NEAR = 2  # Steps. A change may be sure although its exact place is not.
_MODEL = (
    "Each row is in one state, which the tables call a cluster. Its cells come from that state's "
    "distribution, and the next row's state depends on it. A sticky hierarchical Dirichlet process "
    "is the prior on the transitions. It sets no bound on the number of states, and learns how "
    "much they tend to last."
)


def findings(part: SequenceResult) -> Findings:
    """Summarise the states and how they follow each other."""
    idata, name = part.idata, part.name
    labels, empty = partition(idata, name=name), np.isnan(part.table.values).all(1)
    z, moves = labels.values, transitions(idata, name=name)
    headline, text = counts.describe_partition(z, empty, part)
    n_changes = int((steps := part.steps(z, z.max() + 1)).sum() - steps.trace())
    headline, text = (each.replace("cluster", "state") for each in (headline, text))
    text += f" The estimated path has {counted(n_changes, 'change')} of state."
    apart = separation(cells := uncensored(part), z, part.covariates)
    described = describe_groups(
        cells.select(apart.index[:MOST_COLUMNS]), z, labels["certainty"].values
    )
    ends = zip(*(moves[key].values for key in ("stay", "stay_lower", "stay_upper")), strict=True)
    insert_summary(described, 2, "stay", [_stay(len(z), *each) for each in ends])
    how = (
        "Each state's number of rows, their certainty, its expected stay in steps with a 90% "
        "interval, and the rows' means or commonest labels."
    )
    listings = [Listing("States", how, counts.mark_clusters(described, z, empty, part))]
    if n_changes:
        listings += [_matrix(moves), _changes(part, z, moves["change"].values)]
    caption = "The series, coloured by state, and the probability that the state has just changed."
    found = Section(FOUND, text, listings, [Picture(caption, lambda: states(idata, name=name))])
    sections = verdict(part, found, counts.cluster_spread(part, labels), check_series(part))
    table = labels.to_dataframe()[["cluster", "certainty", "every_chain"]]
    table["change"], model = moves["change"].values, _MODEL
    if part.lags:
        rows = counted(part.lags, "row")
        model += f" In each state, the numeric columns are a regression on the {rows} before."
    return Findings(headline, table, model, sections)


def _stay(n_rows: int, middle: float, lower: float, upper: float) -> str:
    """The data cannot tell stays apart that are far longer than they are."""
    return (
        with_range(middle, lower, upper)
        if upper < 10 * n_rows
        else f"{min(lower, n_rows):,.0f} or more"
    )


def _matrix(moves: xr.Dataset) -> Listing:
    table = moves["probability"][:MOST_STATES, :MOST_STATES].to_pandas().add_prefix("to ")
    how = f"The probability of each next state, for up to {MOST_STATES} of the largest."
    return Listing("Transitions", how, table.rename_axis(columns=None).map(probability))


def _changes(part: SequenceResult, z: np.ndarray, change: np.ndarray) -> Listing:
    (order, starts), (codes, column, times) = part.order, part.sequences
    at = np.flatnonzero(~starts & (z[order] != np.roll(z[order], 1)))
    at = at[np.argsort(-change[order[at]], kind="stable")[:MOST_CHANGES]]
    at = at[np.argsort(order[at])]
    rows, draws = order[at], part.flat("z")
    table = pd.DataFrame(
        {"from": z[order[at - 1]], "to": z[rows]},
        (times.shown() if times.name else part.rows)[rows],
    )
    if column:
        table.insert(0, "sequence", np.array(column.levels, object)[codes[rows]])
    table["here"], near = [probability(each) for each in change[rows]], []
    for place, row in zip(at, rows, strict=True):
        window = order[max(place - NEAR - 1, 0) : place + NEAR + 1]
        near.append(
            probability(np.mean(np.ptp(draws[:, window[codes[window] == codes[row]]], axis=1) > 0))
        )
    table[f"within {NEAR} steps"] = near
    how = f"Up to {MOST_CHANGES} of the surest changes, with the probability of a change there."
    return Listing("Changes of state", how, table.rename_axis(times.name or "row"))
