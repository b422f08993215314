"""The step for labels with a hand-written likelihood below them."""

import logging
import math
from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.tensor import TensorVariable

from bnp_models.bridge.block import BlockStep, Point
from bnp_models.compiling import side_by_side
from bnp_models.inputs.format import (
    COUNT_STATISTIC,
    DISCOUNT_STATISTIC,
    REST_STATISTIC,
    SLOTS_STATISTIC,
)
from bnp_models.models.own.density import ModelDensity
from bnp_models.models.own.graph.marks import MixedError
from bnp_models.models.own.graph.owners import find_owners
from bnp_models.models.own.graph.roles import Roles
from bnp_models.models.own.graph.slot_axes import slot_axes
from bnp_models.models.own.labels import Restaurants
from bnp_models.models.own.moves.relabel import treats_labels_alike
from bnp_models.models.own.moves.search import Search
from bnp_models.models.own.moves.sweep import (
    COUNTED,
    FAST,
    SHARED,
    SLOW,
    Sweeper,
    empty_slots_for,
    sweep_nothing,
)
from bnp_models.models.own.moves.target import ATOM_PRIOR, REST, Owners, State, terms
from bnp_models.models.own.moves.tuning import Directions, find_ridges, fitted_frame, prior_frame
from bnp_models.models.own.moves.weights import Weights
from bnp_models.models.own.start import Start
from bnp_models.posterior.atoms import digest
from bnp_models.processes.labels import by_first_appearance

SEARCH_SHARE = 0.25  # Of tuning. The rest is for removing what the search added in excess.
MOST_SEARCH_ROUNDS = 250
ADAPTATIONS = 8  # At even steps through tuning. A resumed chain makes as many at its first point.


class OwnLikelihoodStep(BlockStep):
    """Updates the labels, the atoms that `roles` found, and the `shared` variables."""

    def __init__(
        self,
        roles: Roles,
        shared: Collection[TensorVariable],
        compile_kwargs: Mapping[str, object],
    ) -> None:
        model, z, self.prior = roles.model, roles.z, roles.prior
        self.layout = roles.layout._replace(shared=tuple(map(roles.part, shared)))
        self.density = ModelDensity(roles, self.layout, compile_kwargs)
        self.op = z.owner.op
        super().__init__(model, set(), [z], self.op.named(z.owner.inputs), self.op.domains)
        self.describe_labels(model, z)
        self.vars += [model.rvs_to_values[rv] for rv in [*roles.atoms, *shared]]
        self.start = Start(roles, [*roles.atoms, *shared])
        self.caps, self.hypers = self.op.caps, dict[str, np.ndarray]()
        self.tracers = None if roles.owners is None else (roles.likelihood, roles.atom_prior)
        self.owners = roles.owners or Owners(*np.empty((3, 0), np.int64))
        self._traced_data = self._data()
        with side_by_side(sweep_nothing):  # Meanwhile, PyTensor compiles the density.
            with np.errstate(all="ignore"):
                self._choose_moves(roles)
            if roles.atoms:
                self._compile_search()
        self._roles: Roles | None = roles
        for key in (DISCOUNT_STATISTIC, REST_STATISTIC) if z.ndim == 1 else ():
            self.declare(key.format(z.name), np.float64)

    def describe_atoms(self, follows: Mapping[str, bool]) -> None:
        """Record which variables a partition or an IBP picks from, and let go of the model."""
        roles, self._roles = self._roles, None
        if roles is None or len(self.prior.atom_axes) > 1:
            return
        if roles.z.ndim == 1:
            self.flag(COUNT_STATISTIC.format(roles.z.name, self.op.n))
        for name, axis in slot_axes(roles, follows).items():
            dims = roles.model.named_vars_to_dims.get(name, [None] * (axis + 1))
            dim = dims[axis] or f"{name}_dim_{axis}"
            labels = pd.Index(list(roles.model.coords.get(dim) or range(self.op.slots)))
            self.flag(SLOTS_STATISTIC.format(roles.z.name, name, dim, digest(labels)))

    def _compile_search(self) -> None:
        """Ask for refactorings of four rows."""
        if isinstance(self.prior, Restaurants):
            self.prior.condition_on(**dict.fromkeys(self.op.domains, 0.5))
            z, slots = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]), min(self.layout.grid[1], 4)
            atoms = np.arange(4.0 * slots).reshape(2, slots, 1, 2) ** 2
            list(self.prior.refactorings(np.random.default_rng(0), State(z, atoms, np.empty(0))))

    def _choose_moves(self, roles: Roles) -> None:
        """Look for symmetries, at a random point: at the initial one all atoms are the same."""
        rng = np.random.default_rng(0)
        point = {
            name: value + rng.normal(0, 0.1, value.shape) if value.dtype.kind == "f" else value
            for name, value in roles.point.items()
        }
        target, state = self.density.target(point, self.owners), self.layout.pack(point)
        state.z[:] = rng.integers(self.prior.n_labels, size=state.z.shape)
        self.ridges = find_ridges(target, state)
        # Compile now, or every worker would do it alone.
        self._begin(roles.point, Weights(np.ones(2), np.ones(state.z.shape[1]), 0.0, 0, False))
        self.sweeper.weights(state.z[:0, :1], 0)
        self.sweeper.make(rng, state, 0)
        self.density.condition_on(point)
        self._choose_label_moves(roles, rng, state)

    def _choose_label_moves(self, roles: Roles, rng: np.random.Generator, state: State) -> None:
        target, self.tabulate = self.sweeper.target, self.tracers is not None
        if self.tabulate and self.prior.ordered:
            # Discrete variables keep their initial values, whose ties would pass for a symmetry.
            self.tabulate = not roles.picks_discrete() and treats_labels_alike(rng, target, state)
        if not self.tabulate:
            reason = "treat all labels alike" if self.tracers else "factorise over rows"
            cure = self.tracers and self.prior.cap == "max_clusters"
            logging.getLogger("pymc").warning(
                f"The model below {self.layout.z.name!r} does not appear to {reason}, so its "
                "rows are updated one at a time. That is exact, but slow."
                + (" Give it max_clusters to get the fast moves." if cure else "")
            )
        unused = ["single_rows"] if self.tabulate else ["split_merge"]
        unused += ["split_merge"] * (self.layout.grid[1] == 1 or not roles.atoms)
        self.count_moves(roles.z, COUNTED, unused)

    def setup_chain(self, rng: np.random.Generator, tune: int, draws: int) -> None:
        super().setup_chain(rng, tune, draws)
        self.density.draws.seed(self.rng)

    def _data(self) -> list[np.ndarray]:
        variables = (each for tracer in self.tracers or () for each in tracer.variables)
        return [each.get_value() for each in variables if isinstance(each, SharedVariable)]

    def _follow_data(self) -> None:
        """Trace the graph again if the data changed: they may say which term is whose."""
        data = self._data()
        if self.tracers is None or all(map(np.array_equal, data, self._traced_data)):
            return
        try:
            self.owners = find_owners(*self.tracers, self.layout, self.prior.n_labels)
        except MixedError:
            raise ValueError(
                f"With the new data, the model below {self.layout.z.name!r} no longer factorises "
                "as it did when this step was made. Make a new step."
            ) from None
        self._traced_data = data

    def _read_prior(self, point: Point) -> Weights:
        self.hypers |= {k: value.astype(float)[()] for k, value in self.read_hypers(point).items()}
        return self.prior.condition_on(**self.hypers)

    def _begin(self, point: Point, weights: Weights) -> None:
        """Read the data, and forget what an earlier chain learned."""
        target, draw = self.density.target(point, self.owners), self.density.draw_atoms
        self.directions = Directions(self.density.changes, self.ridges)
        state, self.lines = self.layout.pack(point), self.directions.lines()
        frame, tried = prior_frame(draw, state), empty_slots_for(state.z)
        self.sweeper = Sweeper(target, draw, weights, frame, self.lines, tried, self.tally)

    def _log_prior(self, point: Point) -> float:
        self.density.condition_on(point)
        state = self.layout.pack(point)
        return sum(terms(self.sweeper.target, state, part).sum() for part in (ATOM_PRIOR, REST))

    def _start(self, point: Point) -> Point:
        """Check a chain's first point, and return what must change in it."""
        self._follow_data()
        self._begin(point, self._read_prior(point))
        state = self.layout.pack(point)
        z, prior, name = state.z, self.prior, self.layout.z.name
        possible = 0 <= z.min() <= z.max() < prior.n_labels
        if possible and prior.ordered:
            possible = all(np.array_equal(each, by_first_appearance(each)) for each in z.T)
        if not possible or not prior.fits(z):
            order = ", in order of first appearance" if prior.ordered else ""
            raise ValueError(
                f"The starting value of {name!r} has impossible labels. They must be from 0 to "
                f"{prior.n_labels - 1}{order}, and within the caps."
            )
        if repairs := self.start.repairs(point, self._log_prior):
            self._begin(point | repairs, self.sweeper.prior)
        if not np.isfinite(
            self._log_prior(point | repairs) + self.sweeper.target.likelihood(state)
        ):
            raise ValueError(
                f"The model's density is not finite where the chain starts. Pass initvals for "
                f"{name!r} or its parameters; model.debug() shows which term is at fault. Under "
                "pymc.dims, or in a pm.Data, the cause may be NaN in the data."
            )
        cold = np.array_equal(point[name], self.op.start())
        searching = cold and self.tabulate and state.atoms.size > 0
        rounds = min(int(SEARCH_SHARE * self.n_tune * self.thin), MOST_SEARCH_ROUNDS)
        self.rounds_left = searching * rounds
        self.start.begin(point, self.n_tune, self.resuming)
        return repairs

    def _adapt(self, point: Point, state: State, done: int) -> None:
        """Choose a sweep's directions. They change only during tuning, or as a chain resumes."""
        sweeper, tune = self.sweeper, self.n_tune * self.sweeps
        if waiting := self.start.waiting(point, self.iteration):
            names = [part.name for part in self.layout.shared for _ in range(math.prod(part.shape))]
            held = [number for number, name in enumerate(names) if name in waiting]
            sweeper.lines = self.directions.lines(waiting=held)
            return
        due = done < tune and (done + 1) * ADAPTATIONS // tune > done * ADAPTATIONS // tune
        for _ in range(ADAPTATIONS if self.resuming and not done else 2 * due):
            prior = prior_frame(sweeper.draw_atoms, state)
            sweeper.frame = fitted_frame(sweeper.target, state, sweeper.frame, prior)
            self.lines = self.directions.refit(sweeper.target, state, sweeper.frame)
        sweeper.lines = self.lines

    def _sweep(self, point: Point, state: State, done: int) -> Point:
        """Make sweep number `done` of a draw. Return any new values that `state` does not hold."""
        self.sweeper.make(self.rng, state, SHARED | (FAST if self.tabulate else SLOW))
        if self.rounds_left and done % (self.sweeps // self.thin) == 0:
            self.rounds_left -= 1
            self.prior.search(Search(self.rng, self.sweeper), state, self.rounds_left)
        self.sweeper.redraw_empty(state)
        return {}

    def _cap_reached(self, state: State) -> int:
        return self.prior.cap_reached(state.z)

    def update(self, point: Point) -> tuple[Point, int]:
        with np.errstate(all="ignore"):  # Impossible proposals have densities of -inf or NaN.
            others = self._start(point) if self.iteration == 0 else {}
            self.density.condition_on(point := point | others)
            state, sweeper = self.layout.pack(point), self.sweeper
            if self.iteration == 0:
                sweeper.redraw_empty(state)
            for done in range(1, self.sweeps + 1):
                self._adapt(point, state, self.iteration * self.sweeps + done - 1)
                sweeper.prior = self._read_prior(point | self.layout.unpack(state))
                others |= self._sweep(point, state, done)
                point = point | others
        if self.op.ndim_supp == 1:
            name, count = self.layout.z.name, int(np.count_nonzero(np.bincount(state.z[:, 0])))
            rest = self.op.rest_weight(self.rng, self.op.n, count, **self.hypers)
            self.stats[REST_STATISTIC.format(name)] = rest
            self.stats[DISCOUNT_STATISTIC.format(name)] = sweeper.prior.discount
        values = {name: np.array(v, order="C") for name, v in self.layout.unpack(state).items()}
        return others | values, self._cap_reached(state)
