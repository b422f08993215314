"""Three kinds of labels: a partition, binary features, and restaurants. Each is a `Prior`.

A kind takes its weights from an `Urn` or a `Process`, and has its own list of moves.

A feature that comes into use, beside R others, has weight mass (1 - R / K) / (slots - R) in place
of its share. That is the ratio of the two values of ``logp``, and it holds for K = inf.
"""

from collections.abc import Iterable

import numpy as np
from scipy.special import gammaln

from bnp_models.bridge.structure import StructureRV
from bnp_models.models.own.moves import search
from bnp_models.models.own.moves.refactor import binary_features, crossed_factors
from bnp_models.models.own.moves.relabel import permute_slots, restore_order
from bnp_models.models.own.moves.rows import redraw_holders, reseat_rows
from bnp_models.models.own.moves.split_merge import split_merge
from bnp_models.models.own.moves.target import State, Target, Turn
from bnp_models.moves.features.process import discount, mass, opening
from bnp_models.priors.partitions import PartitionRV

# Tables that overlap trade rows by a slow random walk, and more passes need no more likelihoods.
PASSES = 8
JUMPS = 5  # Split-merge proposals, which a product's restaurants share.
REFACTOR_EVERY = 15  # Rounds of the search.


class Labels:
    """The labels of one variable. Each method is described in `Prior`."""

    op: StructureRV
    n_labels: int
    ordered: bool
    discount: float
    grid: tuple[int, int]  # The numbers of features, and of atoms in each.
    atom_axes: list[int]  # The lengths that a variable needs, to hold those atoms.
    cap: str | None  # The argument that sets `n_labels`.

    def weights(self, z: np.ndarray, f: int, visit: float = 1.0) -> np.ndarray:
        raise NotImplementedError

    def label_weights(self, weights: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        n_tables = np.count_nonzero(sizes)  # The empty slots share the weight of a new table.
        each = weights[n_tables] / max(len(sizes) - n_tables, 1)
        return np.where(sizes > 0, sizes - self.discount, each)

    def update(self, turn: Turn) -> None:
        rng, target, state, f, visit, spread, counts = turn
        reseat_rows(rng, target, state, self, f, visit, PASSES)
        for _ in range(max(JUMPS // state.z.shape[1], 1) if state.atoms.size else 0):
            split_merge(rng, target, state, self, f, visit, spread, counts)
        if self.ordered:
            restore_order(rng, target, state, f)

    def swapped(self, rng: np.random.Generator, state: State) -> State:
        trial, pair = state.copy(), rng.integers(state.z.shape[1], size=2)
        trial.z[:, pair], trial.atoms[pair] = state.z[:, pair[::-1]], state.atoms[pair[::-1]]
        return trial

    def log_feature(self, z: np.ndarray, f: int) -> float:
        sizes = np.bincount(z[:, f])
        joining = gammaln(sizes - self.discount).sum() - gammaln(len(z) - self.discount)
        return np.log(self.weights(z, f)[: len(sizes)]).sum() + joining

    def free_place(self, rng: np.random.Generator, z: np.ndarray) -> tuple[int, int] | None:
        # As likely a new restaurant as a new table in any one of the others.
        f = rng.choice([*np.flatnonzero(z.any(0)), *np.flatnonzero(~z.any(0))[:1]])
        free = np.setdiff1d(np.arange(self.n_labels), z[:, f])
        return (f, int(rng.choice(free))) if self.weights(z, f)[self.n_labels - len(free)] else None

    def refactorings(self, rng: np.random.Generator, state: State) -> Iterable[State]:
        return ()


class Partition(Labels):
    """One restaurant, whose labels are its slots."""

    cap = "max_clusters"

    def __init__(self, op: StructureRV) -> None:
        self.op, self.n_labels, self.ordered = op, op.slots, op.ordered
        self.grid, self.atom_axes = (1, op.slots), [op.slots]

    def condition_on(self, **parameters: float | np.ndarray) -> None:
        """Take the prior's parameters."""
        self.urn = self.op.urn(self.op.n, self.op.slots, **parameters)
        self.discount = self.urn.discount
        # A first table has no rival, and the last has no slot.
        self._weights = np.concatenate([[1], self.urn.opening[1:-1], [0]])

    def weights(self, z: np.ndarray, f: int, visit: float = 1.0) -> np.ndarray:
        return self._weights

    def swapped(self, rng: np.random.Generator, state: State) -> State:
        trial, order = state.copy(), np.arange(self.n_labels)
        if not self.ordered:
            pair = np.array([state.z[rng.integers(len(state.z)), 0], rng.integers(self.n_labels)])
            order[pair] = pair[::-1]
            permute_slots(trial, 0, order)
        return trial

    def search(self, rng: np.random.Generator, target: Target, state: State, left: int) -> None:
        """Make one round of the search, after which this many are `left`."""
        search.sow(rng, target, state, self)

    def fits(self, z: np.ndarray) -> bool:
        """Tell whether the prior allows this many tables."""
        return bool(self._weights[: len(np.unique(z))].all())

    def cap_reached(self, z: np.ndarray) -> int:
        """Return which of the variable's caps is full, from 1."""
        return int(len(z) > self.n_labels == len(np.unique(z)) and self.urn.opening[-1] > 0)


class Restaurants(Labels):
    """A restaurant in each slot, whose labels are its tables."""

    cap: str | None = "max_values"
    grow = staticmethod(search.sow)

    def __init__(self, op: StructureRV) -> None:
        self.op, self.n_labels, self.ordered = op, min(op.n, op.most_effects), True
        self.grid, self.atom_axes = (op.slots, self.n_labels), [op.slots, self.n_labels]

    def condition_on(self, **parameters: float | np.ndarray) -> None:
        """Take the prior's parameters."""
        self.process = self.op.process_at(**parameters)
        self.discount = discount(self.process)

    def _birth_weight(self, z: np.ndarray, f: int, visit: float) -> float:
        """A feature that gets its turn with probability `visit` only weighs that much more."""
        in_use = z.any(0)
        others = in_use.sum() - in_use[f]
        return mass(self.process) * (1 - others / self.op.size) / (len(in_use) - others) / visit

    def weights(self, z: np.ndarray, f: int, visit: float = 1.0) -> np.ndarray:
        k, tables = np.arange(self.n_labels + 1), _n_values(z)
        weights = np.asarray(opening(self.process, k))
        weights[1] = self._birth_weight(z, f, visit)
        weights[tables.sum() - tables[f] + k >= self.op.most_effects] = 0
        weights[0], weights[-1] = 1, 0
        return weights

    def refactorings(self, rng: np.random.Generator, state: State) -> Iterable[State]:
        return crossed_factors(rng, state, self.process._replace(n_rows=len(state.z)))

    def search(self, rng: np.random.Generator, target: Target, state: State, left: int) -> None:
        """Make one round of the search, after which this many are `left`."""
        if state.z.any():
            search.prune(rng, target, state, self)
        self.grow(rng, target, state, self)
        if left % REFACTOR_EVERY == 0 and state.z.max(0).sum() > 1:
            search.refactor(rng, target, state, self)

    def fits(self, z: np.ndarray) -> bool:
        """Tell whether there is storage for this many values."""
        return (_n_values(z) - self.op.n_blank).clip(0).sum() <= self.op.most_effects

    def cap_reached(self, z: np.ndarray) -> int:
        """Return which of the variable's caps is full, from 1."""
        return self.op.cap_reached(_n_values(z))


class Binary(Restaurants):
    """A feature in each slot, with an atom for the label 1 alone."""

    cap = None
    grow = staticmethod(search.search_binary)

    def __init__(self, op: StructureRV) -> None:
        self.op, self.n_labels, self.ordered = op, 2, False
        self.grid, self.atom_axes = (op.slots, 1), [op.slots]

    def weights(self, z: np.ndarray, f: int, visit: float = 1.0) -> np.ndarray:
        holders = np.arange(len(z))
        take = holders - self.discount
        take[0] = self._birth_weight(z, f, visit)
        return take / (len(z) - 1 - holders + self.process.start)

    def label_weights(self, weights: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        return np.array([1, weights[sizes[1]]])

    def update(self, turn: Turn) -> None:
        redraw_holders(turn.rng, turn.target, turn.state, self, turn.f, turn.visit)

    def log_feature(self, z: np.ndarray, f: int) -> float:
        return np.log(self.weights(z, f)[: z[:, f].sum()]).sum()

    def free_place(self, rng: np.random.Generator, z: np.ndarray) -> tuple[int, int] | None:
        unused = np.flatnonzero(~z.any(0))
        return (int(rng.choice(unused)), 1) if len(unused) else None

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
