"""The state of a chain, and the density that the moves leave invariant.

All three priors are a matrix of labels, and a label of a feature picks that feature's atom:

    prior            features   labels     atoms of a feature
    CRP              1          slots      one for each label
    IBP              slots      0 and 1    one, for label 1
    sparse product   slots      tables     one for each label

An atom is a matrix of coordinates by columns. Given the labels, the atoms of one feature are
independent, and so are their columns. Where a model has no such columns, there is one.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple, Protocol

import numpy as np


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


class Density(Protocol):
    """The model, at fixed values of the variables that other steps update."""

    def terms(self, state: State) -> tuple[np.ndarray, np.ndarray]:
        """Return the terms of the log likelihood, and those of the atoms' log prior."""

    def rest(self, state: State) -> float:
        """Return the sum of all other terms that have a shared number in them."""

    def draw_atoms(self, state: State) -> np.ndarray:
        """Draw every atom from its prior."""


class Prior(Protocol):
    """A prior over labels, at its present parameters. ``labels.py`` has the three kinds."""

    n_labels: int  # Of one feature.
    ordered: bool  # Whether labels are numbered in order of first appearance.
    discount: float

    def weights(self, z: np.ndarray, f: int, visit: float = 1.0) -> np.ndarray:
        """Return the weight of a new table by the number of tables, or a binary feature's odds."""

    def label_weights(self, weights: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """Return each label's weight, from `weights` and the number of other rows that have it."""

    def swapped(self, rng: np.random.Generator, state: State) -> State:
        """Return a state in which two clusters, or two features, have traded slots."""

    def update(self, turn: "Turn") -> None:
        """Make the fast moves on one feature's labels."""

    def log_feature(self, z: np.ndarray, f: int) -> float:
        """Return about the log prior of one feature, for the search."""

    def free_place(self, rng: np.random.Generator, z: np.ndarray) -> tuple[int, int] | None:
        """Return a feature and a label of it that no row has, for the search."""

    def refactorings(self, rng: np.random.Generator, state: State) -> Iterable[State]:
        """Yield states that give each row nearly the same sum of atoms, for the search."""


class Owners(NamedTuple):
    """What each term of `Density.terms` belongs to."""

    row: np.ndarray  # Of each term of the likelihood.
    column: np.ndarray  # Likewise.
    cell: np.ndarray  # Of each term of the prior: a flat index of (feature, slot, column).


class Target(NamedTuple):
    """Sums of a density's terms. A sum that is NaN counts as impossible."""

    density: Density
    owners: Owners
    first_label: int  # The label that picks slot 0.

    def likelihood(self, state: State) -> float:
        """Return the log likelihood."""
        return self.density.terms(state)[0].sum()

    def total(self, state: State) -> float:
        """Return the log likelihood plus the log prior of all atoms."""
        likelihood, prior = self.density.terms(state)
        return likelihood.sum() + prior.sum()

    def by_row(self, state: State) -> np.ndarray:
        """Return each row's log likelihood."""
        return np.bincount(self.owners.row, self.density.terms(state)[0], len(state.z))

    def table(self, state: State, f: int, labels: np.ndarray) -> np.ndarray:
        """Return each row's log likelihood with each of these labels of feature `f`.

        No row sees another's label, so one evaluation tries a label on all rows.
        """
        trial, table = state._replace(z=state.z.copy()), np.empty((len(labels), len(state.z)))
        for line, label in enumerate(labels):
            trial.z[:, f] = label
            table[line] = self.by_row(trial)
        return np.fmax(table, -np.inf)

    def prior_by_slot(self, state: State) -> np.ndarray:
        """Return each atom's log prior, as features by slots."""
        n_features, n_slots, _, n_columns = state.atoms.shape
        slot, prior = self.owners.cell // n_columns, self.density.terms(state)[1]
        return np.bincount(slot, prior, n_features * n_slots).reshape(n_features, n_slots)

    def conditional(self, state: State, f: int) -> Callable[[], np.ndarray]:
        """Return a function for the log conditionals of a feature's atoms, as slots by columns.

        It reads the atoms that `state` has when it is called.
        """
        n_features, n_slots, _, n_columns = state.atoms.shape
        size, skipped = n_slots * n_columns, self.first_label * n_columns
        cell = state.z[self.owners.row, f] * n_columns + self.owners.column

        def log_density() -> np.ndarray:
            likelihood, prior = self.density.terms(state)
            total = np.bincount(cell, likelihood, skipped + size)[skipped:]
            total += np.bincount(self.owners.cell, prior, n_features * size)[f * size :][:size]
            return total.reshape(n_slots, n_columns)

        return log_density

    def in_use(self, state: State) -> np.ndarray:
        """Tell which atoms some row picks, as features by slots."""
        n_features, n_slots = state.atoms.shape[:2]
        used = np.zeros((n_features, self.first_label + n_slots), bool)
        used[np.arange(n_features), state.z] = True
        return used[:, self.first_label :]


class Turn(NamedTuple):
    """One feature's turn in a sweep."""

    rng: np.random.Generator
    target: Target
    state: State
    f: int
    visit: float  # The chance that a feature not in use gets a turn.
    spread: np.ndarray  # Of the atoms' prior.
    counts: np.ndarray  # Of split-merge proposals.
