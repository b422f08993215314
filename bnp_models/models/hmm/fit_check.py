"""Does the model fit? The series is compared with whole series that the fitted model simulates.

Rows that follow each other are worth fewer than independent ones, so no formula gives the room for
chance. The simulated series give it. The model has seen the real one, so the check is lenient.
"""

import math

import numpy as np
import pandas as pd
from scipy.stats import t as student

from bnp_models.data.columns import Column
from bnp_models.models.hmm.forecast import new_sequences
from bnp_models.models.hmm.predictive import SequencePredictive
from bnp_models.models.hmm.result import SequenceResult
from bnp_models.plots.lettering import write
from bnp_models.plots.style import GREY, colour, note_subset, whole_ticks, wrapped_panels
from bnp_models.report.findings import Listing, Picture, Section
from bnp_models.report.fit_check import FALSE_ALARMS, QUESTION
from bnp_models.report.words import listed, with_range

N_SERIES, MOST_ROWS, MOST_COLUMNS, MOST_LAG = 40, 4000, 20, 30
TESTED_LAGS, LEVELS = (1, 2, 5, 10, 20), (0.1, 0.5, 0.9)
LEAST_GAP = 0.1  # In a correlation or a share. A smaller one is a trifle.
MOST_LISTED, MOST_DRAWN = 12, 4


def autocorrelations(x: np.ndarray, starts: np.ndarray, n_lags: int) -> np.ndarray:
    """Return lags by columns, from the pairs of rows that are in one sequence."""
    of_row, seen = np.cumsum(starts), ~np.isnan(x)
    x = np.where(seen, x - np.nansum(x, axis=0) / np.maximum(seen.sum(0), 1), 0.0)
    variance, found = (x**2).sum(0) / np.maximum(seen.sum(0), 1) + 1e-12, []
    for lag in range(1, n_lags + 1):
        pairs = (of_row[lag:] == of_row[:-lag])[:, None] & seen[lag:] & seen[:-lag]
        found.append((pairs * x[lag:] * x[:-lag]).sum(0) / np.maximum(pairs.sum(0), 1) / variance)
    return np.reshape(found, (n_lags, x.shape[1]))


def _measures(
    paths: list[np.ndarray],
    x: np.ndarray,
    real: np.ndarray,
    columns: list[Column],
    starts: np.ndarray,
    n_lags: int,
) -> tuple[pd.Series, np.ndarray]:
    """Return what is compared, and the autocorrelations of the ranks. `paths` has x's states."""
    cells, found = pd.DataFrame(np.where(np.isnan(real), np.nan, x)), {}
    for j, column in enumerate(columns):
        seen = real[~np.isnan(real[:, j]), j]
        if not len(seen):
            continue
        if column.traits.ordered:
            for cut in np.quantile(seen, LEVELS, method="inverted_cdf"):
                value = column.levels[int(cut)] if column.labelled else f"{cut:.4g}"
                found[column.name, f"share up to {value}"] = np.mean(cells[j].dropna() <= cut)
        else:
            usual = np.bincount(seen.astype(int)).argmax()
            cells[j] = (cells[j] == usual).where(cells[j].notna()).astype(float)
            found[column.name, f"share of {column.levels[usual]}"] = cells[j].mean()
    ranks = cells.rank(pct=True).to_numpy()
    level, swing = (autocorrelations(each, starts, n_lags) for each in (ranks, abs(ranks - 0.5)))
    correlations = pd.DataFrame(ranks).corr().fillna(0).to_numpy()
    # A smooth drift can pass for a staircase of states, but it still shows within each of them.
    left = (ranks - pd.DataFrame(ranks).groupby(z).transform("mean").to_numpy() for z in paths)
    within = np.mean([autocorrelations(each, starts, 1)[0] for each in left], axis=0)
    for j, column in enumerate(columns):
        found[column.name, "autocorrelation within states"] = within[j]
        for lag in (lag for lag in TESTED_LAGS if lag <= n_lags):
            found[column.name, f"autocorrelation at lag {lag}"] = level[lag - 1, j]
            if column.traits.ordered:
                found[column.name, f"autocorrelation of swings at lag {lag}"] = swing[lag - 1, j]
        for i, other in enumerate(columns[:j]):
            found[column.name, f"correlation with {other.name}"] = correlations[i, j]
    return pd.Series(found), level


def check_series(part: SequenceResult) -> Section:
    """Compare the columns' distributions, correlations and autocorrelations."""
    model, rng = SequencePredictive(part), np.random.default_rng(0)
    starts, columns = model.fitted.starts[:MOST_ROWS], list(part.columns[:MOST_COLUMNS])
    real = model.fitted.x[:MOST_ROWS, : len(columns)]
    n_lags = int(min(MOST_LAG, math.ceil((np.bincount(np.cumsum(starts)).max() - 1) / 3)))
    draws = np.resize(model.order(), N_SERIES).tolist()
    paths = [model.z[draw][part.order[0][:MOST_ROWS]] for draw in draws]
    own, curve = _measures(paths, real, real, columns, starts, n_lags)
    # A new state could be anything, and would make the check too lenient. So none may open.
    chains = (
        one._replace(matrix=one.matrix[:, : one.n_fitted].copy()) for one in map(model.drawn, draws)
    )
    series = (new_sequences(model, rng, drawn, starts) for drawn in chains)
    others = [
        _measures([z], x[:, : len(columns)], real, columns, starts, n_lags) for z, x in series
    ]
    simulated = pd.concat([each for each, _ in others], axis=1)
    # The real series is one more draw. Its distance from the others' mean would be Student's.
    chance = student.isf(FALSE_ALARMS / 2 / len(own), N_SERIES - 1) * simulated.std(axis=1)
    excess = abs(own - simulated.mean(axis=1)) / np.maximum(chance, LEAST_GAP)
    worst = excess.sort_values(ascending=False, kind="stable").index
    bad = [f"the {what} of '{name}'" for name, what in worst if excess[name, what] > 1]
    answer = f"The data were compared with {N_SERIES} series drawn from the fitted model."
    if bad:
        answer = f"Not in every respect. {answer} They differ in {listed(bad, 3)}."
        if any("autocorrelation" in each and "swings" not in each for each in bad):
            answer += " More lags may help."
    else:
        answer = (
            f"No misfit was found. {answer} They are alike in their distributions, correlations "
            "and autocorrelations. That is no proof that the states are real, since other models "
            "could fit as well."
        )
    kept = worst[:MOST_LISTED]
    ranges = simulated.loc[kept].quantile([0.5, 0.05, 0.95], axis=1).round(2)
    table = pd.DataFrame(
        {
            "verdict": np.where(excess[kept] > 1, "differs", "alike"),
            "real": own[kept].round(2).to_numpy(),
            "simulated": [with_range(*each) for each in ranges.to_numpy().T],
        },
        pd.Index([f"{name}: {what}" for name, what in kept], name="measure"),
    )
    how = (
        f"The {len(kept)} of {len(own)} measures that differ most, with the median and middle 90% "
        "of the simulated series. Correlations are of ranks, and a swing is a rank's distance from "
        f"the middle. Up to {MOST_ROWS:,} rows and {MOST_COLUMNS} columns are compared."
    )
    order = [part.column_names.index(name) for name in dict.fromkeys(name for name, _ in worst)]
    curves = np.array([each for _, each in others])
    caption = "The autocorrelation of the real series, and the middle 90% of the simulated ones."
    pictures = [Picture(caption, lambda: _draw(columns, order, curve, curves))] * bool(n_lags)
    return Section(
        QUESTION, answer, [Listing("Real and simulated series", how, table)], pictures, bool(bad)
    )


def _draw(
    columns: list[Column], order: list[int], real: np.ndarray, simulated: np.ndarray
) -> np.ndarray:
    shown, lags = order[:MOST_DRAWN], np.arange(1, len(real) + 1)
    axes = wrapped_panels(len(shown), min(len(shown), 2), (3.6, 2.4))
    for ax, j in zip(axes.flat, shown, strict=False):
        band = np.quantile(simulated[:, :, j], [0.05, 0.95], axis=0)
        ax.axhline(0, color=GREY, linewidth=0.6)
        ax.fill_between(lags, *band, color=colour(0), alpha=0.3, linewidth=0, label="simulated")
        ax.plot(lags, real[:, j], "o-", color="black", markersize=3, linewidth=0.8, label="real")
        ax.set(xlabel="lag", ylabel="autocorrelation")
        whole_ticks(ax.xaxis)
        write(ax.set_title, columns[j].name, fontsize="medium")
    figure = axes[0, 0].figure
    figure.legend(
        *axes[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=2, frameon=False
    )
    note_subset(figure, columns=(len(shown), len(order)))
    return axes
