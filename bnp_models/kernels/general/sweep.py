"""The list of moves for a likelihood that the user wrote."""

from collections.abc import Iterator

import numpy as np

from bnp_models.kernels.general.atoms import prior_spread, redraw_empty, slice_atoms
from bnp_models.kernels.general.coupled import move_rows_singly
from bnp_models.kernels.general.prior import Prior
from bnp_models.kernels.general.relabel import restore_order, swap_slots
from bnp_models.kernels.general.rows import offer_probability, redraw_holders, reseat_rows
from bnp_models.kernels.general.split_merge import split_merge
from bnp_models.kernels.general.target import State, Target

# Tables that overlap trade rows by a slow random walk, and more passes need no more likelihoods.
PASSES = 8
JUMPS = 5  # Split-merge proposals, which a product's restaurants share.


def turns(rng: np.random.Generator, state: State) -> Iterator[tuple[int, float]]:
    """Yield each feature in use and a few of the others, with the chance that those have."""
    n_features = state.z.shape[1]
    visit = offer_probability(n_features)
    for f in range(n_features):
        if rng.random() < visit or state.z[:, f].any():
            yield f, visit


def sweep(
    rng: np.random.Generator, target: Target, state: State, prior: Prior, tabulate: bool
) -> None:
    """Update the labels and the atoms. `tabulate` says that the fast label moves are valid."""
    has_atoms = state.atoms.size > 0
    if has_atoms:
        redraw_empty(target, state)
        spread = prior_spread(target, state)
    for f, visit in turns(rng, state):
        if not tabulate:
            move_rows_singly(rng, target, state, prior, f, visit)
        elif prior.kind == "ibp":
            redraw_holders(rng, target, state, prior, f, visit)
        else:
            reseat_rows(rng, target, state, prior, f, visit, PASSES)
            for _ in range(max(JUMPS // state.z.shape[1], 1) if has_atoms else 0):
                split_merge(rng, target, state, prior, f, visit, spread)
            if prior.ordered:
                restore_order(rng, target, state, f)
        if has_atoms:
            slice_atoms(rng, target, state, f, spread)
    swap_slots(rng, target, state, prior)
