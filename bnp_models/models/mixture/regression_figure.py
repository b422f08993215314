"""A mixture's regression curve, with its two bands."""

from collections.abc import Hashable, Mapping

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes

from bnp_models.data.arguments import check_choice
from bnp_models.data.censoring import is_censored
from bnp_models.models.mixture.density import chosen_columns
from bnp_models.models.mixture.figures import MOST_POINTS
from bnp_models.plots.lettering import write
from bnp_models.plots.style import axes_or_new, colour, note_subset
from bnp_models.results.queries.averaging import predictive_of
from bnp_models.results.queries.describe import describe_cells
from bnp_models.results.queries.rows import read_conditions
from bnp_models.results.summaries.draws import evenly

CURVE_POINTS = 80


def regression(
    idata: xr.DataTree,
    outcome: str,
    predictor: str | None = None,
    *,
    given: Mapping[str, Hashable] | None = None,
    ci_prob: float = 0.9,
    name: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a mixture's mean of one column against another, with two bands.

    The dark band is the credible interval of the mean, and the light one is where a new cell
    falls. `bnp_models.predict` gives the numbers.

    Parameters
    ----------
    idata : xarray.DataTree
        The result of sampling a mixture.
    outcome, predictor : str
        Numeric columns. The default `predictor` is the first other one.
    given : dict, optional
        Cells of other columns, or a group, to hold fixed. The rest are integrated out. With
        `given`, the data are not drawn.
    ci_prob : float, default 0.9
        The probability of both bands, which are equal-tailed and pointwise.
    name : str, optional
        Which component, if the model has several.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import bnp_models as bnp
    >>> idata = bnp.sample(bnp.dp_mixture(bnp.datasets.faithful()), random_seed=1, quiet=True)
    >>> bnp.plots.regression(idata, "waiting").get_xlabel()
    'eruptions'
    """
    model, given = predictive_of(idata, name), dict(given or {})
    if not model.has_random_density:
        raise ValueError(f"This needs the result of a mixture, not of {model.part.record.title}.")
    table, (j,) = model.table, chosen_columns(model.table, outcome)
    others = [c.name for c in table.columns if not c.labelled and c.name != table.names[j]]
    if not others:
        raise ValueError(f"The table has no numeric column beside {outcome!r} to draw it against.")
    predictor = others[0] if predictor is None else str(predictor)
    check_choice("predictor", predictor, others)
    for key in given:
        free = [each for each in table.names if each not in (predictor, table.names[j])]
        check_choice("Each column of given", str(key), free)
    x, y = table.values[:, table.names.index(predictor)], table.values[:, j]
    grid = np.linspace(np.nanmin(x), np.nanmax(x), CURVE_POINTS)
    if (column := table.columns[table.names.index(predictor)]).discrete:
        seen = np.unique(x[~np.isnan(x) & ~is_censored(column, x)])
        grid = seen[evenly(len(seen), CURVE_POINTS)]
    rows = read_conditions(model, pd.DataFrame({predictor: grid, **given})).answerable()
    cells, ax = describe_cells(model, rows, True, ci_prob, 0, banded=[j]), axes_or_new(ax)
    bands = {
        "of new rows": (cells.moments["lower"][:, j], cells.moments["upper"][:, j], 0.15),
        "for the mean": (cells.band[0, :, j], cells.band[1, :, j], 0.45),
    }
    for what, (lower, upper, alpha) in bands.items():
        label = f"{100 * ci_prob:g}% {what}"
        ax.fill_between(grid, lower, upper, color=colour(0), alpha=alpha, lw=0, label=label)
    ax.plot(grid, cells.moments["mean"][:, j], color=colour(0), label="posterior mean")
    if given:
        write(ax.set_title, "Given " + ", ".join(f"{k} = {v}" for k, v in given.items()), 60)
    else:
        shown = evenly(len(x), MOST_POINTS)
        ax.scatter(x[shown], y[shown], s=7, color="#555555", linewidths=0)
        note_subset(ax, rows=(len(shown), len(x)))
    (bottom, top), (least, most) = ax.get_ylim(), np.nanquantile(y, [0, 1])
    if margin := (most - least) / 2:  # Far from the data, a band may be wide enough to hide them.
        ax.set_ylim(max(bottom, least - margin), min(top, most + margin))
    write(ax.set_xlabel, predictor)
    write(ax.set_ylabel, table.names[j])
    ax.legend(frameon=False, fontsize="small")
    return ax
