"""Simulation over theory for the product of sparse CRPs."""

import math
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from bnp_models.data.arguments import Seed, check_count
from bnp_models.plots.style import GREY, MARKERS, colour, panels, whole_ticks
from bnp_models.processes import (
    expected_colours,
    expected_restaurants,
    simulate_sparse_crps,
    simulate_urn,
)

COUNT = "non-degenerate restaurants"
SYMBOLS = {"gamma": r"$\gamma$", "discount": "$d$", "n": "$N$"}


def _means(ax: Axes, x: ArrayLike, simulated: ArrayLike, label: str, shade: str) -> None:
    """Draw the mean of the runs at each `x`, with two standard errors."""
    simulated = np.asarray(simulated)
    error = 2 * simulated.std(1, ddof=1) / math.sqrt(simulated.shape[1])
    ax.errorbar(x, simulated.mean(1), error, fmt="o", markersize=4, color=shade, label=label)


def _restaurant_growth(ax: Axes, runs: int, rng: np.random.Generator, **fixed: Any) -> None:
    """Draw the mean number of urns against whichever of n, gamma and discount is a list."""
    name = next(name for name, value in fixed.items() if np.ndim(value))
    x = np.asarray(fixed.pop(name))
    simulated = [
        [simulate_sparse_crps(**fixed, **{name: v}, random_seed=rng).shape[1] for _ in range(runs)]
        for v in x
    ]
    fine = np.linspace(x.min(), x.max(), 200)
    fine = np.unique(fine.round()) if name == "n" else fine
    exact = [expected_restaurants(**fixed, **{name: v}) for v in fine]
    ax.plot(fine, exact, color="black", linewidth=1, label=r"$\gamma H_d(N-1)$")
    _means(ax, x, simulated, "simulated", colour(0))
    title = ", ".join(f"{SYMBOLS[key]} = {value:g}" for key, value in fixed.items())
    ax.set(xlabel=SYMBOLS[name], ylabel=COUNT, title=title)
    ax.legend(frameon=False)


def _colour_growth(
    ax: Axes, runs: int, rng: np.random.Generator, steps: list[int], discount: float
) -> None:
    """Draw the colours in urns opened at steps 2 and sqrt(N), which grow as N^d and N^(d/2).

    The first colour is left out of the count, so that the slopes show on logarithmic axes.
    """
    openings = {
        "step 2: slope $d$": [2] * len(steps),
        r"step $\sqrt{N}$: slope $d/2$": [round(math.sqrt(each)) for each in steps],
    }
    for k, (label, opened) in enumerate(openings.items()):
        urns = [(each, at, discount) for each, at in zip(steps, opened, strict=True)]
        exact = [expected_colours(*urn) - 1 for urn in urns]
        ax.plot(steps, exact, color="black", linewidth=1, label=None if k else "exact")
        simulated = [
            [simulate_urn(*urn, random_seed=rng).max() for _ in range(runs)] for urn in urns
        ]
        _means(ax, steps, simulated, f"opened at {label}", colour(k))
    ax.set(xscale="log", yscale="log", xlabel="$N$", ylabel="colours after the first")
    ax.yaxis.set_major_formatter("{x:g}")
    ax.yaxis.set_minor_formatter(lambda y, _: f"{y:g}" if f"{y:e}"[0] in "25" else "")
    ax.set_title(f"$d$ = {discount:g}")
    ax.legend(frameon=False)


def sparse_crp_figures(*, draws: int = 200, random_seed: Seed = None) -> np.ndarray:
    """Draw the four figures of Gal, Iwata and Ghahramani's talk, with simulation over theory.

    Parameters
    ----------
    draws : int, default 200
        Runs of the urn scheme at each point. Bars are two standard errors.
    random_seed : int or numpy.random.Generator, optional

    Returns
    -------
    numpy.ndarray of matplotlib.axes.Axes

    Examples
    --------
    >>> import bnp_models as bnp
    >>> axes = bnp.plots.sparse_crp_figures(draws=10, random_seed=1)
    """
    runs, rng = check_count("draws", draws, 2), np.random.default_rng(random_seed)
    axes, sizes = panels(2, 2, (4.6, 3.4)), [2, 10, 30, 100, 200, 400, 700, 1000]
    _restaurant_growth(axes[0, 0], runs, rng, n=100, gamma=np.arange(1, 11), discount=0.1)
    _restaurant_growth(axes[0, 1], runs, rng, n=100, gamma=5, discount=np.arange(10) / 10)
    _restaurant_growth(axes[1, 0], runs, rng, n=sizes, gamma=5, discount=0.4)
    _colour_growth(axes[1, 1], runs, rng, [round(x) ** 2 for x in np.geomspace(3, 100, 8)], 0.4)
    return axes


def limit(result: xr.Dataset) -> np.ndarray:
    """Draw what `bnp_models.check_sparse_crp_limit` found: the mean, the gap and the whole law.

    Parameters
    ----------
    result : xarray.Dataset

    Returns
    -------
    numpy.ndarray of matplotlib.axes.Axes
        Bars are two Monte Carlo standard errors.

    Examples
    --------
    >>> import bnp_models as bnp
    >>> result = bnp.check_sparse_crp_limit(n=10, M=[10], draws=200, random_seed=1)
    >>> axes = bnp.plots.limit(result)
    """
    axes = means, gaps, law = panels(1, 3, (3.9, 3.6))[0]
    sizes, top = result["M"].values, float(result["limit"])
    finite = sizes[:-1] if len(sizes) > 1 else np.array([10.0])
    at = np.append(sizes[:-1], finite[-1] * 10)  # Infinity is drawn one decade further on.
    fine = np.unique(np.geomspace(finite[0], at[-1], 200).round())
    model = result.attrs["n"], result.attrs["gamma"], result.attrs["discount"]
    exact = np.array([expected_restaurants(*model, M) for M in fine])
    means.axhline(top, color=GREY, linestyle="--", label=r"$\gamma H_d(N-1)$")
    means.plot(fine[fine <= finite[-1]], exact[fine <= finite[-1]], "k", lw=1, label="exact")
    gaps.plot(fine, float(result["gap_constant"]) / fine, "--", color=GREY, label="constant / $M$")
    gaps.plot(fine, top - exact, "k", lw=1, label="exact")
    for k, route in enumerate(result["route"].values):
        own, style = result.sel(route=route), {"color": colour(k), "marker": MARKERS[k], "ls": ""}
        x, error, gap = at * 1.12 ** (k - 1), 2 * own["mcse"].values, top - own["mean"].values
        means.errorbar(x, own["mean"], error, markersize=4, label=route, **style)
        shows = np.isfinite(sizes) & (gap > error)  # A log axis cannot show a gap lost in noise.
        gaps.errorbar(x[shows], gap[shows], error[shows], markersize=4, **style)
        law.plot(own["n_active"], own["frequency"][-1], markersize=3, **style)
    law.plot(result["n_active"], result["exact_pmf"][-1], "k", lw=1, label="Poisson")
    ticks = [f"{M:g}" for M in sizes[:-1]]
    means.set(xscale="log", xlabel="$M$", ylabel=f"mean {COUNT}")
    means.set_xticks(at, [*ticks, r"$\infty$"])
    means.minorticks_off()
    gaps.set(xscale="log", yscale="log", xlabel="$M$", ylabel="limit minus mean")
    law.set(xlabel=COUNT + r" at $M = \infty$", ylabel="probability")
    law.set_ymargin(0.2)
    law.set_ylim(bottom=0)
    whole_ticks(law.xaxis)
    for ax in axes:
        ax.legend(frameon=False)
    title = r"$N$ = {}, $\gamma$ = {:g}, $d$ = {:g}: {}".format(*model, result.attrs["verdict"])
    means.figure.suptitle(title)
    return axes
