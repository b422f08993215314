"""The arrays that the feature moves work on."""

from typing import NamedTuple

import numpy as np

from bnp_models.compiling import compiled, lean


class Process(NamedTuple):
    """The prior over structure."""

    sparse: bool  # The product of sparse CRPs, or else the IBP.
    gamma: float
    shape: float  # The discount d, or the IBP's theta.
    size: float  # M or K; may be infinite.
    most_effects: int  # Storage for tables, over all features.


class Data(NamedTuple):
    """The cells, and the likelihood's fixed parts. With no columns, moves sample the prior."""

    x: np.ndarray  # Rows by columns, with missing cells drawn.
    missing: np.ndarray
    incomplete: np.ndarray  # Whether each row has a missing cell.
    intercept: bool
    intercept_sd: float  # Of its prior, whose mean has been taken off the cells.


class Scales(NamedTuple):
    """The likelihood's two standard deviations."""

    noise_sd: float
    effect_sd: float


class Structure(NamedTuple):
    """Features in slots. An empty slot has no values and labels of zero."""

    z: np.ndarray  # Slots by rows. A restaurant's tables are in order of first appearance.
    n_values: np.ndarray


def no_data(n_rows: int) -> Data:
    """Return data with no columns."""
    empty = np.empty((n_rows, 0))
    return Data(empty, empty.astype(bool), np.zeros(n_rows, bool), False, 1.0)


def new_structure(n_rows: int, n_slots: int) -> Structure:
    """Return a structure with no features."""
    return Structure(np.zeros((n_slots, n_rows), np.int32), np.zeros(n_slots, np.int64))


@compiled
def set_feature(structure: Structure, slot: int, labels: np.ndarray, sparse: bool) -> None:
    """Store one feature's labels in standard form. A degenerate one leaves the slot empty."""
    z, largest = structure.z[slot], 0
    for row in range(len(z)):
        z[row] = labels[row]
        largest = max(largest, z[row])
    n_values = largest + 1
    if sparse:
        number, n_values = np.zeros(largest + 1, np.int64), 0
        for row in range(len(z)):
            if number[z[row]] == 0:
                n_values += 1
                number[z[row]] = n_values
            z[row] = number[z[row]] - 1
    structure.n_values[slot] = n_values if n_values > 1 else 0


def set_matrix(structure: Structure, z: np.ndarray, sparse: bool) -> None:
    """Replace a structure by the columns of `z`."""
    structure.z[:] = structure.n_values[:] = 0
    for slot, labels in enumerate(z.T):
        set_feature(structure, slot, labels.astype(np.int32), sparse)


@lean
def list_active(n_values: np.ndarray, slots: np.ndarray) -> int:
    """Put the slots that are in use at the start of `slots`, and return their number."""
    n = 0
    for slot in range(len(n_values)):
        if n_values[slot]:
            slots[n] = slot
            n += 1
    return n


@lean
def count_effects(n_values: np.ndarray, sparse: bool) -> int:
    """Return the number of design columns, without the intercept's."""
    total = 0
    for n in n_values:
        total += n if sparse else n > 0
    return total
