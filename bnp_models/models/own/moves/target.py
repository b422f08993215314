"""The state of a chain, and the density that the moves leave invariant.

All three priors are a matrix of labels, and a label of a feature picks that feature's atom:

    prior            features   labels     atoms of a feature
    CRP              1          slots      one for each label
    IBP              slots      0 and 1    one, for label 1
    sparse product   slots      tables     one for each label

An atom is a matrix of coordinates by columns. Given the labels, the atoms of one feature are
independent, and so are their columns. Where a model has no such columns, there is one.
"""

import math
from collections.abc import Callable
from typing import NamedTuple, cast

import numba
import numpy as np

from bnp_models._jit import Kernel, compiled, indirect

# The density's three parts: terms with labels in them, the atoms' prior, and all other terms
# that have a shared number in them. A move evaluates only the parts that it can change.
LIKELIHOOD, ATOM_PRIOR, REST = np.arange(3)

_VECTOR = numba.float64[::1]
_INPUTS = numba.int64[:, ::1], numba.float64[:, :, :, ::1], _VECTOR, _VECTOR, numba.int64[::1]
_TERMS = numba.types.Array(numba.float64, 1, "A", readonly=True)
# A tuple of z, atoms, shared, floats and integers -> a tuple of the terms
TERMS = numba.types.UniTuple(_TERMS, 1)(numba.types.Tuple(_INPUTS))
_call = cast(Callable[..., tuple[np.ndarray]], indirect(TERMS))


class State(NamedTuple):
    """What the moves change, in place. Continuous values are in PyMC's unconstrained space."""

    z: np.ndarray  # Rows by features.
    atoms: np.ndarray  # Features by slots by coordinates by columns.
    shared: np.ndarray  # The other numbers that the step updates.

    def copy(self) -> "State":
        """Return a state that can be changed freely."""
        return State(self.z.copy(), self.atoms.copy(), self.shared.copy())

    def assign(self, other: "State") -> None:
        """Take another state's values."""
        for ours, theirs in zip(self, other, strict=True):
            ours[...] = theirs


class Owners(NamedTuple):
    """What each term belongs to."""

    row: np.ndarray  # Of each term of the likelihood.
    column: np.ndarray  # Likewise.
    cell: np.ndarray  # Of each term of the prior: a flat index of (feature, slot, column).


class Target(NamedTuple):
    """The model, at fixed values of all that the step does not update. NaN counts as impossible.

    Its methods are for Python. Kernels use the functions below.
    """

    addresses: np.ndarray  # Of a kernel with the signature TERMS, for each part.
    floats: np.ndarray  # The data, and the variables of other steps.
    integers: np.ndarray
    owners: Owners
    first_label: int  # The label that picks slot 0.

    def likelihood(self, state: State) -> float:
        """Return the log likelihood."""
        return terms(self, state, LIKELIHOOD).sum()

    def total(self, state: State) -> float:
        """Return the log likelihood plus the log prior of all atoms."""
        return self.likelihood(state) + terms(self, state, ATOM_PRIOR).sum()

    def by_row(self, state: State) -> np.ndarray:
        """Return each row's log likelihood."""
        return np.bincount(self.owners.row, terms(self, state, LIKELIHOOD), len(state.z))

    def prior_by_slot(self, state: State) -> np.ndarray:
        """Return each atom's log prior, as features by slots."""
        n_features, n_slots, _, n_columns = state.atoms.shape
        slot, prior = self.owners.cell // n_columns, terms(self, state, ATOM_PRIOR)
        return np.bincount(slot, prior, n_features * n_slots).reshape(n_features, n_slots)

    def in_use(self, state: State) -> np.ndarray:
        """Tell which atoms some row picks, as features by slots."""
        n_features, n_slots = state.atoms.shape[:2]
        used = np.zeros((n_features, self.first_label + n_slots), bool)
        used[np.arange(n_features), state.z] = True
        return used[:, self.first_label :]


def calling_python(function: Callable[..., np.ndarray]) -> Kernel:
    """Wrap a part of a density that Numba cannot compile, so that the same moves can call it."""

    def in_python(arguments: tuple[np.ndarray, ...]) -> np.ndarray:
        return np.array(function(*arguments), float, ndmin=1)

    @numba.njit
    def part(given: tuple[np.ndarray, ...]) -> tuple[np.ndarray]:
        with numba.objmode(found=_VECTOR):
            found = in_python(given)
        return (found,)

    return part


@compiled
def terms(target: Target, state: State, part: int) -> np.ndarray:
    """Return the terms of one part of the log density."""
    given = state.z, state.atoms, state.shared, target.floats, target.integers
    return _call(target.addresses[part], (given,))[0]


@compiled
def summed(target: Target, state: State, part: int) -> float:
    """Return one part of the log density."""
    total = 0.0
    for term in terms(target, state, part):
        total += term
    return total


@compiled
def gather(target: Target, state: State, part: int, owner: np.ndarray, out: np.ndarray) -> None:
    """Add each term of a part to its owner's place in `out`, unless that is negative."""
    found = terms(target, state, part)
    if len(found) != len(owner):
        raise ValueError("The number of terms in the model's density changed during sampling.")
    for at, place in enumerate(owner):
        if place >= 0:
            out[place] += found[at]


@compiled
def labels_of(state: State, f: int) -> np.ndarray:
    """Return a copy of the labels of feature `f`."""
    labels = np.empty(len(state.z), np.int64)
    for row in range(len(labels)):
        labels[row] = state.z[row, f]
    return labels


@compiled
def set_labels(state: State, f: int, labels: np.ndarray) -> None:
    """Give feature `f` these labels."""
    for row, label in enumerate(labels):
        state.z[row, f] = label


@compiled
def sizes_of(target: Target, state: State, f: int) -> np.ndarray:
    """Return the number of rows with each label of feature `f`."""
    sizes = np.zeros(target.first_label + state.atoms.shape[1], np.int64)
    for row in range(len(state.z)):
        sizes[state.z[row, f]] += 1
    return sizes


@compiled
def tabulate(target: Target, state: State, f: int, labels: np.ndarray) -> np.ndarray:
    """Return each row's log likelihood with each of these labels of feature `f`.

    No row sees another's label, so one evaluation tries a label on all rows.
    """
    kept, table = labels_of(state, f), np.zeros((len(labels), len(state.z)))
    for line, label in enumerate(labels):
        for row in range(len(kept)):
            state.z[row, f] = label
        gather(target, state, LIKELIHOOD, target.owners.row, table[line])
        for row in range(len(kept)):
            if math.isnan(table[line, row]):
                table[line, row] = -math.inf
    set_labels(state, f, kept)
    return table


@compiled
def cell_owners(target: Target, state: State, f: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the slot and column of feature `f`, as one index, that each term belongs to."""
    (row, column, cell), (_, n_slots, _, n_columns) = target.owners, state.atoms.shape
    of_likelihood, of_prior = np.empty(len(row), np.int64), np.empty(len(cell), np.int64)
    for at in range(len(row)):
        of_likelihood[at] = (state.z[row[at], f] - target.first_label) * n_columns + column[at]
    for at in range(len(cell)):
        place = cell[at] - f * n_slots * n_columns
        of_prior[at] = place if place < n_slots * n_columns else -1
    return of_likelihood, of_prior


@compiled
def conditionals(target: Target, state: State, owners: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    """Return the log conditional of each column of each atom of a feature, from `cell_owners`."""
    found = np.zeros(state.atoms.shape[1] * state.atoms.shape[3])
    gather(target, state, LIKELIHOOD, owners[0], found)
    gather(target, state, ATOM_PRIOR, owners[1], found)
    return found
