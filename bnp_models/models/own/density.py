"""The model's density, compiled as three functions of a `State` that kernels can call."""

import math
from collections.abc import Mapping

import numpy as np
import pytensor.tensor as pt
from pymc.pytensorf import compile as compile_function
from pytensor.graph.replace import clone_replace
from pytensor.tensor import TensorVariable

from bnp_models._jit import address_of, compiled
from bnp_models._pymc.pytensor_internals import numba_function
from bnp_models.models.own.graph.layout import Layout
from bnp_models.models.own.graph.packing import Packing
from bnp_models.models.own.graph.prior_draws import PriorDraws
from bnp_models.models.own.graph.roles import Roles
from bnp_models.models.own.graph.terms import uses
from bnp_models.models.own.moves.target import TERMS, Owners, State, Target, calling_python


@compiled
def _no_terms(given: tuple[np.ndarray, ...]) -> tuple[np.ndarray]:
    return (np.zeros(0),)


class ModelDensity:
    """Makes a `Target`, and keeps it at the present values of other steps' variables."""

    def __init__(self, roles: Roles, layout: Layout, compile_kwargs: Mapping[str, object]) -> None:
        model, self.layout = roles.model, layout
        self.first_label = roles.prior.n_labels - layout.grid[1]
        values = {value.name: value for value in model.value_vars}
        shared = [values[part.name] for part in layout.shared]
        rest = [
            term.sum()
            for source, term in roles.densities.items()
            if source not in {*roles.children, *roles.atoms} and uses(term, shared)
        ]
        parts = [roles.likelihood_terms, roles.prior_terms(roles.atoms), rest]
        self.changes = np.array(
            [
                [any(uses(term, [values[each.name]]) for term in part) for part in parts]
                for each in layout.shared
                for _ in range(math.prod(each.shape))
            ],
            bool,
        ).reshape(-1, len(parts))
        state = State(
            pt.tensor(dtype="int64", shape=(layout.z.shape[0], layout.grid[0])),
            pt.tensor(dtype="float64", shape=layout.atoms_shape),
            pt.dvector(),
        )
        owned = {
            values[name]: values[name].type.filter_variable(part)
            for name, part in layout.unpack(state).items()
        }
        self.packing = Packing([term for part in parts for term in part], owned)
        inputs, given = [*state, *self.packing.vectors], owned | self.packing.unpacked()
        options = {**compile_kwargs, "on_unused_input": "ignore", "trust_input": True}
        self.functions = [
            compile_function(inputs, clone_replace(_flat(part), given), **options) if part else None
            for part in parts
        ]
        self.draws = PriorDraws(model, roles.atoms)
        self._addresses: np.ndarray | None = None

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_addresses": None}  # They hold in one process only.

    def target(self, point: Mapping[str, np.ndarray], owners: Owners) -> Target:
        """Read the shared data, and return the density at a point."""
        if self._addresses is None:
            kernels = [
                _no_terms if each is None else numba_function(each, 5) or calling_python(each)
                for each in self.functions
            ]
            self._addresses = np.array([address_of(each, TERMS) for each in kernels], np.int64)
        *vectors, self._views = self.packing.pack(point)
        self.point = point
        return Target(self._addresses, vectors[0], vectors[1], owners, self.first_label)

    def condition_on(self, point: Mapping[str, np.ndarray]) -> None:
        """Give the latest `target` the values of the variables that other steps update."""
        self.point = point
        for name, view in self._views.items():
            view[...] = point[name]

    def draw_atoms(self, state: State) -> np.ndarray:
        """Draw every atom from its prior."""
        point = {**self.point, **self.layout.unpack(state)} if self.draws.inputs else {}
        return self.layout.pack_atoms(self.draws(point))


def _flat(terms: list[TensorVariable]) -> TensorVariable:
    return pt.concatenate([term.ravel().astype("float64") for term in terms])
