"""`sample`: PyMC's sampler, with closing checks that ignore labels."""

import math
import os
import sys
from typing import Any

import pymc as pm
import xarray as xr
from pymc.step_methods.compound import flatten_steps

from bnp_models.diagnostics.convergence import cap_problems, convergence_problems, summary
from bnp_models.errors import warn
from bnp_models.inputs.format import FORMAT_ATTRIBUTE, FORMAT_VERSION
from bnp_models.posterior.result import components
from bnp_models.steps.block import BlockStep
from bnp_models.steps.dispatch import Gibbs, is_ours

CELLS_WORTH_SPAWNING = 20_000


def sample(
    model: Any = None, *, chains: int = 4, thin: int = 1, sweeps: int | None = None, **kwargs: Any
) -> xr.DataTree:
    """Draw from a model's posterior.

    This is ``pm.sample`` with different closing checks. PyMC computes R-hat on raw labels, which
    is slow and raises false alarms; here the checks are those of `summary`.

    Parameters
    ----------
    model : pymc.Model, optional
        Default: the model in context.
    chains : int, default 4
        The number of chains.
    thin : int, default 1
        Do this many times the work between stored draws. It raises the effective sample size
        and costs no memory.
    sweeps : int, optional
        Sweeps of the Gibbs step per draw, before `thin`. Default: more for smaller data.
    **kwargs
        Passed to ``pm.sample``: ``draws``, ``tune``, ``random_seed``, ``cores`` and the rest.

    Returns
    -------
    xarray.DataTree
        What ``pm.sample`` returns. It is self-contained: save it with ``to_netcdf``.

    Warns
    -----
    ConvergenceWarning
        If R-hat is above 1.01, the effective sample size is low, or chains disagree.
    CapWarning
        If the storage for clusters or features ran out.

    Examples
    --------
    >>> import bnp_models as bnp
    >>> idata = bnp.sample(bnp.dp_mixture(bnp.datasets.faithful()), random_seed=1, quiet=True)
    >>> idata.posterior["z"].shape
    (4, 1000, 272)
    """
    if not isinstance(model, pm.Model | None):
        raise TypeError(
            f"sample takes a model, such as bnp.dp_mixture(data), not {type(model).__name__}."
        )
    model = pm.modelcontext(model)
    check = kwargs.pop("compute_convergence_checks", True)
    given = kwargs.pop("step", None) or []
    steps = list(given) if isinstance(given, list | tuple) else [given]
    taken = {value for step in steps for value in step.vars}
    ours = [rv for rv in model.free_RVs if is_ours(rv) and model.rvs_to_values[rv] not in taken]
    if ours:
        options = {"sweeps": sweeps, "thin": thin} | kwargs.pop(Gibbs.name, {})
        steps.append(Gibbs(ours, model=model, **options))
        for step in flatten_steps(steps[-1]):
            if isinstance(step, BlockStep):
                step.log_warnings = False  # They come once, below, and not once per chain.
    if kwargs.get("var_names") is not None:
        # Without these, posterior prediction would silently redraw them from the prior.
        kwargs["var_names"] = list(dict.fromkeys([*kwargs["var_names"], *(v.name for v in ours)]))
    if kwargs.get("cores") is None:
        kwargs["cores"] = _default_cores(model, chains)
    idata = pm.sample(
        model=model, chains=chains, step=steps, compute_convergence_checks=False, **kwargs
    )
    if isinstance(idata, xr.DataTree) and "posterior" in idata.children:
        idata.attrs[FORMAT_ATTRIBUTE] = idata["posterior"].attrs[FORMAT_ATTRIBUTE] = FORMAT_VERSION
        if components(idata) or "z" in idata["posterior"]:
            problems = cap_problems(idata)
            if check:
                problems += convergence_problems(idata, summary(idata))
            for problem in problems:
                warn(str(problem), type(problem))
    return idata


def _default_cores(model: Any, chains: int) -> int | None:
    """Use every core where workers start at once, and none where that outlasts a small fit."""
    if sys.platform == "linux" and sys.version_info < (3, 14):  # Workers are forked.
        return min(chains, len(os.sched_getaffinity(0)))
    cells = sum(math.prod(n or 1 for n in rv.type.shape) for rv in model.observed_RVs)
    return 1 if cells < CELLS_WORTH_SPAWNING else None
