"""`resume`: more draws from where a result's chains stopped."""

import json
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from pymc.sampling.mcmc import assign_step_methods

from bnp_models._jit import within_cores
from bnp_models.data.arguments import TableLike, check_count
from bnp_models.data.table import quoted
from bnp_models.errors import warn
from bnp_models.results.component import components, in_current_format
from bnp_models.results.format import SETTINGS_ATTRIBUTE
from bnp_models.results.statistics import statistics
from bnp_models.sampling.joining import fresh_rng, join
from bnp_models.sampling.matching import in_model_order, last_point, points_of
from bnp_models.sampling.memory import require_memory
from bnp_models.sampling.rebuild import rebuild
from bnp_models.sampling.running import (
    Step,
    block_steps,
    check_sampler,
    compile_options,
    our_steps,
    run_steps,
    stored_variables,
)
from bnp_models.sampling.sample import warn_of_convergence

SOME_DRAWS = 300  # For the scales of NUTS.


def resume(
    idata: xr.DataTree,
    draws: int | None = None,
    *,
    data: TableLike = None,
    model: pm.Model | None = None,
    thin: int | None = None,
    random_seed: int | None = None,
    **kwargs: object,
) -> xr.DataTree:
    """Continue every chain of a result from its last draw, with no new tuning.

    Parameters
    ----------
    idata : xarray.DataTree
        The result of sampling, perhaps reopened from a file. It is not changed.
    draws : int, optional
        How many to add to each chain. Default: 1,000, or the usual passes of a fit by blocks.
    data : table, optional
        Needed only for a fit by blocks, which does not keep its rows.
    model : pymc.Model, optional
        Needed only if you wrote some of it, such as a prior; a result does not store your code.
    thin : int, optional
        As in `sample`. Default: that of the first run.
    random_seed : int, optional
        The first run's seed may be used again. The new draws do not repeat its random numbers.
    **kwargs
        Passed to ``pm.sample``, such as ``cores`` or ``quiet``.

    Returns
    -------
    xarray.DataTree
        The old draws and the new. Groups computed from the old ones, such as ``log_likelihood``,
        are left out.

    Examples
    --------
    >>> import bnp_models as bnp
    >>> idata = bnp.sample(bnp.dp_mixture(bnp.datasets.faithful()), random_seed=1, quiet=True)
    >>> bnp.resume(idata, 500, random_seed=1, quiet=True).posterior.sizes["draw"]
    1500
    """
    for own in filter(None, (part.own("resume") for part in components(idata))):
        rng = fresh_rng(random_seed, idata["posterior"].sizes["draw"])
        return own(np.random.default_rng(rng), draws, data, kwargs.get("cores"))
    if data is not None:
        raise ValueError("data= is for a fit by blocks. This result has its own rows.")
    draws = check_count("draws", 1000 if draws is None else draws)
    parts = components(idata := in_current_format(idata))
    posterior, check = idata["posterior"], kwargs.pop("compute_convergence_checks", True)
    if fixed := sorted(kwargs.keys() & {"tune", "chains", "initvals", "var_names", "step"}):
        raise TypeError(f"resume takes {fixed[0]} from the result, so it cannot be set.")
    if not {"chain", "draw"} <= set(posterior.sizes):
        raise ValueError("The result needs both dimensions. Select with a list, as in chain=[0].")
    settings = json.loads(posterior.attrs.get(SETTINGS_ATTRIBUTE, "{}"))
    for part in (part for part in parts if part.has("z")):
        part.require_all_rows("More draws")
    if model is None:
        model = rebuild(parts)
        made = {*settings.get("variables", ()), *posterior.data_vars, *idata["observed_data"]}
        if others := sorted(made - set(model.named_vars)):
            raise ValueError(f"The model had your own {quoted(others)}. Pass it as model=.")
        if not settings:
            warn(
                "pm.sample does not record a Potential. If you added one, pass model=.", UserWarning
            )
    idata, compiling = in_model_order(idata, model), compile_options(kwargs)
    check_sampler(model, kwargs)
    thin, chains = settings.get("thin", 1) if thin is None else thin, posterior.sizes["chain"]
    names = [each.name for each in model.unobserved_RVs if each.name in posterior.data_vars]
    stored = stored_variables(model, names)
    require_memory(model, stored, chains, draws, 0, thin, posterior.sizes["draw"])
    with within_cores(kwargs.get("cores")):
        steps = our_steps(model, sweeps=settings.get("sweeps"), thin=thin, compile_kwargs=compiling)
    for step in block_steps(steps):
        step.resuming = True
    more = run_steps(
        model,
        [*steps, *_tuned_nuts(model, idata, steps, compiling)],
        steps,
        draws=draws,
        tune=0,
        chains=chains,
        var_names=names,
        initvals=[last_point(idata, model, chain) for chain in range(chains)],
        random_seed=fresh_rng(random_seed, posterior.sizes["draw"]),
        **kwargs,
    )
    joined = join(idata, more)
    if check:
        warn_of_convergence(joined)
    return joined


def _tuned_nuts(
    model: pm.Model, idata: xr.DataTree, steps: list[Step], compiling: dict[str, Any]
) -> list[Step]:
    """Give NUTS the step size that it had, and the scales of the draws that it made."""
    variables = assign_step_methods(model, steps)[1].get(pm.NUTS)
    stats = statistics(idata)
    if not variables or "step_size_bar" not in stats:
        return []
    every = 1 + idata["posterior"].sizes["chain"] * idata["posterior"].sizes["draw"] // SOME_DRAWS
    points = points_of(idata.isel(draw=slice(None, None, every)), model)
    values = [np.concatenate([np.ravel(point[v.name]) for v in variables]) for point in points]
    variances = np.var(values, axis=0)
    size = float(stats["step_size_bar"].isel(draw=-1).min())  # "step_size" is tuning's last try.
    options = {
        "is_cov": True,
        "step_scale": size * len(variances) ** 0.25,
        "adapt_step_size": False,
        "compile_kwargs": compiling,
    }
    return [pm.NUTS(variables, scaling=np.where(variances, variances, 1), model=model, **options)]
