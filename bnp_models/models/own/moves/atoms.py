"""Updates of the atoms given the labels. None of them adapts.

An atom that no row picks has its prior as its conditional, so it is simply drawn. The others get
slice updates (Neal 2003), all slots and columns of a feature at once, since they are independent.
"""

from collections.abc import Callable

import numpy as np

from bnp_models.models.own.moves.target import State, Target

BRACKET = 4.0  # A slice's first width, in units of the prior's spread.


def redraw_empty(target: Target, state: State) -> None:
    """Draw the atoms of the empty slots from the prior."""
    before, empty = state.atoms.copy(), ~target.in_use(state)
    state.atoms[empty] = target.density.draw_atoms(state)[empty]
    # A very vague prior can give a value that floating point cannot hold.
    lost = ~np.isfinite(target.prior_by_slot(state))
    state.atoms[lost] = before[lost]


def prior_spread(target: Target, state: State) -> np.ndarray:
    """Return the typical distance between two atoms of the prior, as coordinates by columns.

    It comes from a draw of its own, so a move that takes its scale from it stays reversible.
    """
    drawn = target.density.draw_atoms(state).reshape(-1, *state.atoms.shape[2:])
    spread = np.sort(np.abs(drawn - np.roll(drawn, 1, axis=0)), axis=0)[len(drawn) // 2]
    return np.where((spread > 0) & (spread < np.inf), spread, 1.0)


def slice_atoms(
    rng: np.random.Generator, target: Target, state: State, f: int, spread: np.ndarray
) -> None:
    """Update each coordinate of the atoms of feature `f` that are in use."""
    log_density = target.conditional(state, f)
    current = log_density()
    moving = np.broadcast_to(target.in_use(state)[f][:, None], current.shape)
    for coordinate, width in enumerate(BRACKET * spread):
        current = _slice(rng, log_density, state.atoms[f, :, coordinate], current, width, moving)


def _slice(
    rng: np.random.Generator,
    log_density: Callable[[], np.ndarray],
    x: np.ndarray,
    current: np.ndarray,
    width: np.ndarray,
    moving: np.ndarray,
) -> np.ndarray:
    """Update independent numbers in place, by shrinking brackets. Return their log densities."""
    start, level = x.copy(), current - rng.standard_exponential(x.shape)
    low = start - width * rng.random(x.shape)
    high, pending = low + width, moving.copy()
    while np.count_nonzero(pending):
        np.copyto(x, low + (high - low) * rng.random(x.shape), where=pending)
        current = log_density()
        pending &= ~(current >= level) & (x != start)
        np.copyto(low, x, where=x < start)
        np.copyto(high, x, where=x > start)
    return current
