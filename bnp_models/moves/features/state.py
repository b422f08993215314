"""Features in slots, and changes to one or two of them that can be undone."""

from typing import NamedTuple

import numpy as np

from bnp_models._jit import compiled, lean


class Structure(NamedTuple):
    """Features in slots. An empty slot has no values and labels of zero."""

    z: np.ndarray  # Slots by rows. A blank value is 0; others are in order of first appearance.
    n_values: np.ndarray
    n_blank: int  # Values of each feature that stand for its absence, and have no effect.


class Two(NamedTuple):
    """Labels for two slots. The two may be one and the same."""

    slot: int
    labels: np.ndarray
    other: int
    other_labels: np.ndarray


def new_structure(n_rows: int, n_slots: int, n_blank: int) -> Structure:
    """Return a structure with no features."""
    return Structure(np.zeros((n_slots, n_rows), np.int32), np.zeros(n_slots, np.int64), n_blank)


@compiled
def set_feature(structure: Structure, slot: int, labels: np.ndarray) -> None:
    """Store one feature's labels in standard form. With one value, it leaves the slot empty."""
    z, largest, n_values = structure.z[slot], 0, structure.n_blank
    for label in labels:
        largest = max(largest, label)
    number = np.zeros(largest + 1, np.int64)  # From 1.
    number[0] = structure.n_blank
    for row in range(len(z)):
        if number[labels[row]] == 0:
            n_values += 1
            number[labels[row]] = n_values
        z[row] = number[labels[row]] - 1
    structure.n_values[slot] = n_values if n_values > 1 else 0


def set_matrix(structure: Structure, z: np.ndarray) -> None:
    """Replace a structure by the columns of `z`."""
    structure.z[:] = structure.n_values[:] = 0
    for slot, labels in enumerate(z.T):
        set_feature(structure, slot, labels.astype(np.int32))


@compiled
def save(structure: Structure, slot: int, other: int) -> Two:
    """Copy two slots before a proposal changes them."""
    return Two(slot, structure.z[slot].copy(), other, structure.z[other].copy())


@compiled
def store(structure: Structure, two: Two) -> None:
    """Write two slots."""
    set_feature(structure, two.other, two.other_labels)
    set_feature(structure, two.slot, two.labels)


@lean
def list_active(n_values: np.ndarray, slots: np.ndarray) -> int:
    """Put the slots that are in use at the start of `slots`, and return their number."""
    n = 0
    for slot in range(len(n_values)):
        if n_values[slot]:
            slots[n] = slot
            n += 1
    return n


@compiled
def active_slots(structure: Structure) -> np.ndarray:
    """Return the slots in use."""
    slots = np.empty(len(structure.n_values), np.int64)
    return slots[: list_active(structure.n_values, slots)]


@lean
def count_effects(n_values: np.ndarray, n_blank: int) -> int:
    """Return the number of values that are not blank."""
    total = 0
    for n in n_values:
        total += max(n - n_blank, 0)
    return total


@compiled
def value_sizes(structure: Structure) -> np.ndarray:
    """Count the rows with each value, in a row for each feature in use."""
    slots, width = active_slots(structure), 0
    for n in structure.n_values:
        width = max(width, n)
    sizes = np.zeros((len(slots), width), np.int64)
    for feature, slot in enumerate(slots):
        for value in structure.z[slot]:
            sizes[feature, value] += 1
    return sizes
