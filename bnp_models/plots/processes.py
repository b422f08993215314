"""Pictures of partitions, feature allocations, paintboxes and urns."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from numpy.typing import ArrayLike

from bnp_models.data.arguments import check_labels
from bnp_models.plots.style import COLOURS, GREY, axes_or_new, colour, note_subset, whole_ticks
from bnp_models.processes import FeaturePaintbox, KingmanPaintbox
from bnp_models.processes.labels import by_first_appearance
from bnp_models.results.summaries.draws import evenly

FAINT = "#EEEEEE"
MOST_ROWS = 1000


def allocation(z: ArrayLike, *, ax: Axes | None = None) -> Axes:
    """Draw a partition or a feature allocation as a matrix of rows by clusters or features.

    Large ones are thinned to 1,000 rows.

    Parameters
    ----------
    z : array_like
        A vector of cluster labels, a binary matrix, or a matrix of table labels. In a matrix, 0
        is faint and each other label has a colour.
    ax : matplotlib.axes.Axes, optional
        Where to draw.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import bnp_models as bnp
    >>> ax = bnp.plots.allocation(bnp.processes.simulate_ibp(20, 3, random_seed=1))
    """
    z, across = np.atleast_1d(z), "feature"
    n_rows, rows = len(z), evenly(len(z), MOST_ROWS)
    if z.ndim == 1:
        labels, across = by_first_appearance(z[rows]), "cluster"
        z = (labels[:, None] == np.arange(labels.max() + 1)) * (labels[:, None] + 1)
    else:
        z = z[rows]
    z, ax = check_labels("z", z), axes_or_new(ax, (4.2, 4.2))
    shades = np.where(z > 0, (z - 1) % len(COLOURS) + 1, 0)
    palette, gap = ListedColormap([FAINT, *COLOURS]), 0.6 if max(z.shape) <= 60 else 0
    edges = np.arange(z.shape[1] + 1) + 0.5, np.append(rows, n_rows) + 0.5
    if z.size:
        top = len(COLOURS) + 0.5
        ax.pcolormesh(*edges, shades, cmap=palette, vmin=-0.5, vmax=top, edgecolors="white", lw=gap)
    ax.set(xlabel=across, ylabel="row", ylim=(n_rows + 0.5, 0.5))
    note_subset(ax, rows=(len(rows), n_rows))
    whole_ticks(ax.xaxis, ax.yaxis)
    return ax


def paintbox(
    box: KingmanPaintbox | FeaturePaintbox, points: ArrayLike = (), *, ax: Axes | None = None
) -> Axes:
    """Draw a paintbox on the unit interval.

    Parameters
    ----------
    box : KingmanPaintbox or FeaturePaintbox
    points : array_like, optional
        Rows' uniform points, drawn as numbered lines. ``box.paint(points)`` gives their outcome.
    ax : matplotlib.axes.Axes, optional
        Where to draw.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import bnp_models as bnp
    >>> box = bnp.processes.KingmanPaintbox([0.5, 0.3])
    >>> ax = bnp.plots.paintbox(box, [0.1, 0.4, 0.9])
    """
    if not isinstance(box, KingmanPaintbox | FeaturePaintbox):
        raise TypeError(f"box must be a KingmanPaintbox or a FeaturePaintbox, got {box!r}.")
    spans = np.column_stack([np.cumsum(box.lengths) - box.lengths, box.lengths])
    if isinstance(box, KingmanPaintbox):
        ax, shades = axes_or_new(ax, (7, 1.7)), [colour(k) for k in range(len(spans))]
        ax.broken_barh(list(spans), (0.6, 0.8), facecolors=shades, edgecolor="white", linewidth=0.5)
        if box.dust > 1e-3:  # Any less is too thin to see, and needs no legend.
            dust = ax.broken_barh([(1 - box.dust, box.dust)], (0.6, 0.8), label="dust")
            dust.set(facecolor=FAINT, edgecolor=GREY, hatch="..", linewidth=0)
            ax.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
        ax.set_yticks([1], ["blocks"])
    else:
        n_features = box.patterns.shape[1]
        ax = axes_or_new(ax, (7, 1.2 + 0.4 * n_features))
        for k, inside in enumerate(box.patterns.T.astype(bool)):
            ax.broken_barh([(0, 1)], (k + 0.6, 0.8), facecolor=FAINT)
            ax.broken_barh(spans[inside], (k + 0.6, 0.8), facecolor=colour(k))
        ax.set_yticks(range(1, n_features + 1), [f"feature {k + 1}" for k in range(n_features)])
    ax.invert_yaxis()
    points, last, raised = np.ravel(points), -1.0, False
    for row in np.argsort(points):
        raised = not raised and points[row] - last < 0.025  # So that close numbers do not overlap.
        last, offset = points[row], (0, 12 if raised else 2)
        ax.axvline(last, color="black", linewidth=0.8)
        text = ax.annotate(
            str(row + 1), (last, 1), offset, ax.get_xaxis_transform(), "offset points"
        )
        text.set(ha="center", size="small")
    ax.set(xlim=(0, 1), xlabel="a row's uniform point")
    return ax


def urns(z: ArrayLike, *, ax: Axes | None = None) -> Axes:
    """Draw each non-degenerate restaurant as an urn, with a ball per step.

    Parameters
    ----------
    z : array_like
        Table labels, customers by restaurants, as `bnp_models.processes.simulate_sparse_crps`
        returns them. A ring marks the ball that opened each urn.
    ax : matplotlib.axes.Axes, optional
        Where to draw.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import bnp_models as bnp
    >>> ax = bnp.plots.urns(bnp.processes.simulate_sparse_crps(30, 2, 0.5, random_seed=1))
    """
    z = check_labels("z", z)
    kept = [labels for labels in map(by_first_appearance, z.T) if labels.any()]
    ax = axes_or_new(ax, (7, 1.1 + 0.26 * len(kept)))
    steps, area = np.arange(1, len(z) + 1), min(90, (380 / len(z)) ** 2)
    for urn, labels in enumerate(sorted(kept, key=lambda labels: np.argmax(labels > 0)), start=1):
        shades = [colour(k - 1) if k else "#CCCCCC" for k in labels]
        ax.scatter(steps, np.full(len(z), urn), s=area, c=shades, linewidths=0)
        ax.scatter(np.argmax(labels > 0) + 1, urn, s=1.6 * area, fc="none", ec="black")
    ax.set(xlabel="step", ylabel="urn", xlim=(0.3, len(z) + 0.7), ylim=(len(kept) + 0.7, 0.3))
    whole_ticks(ax.xaxis, ax.yaxis)
    return ax
