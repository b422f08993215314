"""Moves that change which slot holds what, and nothing else."""

import numpy as np

from bnp_models.models.own.moves.target import Prior, State, Target
from bnp_models.moves.tally import record


def permute_slots(state: State, f: int, order: np.ndarray) -> None:
    """Give label k of feature `f` to the rows and the atom that had label ``order[k]``."""
    state.atoms[f] = state.atoms[f, order]
    state.z[:, f] = np.argsort(order)[state.z[:, f]]


def swap_slots(
    rng: np.random.Generator, target: Target, state: State, prior: Prior, counts: np.ndarray
) -> None:
    """Propose that two clusters, or two features, trade slots.

    This matters where slots have different priors, and is always accepted where they do not.
    """
    trial = prior.swapped(rng, state)
    if record(counts, target.total(trial) - target.total(state) > -rng.standard_exponential()):
        state.assign(trial)


def restore_order(rng: np.random.Generator, target: Target, state: State, f: int) -> None:
    """Number the tables of restaurant `f` by first appearance again. Their atoms follow them.

    That leaves the density as it is, provided that the model treats all labels alike.
    """
    n_rows, n_slots, before = len(state.z), state.atoms.shape[1], target.total(state)
    first_row = n_rows + rng.permutation(n_slots)  # Empty slots go last, in random order.
    np.minimum.at(first_row, state.z[:, f], np.arange(n_rows))
    permute_slots(state, f, np.argsort(first_row))
    if not same_density(target.total(state), before):
        raise ValueError(
            "The model's density changed when its tables were renumbered along with their "
            "parameters, so the posterior would be wrong. Give each table continuous parameters "
            "with one prior, or give a CRP max_clusters, which ends the renumbering."
        )


def same_density(first: float, second: float) -> bool:
    """Tell whether two log densities are finite and differ by rounding at most."""
    return bool(abs(first - second) < 1e-9 + 1e-11 * abs(first))


def treats_labels_alike(rng: np.random.Generator, target: Target, state: State) -> bool:
    """Tell whether renumbering leaves the density as it is. `state` must have no ties in it."""
    n_features, n_slots = state.atoms.shape[:2]
    trial = state.copy()
    for _ in range(8):
        trial.z[:] = rng.integers(n_slots, size=state.z.shape)
        before = target.total(trial)
        for f in range(n_features):
            permute_slots(trial, f, rng.permutation(n_slots))
        if not same_density(target.total(trial), before):
            return False
    return True
