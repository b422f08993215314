"""The step for labels with a hand-written likelihood below them."""

import logging
import math
from collections.abc import Collection, Mapping

import numpy as np
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.tensor import TensorVariable

from bnp_models.bridge.block import BlockStep, Point
from bnp_models.models.own.density import ModelDensity
from bnp_models.models.own.graph.marks import MixedError
from bnp_models.models.own.graph.owners import find_owners
from bnp_models.models.own.graph.roles import Roles
from bnp_models.models.own.moves.relabel import treats_labels_alike
from bnp_models.models.own.moves.rows import compile_kernels
from bnp_models.models.own.moves.shared import Line, find_lines, update_shared
from bnp_models.models.own.moves.sweep import MOVES, sweep
from bnp_models.models.own.moves.target import Owners, State, Target
from bnp_models.models.own.start import Start
from bnp_models.processes.labels import by_first_appearance

SEARCH_SHARE = 0.25  # Of tuning. The rest is for removing what the search added in excess.
MOST_SEARCH_ROUNDS = 250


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
        with np.errstate(all="ignore"):
            self._choose_moves(roles)
        unused = ["single_rows"] if self.tabulate else ["split_merge"]
        self.count_moves(
            z, MOVES, unused + ["split_merge"] * (self.layout.grid[1] == 1 or not roles.atoms)
        )
        compile_kernels()  # Now, or every worker would do it alone.
        if roles.atoms:
            self._compile_search()

    def _compile_search(self) -> None:
        """Ask for refactorings of four rows."""
        if self.op.ndim_supp == 2:
            self.prior.condition_on(**dict.fromkeys(self.op.domains, 0.5))
            z, slots = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]), min(self.layout.grid[1], 4)
            atoms = np.arange(4.0 * slots).reshape(2, slots, 1, 2) ** 2
            list(self.prior.refactorings(np.random.default_rng(0), State(z, atoms, np.empty(0))))

    @property
    def target(self) -> Target:
        """The density, with what its terms belong to."""
        return Target(self.density, self.owners, self.prior.n_labels - self.layout.grid[1])

    def _choose_moves(self, roles: Roles) -> None:
        """Look for symmetries, at a random point: at the initial one all atoms are the same."""
        rng = np.random.default_rng(0)
        point = {
            name: value + rng.normal(0, 0.1, value.shape) if value.dtype.kind == "f" else value
            for name, value in roles.point.items()
        }
        self.density.condition_on(point)
        state = self.layout.pack(point)
        state.z[:] = rng.integers(self.prior.n_labels, size=state.z.shape)
        self.lines = find_lines(self.target, state)
        self.tabulate = self.tracers is not None
        if self.tabulate and self.prior.ordered:
            # Discrete variables keep their initial values, whose ties would pass for a symmetry.
            self.tabulate = not roles.picks_discrete() and treats_labels_alike(
                rng, self.target, state
            )
        if not self.tabulate:
            reason = "treat all labels alike" if self.tracers else "factorise over rows"
            cure = self.tracers and self.prior.cap == "max_clusters"
            logging.getLogger("pymc").warning(
                f"The model below {self.layout.z.name!r} does not appear to {reason}, so its "
                "rows are updated one at a time. That is exact, but slow."
                + (" Give it max_clusters to get the fast moves." if cure else "")
            )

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

    def _read_prior(self, point: Point) -> None:
        self.hypers |= {k: value.astype(float)[()] for k, value in self.read_hypers(point).items()}
        self.prior.condition_on(**self.hypers)

    def _start(self, point: Point) -> Point:
        """Check a chain's first point, and return what must change in it."""
        self._follow_data()
        self._read_prior(point)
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
        repairs = self.start.repairs(point, self.density)
        self.density.condition_on(point | repairs)
        if not np.isfinite(self.target.total(state) + self.density.rest(state)):
            raise ValueError(
                f"The model's density is not finite where the chain starts. Pass initvals for "
                f"{name!r} or its parameters; model.debug() shows which term is at fault."
            )
        cold = np.array_equal(point[name], self.op.start())
        searching = cold and self.tabulate and state.atoms.size > 0
        rounds = min(int(SEARCH_SHARE * self.n_tune * self.thin), MOST_SEARCH_ROUNDS)
        self.rounds_left = searching * rounds
        self.start.begin(point, self.n_tune, self.resuming)
        return repairs

    def _moving_lines(self, point: Point) -> list[Line]:
        if not (waiting := self.start.waiting(point, self.iteration)):
            return self.lines
        names = [part.name for part in self.layout.shared for _ in range(math.prod(part.shape))]
        return [line for line in self.lines if names[line.number] not in waiting]

    def update(self, point: Point) -> tuple[Point, int]:
        with np.errstate(all="ignore"):  # Impossible proposals have densities of -inf or NaN.
            repairs = self._start(point) if self.iteration == 0 else {}
            self.density.condition_on(point := point | repairs)
            state, rng, target = self.layout.pack(point), self.rng, self.target
            lines = self._moving_lines(point)
            for done in range(1, self.sweeps + 1):
                update_shared(rng, target, state, lines)
                self._read_prior(point | self.layout.unpack(state))
                sweep(rng, target, state, self.prior, self.tabulate, self.tally)
                if self.rounds_left and done % (self.sweeps // self.thin) == 0:
                    self.rounds_left -= 1
                    self.prior.search(rng, target, state, self.rounds_left)
        values = {name: np.array(v, order="C") for name, v in self.layout.unpack(state).items()}
        return repairs | values, self.prior.cap_reached(state.z)
