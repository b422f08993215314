"""Draws of the atoms from their prior, in the unconstrained space."""

from collections.abc import Mapping

import numpy as np
import pymc as pm
import pytensor
from pymc.dims.distributions.transforms import DimTransform
from pymc.distributions.custom import CustomDistRV, CustomSymbolicDistRV
from pymc.logprob.transforms import CircularTransform
from pymc.logprob.utils import replace_rvs_by_values
from pymc.pytensorf import collect_default_updates, find_rng_nodes, reseed_rngs
from pytensor.compile.mode import Mode
from pytensor.graph.replace import clone_replace
from pytensor.graph.traversal import explicit_graph_inputs
from pytensor.tensor import TensorVariable

from bnp_models._pymc.leaves import keeps_its_law
from bnp_models._pymc.pymc_internals import default_transform

TRIAL_DRAWS = 20


class PriorDraws:
    """Draws some variables jointly, given the values of all the others.

    Other random `expressions` may stand in for their priors.
    """

    def __init__(
        self,
        model: pm.Model,
        variables: list[TensorVariable],
        expressions: list[TensorVariable] | None = None,
    ) -> None:
        self.names = [model.rvs_to_values[rv].name for rv in variables]
        others = {rv: value for rv, value in model.rvs_to_values.items() if rv not in variables}
        draws = replace_rvs_by_values(
            expressions or [_unconstrained(model, rv) for rv in variables],
            rvs_to_values=others,
            rvs_to_transforms={rv: model.rvs_to_transforms[rv] for rv in others},
        )
        # Generators of its own, so that sampling leaves the model's as they are.
        fresh = {rng: pytensor.shared(np.random.default_rng(0)) for rng in find_rng_nodes(draws)}
        draws, self.rngs = clone_replace(draws, fresh), list(fresh.values())
        inputs = list(explicit_graph_inputs(draws))
        self.inputs = [each.name for each in inputs]
        # It runs twice in a sweep, which would not repay compiling it.
        mode = Mode("py", "fast_compile").including("random_make_inplace")
        updates = collect_default_updates(draws, inputs=inputs)
        self.function = pytensor.function(inputs, draws, updates=updates, mode=mode)

    def seed(self, rng: np.random.Generator) -> None:
        """Make the draws follow from `rng`."""
        reseed_rngs(self.rngs, int(rng.integers(2**62)))

    def __call__(self, point: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Return a draw of each variable."""
        values = self.function(*(point[name] for name in self.inputs))
        return dict(zip(self.names, values, strict=True))


def _unconstrained(model: pm.Model, rv: TensorVariable) -> TensorVariable:
    transform = model.rvs_to_transforms[rv]
    return rv if transform is None else transform.forward(rv, *rv.owner.inputs)


def can_draw(model: pm.Model, rv: TensorVariable, point: Mapping[str, np.ndarray]) -> bool:
    """Tell whether a variable has draws that surely follow its density in the model.

    A transform such as "ordered" changes the density and not the draws, and nothing ties the
    ``random`` of a `CustomDist` to its ``logp``. An angle has many unconstrained values, which
    a merge would not see as one. A very vague prior has draws that floating point cannot hold.
    """
    if isinstance(rv.owner.op, CustomDistRV | CustomSymbolicDistRV) or not keeps_its_law(model, rv):
        return False
    circular = isinstance(default_transform(rv.owner.op, rv), CircularTransform)
    if circular or isinstance(model.rvs_to_transforms[rv], DimTransform):  # That may be any.
        return False
    try:
        with np.errstate(all="ignore"):
            draw = PriorDraws(model, [rv])
            return all(np.isfinite(*draw(point).values()).all() for _ in range(TRIAL_DRAWS))
    except NotImplementedError:
        return False
