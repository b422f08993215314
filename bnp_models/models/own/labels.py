"""Three kinds of labels: a partition, binary features, and restaurants.

A kind turns an `Urn` or a `Process` into the `Weights` that the moves read, and has its own search.

A feature that comes into use, beside R others, has weight mass (1 - R / K) / (slots - R) in place
of its share. That is the ratio of the two values of ``logp``, and it holds for K = inf.
"""

from collections.abc import Iterable

import numpy as np

from bnp_models._pymc.structure import StructureRV
from bnp_models.models.own.moves.refactor import binary_features, crossed_factors
from bnp_models.models.own.moves.search import Search
from bnp_models.models.own.moves.target import State
from bnp_models.models.own.moves.weights import Weights
from bnp_models.moves.features.process import discount, mass, opening
from bnp_models.priors.partitions import PartitionRV

REFACTOR_EVERY = 15  # Rounds of the search.


class Partition:
    """One restaurant, whose labels are its slots."""

    cap = "max_clusters"  # The argument that sets `n_labels`.

    def __init__(self, op: StructureRV) -> None:
        self.op, self.n_labels, self.ordered = op, op.slots, op.ordered
        self.grid = (1, op.slots)  # The numbers of features, and of atoms in each.
        self.atom_axes = [op.slots]  # The lengths that a variable needs, to hold those atoms.

    def condition_on(self, **parameters: float | np.ndarray) -> Weights:
        """Take the prior's parameters."""
        self.urn = self.op.urn(self.op.n, self.op.slots, **parameters)
        # The first table opens for certain, and none can open once every slot is taken.
        self._base = np.concatenate([[1.0], self.urn.opening[1:-1], [0]])
        return Weights(self._base, np.ones(1), float(self.urn.discount), 0, self.ordered)

    def search(self, search: Search, state: State, left: int) -> None:
        """Make one round of the search, after which this many are `left`."""
        search.sow(state)

    def fits(self, z: np.ndarray) -> bool:
        """Tell whether the prior allows this many tables."""
        return bool(self._base[: len(np.unique(z))].all())

    def cap_reached(self, z: np.ndarray) -> int:
        """Return which of the variable's caps is full, from 1."""
        full = len(z) > self.n_labels == np.count_nonzero(np.bincount(z[:, 0]))
        return int(full and self.urn.opening[-1] > 0)


class Restaurants:
    """A restaurant in each slot, whose labels are its tables. Its methods are a `Partition`'s."""

    cap: str | None = "max_values"
    grow = staticmethod(Search.sow)

    def __init__(self, op: StructureRV) -> None:
        self.op, self.n_labels, self.ordered = op, min(op.n, op.most_effects), True
        self.grid, self.atom_axes = (op.slots, self.n_labels), [op.slots, self.n_labels]

    def condition_on(self, **parameters: float | np.ndarray) -> Weights:
        self.process, others = self.op.process_at(**parameters), np.arange(self.op.slots)
        birth = mass(self.process) * (1 - others / self.op.size) / (self.op.slots - others)
        most = self.op.most_effects * self.ordered
        return Weights(self._base(), birth, float(discount(self.process)), most, self.ordered)

    def _base(self) -> np.ndarray:
        base = np.asarray(opening(self.process, np.arange(self.n_labels + 1.0)))
        base[:2], base[-1] = 1, 0
        return base

    def refactorings(self, rng: np.random.Generator, state: State) -> Iterable[State]:
        """Yield states that give each row nearly the same sum of atoms."""
        return crossed_factors(rng, state, self.process._replace(n_rows=len(state.z)))

    def search(self, search: Search, state: State, left: int) -> None:
        if state.z.any():
            search.prune(state)
        self.grow(search, state)
        if left % REFACTOR_EVERY == 0 and state.z.max(0).sum() > 1:
            search.refactor(state, self.refactorings(search.rng, state.copy()))

    def fits(self, z: np.ndarray) -> bool:
        return (_n_values(z) - self.op.n_blank).clip(0).sum() <= self.op.most_effects

    def cap_reached(self, z: np.ndarray) -> int:
        return self.op.cap_reached(_n_values(z))


class Binary(Restaurants):
    """A feature in each slot, with an atom for the label 1 alone."""

    cap = None
    grow = staticmethod(Search.add_binary)

    def __init__(self, op: StructureRV) -> None:
        self.op, self.n_labels, self.ordered = op, 2, False
        self.grid, self.atom_axes = (op.slots, 1), [op.slots]

    def _base(self) -> np.ndarray:
        holders = np.arange(self.op.n)
        take = np.where(holders, holders - discount(self.process), 1)
        return take / (self.op.n - 1 - holders + self.process.start)

    def refactorings(self, rng: np.random.Generator, state: State) -> Iterable[State]:
        return binary_features(rng, state)


def _n_values(z: np.ndarray) -> np.ndarray:
    largest = z.max(0)
    return largest + (largest > 0)


def labels_of(op: StructureRV) -> Partition | Restaurants:
    """Return the kind of labels that a prior has. Its parameters are still to be given."""
    if isinstance(op, PartitionRV):
        return Partition(op)
    return Restaurants(op) if op.many_valued else Binary(op)
