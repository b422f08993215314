"""The tree of merges."""

import numpy as np
from matplotlib.axes import Axes
from scipy.cluster.hierarchy import dendrogram

from bnp_models.data.arguments import check_choice
from bnp_models.plots.style import GREY, axes_or_new, colour, note_subset
from bnp_models.results.summaries.bare import LabelDraws, one_partition
from bnp_models.results.summaries.draws import LOSSES, as_partitions
from bnp_models.results.summaries.merges import merge_tree
from bnp_models.results.summaries.partition import estimate

MOST_LEAVES = 20


def merges(
    idata: LabelDraws, *, loss: str = "vi", name: str | None = None, ax: Axes | None = None
) -> Axes:
    """Draw the tree that ``partition(idata, n_clusters=k)`` cuts.

    The leaves are the clusters of `bnp_models.partition`, with their numbers and sizes. Stray rows
    are counted with the nearest. Each merge shows the overlap of its two sides: about the share of
    the smaller one's rows that could as well be in the other. Cut where that falls sharply.

    Parameters
    ----------
    idata : xarray.DataTree or array_like
        The result of sampling a mixture, or labels from any sampler.
    loss : {"vi", "binder"}, default "vi"
        As in `bnp_models.partition`.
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
    >>> bnp.plots.merges(idata).get_ylabel()
    'n_clusters'
    """
    check_choice("loss", loss, LOSSES)
    part = one_partition(idata, name)
    draws = as_partitions(part.z)
    tree = merge_tree(part, draws, estimate(draws, loss))
    n, shown = tree.n_leaves, min(tree.n_leaves, MOST_LEAVES)
    ax = axes_or_new(ax, (max(5.0, 1 + 0.6 * shown), max(3.2, 1.2 + 0.27 * shown)))
    nodes = [0]
    if n == 1:
        ax.plot([5, 5], [1.5, 0.5], color=colour(0))
    else:
        # Merge m is at height m + 1, between the cuts that leave n - m and n - m - 1 groups.
        links = np.column_stack([tree.pairs, np.arange(1.0, n), np.full(n - 1, 2)])
        drawn = dendrogram(links, shown, "lastp", no_plot=True)
        for x, heights in zip(drawn["icoord"], np.array(drawn["dcoord"]), strict=True):
            y, share = n + 0.5 - heights, tree.overlaps[int(heights[1]) - 1]
            ax.plot(x, y, color=colour(0))
            text = "<0.01%" if share < 1e-4 else f"{100 * min(share, 0.99):.2g}%"
            ax.text(np.mean(x), y[1] + 0.08, text, ha="center", va="top", size=8)
        nodes = drawn["leaves"]
    sizes = np.bincount(tree.cut(shown))
    names = [f"{node if node < n else 'several'}\n({sizes[node]:,})" for node in nodes]
    ax.set_xticks(5 + 10 * np.arange(shown), names, fontsize="small")
    ax.set_yticks(range(1, shown + 1))
    ax.grid(axis="y", color=GREY, linestyle=":", linewidth=0.6)
    ax.set(xlim=(0, 10 * shown), ylim=(shown + 0.5, 0.7), ylabel="n_clusters")
    ax.set_xlabel("cluster (rows), and at each merge the overlap")
    note_subset(ax, merges=(shown - 1, n - 1))
    return ax
