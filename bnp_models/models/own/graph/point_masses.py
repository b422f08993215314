"""Find continuous variables that take some values with positive probability.

Their ``logp`` is a density in some places and a probability in others. Slice sampling and NUTS
never land on the second kind, and so sample another prior without a sign.
"""

import numpy as np
import pymc as pm
from pymc.dims.distributions.censored import DimCensoredRV
from pymc.dims.distributions.core import DimSymbolicRandomVariable
from pymc.distributions.censored import CensoredRV
from pymc.distributions.custom import CustomDistRV, CustomSymbolicDistRV
from pymc.distributions.distribution import DiracDeltaRV
from pymc.pytensorf import rvs_in_graph
from pytensor.graph import Apply
from pytensor.graph.traversal import applys_between, explicit_graph_inputs
from pytensor.tensor import TensorVariable

from bnp_models.models.own.graph.prior_draws import PriorDraws

TRIAL_DRAWS = 1000
CUSTOM = CustomDistRV | CustomSymbolicDistRV | DimSymbolicRandomVariable


def has_point_mass(model: pm.Model, rv: TensorVariable) -> bool:
    """Tell whether a variable of floats is censored, or has a spike as a hurdle prior does."""
    if not rv.dtype.startswith("float"):
        return False
    # Components, such as a mixture's, are among its inputs.
    own = list(applys_between([each for each in model.basic_RVs if each is not rv], [rv]))
    if any(isinstance(node.op, DiracDeltaRV) or _censors(node) for node in own):
        return True
    return any(isinstance(node.op, CUSTOM) for node in own) and _repeats_itself(model, rv)


def _censors(node: Apply) -> bool:
    bounds = node.inputs[1:3] if isinstance(node.op, CensoredRV | DimCensoredRV) else []
    return any(
        list(explicit_graph_inputs([bound])) or rvs_in_graph([bound]) or _is_finite(bound)
        for bound in bounds
    )


def _is_finite(constant: TensorVariable) -> bool:
    return bool(np.isfinite(constant.eval(mode="FAST_COMPILE")).any())


def _repeats_itself(model: pm.Model, rv: TensorVariable) -> bool:
    point = model.initial_point(random_seed=0)
    try:
        with np.errstate(all="ignore"):
            draw = PriorDraws(model, [rv])
            draws = np.sort([next(iter(draw(point).values())) for _ in range(TRIAL_DRAWS)], axis=0)
    except NotImplementedError:  # It has a density and no draws.
        return False
    # An element that never varies, such as a corner of a triangular matrix, is no spike.
    ties = (draws[1:] == draws[:-1]) & (draws[0] != draws[-1])
    return bool(ties.any())


def refusal(name: str) -> ValueError:
    """Return the error for such a variable."""
    return ValueError(
        f"The prior of {name!r} has a point mass, which neither the Gibbs step nor NUTS can "
        "sample, so the posterior would be wrong. Write it as a function of other variables: "
        "pm.math.maximum(pm.Normal(...), 0) for a censored normal, or pm.Bernoulli(...) * "
        "pm.Gamma(...) for a spike at zero."
    )
