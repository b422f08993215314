"""Each column's view in each draw, free of labels."""

import math

import numpy as np

from bnp_models._jit import compiled
from bnp_models.results.component import Component

FAINT = 0.05  # A view with a smaller share of rows outside its largest cluster is background.


def shared_views(view: np.ndarray) -> np.ndarray:
    """Return the share of draws in which each pair of columns has one view."""
    return np.array([((view == own[:, None]) & (view >= 0)).mean(0) for own in view.T])


def least_size(part: Component) -> int:
    """Return the default size below which a view is background."""
    return math.ceil(FAINT * len(part.rows))


def column_views(part: Component, least: int) -> np.ndarray:
    """Return each column's slot in each draw, with -1 for the background and for faint views."""
    z, view = part.flat("z"), part.flat("view")
    sizes = _minority_sizes(np.ascontiguousarray(z), int(z.max()) + 1)
    return np.where(np.take_along_axis(sizes, view, 1) >= least, view, -1)


@compiled
def _minority_sizes(z: np.ndarray, n_labels: int) -> np.ndarray:
    n_draws, n_rows, n_slots = z.shape
    sizes = np.zeros((n_draws, n_slots), np.int64)
    for draw in range(n_draws):
        counts = np.zeros((n_slots, n_labels), np.int64)
        for row in range(n_rows):
            for slot in range(n_slots):
                counts[slot, z[draw, row, slot]] += 1
        for slot in range(n_slots):
            sizes[draw, slot] = n_rows - counts[slot].max()
    return sizes


def grouping_distance(view: np.ndarray, anchor: int) -> np.ndarray:
    """Return the share of pairs of columns on which each draw disagrees with one of them."""
    distance = np.zeros(len(view))
    for j in range(view.shape[1]):
        shared = (view[:, :j] == view[:, j, None]) & (view[:, :j] >= 0)
        distance += (shared != shared[anchor]).sum(1)
    return distance / max(math.comb(view.shape[1], 2), 1)
