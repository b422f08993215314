"""The step for a factory's mixture whose labels also have a hand-written likelihood: an *outcome*.

Given the labels, the outcome's parameters move as in any hand-written model. Given those, and with
a draw from their prior in each empty slot, the outcome is a known factor for each row in each slot.
The mixture's own moves then update the labels, with that factor in their `Urn`.
"""

from collections.abc import Collection, Mapping

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable

from bnp_models.bridge.block import Point
from bnp_models.inputs.format import OUTCOME_STATISTIC
from bnp_models.models.mixture.step import PartitionStep
from bnp_models.models.own.graph.roles import Roles
from bnp_models.models.own.moves.sweep import ATOMS, COUNTED, SHARED
from bnp_models.models.own.moves.target import State, tabulate
from bnp_models.models.own.step import OwnLikelihoodStep

MOST_TURNS = 3  # In a draw. The sweeps that a small table gets are shared among them.


class OutcomeStep(OwnLikelihoodStep):
    """Takes turns with the `mixture`'s step, which it calls."""

    has_fast_start = True

    def __init__(
        self,
        roles: Roles,
        shared: Collection[TensorVariable],
        compile_kwargs: Mapping[str, object],
        mixture: PartitionStep,
    ) -> None:
        if roles.owners is None:
            raise ValueError(
                f"{roles.children[0].name!r} depends on {roles.z.name!r}, and some term of its "
                "density uses the labels of several rows. An outcome on a factory's labels must "
                "see each row's own label only, as in mu[z]."
            )
        self.mixture = mixture
        super().__init__(roles, shared, compile_kwargs)
        self.vars = list(dict.fromkeys([*self.vars, *mixture.vars]))
        self.caps, self._cap = mixture.caps, 0
        self.sweeps = min(mixture.sweeps, MOST_TURNS)
        mixture.sweeps //= self.sweeps
        self.flag(OUTCOME_STATISTIC.format(roles.z.name))

    def _choose_label_moves(self, roles: Roles, rng: np.random.Generator, state: State) -> None:
        self.tabulate = False  # Or the search would move the labels without the table.
        self.count_moves(roles.z, COUNTED, unused=COUNTED[1:])
        tabulate(self.sweeper.target, state, 0, np.arange(1))  # Compile now.

    def read_data(self, model: pm.Model) -> None:
        self.mixture.read_data(model)

    def configure(self, sweeps: int | None = None, thin: int = 1, start: str = "default") -> None:
        super().configure(sweeps, thin, start)
        self.mixture.configure(None if sweeps is None else 1, 1, start)

    def setup_chain(self, rng: np.random.Generator, tune: int, draws: int) -> None:
        super().setup_chain(rng, tune, draws)
        self.mixture.resuming = self.resuming
        self.mixture.setup_chain(self.rng.spawn(1)[0], tune * self.sweeps, draws * self.sweeps)

    def _move_labels(self, point: Point) -> Point:
        """Return the mixture's variables after one of its draws."""
        mixture, state = self.mixture, self.layout.pack(point)
        table = tabulate(self.sweeper.target, state, 0, np.arange(self.op.slots))
        mixture.urn = mixture.urn._replace(outcome=table - table.max(0))
        mixture.tune, mixture.tally = self.tune, self.tally
        values, self._cap = mixture.update(point)
        mixture.iteration += 1
        return values

    def _start(self, point: Point) -> Point:
        """The mixture chooses the first labels, while the outcome's atoms are still all alike."""
        repairs = super()._start(point)
        self.density.condition_on(point | repairs)
        return repairs if self.resuming else repairs | self._move_labels(point | repairs)

    def _sweep(self, point: Point, state: State, done: int) -> Point:
        self.sweeper.make(self.rng, state, SHARED | ATOMS)
        self.sweeper.redraw_empty(state)
        values = self._move_labels(point | self.layout.unpack(state))
        state.z[:, 0] = values[self.layout.z.name]
        self.density.condition_on(point | values)
        return values

    def _cap_reached(self, state: State) -> int:
        return self._cap
