"""Each row of a hand-written model given the other rows' labels, with its own summed out.

Under one draw a row joins slot k with the urn's weight, and the slots that no other row has share
the weight of a new table. Their atoms are averaged over fresh draws from the prior, and the draw's
own atoms count as one of those, as in Neal's (2000) Algorithm 8. So the reciprocal is an exact
importance weight for any number of fresh draws, and more of them only make it steadier.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable
from scipy.special import logsumexp

from bnp_models._pymc.graph import Reader, above_data
from bnp_models.data.table import quoted
from bnp_models.errors import warn
from bnp_models.models.own.density import ModelDensity
from bnp_models.models.own.graph.marks import NONE
from bnp_models.models.own.graph.roles import Roles
from bnp_models.models.own.graph.slot_axes import other_picked
from bnp_models.models.own.graph.split_vectors import holds_split_vectors
from bnp_models.models.own.graph.terms import unsummed, with_local_checks
from bnp_models.models.own.graph.tracer import Tracer
from bnp_models.models.own.labels import Partition
from bnp_models.models.own.moves.relabel import treats_labels_alike
from bnp_models.models.own.moves.target import State, tabulate

type Points = Iterable[Mapping[str, np.ndarray]]
# For a draw's number: each row's probability of the first slots, and last of a new cluster.
type Seats = Callable[[int], np.ndarray]


class LeftOut:
    """Labels `z` whose rows can be left out one at a time.

    Below a factory's mixture, `seats` takes the urn's place, as it also knows the row's cells.
    """

    def __init__(self, model: pm.Model, z: TensorVariable, seats: Seats | None = None) -> None:
        free = above_data(model)
        self.roles = roles = Roles(model, z, free, set(model.free_RVs) - {z, *free})
        if not isinstance(roles.prior, Partition):
            raise ValueError(f"Only a CRP's or an MFM's labels can be summed out, not {z.name!r}.")
        if roles.owners is None:
            raise ValueError(
                f"The likelihood below {z.name!r} does not factorise over its rows, so no row can "
                "be left out alone."
            )
        self.prior, self.owners, self.seats = roles.prior, roles.owners, seats
        self.hypers = Reader(model, z.owner.op.named(z.owner.inputs))

    def _each_draw(self, rng: np.random.Generator, points: Points) -> Iterator[np.ndarray]:
        """Yield slots by rows of probabilities, with `state` and `density` at that draw."""
        roles = self.roles
        self.density = ModelDensity(roles, roles.layout, {})
        self.target = self.density.target(roles.point, self.owners)
        self.density.draws.seed(rng)
        for draw, point in enumerate({**roles.point, **each} for each in points):
            self.density.condition_on(point)
            self.state = roles.layout.pack(point)
            if draw == 0 and self.prior.ordered:
                self._require_alike(rng)
            z, n_slots = self.state.z[:, 0], self.state.atoms.shape[1]
            others = np.bincount(z, minlength=n_slots)[:, None] - (np.c_[:n_slots] == z)
            n_tables = np.count_nonzero(others, axis=0)
            if self.seats:
                shares = self.seats(draw).T
                old, new = np.pad(shares[:-1], [(0, n_slots + 1 - len(shares)), (0, 0)]), shares[-1]
            else:
                hypers = self.hypers.constants | self.hypers(point)
                urn = self.prior.condition_on(**{k: v.astype(float)[()] for k, v in hypers.items()})
                old, new = others - urn.discount, urn.base[n_tables]
            weights = np.where(others, old, new / np.maximum(n_slots - n_tables, 1))
            yield weights / weights.sum(0)

    def _require_alike(self, rng: np.random.Generator) -> None:
        if not treats_labels_alike(rng, self.target, self.state):
            raise ValueError(
                f"The model does not treat all labels of {self.roles.z.name!r} alike, and leaving "
                "a row out would renumber them. Give it max_clusters."
            )

    def labels(self, rng: np.random.Generator, points: Points) -> np.ndarray:
        """Draw each row's label afresh: draws by rows."""
        found = []
        for weights in self._each_draw(rng, points):
            z = self.state.z[:, 0]
            sizes = np.bincount(z, minlength=len(weights))
            drawn = np.sum(np.cumsum(weights, 0)[:-1] < rng.random(len(z)), axis=0)
            # A row's own new cluster has seen it, but an empty slot's atom is from the prior.
            alone, empty = (drawn == z) & (sizes[z] == 1), np.flatnonzero(sizes == 0)
            found.append(np.where(alone, rng.choice(empty, len(z)), drawn) if len(empty) else drawn)
        return np.array(found)


class RowLikelihood(LeftOut):
    """The log likelihoods of the rows that have data."""

    def __init__(self, model: pm.Model, z: TensorVariable, seats: Seats | None = None) -> None:
        super().__init__(model, z, seats)
        self._check_children()
        self.name = "+".join(each.name for each in self.roles.children)
        marks = self.roles.likelihood.trace({z.name: np.arange(z.owner.op.n)}, {})
        self.rows = np.unique(marks[marks != NONE])
        self.axis: int | None = None
        # Vectors with missing cells are stored as a flat list, and some may have no cell left.
        whole = [each for each in self.roles.children if not holds_split_vectors(each)]
        traced = [self._rows_of(child) for child in whole]
        if any(np.any(rows == NONE) for rows in traced):
            raise ValueError(
                f"Some terms of {self.name!r} see no label of {z.name!r}, so they belong to no "
                "row. Make them a variable of their own."
            )
        if len(traced) == len(self.roles.children) == 1 and whole[0] in model.observed_RVs:
            self._follow_observations(traced[0])

    def _check_children(self) -> None:
        model, name, children = self.roles.model, self.roles.z.name, self.roles.children
        if latent := [each.name for each in children if each in model.free_RVs]:
            raise ValueError(
                f"{quoted(latent)} lies between {name!r} and the data, so a row's likelihood would "
                "be an integral over it. Write the model with it integrated out. For a normal "
                "effect below normal data, add the two variances."
            )
        potentials = [each.name for each in children if each in model.potentials]
        if not children or 0 < len(potentials) < len(children):
            raise ValueError(
                f"The likelihood below {name!r} must be observed variables, or else potentials. "
                f"It has {quoted([each.name for each in children]) or 'neither'}."
            )

    def _rows_of(self, child: TensorVariable) -> np.ndarray:
        """Return the row of each of a variable's terms, in their shape if it is observed."""
        roles, z = self.roles, self.roles.z
        term, value = roles.densities[child], roles.model.rvs_to_values[z]
        parts = [term] if child in roles.model.observed_RVs else unsummed(term, value)
        tracer = Tracer(with_local_checks(parts, [value])[: len(parts)], roles.point)
        rows = tracer.trace({z.name: np.arange(z.owner.op.n)}, {})
        return (
            rows.reshape(np.shape(tracer.values({})[tracer.terms[0]])) if len(parts) == 1 else rows
        )

    def _follow_observations(self, rows: np.ndarray) -> None:
        """Find the observed variable's `axis` on which each place is one row, if it has one."""
        for axis in range(rows.ndim):
            places = np.moveaxis(rows, axis, 0).reshape(rows.shape[axis], -1)
            if np.all(places == places[:, :1]) and len(places) == len(np.unique(places)):
                self.rows, self.axis = places[:, 0], axis
                return

    def __call__(self, rng: np.random.Generator, points: Points, prior_draws: int) -> np.ndarray:
        """Return draws by `rows`."""
        if others := [rv.name for rv in other_picked(self.roles)]:
            warn(
                f"{quoted(others)} cannot be drawn afresh slot by slot, so prior_draws does not "
                "apply, and a new cluster has only the values in each draw's empty slots. Trust "
                "LOO only for rows whose Pareto k is low.",
                UserWarning,
            )
        with np.errstate(all="ignore"):
            return np.array(
                [
                    logsumexp(self._table(self.state, prior_draws) + np.log(weights), 0)[self.rows]
                    for weights in self._each_draw(rng, points)
                ]
            )

    def _table(self, state: State, prior_draws: int) -> np.ndarray:
        """Return slots by rows. Slots that no other row has are averaged over fresh atoms."""
        z, slots = state.z[:, 0].copy(), np.arange(state.atoms.shape[1])
        sizes, table = np.bincount(z, minlength=len(slots)), tabulate(self.target, state, 0, slots)
        spare = np.flatnonzero(sizes <= 1)
        if len(spare) and state.atoms.size:
            rounds = math.ceil(prior_draws / max(int(np.sum(sizes == 0)), 1))
            total = table[spare]
            for _ in range(rounds - 1):
                state.atoms[:] = self.density.draw_atoms(state)
                total = np.logaddexp(total, tabulate(self.target, state, 0, spare))
            taken = sizes[spare, None] > (spare[:, None] == z)
            table[spare] = np.where(taken, table[spare], total - math.log(rounds))
        return table
