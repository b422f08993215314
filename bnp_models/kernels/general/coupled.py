"""The label update for a likelihood of any form: Algorithm 5 of Neal (2000).

One row at a time proposes a label from the prior given the other rows, and accepts it with the
ratio of the whole likelihood. A pass takes up to N evaluations.
"""

import numpy as np

from bnp_models.kernels.general.prior import Prior, opening_weights, taking_odds
from bnp_models.kernels.general.target import State, Target
from bnp_models.processes.labels import by_first_appearance


def move_rows_singly(
    rng: np.random.Generator, target: Target, state: State, prior: Prior, f: int, visit: float
) -> None:
    """Propose a new label of feature `f` for each row in turn."""
    binary = prior.kind == "ibp"
    weights = (taking_odds if binary else opening_weights)(prior, state.z, f, visit)
    labels, current = state.z[:, f], target.likelihood(state)
    for row, chance in enumerate(rng.random(len(labels))):
        sizes = np.bincount(labels, minlength=prior.n_labels)
        sizes[labels[row]] -= 1
        odds = [1, weights[sizes[1]]] if binary else _seating(sizes, weights, prior.second)
        cumulative = np.cumsum(odds)
        label = np.searchsorted(cumulative, chance * cumulative[-1], side="right")
        if label == labels[row]:
            continue
        before, labels[row] = labels.copy(), label
        if prior.ordered:
            labels[:] = by_first_appearance(labels)
        proposed = target.likelihood(state)
        if proposed - current > -rng.standard_exponential():
            current = proposed
        else:
            labels[:] = before


def _seating(sizes: np.ndarray, opening: np.ndarray, discount: float) -> np.ndarray:
    """Return each slot's weight. The empty ones share that of a new table."""
    n_tables = np.count_nonzero(sizes)
    return np.where(sizes > 0, sizes - discount, opening[n_tables] / max(len(sizes) - n_tables, 1))
