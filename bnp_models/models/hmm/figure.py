"""The picture of a series and its states."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from bnp_models.data.arguments import check_choice
from bnp_models.data.columns import Column
from bnp_models.models.hmm.result import SequenceResult
from bnp_models.models.hmm.transitions import transitions
from bnp_models.plots.lettering import name_ticks, write
from bnp_models.plots.style import COLOURS, GREY, MARKERS, colour, note_subset, panels
from bnp_models.results.component import component
from bnp_models.results.summaries.clusters import checked_labels
from bnp_models.results.summaries.partition import partition
from bnp_models.results.summaries.separation import separation

MOST_COLUMNS, MOST_SEQUENCES, MOST_ROWS, MOST_IN_LEGEND = 3, 8, 20_000, 24


def states(
    idata: xr.DataTree,
    labels: ArrayLike | None = None,
    *,
    columns: Sequence[str] | str | None = None,
    sequence: object = None,
    name: str | None = None,
) -> np.ndarray:
    """Draw a series coloured by state, with the probability of a change beneath.

    Parameters
    ----------
    idata : xarray.DataTree
        The result of sampling `hdp_hmm`.
    labels : array_like of int, optional
        A state for each row. Default: `partition`.
    columns : str or sequence of str, optional
        Default: up to three, which tell the states apart best.
    sequence : optional
        The label of one sequence. Default: the first eight, end to end. At most 20,000 rows are
        drawn.
    name : str, optional
        Which component, if the model has several.

    Returns
    -------
    numpy.ndarray of Axes
        One for each column, and last the probabilities.

    Examples
    --------
    >>> import bnp_models as bnp
    >>> idata = bnp.sample(bnp.hdp_hmm(bnp.datasets.nile()), random_seed=1, quiet=True)
    >>> len(bnp.plots.states(idata))
    2
    """
    part = component(idata, name).of_kind(SequenceResult)
    given = partition(idata, name=name) if labels is None else labels
    change = transitions(idata, labels, name=name)["change"].values
    values, table, (codes, column, times) = (
        checked_labels(part.z, given)[0],
        part.table,
        part.sequences,
    )
    if columns is None:
        names = list(separation(table, values, part.covariates).index[:MOST_COLUMNS])
    else:
        asked = [columns] if isinstance(columns, str) else columns
        names = [check_choice("Each of columns", str(each), table.names) for each in asked]
    titles = [str(level) for level in column.levels] if column else [""]
    rows = part.order[0]
    if sequence is None:
        wanted = rows[codes[rows] < MOST_SEQUENCES]
    else:
        wanted = rows = rows[
            codes[rows] == titles.index(check_choice("sequence", str(sequence), titles))
        ]
    shown = wanted[:MOST_ROWS]
    firsts = np.flatnonzero(np.diff(codes[shown], prepend=-1))
    x = times.shown()[shown] if len(firsts) == 1 else pd.RangeIndex(len(shown), name="sequence")
    heights = [2] * len(names) + [1]
    axes = panels(len(heights), 1, (9, 1.7), sharex=True, height_ratios=heights)[:, 0]
    for ax, each in zip(axes, names, strict=False):
        j = table.names.index(each)
        _draw_column(
            ax, x.to_numpy(), table.values[shown, j], table.columns[j], values[shown], firsts
        )
    axes[-1].vlines(x, 0, change[shown], color="black", linewidth=1.2)
    axes[-1].set(ylim=(0, 1.02), ylabel="P(change)")
    write(axes[-1].set_xlabel, "date" if times.are_dates and x.name == "index" else x.name)
    if len(firsts) > 1:
        middles = (firsts + np.append(firsts[1:], len(shown))) / 2
        axes[-1].set_xticks(
            middles, [titles[k][:16] for k in codes[shown][firsts]], parse_math=False
        )
        axes[-1].tick_params(axis="x", length=0)
        for ax in axes:
            ax.vlines(
                firsts[1:] - 0.5, 0, 1, GREY, transform=ax.get_xaxis_transform(), linewidth=0.6
            )
    figure, handles = axes[0].figure, axes[0].get_legend_handles_labels()[0][:MOST_IN_LEGEND]
    options = {"title": "state", "frameon": False, "ncols": 1 + (len(handles) > 4 * len(heights))}
    legend = figure.legend(handles=handles, loc="outside right upper", **options)
    for handle in legend.legend_handles:
        handle.set_markersize(5)
    counts = {"rows": (len(shown), len(rows)), "columns": (len(names), len(table.names))}
    note_subset(figure, **counts)
    return axes


def _draw_column(
    ax: Axes, x: np.ndarray, y: np.ndarray, column: Column, z: np.ndarray, firsts: np.ndarray
) -> None:
    for piece in np.split(np.arange(len(x)), firsts[1:]):
        ax.plot(x[piece], y[piece], color="#cccccc", linewidth=0.6)
    for k in np.unique(z).tolist():
        marker = MARKERS[k // len(COLOURS) % len(MARKERS)]
        size = 4 if len(x) < 500 else 2
        ax.plot(x[z == k], y[z == k], marker, color=colour(k), markersize=size, label=str(k))
    if column.labelled and len(column.levels) <= 12:
        name_ticks(ax.yaxis, column.levels, 12)
    write(ax.set_ylabel, column.name, 18)
