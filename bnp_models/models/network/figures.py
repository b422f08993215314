"""The figure of a fitted network."""

import matplotlib.pyplot as plt
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.patches import Patch

from bnp_models.models.network.links import link_probabilities
from bnp_models.models.network.result import NetworkResult
from bnp_models.plots.lettering import name_ticks
from bnp_models.plots.style import COLOURS, GREY, note_subset, panels
from bnp_models.results.component import component
from bnp_models.results.summaries.features import features

MOST_NAMED_NODES = 80
MOST_STRIPS = 8
UNOBSERVED = "#F4C7A1"


def network(idata: xr.DataTree, *, name: str | None = None) -> np.ndarray:
    """Draw the adjacency matrix, sorted by the nodes' attributes, beside the link probabilities.

    Parameters
    ----------
    idata : xarray.DataTree
        The result of sampling `bnp_models.sparse_crp_network`.
    name : str, optional
        Which component, if the model has several.

    Returns
    -------
    numpy.ndarray of matplotlib.axes.Axes
        The two matrices. Strips above them show the attributes that `bnp_models.features` gives.

    Examples
    --------
    >>> import bnp_models as bnp
    >>> links, truth = bnp.datasets.make_network(30, (2,), strength=4, random_seed=1)
    >>> idata = bnp.sample(bnp.sparse_crp_network(links), thin=2, random_seed=1, quiet=True)
    >>> axes = bnp.plots.network(idata)
    """
    part = component(idata, name).of_kind(NetworkResult)
    p = link_probabilities(idata, name=name).values
    return matrices(part, features(idata, name=name).values.T, p)


def matrices(part: NetworkResult, labels: np.ndarray, p: np.ndarray) -> np.ndarray:
    """Draw `network` from attributes by nodes, and link probabilities."""
    order = np.lexsort([-p.sum(0) - p.sum(1), *labels[::-1]])  # Ties go by expected degree.
    links, n = part.observed[order][:, order], len(order)
    np.fill_diagonal(links, 0)
    axes, named = panels(1, 2, (5.8, 5.8)), n <= MOST_NAMED_NODES
    greys = plt.get_cmap("Greys").with_extremes(bad=UNOBSERVED)
    shown = {"Links": links, "Posterior probability of a link": p[order][:, order]}
    for ax, (title, matrix) in zip(axes.flat, shown.items(), strict=True):
        image = ax.imshow(matrix, cmap=greys, vmin=0, vmax=1)
        ax.set(xticks=[], yticks=[])
        ax.spines[:].set_visible(True)
        ax.set_xlabel(title + (", from row to column" if part.directed else ""))
        if len(labels):
            _strips(ax, labels[:MOST_STRIPS, order], with_names=ax is axes[0, 0])
    if named:
        name_ticks(axes[0, 0].yaxis, part.rows[order], 20, fontsize=min(9, 330 / n))
        axes[0, 0].tick_params(length=0)
    if np.isnan(links).any():
        key = [Patch(color=UNOBSERVED, label="unobserved")]
        axes[0, 0].figure.legend(handles=key, loc="outside lower left", frameon=False)
    axes[0, 1].figure.colorbar(image, ax=axes, label="probability", shrink=0.6)
    note_subset(axes[0, 0].figure, features=(MOST_STRIPS, len(labels)))
    return axes


def _strips(ax: Axes, labels: np.ndarray, with_names: bool) -> None:
    strips = ax.inset_axes((0, 1.01, 1, 0.035 * len(labels)))
    colours = np.array([to_rgb(shade) for shade in (*COLOURS, GREY)])
    strips.imshow(colours[np.minimum(labels, len(COLOURS))], aspect="auto", interpolation="nearest")
    names = [f"feature {f}" for f in range(len(labels))] if with_names else []
    strips.set_yticks(range(len(names)), names, fontsize="small")
    strips.set_xticks([])
    strips.hlines(np.arange(1, len(labels)) - 0.5, -0.5, labels.shape[1] - 0.5, color="white")
    strips.spines[:].set_visible(False)
