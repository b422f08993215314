"""The user's variables that hang below ours and have no data below them.

A label that had to explain such a value could not move, as ``y_new ~ Normal(mu[z[0]], 0.5)`` shows.
Their densities integrate to one, so our steps leave them out, and they are then drawn forwards.
"""

import pymc as pm
from pymc.dims.distributions.transforms import DimTransform
from pymc.distributions.custom import CustomDistRV
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable

from bnp_models._pymc.pymc_internals import default_transform
from bnp_models._pymc.recipes import RecipeRV
from bnp_models._pymc.structure import StructureRV


def is_ours(variable: TensorVariable) -> bool:
    """Tell whether a random variable is one of this package's."""
    return variable.owner is not None and isinstance(variable.owner.op, StructureRV | RecipeRV)


def below_ours(model: pm.Model) -> list[TensorVariable]:
    """Return the user's free variables that descend from one of ours, parents first."""
    ours = set(filter(is_ours, model.free_RVs))
    return [rv for rv in model.free_RVs if rv not in ours and not ours.isdisjoint(ancestors([rv]))]


def leaves(model: pm.Model) -> list[TensorVariable]:
    """Return those with no data below them, and the variables that only they use, parents first."""
    needed = set(ancestors([*model.observed_RVs, *model.potentials]))
    needed.update(ancestors(list(filter(is_ours, model.free_RVs))))
    if not (bare := [rv for rv in model.free_RVs if rv not in needed]):
        return []
    found, above = set(below_ours(model)) - needed, {rv: set(ancestors([rv])) for rv in bare}
    for rv in reversed(bare):
        users = {each for each in bare if each is not rv and rv in above[each]}
        plain = keeps_its_law(model, rv) and not isinstance(rv.owner.op, CustomDistRV)
        if users and users <= found and plain:
            found.add(rv)
    return [rv for rv in bare if rv in found]


def keeps_its_law(model: pm.Model, rv: TensorVariable) -> bool:
    """Tell whether a variable has no transform, such as "ordered", that its draws ignore."""
    transform = model.rvs_to_transforms[rv]
    if isinstance(transform, DimTransform):  # Those only bound it, and a draw shows a wrong bound.
        return True
    return transform is None or _kind(transform) == _kind(default_transform(rv.owner.op, rv))


def _kind(transform: object) -> tuple[type, object]:
    """Tell transforms apart. Interval transforms differ in the function that gives the bounds."""
    return type(transform), getattr(getattr(transform, "args_fn", None), "__code__", None)
