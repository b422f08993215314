"""The list of moves for a likelihood that the user wrote."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from bnp_models._jit import RNG, Job, compiled, job
from bnp_models.models.own.moves.atoms import Frame, slice_atoms
from bnp_models.models.own.moves.coupled import move_rows_singly
from bnp_models.models.own.moves.relabel import restore_order, swap_slots
from bnp_models.models.own.moves.rows import redraw_holders, reseat_rows
from bnp_models.models.own.moves.shared import LINE, Lines, update_shared
from bnp_models.models.own.moves.split_merge import split_merge
from bnp_models.models.own.moves.target import Owners, State, Target, sizes_of
from bnp_models.models.own.moves.weights import Weights, weights_of
from bnp_models.moves.tally import new_tally

COUNTED = ("split_merge", "swap", "single_rows")  # The rows of the tally.
SWAP, ROWS, SINGLE_ROWS, SPLIT_MERGE, REORDER, ATOMS, SHARED = (1 << bit for bit in range(7))
FAST = SWAP | ROWS | SPLIT_MERGE | REORDER | ATOMS  # If each term sees one row's labels.
SLOW = SWAP | SINGLE_ROWS | ATOMS
EVERY_FEATURE = -1

EMPTY_SLOTS = 4.0  # About this many are tried in a pass, so that storage costs little time.
MOST_EMPTY_SLOTS, FEW_ROWS = 30.0, 60  # A small partition mixes mainly by opening clusters.
MOST_JUMPS = 5  # Split-merge proposals, which a product's restaurants share.
ROWS_PER_JUMP = 60  # Small tables need few, as single rows soon do the same.


@compiled
def sweep(
    rng: np.random.Generator,
    target: Target,
    state: State,
    prior: Weights,
    frame: Frame,
    lines: Lines,
    moves: int,
    only: int,
    empty_slots: float,
    tally: np.ndarray,
) -> None:
    """Make the `moves`, on every feature in use and a few others, or on `only` one.

    The moves that read the atoms of empty slots come before those that leave them stale.
    """
    (n_rows, n_features), blank = state.z.shape, target.first_label
    visit = min(empty_slots / max(n_features, 1), 1.0)
    if moves & SWAP:
        swap_slots(rng, target, state, prior.ordered, tally[1])
    first, stop = (0, n_features) if only == EVERY_FEATURE else (only, only + 1)
    for f in range(first, stop):
        if only < 0 and rng.random() >= visit and sizes_of(target, state, f)[0] == n_rows:
            continue
        weights = weights_of(prior, state.z, blank, f, visit)
        if moves & ROWS and blank:
            redraw_holders(rng, target, state, f, weights)
        elif moves & ROWS:
            offer = min(empty_slots / state.atoms.shape[1], 1.0)
            reseat_rows(rng, target, state, f, weights, prior.discount, offer)
        if moves & SINGLE_ROWS:
            move_rows_singly(rng, target, state, prior, f, weights, tally[2])
        if moves & SPLIT_MERGE and state.atoms.size and not blank:
            for _ in range(max(min(1 + n_rows // ROWS_PER_JUMP, MOST_JUMPS) // n_features, 1)):
                split_merge(rng, target, state, f, frame, weights, prior.discount, tally[0])
        if moves & REORDER and prior.ordered:
            restore_order(target, state, f)
        if moves & ATOMS and state.atoms.size:
            slice_atoms(rng, target, state, f, frame)
    if moves & SHARED:
        update_shared(rng, target, state, frame, lines)


def empty_slots_for(z: np.ndarray) -> float:
    """Return about how many empty slots, or features, a pass should try."""
    more = MOST_EMPTY_SLOTS * min(FEW_ROWS / len(z), 1) if z.shape[1] == 1 else 0
    return max(EMPTY_SLOTS, more)


@dataclass
class Sweeper:
    """All that `sweep` needs beside a state. It is the one way into the kernels."""

    target: Target
    draw_atoms: Callable[[State], np.ndarray]  # From their prior, given the shared numbers.
    prior: Weights
    frame: Frame
    lines: Lines
    empty_slots: float
    tally: np.ndarray = field(default_factory=lambda: new_tally(len(COUNTED)))

    def make(
        self, rng: np.random.Generator, state: State, moves: int, only: int = EVERY_FEATURE
    ) -> None:
        """Make some moves. Those on labels need fresh atoms in the empty slots."""
        tools = self.prior, self.frame, self.lines
        sweep(rng, self.target, state, *tools, moves, int(only), self.empty_slots, self.tally)

    def redraw_empty(self, state: State) -> None:
        """Draw the atoms of the empty slots from the prior, which is their conditional."""
        if state.atoms.size:
            before, empty = state.atoms.copy(), ~self.target.in_use(state)
            state.atoms[empty] = self.draw_atoms(state)[empty]
            # A very vague prior can give a value that floating point cannot hold.
            lost = ~np.isfinite(self.target.prior_by_slot(state))
            state.atoms[lost] = before[lost]

    def weights(self, z: np.ndarray, f: int) -> np.ndarray:
        """Return the prior's weights for one feature, given the others."""
        return weights_of(self.prior, z, self.target.first_label, int(f), 1.0)


def sweep_kernels() -> list[Job]:
    """Describe the call of `sweep`. Its types are the same for every density."""
    whole, real, cube = np.empty(0, np.int64), np.empty(0), np.empty((0, 0, 0))
    target = Target(whole, real, whole, Owners(whole, whole, whole), 0)
    state = State(np.empty((0, 0), np.int64), cube[None], real)
    prior, frame = Weights(real, real, 0.0, 0, False), Frame(cube, cube, cube, 0.0, cube)
    lines = Lines(np.empty(0, LINE), np.empty((0, 0)), cube[None])
    return [job(sweep, RNG, target, state, prior, frame, lines, 0, 0, 0.0, new_tally())]
