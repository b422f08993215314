"""`sample`: PyMC's sampler, with closing checks that ignore labels."""

import contextlib
import json
from typing import Any

import pymc as pm
import xarray as xr

from bnp_models import interrupts
from bnp_models._jit import telling_of_compiling, within_cores
from bnp_models._pymc.builder import descriptions
from bnp_models._pymc.gibbs import Gibbs
from bnp_models._pymc.pymc_internals import checksums
from bnp_models.data.arguments import check_count
from bnp_models.diagnostics.convergence import closing_summary, convergence_problems
from bnp_models.errors import ConvergenceWarning, warn
from bnp_models.results.format import DATA_ATTRIBUTE, SETTINGS_ATTRIBUTE
from bnp_models.sampling.extending import may_extend
from bnp_models.sampling.growing import GrownError, Growth
from bnp_models.sampling.initvals import checked_initvals
from bnp_models.sampling.log_likelihood import compute_log_likelihood, labels_to_sum_out
from bnp_models.sampling.memory import require_memory
from bnp_models.sampling.running import (
    block_steps,
    check_sampler,
    compile_options,
    has_posterior,
    our_steps,
    run_steps,
    stored_variables,
)


def sample(
    model: pm.Model | None = None,
    *,
    chains: int = 4,
    thin: int | None = None,
    sweeps: int | None = None,
    start: str = "default",
    **kwargs: Any,
) -> xr.DataTree:
    """Draw from a model's posterior.

    This is ``pm.sample`` with different closing checks. PyMC computes R-hat on raw labels, which
    is slow and raises false alarms; here the checks are those of `summary`.

    If you give no ``draws``, ``tune``, `thin` or `sweeps`, a run whose checks fail goes on by
    itself, with up to eight times the sweeps and the same number of draws. It stops early if
    chains sit in different modes.

    If a draw fills a cap that you did not choose, such as a factory's default ``max_clusters``,
    the model is given twice the room, in place, and the run starts again.

    Parameters
    ----------
    model : pymc.Model, optional
        Default: the model in context.
    chains : int, default 4
        The number of chains.
    thin : int, optional
        Do this many times the work for each draw, in tuning too. It raises the effective sample
        size and costs no memory. Default: 1, or up to 8 if the run goes on by itself.
    sweeps : int, optional
        Sweeps of the Gibbs step per draw, before `thin`. Default: more for smaller data.
    start : {"default", "mad-bayes"}
        With "mad-bayes", a mixture's chains start from `DPMeans` and an IBP's from `BPMeans`, so
        less tuning is needed. Each chain has its own penalty and seed, and a few shuffled rows.
    **kwargs
        Passed to ``pm.sample``: ``draws``, ``tune``, ``random_seed``, ``cores`` and the rest.
        The first two are 1,000 by default, or fewer for `hdp_topics` and wide tables. A default
        mixture tunes for 500 draws, and a small one stops early if the chains have settled.
        The variables of the Gibbs step are stored whatever ``var_names`` says. NUTS's options,
        such as ``target_accept``, apply if some variable needs NUTS.
        ``idata_kwargs={"log_likelihood": True}`` stores that of `compute_log_likelihood`.

    Returns
    -------
    xarray.DataTree
        What ``pm.sample`` returns. It is self-contained: save it with ``to_netcdf``.

    Raises
    ------
    MemoryError
        Before sampling, if the draws would not fit. It says what to change.
    ValueError
        If a default cap is often full and cannot grow.

    Warns
    -----
    ConvergenceWarning
        If R-hat is above 1.01, the effective sample size is low, or chains disagree. Also if
        Ctrl-C, SIGTERM or the death of a worker ended the run, and only some draws are returned.
    CapWarning
        If a cap that you chose was reached.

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
    check_sampler(model, kwargs)
    wants_log_likelihood = (kwargs.get("idata_kwargs") or {}).get("log_likelihood")
    summed = labels_to_sum_out(model) if wants_log_likelihood else []
    if summed:  # Ours takes the place of PyMC's.
        kwargs["idata_kwargs"] = dict(kwargs["idata_kwargs"])
        del kwargs["idata_kwargs"]["log_likelihood"]
    check = kwargs.pop("compute_convergence_checks", True)
    options = {"sweeps": sweeps, "thin": thin, "start": start} | kwargs.pop(Gibbs.name, {})
    extends = may_extend(kwargs | options)
    options = {"compile_kwargs": compile_options(kwargs)} | options
    if options["thin"] is None:
        options["thin"] = 1
    if usual := [each.draws for each in descriptions(model) if each.draws]:
        kwargs = {"draws": min(usual), "tune": min(usual)} | kwargs
    if kwargs.get("initvals") is not None:  # By name, since a model that grows has new variables.
        kwargs["initvals"] = checked_initvals(model, kwargs["initvals"])
    idata = None
    while idata is None:
        with contextlib.suppress(GrownError):
            idata, thin = _run(
                model, options, extends, chains=check_count("chains", chains), **kwargs
            )
    if has_posterior(idata):
        settings = {"sweeps": options["sweeps"] and int(options["sweeps"]), "thin": thin}
        settings["variables"] = list(model.named_vars)
        idata["posterior"].attrs[SETTINGS_ATTRIBUTE] = json.dumps(settings)
        idata["posterior"].attrs[DATA_ATTRIBUTE] = json.dumps(checksums(model))
        for name in summed:
            compute_log_likelihood(idata, model, name=name)
        if check:
            warn_of_convergence(idata)
    return idata


def _run(
    model: pm.Model, options: dict[str, Any], extends: bool, /, **kwargs: Any
) -> tuple[xr.DataTree, int]:
    """Make the Gibbs step, and sample at the model's present caps. Also return the last `thin`."""
    chains, draws = kwargs["chains"], check_count("draws", kwargs.get("draws", 1000))
    if kwargs.get("trace") is None:
        tune = 1000 if kwargs.get("tune") is None else check_count("tune", kwargs["tune"], 0)
        stored = stored_variables(model, kwargs.get("var_names"))
        require_memory(model, stored, chains, draws, tune, check_count("thin", options["thin"]))
    given, quiet = kwargs.pop("step", None) or [], kwargs.get("quiet", False)
    steps = list(given) if isinstance(given, list | tuple) else [given]
    with telling_of_compiling(quiet), within_cores(kwargs.get("cores")):
        made = our_steps(model, steps, **options)
    if steps:  # They are bound to the model's present variables.
        return run_steps(model, [*steps, *made], made, **kwargs), int(options["thin"])
    growth = Growth(model, block_steps(made), chains * draws, quiet)
    idata = run_steps(model, made, made, growth, extends, **kwargs)
    return idata, max([int(options["thin"]), *(step.sampler.thin for step in block_steps(made))])


def warn_of_convergence(idata: xr.DataTree) -> None:
    """Give the warnings that the label-free summary calls for."""
    try:
        with interrupts.at_a_safe_point(KeyboardInterrupt):
            problems = convergence_problems(idata, closing_summary(idata))
    except (ValueError, MemoryError, KeyboardInterrupt) as error:  # The draws matter more.
        reason = str(error) or "it was interrupted."
        problems = [ConvergenceWarning(f"Convergence could not be checked: {reason}")]
    for problem in problems:
        warn(str(problem), type(problem))
