"""The label update for a likelihood of any form: Algorithm 5 of Neal (2000).

One row at a time proposes a label from the prior given the other rows, and accepts it with the
ratio of the whole likelihood. A pass takes up to N evaluations.
"""

import numpy as np

from bnp_models.models.own.moves.target import Prior, State, Target
from bnp_models.moves.tally import record
from bnp_models.processes.labels import by_first_appearance


def move_rows_singly(
    rng: np.random.Generator,
    target: Target,
    state: State,
    prior: Prior,
    f: int,
    visit: float,
    counts: np.ndarray,
) -> None:
    """Propose a new label of feature `f` for each row in turn."""
    weights = prior.weights(state.z, f, visit)
    labels, current = state.z[:, f], target.likelihood(state)
    for row, chance in enumerate(rng.random(len(labels))):
        sizes = np.bincount(labels, minlength=prior.n_labels)
        sizes[labels[row]] -= 1
        cumulative = np.cumsum(prior.label_weights(weights, sizes))
        label = np.searchsorted(cumulative, chance * cumulative[-1], side="right")
        if label == labels[row]:
            continue
        before, labels[row] = labels.copy(), label
        if prior.ordered:
            labels[:] = by_first_appearance(labels)
        proposed = target.likelihood(state)
        if record(counts, proposed - current > -rng.standard_exponential()):
            current = proposed
        else:
            labels[:] = before
