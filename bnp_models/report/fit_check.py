"""Does the model fit? Real columns are compared with columns that the fitted model simulates.

Both tests have a bound for chance, which is shared among the columns or pairs, and a least size
that matters, so that a large table is not failed for a trifle. The model has seen the real rows,
which makes the check lenient: a failure is evidence, and a pass is no proof.
"""

import itertools
import math

import numpy as np
import pandas as pd
from scipy.special import ndtri

from bnp_models.data.columns import Column
from bnp_models.data.table import Table
from bnp_models.plots.lettering import name_ticks, write
from bnp_models.plots.style import GREY, colour, note_subset, wrapped_panels
from bnp_models.report.findings import Listing, Picture, Section
from bnp_models.report.words import counted, listed, with_range
from bnp_models.results.component import Component
from bnp_models.results.queries.simulate import simulate
from bnp_models.results.summaries.draws import evenly

QUESTION = "Does the model fit?"
FALSE_ALARMS = 0.05  # Of each of the two tests, over all its columns or pairs.
LEAST_GAP, LEAST_CORRELATION = 0.05, 0.1
MOST_ROWS, MOST_CELLS, FEWEST_ROWS, MOST_DRAWS = 4000, 400_000, 200, 200
MOST_PAIRED, MOST_LISTED, MOST_PAIRS_LISTED, MOST_DRAWN = 40, 30, 5, 6


def n_simulated(n_columns: int) -> int:
    """Return how many rows to simulate."""
    return int(np.clip(MOST_CELLS // n_columns, FEWEST_ROWS, MOST_ROWS))


def not_checked(reason: str) -> Section:
    """Return the section of a fit that cannot be simulated."""
    return Section(QUESTION, f"Not checked. {reason}", doubtful=True)


def check_table(part: Component) -> Section:
    """Compare a factory's table with new rows from its posterior predictive."""
    (n_chains, n_draws), real = part.z.shape[:2], part.table
    some = part.idata.isel(draw=evenly(n_draws, math.ceil(MOST_DRAWS / n_chains)))
    try:
        frame = simulate(some, n_simulated(len(real.columns)), random_seed=0, name=part.name)
    except ValueError as error:
        return not_checked(str(error))
    cells = [
        pd.Index(c.levels).get_indexer(frame[c.name]) if c.labelled else frame[c.name].astype(float)
        for c in real.columns
    ]
    return compare(real, np.column_stack(cells), "new rows drawn from the fitted model")


def check_numbers(real: pd.DataFrame, simulated: pd.DataFrame, source: str) -> Section:
    """Compare two frames of numbers that have the same columns."""
    columns = tuple(Column(str(name), "real") for name in real)
    return compare(Table(real.to_numpy(float), columns, real.index), simulated.to_numpy(), source)


def compare(real: Table, simulated: np.ndarray, source: str) -> Section:
    """Test each column's distribution, and each pair's rank correlation."""
    x, y = real.values[evenly(len(real.values), 10 * MOST_ROWS)], simulated.astype(float)
    for column, *both in zip(real.columns, x.T, y.T, strict=True):
        for cells, each in itertools.product(both, column.windows):  # Censor both tables alike.
            above = cells >= each.low if each.closed in ("left", "both") else cells > each.low
            below = cells <= each.high if each.closed in ("right", "both") else cells < each.high
            cells[above & below] = each.cell
    coded = [_coded(*cells) for cells in zip(real.columns, x.T, y.T, strict=True)]
    gaps, pairs = _gaps(coded), _correlations(real, coded)
    worst = np.argsort(-(gaps["gap"] / gaps["allowed"]).to_numpy(), kind="stable")
    bad = [real.names[j] for j in worst if gaps["gap"][j] > gaps["allowed"][j]]
    bad_pairs = list(pairs.index[pairs["verdict"] == "differs"])

    faults = [f"The distribution differs for: {listed(bad, 4)}."] if bad else []
    if bad_pairs:
        faults.append(f"The correlation between {bad_pairs[0]} differs.")
    if len(bad_pairs) == 2:
        faults.append("So does one other.")
    elif len(bad_pairs) > 2:
        faults.append(f"So do {counted(len(bad_pairs) - 1, 'other correlation')}.")
    answer = f"The data were compared with {source}."
    if faults:
        answer = f"Not in every respect. {answer} {' '.join(faults)}"
    else:
        what = listed([f"'{name}'" for name in real.names], 3)
        if len(pairs):
            what += ", and in their correlations"
        answer = (
            f"No misfit was found. {answer} They are alike in the distribution of {what}. That is "
            "no proof that what was found is real, since other models could fit as well."
        )

    kept = worst[:MOST_LISTED]
    table = pd.DataFrame(
        {
            "verdict": np.where(gaps["gap"] > gaps["allowed"], "differs", "alike")[kept],
            "gap": gaps["gap"].map("{:.1%}".format).to_numpy()[kept],
            "allowed": gaps["allowed"].map("{:.1%}".format).to_numpy()[kept],
            "real": [_typical(real.columns[j], x[:, j], x[:, j]) for j in kept],
            "simulated": [_typical(real.columns[j], y[:, j], x[:, j]) for j in kept],
        },
        pd.Index([real.names[j] for j in kept], name="column"),
    )
    how = (
        "The gap is the largest difference between the shares of real and of simulated cells below "
        f"any one value. It is allowed to reach what chance could give, or {LEAST_GAP:.0%}. "
        "Numbers are shown by their median and middle 90%, and labels by the commonest real one."
    )
    if len(kept) < len(worst):
        how += f" These are the {len(kept)} worst of {len(worst):,}."
    listings = [Listing("Real and simulated columns", how, table)]
    if len(pairs):
        how = (
            "The rank correlations that differ most. A column of labels counts as 1 for the label "
            "that is shown, and 0 for the others."
        )
        if len(worst) > MOST_PAIRED:
            how += f" Only {MOST_PAIRED} columns were paired."
        listings.append(Listing("Real and simulated pairs", how, pairs.head(MOST_PAIRS_LISTED)))
    caption = "Real cells in grey, and simulated ones as a line, from the column that fits worst."
    picture = Picture(caption, lambda: _draw(real.columns, x, y, worst))
    return Section(QUESTION, answer, listings, [picture], bool(faults))


def _coded(column: Column, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Number real and then simulated cells by the nearest real value, so rounding is no misfit.

    One more value at each end catches the simulated cells that lie beyond the real ones.
    """
    values = np.unique(x[~np.isnan(x)])
    if column.labelled:
        values = np.arange(len(column.levels))
    elif len(values) > 1:
        values = np.pad(values, 1, "reflect", reflect_type="odd")
    codes = [np.searchsorted((values[1:] + values[:-1]) / 2, cells) for cells in (x, y)]
    both = np.full((2, max(len(x), len(y))), np.nan)
    for padded, own, cells in zip(both, codes, (x, y), strict=True):
        padded[: len(own)] = np.where(np.isnan(cells), np.nan, own)
    return both


def _gaps(coded: list[np.ndarray]) -> pd.DataFrame:
    """Return Kolmogorov and Smirnov's distance for each column, and its bound."""
    found = []
    for both in coded:
        x, y = (each[~np.isnan(each)].astype(int) for each in both)
        n, m, width = max(len(x), 1), max(len(y), 1), int(np.nanmax(both)) + 1
        gap = np.cumsum(np.bincount(x, None, width) / n - np.bincount(y, None, width) / m)
        chance = math.sqrt(math.log(2 * len(coded) / FALSE_ALARMS) / 2 * (1 / n + 1 / m))
        found.append((abs(gap).max(), min(max(chance, LEAST_GAP), 1)))
    return pd.DataFrame(found, columns=["gap", "allowed"])


def _correlations(real: Table, coded: list[np.ndarray]) -> pd.DataFrame:
    """Return the pairs' rank correlations, from the one that differs most."""
    chosen = evenly(len(coded), MOST_PAIRED)
    cells = np.stack([coded[j] for j in chosen], axis=-1)
    titles = [real.columns[j].name for j in chosen]
    for at, column in enumerate(real.columns[j] for j in chosen):
        if not column.traits.ordered:
            own = cells[..., at]
            level = 1 if len(column.levels) == 2 else _commonest(own[0])
            cells[..., at] = np.where(np.isnan(own), np.nan, own == level)
            titles[at] += f"={column.levels[level]}"
    i, j = np.triu_indices(len(chosen), 1)
    x, y = (pd.DataFrame(each).rank().corr().to_numpy()[i, j] for each in cells)
    n, m = ((seen.T @ seen)[i, j] for seen in 1.0 * ~np.isnan(cells))
    # A correlation's standard error is largest where there is none, unless the cells are sparse.
    error = np.sqrt(1 / np.maximum(n - 3, 1) + 1 / np.maximum(m - 3, 1))
    allowed = np.maximum(-ndtri(FALSE_ALARMS / 2 / max(len(i), 1)) * error, LEAST_CORRELATION)
    names = [f"{titles[a]} and {titles[b]}" for a, b in zip(i, j, strict=True)]
    verdict = np.where(abs(x - y) > allowed, "differs", "alike")
    table = pd.DataFrame({"verdict": verdict, "real": x, "simulated": y}, names).round(2)
    return table.iloc[np.argsort(-abs(x - y) / allowed)].dropna().rename_axis("pair")


def _commonest(codes: np.ndarray) -> int:
    return int(np.bincount(codes[~np.isnan(codes)].astype(int), minlength=1).argmax())


def _typical(column: Column, cells: np.ndarray, real: np.ndarray) -> str:
    if not len(cells := cells[~np.isnan(cells)]):
        return ""
    if column.labelled:
        return f"{column.levels[_commonest(real)]} ({np.mean(cells == _commonest(real)):.0%})"
    return with_range(*np.quantile(cells, [0.5, 0.05, 0.95], method="inverted_cdf").tolist())


def _draw(
    columns: tuple[Column, ...], x: np.ndarray, y: np.ndarray, order: np.ndarray
) -> np.ndarray:
    shown = order[:MOST_DRAWN]
    axes = wrapped_panels(len(shown), min(len(shown), 2), (3.4, 2.2))
    for ax, j in zip(axes.flat, shown, strict=False):
        real, simulated = (cells[~np.isnan(cells)] for cells in (x[:, j], y[:, j]))
        if columns[j].labelled:
            edges = np.arange(len(columns[j].levels) + 1) - 0.5
            if len(edges) <= 9:
                name_ticks(ax.xaxis, columns[j].levels, 10, rotation=30 * (len(edges) > 5))
        else:
            edges = _edges(real, simulated)
        heights = [np.histogram(each, edges)[0] / max(len(each), 1) for each in (real, simulated)]
        ax.stairs(heights[0], edges, fill=True, color=GREY, alpha=0.6, label="real")
        ax.stairs(heights[1], edges, color=colour(0), linewidth=1.8, label="simulated")
        write(ax.set_xlabel, columns[j].name)
        ax.set_ylabel("share of cells")
    figure = axes[0, 0].figure
    figure.legend(handles=axes[0, 0].patches, loc="outside upper center", ncols=2, frameon=False)
    note_subset(figure, columns=(len(shown), len(order)))
    return axes


def _edges(real: np.ndarray, simulated: np.ndarray) -> np.ndarray:
    """Return about 20 bins for the bulk of both, each a whole number of the real cells' steps."""
    ends = [np.quantile(each, [0.005, 0.995]) for each in (real, simulated) if len(each)]
    lower, upper, values = np.min(ends), np.max(ends), np.unique(real)
    step = float(np.median(np.diff(values))) if len(values) > 1 else 1.0
    width = step * max(round((upper - lower) / 20 / step), 1)
    start = (values[0] if len(values) else lower) - step / 2
    first, last = math.floor((lower - start) / width), math.floor((upper - start) / width)
    return start + width * np.arange(first, last + 2)
