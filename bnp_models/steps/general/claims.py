"""Which of the user's own variables the step takes over from NUTS.

NUTS has one step size and one mass matrix, and an atom's scale changes a hundredfold as its slot
empties and fills. So the step claims the atoms, and small variables above the likelihood too.
"""

import inspect
import math
import weakref
from collections.abc import Collection
from typing import Any

from pymc.sampling.mcmc import assign_step_methods

from bnp_models.distributions.recipes import RecipeRV
from bnp_models.distributions.structure import StructureRV
from bnp_models.steps.general.point_masses import has_point_mass
from bnp_models.steps.general.roles import Roles
from bnp_models.steps.graph import children

MOST_SHARED = 8  # Elements of one variable. NUTS is better at more.

_claims: weakref.WeakKeyDictionary[Any, dict[Any, set[str]]] = weakref.WeakKeyDictionary()


def has_own_likelihood(model: Any, rv: Any) -> bool:
    """Tell whether a variable is one of our priors with only the user's variables below it."""
    if not isinstance(rv.owner.op, StructureRV):
        return False
    below = children(model, rv)
    return bool(below) and not any(c.owner and isinstance(c.owner.op, RecipeRV) for c in below)


def claimed(model: Any, taken: Collection[Any] = ()) -> list[Any]:
    """Return the user's variables that we update, given the value variables other steps have."""
    free = [rv for rv in model.free_RVs if model.rvs_to_values[rv] not in taken]
    # PyMC asks once for each variable, and reading the graph takes a moment.
    known, key = _claims.setdefault(model, {}), (len(model.named_vars), *(rv.name for rv in free))
    if key not in known:
        known[key] = {
            rv.name for z in free if has_own_likelihood(model, z) for rv in _wanted(model, z, free)
        }
        if any(isinstance(rv.owner.op, StructureRV) for rv in model.basic_RVs):
            # Only to refuse them: PyMC would give them to NUTS.
            known[key] |= {rv.name for rv in free if has_point_mass(model, rv)}
    return [rv for rv in free if rv.name in known[key]]


def _wanted(model: Any, z: Any, free: list[Any]) -> list[Any]:
    roles = Roles(model, z, free)
    small = [rv for rv in roles.parameters() if math.prod(roles.part(rv).shape) <= MOST_SHARED]
    return roles.atoms + small


def claimed_in_sample(variable: Any) -> bool:
    """Tell whether we claim a variable of the model for which PyMC is now choosing steps.

    PyMC shows ``competence`` the variable alone, from which its children cannot be reached, and
    ``pm.sample(model=model)`` puts no model in context. So this reads the arguments of the call in
    progress. Where there is none the variable goes to NUTS, which is slower and no less exact.
    """
    frame = inspect.currentframe()
    while frame is not None and frame.f_code is not assign_step_methods.__code__:
        frame = frame.f_back
    if frame is None or (model := frame.f_locals.get("model")) is None:
        return False
    given = frame.f_locals.get("step") or []
    steps = given if isinstance(given, Collection) else [given]
    return variable in claimed(model, {value for step in steps for value in step.vars})
