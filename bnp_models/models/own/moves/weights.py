"""What the moves know of a prior over labels. ``own/labels.py`` fills it in."""

from typing import NamedTuple

import numpy as np

from bnp_models._jit import compiled


class Weights(NamedTuple):
    """The prior, at its present parameters."""

    # A new table's weight by the number of tables, or a binary feature's odds by its holders.
    base: np.ndarray
    birth: np.ndarray  # A factor for bringing a feature into use, by the number of others in use.
    discount: float
    most: int  # Tables, over the restaurants in use. Zero means no limit.
    ordered: bool  # Whether labels are numbered in order of first appearance.


@compiled
def weights_of(prior: Weights, z: np.ndarray, first_label: int, f: int, visit: float) -> np.ndarray:
    """Return `base` for feature `f`, given the others.

    One that is not in use gets its turn with probability `visit`, so its birth weighs more.
    """
    in_use, n_tables = 0, 0
    for other in range(z.shape[1]):
        largest = 0
        if other != f:
            for row in range(len(z)):
                largest = max(largest, z[row, other])
        in_use, n_tables = in_use + (largest > 0), n_tables + largest + (largest > 0)
    found = np.zeros(len(prior.base))
    for k in range(len(found)):
        if k == 0 or not prior.most or n_tables + k < prior.most:
            found[k] = prior.base[k]
    found[1 - first_label] *= prior.birth[in_use] / visit
    return found
