"""A search for clusters or features, for the start of tuning only. It is not a valid move.

An atom drawn from a wide prior seldom suits any row, so a chain finds new groups slowly. Here an
atom is fitted to one row, and every row that prefers it joins. The valid moves remove what is
superfluous, which is the easier task.
"""

import numpy as np

from bnp_models.kernels.general.atoms import slice_atoms
from bnp_models.kernels.general.prior import Prior, opening_weights
from bnp_models.kernels.general.relabel import restore_order
from bnp_models.kernels.general.target import State, Target

CANDIDATE_ROWS = 5  # The seed is the worst explained of this many.
ROUNDS = 3
UPDATES_PER_FIT = 3


def sow(
    rng: np.random.Generator, target: Target, state: State, prior: Prior, spread: np.ndarray
) -> None:
    """Open one table or feature around a poorly explained row, if there is room."""
    place = _free_place(rng, target, state, prior)
    if place is None:
        return
    (f, label), trial = place, state.copy()
    rows = rng.integers(len(state.z), size=CANDIDATE_ROWS)
    seed = rows[np.argmin(target.by_row(state)[rows])]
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


def _free_place(
    rng: np.random.Generator, target: Target, state: State, prior: Prior
) -> tuple[int, int] | None:
    """Return a feature and a label of it that no row has."""
    unused = np.flatnonzero(~state.z.any(0))
    if prior.kind == "ibp":
        return (rng.choice(unused), 1) if len(unused) else None
    # As likely a new restaurant as a new table in any one of the others.
    f = rng.choice([*np.flatnonzero(state.z.any(0)), *unused[:1]])
    used = target.in_use(state)[f]
    if opening_weights(prior, state.z, f)[used.sum()] == 0:
        return None
    return f, rng.choice(np.flatnonzero(~used))
