"""The label update for a likelihood of any form: Algorithm 5 of Neal (2000).

One row at a time proposes a label from the prior given the other rows, and accepts it with the
ratio of the whole likelihood. A pass takes up to N evaluations.
"""

import numpy as np

from bnp_models._jit import compiled
from bnp_models.models.own.moves.relabel import renumber
from bnp_models.models.own.moves.target import (
    LIKELIHOOD,
    State,
    Target,
    labels_of,
    set_labels,
    sizes_of,
    summed,
)
from bnp_models.models.own.moves.weights import Weights
from bnp_models.moves.draws import draw_weighted, log_uniform
from bnp_models.moves.partitions.state import count_occupied
from bnp_models.moves.tally import record


@compiled
def move_rows_singly(
    rng: np.random.Generator,
    target: Target,
    state: State,
    prior: Weights,
    f: int,
    weights: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Propose a new label of feature `f` for each row in turn."""
    current = summed(target, state, LIKELIHOOD)
    for row in range(len(state.z)):
        sizes = sizes_of(target, state, f)
        sizes[state.z[row, f]] -= 1
        chances, n_tables = np.empty(len(sizes)), count_occupied(sizes)
        if target.first_label:
            chances[0], chances[1] = 1.0, weights[sizes[1]]
        else:
            each = weights[n_tables] / (len(sizes) - n_tables)  # Empty slots share a new table's.
            for k, size in enumerate(sizes):
                chances[k] = size - prior.discount if size else each
        label = draw_weighted(rng, chances, len(chances))
        if label == state.z[row, f]:
            continue
        before = labels_of(state, f)
        state.z[row, f] = label
        if prior.ordered:
            renumber(state, f)
        proposed = summed(target, state, LIKELIHOOD)
        if record(counts, proposed - current > log_uniform(rng)):
            current = proposed
        else:
            set_labels(state, f, before)
