"""Figures of the chains, on quantities that labels cannot affect."""

from typing import TYPE_CHECKING

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from scipy.stats import binom

from bnp_models.diagnostics.quantities import label_free
from bnp_models.diagnostics.ranks import FALSE_ALARMS, Calibration
from bnp_models.plots.lettering import write
from bnp_models.plots.style import GREY, axes_or_new, colour, whole_ticks, wrapped_panels
from bnp_models.results.component import any_component

if TYPE_CHECKING:
    from arviz_plots import PlotCollection


def trace(idata: xr.DataTree, *, most: int = 6, name: str | None = None) -> np.ndarray:
    """Draw each chain's path through the first quantities of `bnp_models.summary`.

    Parameters
    ----------
    idata : xarray.DataTree
        The result of sampling.
    most : int, default 6
        How many quantities to show. Of a vector, the first element is shown.
    name : str, optional
        Limit the figure to one component.

    Returns
    -------
    numpy.ndarray of matplotlib.axes.Axes

    Examples
    --------
    >>> import bnp_models as bnp
    >>> idata = bnp.sample(bnp.dp_mixture(bnp.datasets.faithful()), random_seed=1, quiet=True)
    >>> axes = bnp.plots.trace(idata, most=4)
    """
    quantities = list(label_free(idata, name).data_vars.items())[:most]
    axes = wrapped_panels(len(quantities), 2, (4.6, 1.9))
    for ax, (key, draws) in zip(axes.flat, quantities, strict=False):
        first = draws.isel(dict.fromkeys(draws.dims[2:], 0))
        element = [str(first[dim].item()) for dim in draws.dims[2:] if dim in draws.coords]
        for chain, values in enumerate(first.values):
            ax.plot(values, color=colour(chain), linewidth=0.5, alpha=0.7, label=f"chain {chain}")
        title = f"{key}[{', '.join(element)}]" if element else key
        write(ax.set_title, title, 48, fontsize="medium", loc="left")
        ax.set_xlabel("draw")
        if draws.dtype.kind == "i":
            whole_ticks(ax.yaxis)
    lines = axes[0, 0].lines[:8]
    legend = axes[0, 0].figure.legend(handles=lines, loc="outside upper center", ncols=len(lines))
    for line in legend.get_lines():
        line.set_linewidth(2)
    return axes


def count(idata: xr.DataTree, *, name: str | None = None, ax: Axes | None = None) -> Axes:
    """Draw the posterior of the number of clusters or features, chain beside chain.

    Parameters
    ----------
    idata : xarray.DataTree
        The result of sampling.
    name : str, optional
        Which component, if the model has several.
    ax : matplotlib.axes.Axes, optional
        Where to draw.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import bnp_models as bnp
    >>> idata = bnp.sample(bnp.dp_mixture(bnp.datasets.faithful()), random_seed=1, quiet=True)
    >>> ax = bnp.plots.count(idata)
    """
    part, ax = any_component(idata, name), axes_or_new(ax)
    draws = part.counts()
    values, width = np.arange(draws.min(), draws.max() + 1), 0.8 / len(draws)
    for chain, own in enumerate(draws):
        shares, at = (own[:, None] == values).mean(0), values - 0.4 + (chain + 0.5) * width
        ax.bar(at, shares, width, color=colour(chain), label=f"chain {chain}")
    ax.set_xlabel(f"number of {part.noun}")
    ax.set_ylabel("posterior probability")
    whole_ticks(ax.xaxis)
    ax.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    return ax


def calibration(result: Calibration, *, most: int = 12) -> "PlotCollection":
    """Draw ArviZ's plot of how far the ranks' distribution function is from uniform.

    A right sampler's whole curve stays in the grey band 99 times in 100. The verdict comes from
    another test, and points that make a quantity fail it are marked. A hump or a dip means bias.
    A rise and then a fall means that the draws are too narrow, and the reverse too wide.

    Parameters
    ----------
    result : Calibration
        What `bnp_models.check_calibration` returned.
    most : int, default 12
        How many quantities to show, those with the lowest p-values.

    Returns
    -------
    arviz_plots.PlotCollection

    Examples
    --------
    >>> import bnp_models as bnp
    >>> model = bnp.dp_mixture([0.3, 1.1, 5.2, 6.4], base=bnp.NormalInverseGamma())
    >>> result = bnp.check_calibration(model, 20, tune=20, random_seed=1, progressbar=False)
    >>> plots = bnp.plots.calibration(result)
    """
    from arviz_plots import plot_ecdf_pit

    shown = result.table.index[result.table["p_value"].rank(method="first") <= most]
    n_rows = (len(shown) + 2) // 3
    plots = plot_ecdf_pit(
        result.ranks["prior_sbc"].to_dataset()[list(shown)],
        envelope_prob=1 - FALSE_ALARMS / len(result.table),
        backend="matplotlib",
        col_wrap=3,
        # Shared axes would leave most panels with a label and no numbers.
        figure_kwargs={"figsize": (9.5, 2.3 * n_rows), "layout": "constrained", "sharex": False},
        visuals={
            "xlabel": {"text": "scaled rank"},
            "ylabel": {"text": "ECDF minus uniform"},
            "ecdf_lines": {"color": colour(0)},
            "p_value_text": False,
        },
    )
    at, lower, upper = _band(result.ranks["prior_sbc"].sizes["draw"])
    for name in shown:
        ax = plots.viz["plot"][name].item()
        ax.fill_between(at, lower, upper, color=GREY, alpha=0.25, linewidth=0, zorder=0)
        reach = max(*np.abs(ax.get_ylim()), 1.1 * upper.max())
        ax.set_ylim(-reach, reach)
    return plots


def _band(n: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return binomial intervals, at the level where whole curves of `n` ranks seldom leave them."""
    at = np.linspace(0, 1, 101)
    counts = np.random.default_rng(0).multinomial(n, np.diff(at), 2000).cumsum(1)[:, :-1]
    inner = binom(n, at[1:-1])
    level = np.quantile(np.minimum(inner.cdf(counts), inner.sf(counts - 1)).min(1), FALSE_ALARMS)
    return at, binom.ppf(level, n, at) / n - at, binom.isf(level, n, at) / n - at
