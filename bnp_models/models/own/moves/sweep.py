"""The list of moves for a likelihood that the user wrote."""

from collections.abc import Iterator

import numpy as np

from bnp_models.models.own.moves.atoms import prior_spread, redraw_empty, slice_atoms
from bnp_models.models.own.moves.coupled import move_rows_singly
from bnp_models.models.own.moves.relabel import swap_slots
from bnp_models.models.own.moves.rows import offer_probability
from bnp_models.models.own.moves.target import Prior, State, Target, Turn

MOVES = ("split_merge", "swap", "single_rows")
SPLIT_MERGE, SWAP, SINGLE_ROWS = range(3)


def turns(rng: np.random.Generator, state: State) -> Iterator[tuple[int, float]]:
    """Yield each feature in use and a few of the others, with the chance that those have."""
    n_features = state.z.shape[1]
    visit = offer_probability(n_features)
    for f in range(n_features):
        if rng.random() < visit or state.z[:, f].any():
            yield f, visit


def sweep(
    rng: np.random.Generator,
    target: Target,
    state: State,
    prior: Prior,
    tabulate: bool,
    tally: np.ndarray,
) -> None:
    """Update the labels and the atoms. `tabulate` says that the fast label moves are valid."""
    has_atoms, spread = state.atoms.size > 0, np.empty(0)
    if has_atoms:
        redraw_empty(target, state)
        spread = prior_spread(target, state)
    for f, visit in turns(rng, state):
        if tabulate:
            prior.update(Turn(rng, target, state, f, visit, spread, tally[SPLIT_MERGE]))
        else:
            move_rows_singly(rng, target, state, prior, f, visit, tally[SINGLE_ROWS])
        if has_atoms:
            slice_atoms(rng, target, state, f, spread)
    swap_slots(rng, target, state, prior, tally[SWAP])
