"""A search for clusters or features, for the start of tuning only. It is not a valid move.

An atom drawn from a wide prior seldom suits any row, so a chain finds new groups slowly. `sow`
fits an atom to one row, and every row that prefers it joins. Merges remove the clusters that this
adds in excess. Features that only repeat others have no such move, so `prune` tries doing without,
and `recombine` undoes a pair of which one corrects the other. Now and then `refactor` replaces
all features at once.
"""

import numpy as np

from bnp_models.models.own.moves.atoms import prior_spread, redraw_empty, slice_atoms
from bnp_models.models.own.moves.relabel import restore_order
from bnp_models.models.own.moves.sweep import MOVES, sweep
from bnp_models.models.own.moves.target import Prior, State, Target
from bnp_models.moves.tally import new_tally

CANDIDATE_ROWS = 5  # The seed is the worst explained of this many.
NUDGE = 1e-3  # In units of the prior's spread.
ROUNDS = 3
UPDATES_PER_FIT = 3


def search_binary(rng: np.random.Generator, target: Target, state: State, prior: Prior) -> None:
    """Look for one more binary feature."""
    if state.z.any(0).sum() > 1:
        recombine(rng, target, state, prior)
    # No valid move undoes a feature fitted to one row's noise, so it must earn its place.
    trial = state.copy()
    sow(rng, target, trial, prior)
    _keep_if_better(rng, target, state, prior, trial, sweeps=1)


def refactor(rng: np.random.Generator, target: Target, state: State, prior: Prior) -> None:
    """Try other features that give each row nearly the same sum of atoms."""
    for trial in prior.refactorings(rng, state.copy()):
        if np.isfinite(target.total(trial)):
            _keep_if_better(rng, target, state, prior, trial, sweeps=2)


def _keep_if_better(
    rng: np.random.Generator, target: Target, state: State, prior: Prior, trial: State, sweeps: int
) -> bool:
    for _ in range(sweeps):
        sweep(rng, target, trial, prior, True, new_tally(len(MOVES)))
    if better := _score(target, trial, prior) > _score(target, state, prior):
        state.assign(trial)
    return better


def recombine(rng: np.random.Generator, target: Target, state: State, prior: Prior) -> None:
    """Flip one binary feature in the rows that hold another, and keep that if it fits as well."""
    active = np.flatnonzero(state.z.any(0))
    held = state.z[:, active]
    # Real features are seldom nested or disjoint, so those are the pairs to try.
    inside = held.T @ held / held.sum(0)
    suspicion = (np.abs(2 * inside - 1) ** 4 + 0.01) * held.sum(0) * (1 - np.eye(len(active)))
    pair = rng.choice(suspicion.size, p=suspicion.ravel() / suspicion.sum())
    (f, g), trial = active[list(divmod(pair, len(active)))], state.copy()
    trial.z[:, f] ^= trial.z[:, g]
    if not np.isfinite(target.total(trial)):
        return
    spread = prior_spread(target, state)
    for each in [g, g, g, f] * ROUNDS:
        slice_atoms(rng, target, trial, each, spread)
    sweep(rng, target, trial, prior, True, new_tally(len(MOVES)))
    # The same fit under a worse prior is progress too: it may leave a feature for `prune` to drop.
    if _score(target, trial, prior) > _score(target, state, prior) - len(state.z) / 3:
        state.assign(trial)


def prune(rng: np.random.Generator, target: Target, state: State, prior: Prior) -> None:
    """Drop one feature, let the others make up for it, and keep the result if it is better."""
    trial = state.copy()
    trial.z[:, rng.choice(np.flatnonzero(state.z.any(0)))] = 0
    if not np.isfinite(target.total(trial)):
        return
    for attempt in range(ROUNDS):
        if attempt:
            sow(rng, target, trial, prior)
        if _keep_if_better(rng, target, state, prior, trial, sweeps=1):
            return


def _score(target: Target, state: State, prior: Prior) -> float:
    """Approximate the log posterior of a matrix of features, with BIC's penalty for the atoms."""
    total, numbers = target.likelihood(state), state.atoms[0, 0].size
    for f in np.flatnonzero(state.z.any(0)).tolist():
        sizes = np.bincount(state.z[:, f])[target.first_label :]
        total += prior.log_feature(state.z, f)
        total -= numbers / 2 * np.log1p(sizes).sum()
    return total


def sow(rng: np.random.Generator, target: Target, state: State, prior: Prior) -> None:
    """Open one table or feature around a poorly explained row, if there is room."""
    place = prior.free_place(rng, state.z)
    if place is None:
        return
    redraw_empty(target, state)
    (f, label), trial, spread = place, state.copy(), prior_spread(target, state)
    rows = rng.integers(len(state.z), size=CANDIDATE_ROWS)
    seed = rows[np.argmin(target.by_row(state)[rows])]
    if target.first_label == 0 and rng.random() < 0.5:  # Otherwise label 0 has no atom to halve.
        _halve(rng, target, trial, f, state.z[seed, f], label, spread)
    trial.z[seed, f] = label
    if not np.isfinite(target.total(trial)):
        return
    for _ in range(ROUNDS):
        for _ in range(UPDATES_PER_FIT):
            slice_atoms(rng, target, trial, f, spread)
        staying = target.by_row(trial._replace(z=state.z))
        joins = target.table(trial, f, np.array([label]))[0] > staying
        trial.z[:, f] = np.where(joins, label, state.z[:, f])
        trial.z[seed, f] = label
    if np.isfinite(target.total(trial)):
        state.assign(trial)
        if prior.ordered:
            restore_order(rng, target, state, f)


def _halve(
    rng: np.random.Generator,
    target: Target,
    state: State,
    f: int,
    old: int,
    new: int,
    spread: np.ndarray,
) -> None:
    """Give a table a slightly different twin, and the rows that prefer it.

    One row says too little about an atom that has a scale of its own to attract any others.
    """
    state.atoms[f, new] = state.atoms[f, old] + rng.normal(0, NUDGE * spread)
    staying, leaving = target.table(state, f, np.array([old, new]))
    state.z[(state.z[:, f] == old) & (leaving > staying), f] = new
