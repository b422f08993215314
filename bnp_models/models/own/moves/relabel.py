"""Moves that change which slot holds what, and nothing else."""

import numpy as np

from bnp_models._jit import compiled, formula, lean
from bnp_models.models.own.moves.target import ATOM_PRIOR, LIKELIHOOD, State, Target, summed
from bnp_models.moves.draws import draw_index, log_uniform
from bnp_models.moves.tally import record


@compiled
def _total(target: Target, state: State) -> float:
    return summed(target, state, LIKELIHOOD) + summed(target, state, ATOM_PRIOR)


@lean
def copy_atom(atom: np.ndarray, out: np.ndarray) -> None:
    """Copy one slot's numbers."""
    for i in range(atom.shape[0]):
        for j in range(atom.shape[1]):
            out[i, j] = atom[i, j]


@lean
def _trade(first: np.ndarray, second: np.ndarray) -> None:
    for i in range(first.shape[0]):
        for j in range(first.shape[1]):
            first[i, j], second[i, j] = second[i, j], first[i, j]


@lean
def _swap(state: State, a: int, b: int) -> None:
    """Let two features trade places, or two slots if there is one feature."""
    z, atoms, _ = state
    if z.shape[1] == 1:
        _trade(atoms[0, a], atoms[0, b])
        for row in range(len(z)):
            z[row, 0] = a + b - z[row, 0] if z[row, 0] == a or z[row, 0] == b else z[row, 0]
        return
    for slot in range(atoms.shape[1]):
        _trade(atoms[a, slot], atoms[b, slot])
    for row in range(len(z)):
        z[row, a], z[row, b] = z[row, b], z[row, a]


@compiled
def swap_slots(
    rng: np.random.Generator, target: Target, state: State, ordered: bool, counts: np.ndarray
) -> None:
    """Propose that two clusters, or two features, trade slots.

    This matters where slots have different priors, and is always accepted where they do not.
    """
    (n_rows, n_features), a, b = state.z.shape, 0, 0
    if n_features > 1:
        a, b = draw_index(rng, n_features), draw_index(rng, n_features)
    elif not ordered and not target.first_label:
        a, b = state.z[draw_index(rng, n_rows), 0], draw_index(rng, state.atoms.shape[1])
    before = _total(target, state)
    _swap(state, a, b)
    if not record(counts, _total(target, state) - before > log_uniform(rng)):
        _swap(state, a, b)


@compiled
def renumber(state: State, f: int) -> np.ndarray:
    """Number the tables of restaurant `f` by first appearance. Return each slot's new label."""
    numbers, count = np.zeros(state.atoms.shape[1], np.int64), 0
    for row in range(len(state.z)):
        if not numbers[state.z[row, f]]:
            count = numbers[state.z[row, f]] = count + 1
        state.z[row, f] = numbers[state.z[row, f]] - 1
    for slot in range(len(numbers)):
        if not numbers[slot]:
            count = numbers[slot] = count + 1
        numbers[slot] -= 1
    return numbers


@compiled
def restore_order(target: Target, state: State, f: int) -> None:
    """Number the tables of restaurant `f` by first appearance again. Their atoms follow them.

    That leaves the density as it is, provided that the model treats all labels alike.
    """
    before, atoms = _total(target, state), state.atoms[f].copy()
    for slot, label in enumerate(renumber(state, f)):
        copy_atom(atoms[slot], state.atoms[f, label])
    if not same_density(_total(target, state), before):
        raise ValueError(
            "The model's density changed when its tables were renumbered along with their "
            "parameters, so the posterior would be wrong. Give each table continuous parameters "
            "with one prior, or give a CRP max_clusters, which ends the renumbering."
        )


@formula
def same_density(first: float, second: float) -> bool:
    """Tell whether two log densities are finite and differ by rounding at most."""
    return abs(first - second) < 1e-9 + 1e-11 * abs(first)


def treats_labels_alike(rng: np.random.Generator, target: Target, state: State) -> bool:
    """Tell whether renumbering leaves the density as it is. `state` must have no ties in it."""
    n_features, n_slots = state.atoms.shape[:2]
    trial = state.copy()
    for _ in range(8):
        trial.z[:] = rng.integers(n_slots, size=state.z.shape)
        before = target.total(trial)
        for f in range(n_features):
            order = rng.permutation(n_slots)
            trial.atoms[f], trial.z[:, f] = trial.atoms[f, order], np.argsort(order)[trial.z[:, f]]
        if not same_density(target.total(trial), before):
            return False
    return True
