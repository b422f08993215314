"""Slice updates (Neal 2003) of the atoms that some row picks.

All slots and columns of a feature move at once, since they are independent given the labels.
"""

import math
from typing import NamedTuple

import numpy as np

from bnp_models._jit import compiled, lean
from bnp_models.models.own.moves.target import State, Target, cell_owners, conditionals, sizes_of
from bnp_models.moves.draws import log_uniform

BRACKET = 7.0  # A slice's first width, in standard deviations.
WIDE_SHARE = 0.15  # Of updates. They move one coordinate far, in case the frame suits a slot ill.


class Frame(NamedTuple):
    """Directions in which the parts of an atom move together. It is fixed after tuning.

    Along each, the prior's precision is about 1, and every row that picks the atom adds its gain.
    """

    axes: np.ndarray  # Columns by directions by coordinates.
    inverse: np.ndarray  # Columns by coordinates by directions.
    gain: np.ndarray  # Rows by directions by columns.
    log_volume: float  # Of the axes, over all columns.
    plain: np.ndarray  # Other axes: the coordinates, each in the prior's spread.


@compiled
def add_by_slot(target: Target, state: State, f: int, values: np.ndarray) -> np.ndarray:
    """Sum rows by directions by columns over the rows of each slot of feature `f`."""
    sums = np.zeros(state.atoms.shape[1:])
    for row in range(len(values)):
        slot = state.z[row, f] - target.first_label
        if slot >= 0:
            for direction in range(values.shape[1]):
                for column in range(values.shape[2]):
                    sums[slot, direction, column] += values[row, direction, column]
    return sums


@lean
def shift(
    start: np.ndarray, axes: np.ndarray, direction: int, column: int, step: float, out: np.ndarray
) -> None:
    """Put one column of an atom at `step` along a direction."""
    for coordinate, slope in enumerate(axes[column, direction]):
        out[coordinate, column] = start[coordinate, column] + step * slope


@compiled
def slice_atoms(
    rng: np.random.Generator, target: Target, state: State, f: int, frame: Frame
) -> None:
    """Update the atoms of feature `f` that are in use, along each direction in turn."""
    atoms, owners = state.atoms[f], cell_owners(target, state, f)
    sizes, n_columns = sizes_of(target, state, f)[target.first_label :], atoms.shape[2]
    gain, current = add_by_slot(target, state, f, frame.gain), conditionals(target, state, owners)
    brackets, pending = np.empty((len(current), 4)), np.empty(len(current), np.int64)
    for direction in range(atoms.shape[1]):
        start, fitted, n_pending = atoms.copy(), rng.random() > WIDE_SHARE, 0
        axes = frame.axes if fitted else frame.plain
        for cell in range(len(current)):
            slot, column = divmod(cell, n_columns)
            if sizes[slot]:
                width = BRACKET / math.sqrt(1 + fitted * gain[slot, direction, column])
                low, bracket = -width * rng.random(), brackets[cell]
                bracket[0], bracket[1] = low, low + width
                bracket[2] = current[cell] + log_uniform(rng)
                pending[n_pending], n_pending = cell, n_pending + 1
        while n_pending:
            for cell in pending[:n_pending]:
                (slot, column), bracket = divmod(cell, n_columns), brackets[cell]
                bracket[3] = bracket[0] + (bracket[1] - bracket[0]) * rng.random()
                shift(start[slot], axes, direction, column, bracket[3], atoms[slot])
            current, tried, n_pending = conditionals(target, state, owners), n_pending, 0
            for cell in pending[:tried]:
                level, step = brackets[cell, 2], brackets[cell, 3]
                if not current[cell] >= level and abs(step) > 1e-300:
                    brackets[cell, int(step > 0)] = step
                    pending[n_pending], n_pending = cell, n_pending + 1
