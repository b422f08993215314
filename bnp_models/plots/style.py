"""The look that all figures share."""

import math
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442", "#000000")
MARKERS = "o^sDvP"
GREY = "#999999"
SUBSET = "subset"  # The id of a caption from `note_subset`.


def colour(k: int) -> str:
    """Return the colour of group `k`."""
    return COLOURS[k % len(COLOURS)]


def note_subset(where: Axes | Figure, **counts: tuple[int, int]) -> None:
    """Caption a figure or axes that leaves something out, given ``noun=(shown, all)``."""
    parts = [f"{k:,} of {n:,} {noun}" for noun, (k, n) in counts.items() if k < n]
    if parts:
        caption = where.set_title if isinstance(where, plt.Axes) else where.supxlabel
        caption(f"Showing {' and '.join(parts)}.", fontsize="small", color="#555555", gid=SUBSET)


def panels(n_rows: int, n_columns: int, size: tuple[float, float], **options: Any) -> np.ndarray:
    """Return a new grid of axes, each of about `size` inches."""
    figsize = (size[0] * n_columns, size[1] * n_rows)
    _, axes = plt.subplots(
        n_rows, n_columns, figsize=figsize, layout="constrained", squeeze=False, **options
    )
    for ax in axes.flat:
        ax.spines[["top", "right"]].set_visible(False)
    return axes


def wrapped_panels(n: int, across: int, size: tuple[float, float]) -> np.ndarray:
    """Return a grid that is `across` panels wide, in which only the first `n` are visible."""
    axes = panels(math.ceil(n / across), across, size)
    for ax in axes.flat[n:]:
        ax.set_visible(False)
    return axes


def axes_or_new(ax: Axes | None, size: tuple[float, float] = (5.5, 3.6)) -> Axes:
    """Return `ax`, or new axes if it is None."""
    return panels(1, 1, size)[0, 0] if ax is None else ax


def whole_ticks(*axis: Axis) -> None:
    """Put ticks at whole numbers only."""
    for each in axis:
        each.set_major_locator(plt.MaxNLocator("auto", integer=True, min_n_ticks=1))
