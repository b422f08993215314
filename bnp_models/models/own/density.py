"""The model's density, compiled as functions of a `State`."""

from collections.abc import Mapping

import numpy as np
import pytensor.tensor as pt
from pymc.pytensorf import compile as compile_function
from pytensor.graph.replace import clone_replace
from pytensor.graph.traversal import explicit_graph_inputs
from pytensor.tensor import TensorVariable

from bnp_models.models.own.graph.layout import Layout
from bnp_models.models.own.graph.prior_draws import PriorDraws
from bnp_models.models.own.graph.roles import Roles
from bnp_models.models.own.graph.terms import uses
from bnp_models.models.own.moves.target import State


class ModelDensity:
    """A `Density`. It reads shared data anew at every call."""

    def __init__(self, roles: Roles, layout: Layout, compile_kwargs: Mapping[str, object]) -> None:
        model, self.layout = roles.model, layout
        values = {value.name: value for value in model.value_vars}
        shared = [values[part.name] for part in layout.shared]
        rest = [
            term.sum()
            for source, term in roles.densities.items()
            if source not in {*roles.children, *roles.atoms} and uses(term, shared)
        ]
        outputs = [_flat(roles.likelihood_terms), _flat(roles.prior_terms(roles.atoms))]
        outputs.append(pt.add(np.float64(0), np.float64(0), *rest))
        state = State(
            pt.tensor(dtype="int64", shape=(layout.z.shape[0], layout.grid[0])),
            pt.tensor(dtype="float64", shape=layout.atoms_shape),
            pt.dvector(),
        )
        parts = {
            values[name]: values[name].type.filter_variable(part)
            for name, part in layout.unpack(state).items()
        }
        outputs = clone_replace(outputs, parts)
        others = [each for each in explicit_graph_inputs(outputs) if each not in state]
        self.others = [(each.name, each.dtype) for each in others]
        options = {**compile_kwargs, "on_unused_input": "ignore", "trust_input": True}
        self._terms = compile_function([*state, *others], outputs[:2], **options)
        self._rest = compile_function([*state, *others], outputs[2], **options) if shared else None
        self.draws = PriorDraws(model, roles.atoms)
        self.condition_on(roles.point)

    def condition_on(self, point: Mapping[str, np.ndarray]) -> None:
        """Take the values of the variables that other steps update."""
        self.point = point
        self._given = [np.asarray(point[name], dtype) for name, dtype in self.others]

    def terms(self, state: State) -> tuple[np.ndarray, np.ndarray]:
        return self._terms(*state, *self._given)

    def rest(self, state: State) -> float:
        return 0.0 if self._rest is None else float(self._rest(*state, *self._given))

    def draw_atoms(self, state: State) -> np.ndarray:
        point = {**self.point, **self.layout.unpack(state)} if self.draws.inputs else {}
        return self.layout.pack_atoms(self.draws(point))


def _flat(terms: list[TensorVariable]) -> TensorVariable:
    return pt.concatenate(
        [term.ravel().astype("float64") for term in terms] or [pt.zeros(0, "float64")]
    )
