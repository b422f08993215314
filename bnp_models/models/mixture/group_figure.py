"""How the groups of a hierarchical mixture share its clusters."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from bnp_models.models.mixture.result import GroupedResult
from bnp_models.plots.lettering import name_ticks, write
from bnp_models.plots.style import GREY, axes_or_new, colour, note_subset
from bnp_models.results.component import component
from bnp_models.results.summaries.partition import partition

MOST_GROUPS, MOST_CLUSTERS = 60, 8


def groups(
    idata: xr.DataTree,
    labels: xr.DataArray | None = None,
    *,
    name: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw how the groups of `hdp_mixture` share clusters, as a bar of each group's rows.

    Parameters
    ----------
    idata : xarray.DataTree
    labels : xarray.DataArray, optional
        What `bnp_models.partition` returned, to save working it out again.
    name : str, optional
        Which component, if the model has several.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import bnp_models as bnp
    >>> birds = bnp.datasets.penguins()[["island", "bill_length_mm", "bill_depth_mm"]]
    >>> idata = bnp.sample(bnp.hdp_mixture(birds, "island"), thin=2, random_seed=1, quiet=True)
    >>> bnp.plots.groups(idata).get_ylabel()
    'island'
    """
    labels = partition(idata, name=name) if labels is None else labels
    every = component(idata, name).of_kind(GroupedResult).rows_by_group(np.asarray(labels))
    counts = every.iloc[np.sort(np.argsort(-every.sum(axis=1), kind="stable")[:MOST_GROUPS])]
    sizes, ax = counts.sum(axis=1), axes_or_new(ax, (6.5, 1.4 + 0.24 * max(len(counts), 5)))
    shares, left = counts.to_numpy() / sizes.to_numpy()[:, None], np.zeros(len(counts))
    for k in range(min(shares.shape[1], MOST_CLUSTERS + 1)):
        lumped = k == MOST_CLUSTERS
        width, label = (1 - left, "others") if lumped else (shares[:, k], f"cluster {k}")
        shade = GREY if lumped else colour(k)
        ax.barh(range(len(counts)), width, left=left, color=shade, label=label)
        left = left + width
    name_ticks(ax.yaxis, [f"{group} ({n:,})" for group, n in sizes.items()], 32)
    ax.set(xlim=(0, 1), ylim=(len(counts) - 0.4, -0.6), xlabel="share of the group's rows")
    write(ax.set_ylabel, counts.index.name)
    ax.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1), fontsize="small")
    note_subset(ax, groups=(len(counts), len(every)))
    return ax
