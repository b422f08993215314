"""`sample`: PyMC's sampler, with closing checks that ignore labels."""

import contextlib
import json
import threading
from collections.abc import Sequence
from typing import Any

import pymc as pm
import pytensor
import xarray as xr
from pymc.step_methods.compound import flatten_steps
from pytensor.compile.ops import ViewOp
from pytensor.graph.traversal import applys_between

from bnp_models import interrupts
from bnp_models.diagnostics.convergence import convergence_problems, summary
from bnp_models.distributions.counts import CountUsed
from bnp_models.distributions.structure import StructureRV
from bnp_models.errors import ConvergenceWarning, warn
from bnp_models.inputs.arguments import check_count
from bnp_models.inputs.format import (
    FORMAT_ATTRIBUTE,
    FORMAT_VARIABLE,
    FORMAT_VERSION,
    SETTINGS_ATTRIBUTE,
)
from bnp_models.posterior.result import bare_spec, components
from bnp_models.steps.block import BlockStep
from bnp_models.steps.dispatch import Gibbs, is_ours
from bnp_models.steps.general.claims import claimed
from bnp_models.steps.initvals import checked_initvals
from bnp_models.steps.watching import Watcher, require_memory
from bnp_models.steps.workers import default_cores


def sample(
    model: Any = None,
    *,
    chains: int = 4,
    thin: int = 1,
    sweeps: int | None = None,
    start: str = "default",
    **kwargs: Any,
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
        Do this many times the work for each draw, in tuning too. It raises the effective sample
        size and costs no memory.
    sweeps : int, optional
        Sweeps of the Gibbs step per draw, before `thin`. Default: more for smaller data.
    start : {"default", "mad-bayes"}
        With "mad-bayes", a mixture's chains start from `DPMeans` and an IBP's from `BPMeans`, so
        less tuning is needed. Each chain has its own penalty and seed, and a few shuffled rows.
    **kwargs
        Passed to ``pm.sample``: ``draws``, ``tune``, ``random_seed``, ``cores`` and the rest.
        The variables of the Gibbs step are stored whatever ``var_names`` says.

    Returns
    -------
    xarray.DataTree
        What ``pm.sample`` returns. It is self-contained: save it with ``to_netcdf``.

    Raises
    ------
    MemoryError
        Before sampling, if the draws would not fit. It says what to change.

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
    if kwargs.get("trace") is None:
        draws = check_count("draws", kwargs.get("draws", 1000))
        tune = 1000 if kwargs.get("tune") is None else check_count("tune", kwargs["tune"], 0)
        require_memory(model, check_count("chains", chains), draws, tune, check_count("thin", thin))
    check = kwargs.pop("compute_convergence_checks", True)
    given = kwargs.pop("step", None) or []
    steps = list(given) if isinstance(given, list | tuple) else [given]
    options = {"sweeps": sweeps, "thin": thin, "start": start} | kwargs.pop(Gibbs.name, {})
    made = our_steps(model, steps, **options)
    idata = run_steps(model, [*steps, *made], made, chains=chains, **kwargs)
    if _has_posterior(idata):
        settings = {key: options[key] and int(options[key]) for key in ("sweeps", "thin")}
        settings["variables"] = list(model.named_vars)
        idata["posterior"].attrs[SETTINGS_ATTRIBUTE] = json.dumps(settings)
        if check:
            warn_of_convergence(idata)
    return idata


def our_steps(model: Any, given: Sequence[Any] = (), **options: Any) -> list[Any]:
    """Return the Gibbs step for what the `given` steps leave to it, if they leave anything."""
    taken = {value for step in given for value in step.vars}
    ours = [rv for rv in model.free_RVs if is_ours(rv) and model.rvs_to_values[rv] not in taken]
    ours += claimed(model, taken)
    return [Gibbs(ours, model=model, **options)] if ours else []


def run_steps(model: Any, steps: list[Any], made: list[Any], chains: int, **kwargs: Any) -> Any:
    """Run ``pm.sample``, mark the result, and give the warnings of the steps that we `made`."""
    for step in block_steps(made):
        step.log_warnings = False  # They come once, below, and not once per chain.
    if kwargs.get("var_names") is not None:
        # Without these, posterior prediction would silently redraw them from the prior.
        ours = (rv.name for rv in model.free_RVs if is_ours(rv))
        kwargs["var_names"] = list(dict.fromkeys([*kwargs["var_names"], *ours]))
    if kwargs.get("initvals") is not None:
        kwargs["initvals"] = checked_initvals(model, kwargs["initvals"])
    if kwargs.get("cores") is None:
        kwargs["cores"] = default_cores(model, chains)
    with _recording(model, steps):
        idata = _watched(model=model, chains=chains, step=steps, **kwargs)
    if _has_posterior(idata):
        idata.attrs[FORMAT_ATTRIBUTE] = idata["posterior"].attrs[FORMAT_ATTRIBUTE] = FORMAT_VERSION
        describe_bare_priors(model, idata)
        for problem in _step_problems(idata, block_steps(steps), block_steps(made)):
            warn(str(problem), type(problem))
    return idata


def warn_of_convergence(idata: Any) -> None:
    """Give the warnings that the label-free summary calls for."""
    try:
        with interrupts.at_a_safe_point(KeyboardInterrupt):
            problems = convergence_problems(idata, summary(idata))
    except (ValueError, MemoryError, KeyboardInterrupt) as error:  # The draws matter more.
        reason = str(error) or "it was interrupted."
        problems = [ConvergenceWarning(f"Convergence could not be checked: {reason}")]
    for problem in problems:
        warn(str(problem), type(problem))


def _has_posterior(idata: Any) -> bool:
    return isinstance(idata, xr.DataTree) and "posterior" in idata.children


def _watched(**options: Any) -> Any:
    """Run ``pm.sample``, and say so if Ctrl-C cut it short."""
    in_memory = options.get("trace") is None
    forget = in_memory and options.get("discard_tuned_samples", True)
    watcher, wanted = Watcher(options.pop("callback", None), forget), options.get("draws", 1000)
    try:
        with interrupts.at_a_safe_point(KeyboardInterrupt), contextlib.ExitStack() as stack:
            if min(options["cores"], options["chains"]) == 1:  # PyMC would go on to the next chain.
                stack.enter_context(interrupts.first_one_calls(watcher.interrupt))
            idata = pm.sample(callback=watcher, compute_convergence_checks=False, **options)
    except ValueError as error:
        if "Not enough samples" not in str(error):
            raise
        raise KeyboardInterrupt("Stopped while tuning, so there are no draws to keep.") from None
    if _has_posterior(idata):
        chains, draws = (idata["posterior"].sizes[dim] for dim in ("chain", "draw"))
        if chains * draws < options["chains"] * wanted:
            warn(f"Interrupted. Kept {draws} draws of {chains} chain(s).", ConvergenceWarning)
    return idata


def _recording(model: Any, steps: list[Any]) -> Any:
    """Return a context in which PyMC compiles nothing, if all it does is record our variables.

    Its function that copies a draw into the trace takes seconds to compile, and gains nothing.
    """
    stepped = {value for step in block_steps(steps) for value in step.vars}
    computed = {node.op for node in applys_between(model.free_RVs, model.deterministics)}
    only_counts = all(isinstance(op, CountUsed | ViewOp) for op in computed)
    # The flag is global, so two threads could each restore the other's value.
    in_main_thread = threading.current_thread() is threading.main_thread()
    if only_counts and in_main_thread and stepped == set(model.value_vars):
        return pytensor.config.change_flags(mode="FAST_COMPILE")
    return contextlib.nullcontext()


def block_steps(steps: list[Any]) -> list[BlockStep]:
    """Return our steps among these, looking inside compound ones."""
    return [each for step in steps for each in flatten_steps(step) if isinstance(each, BlockStep)]


def _step_problems(idata: Any, steps: list[BlockStep], silenced: list[BlockStep]) -> list[Warning]:
    if "cap_reached" not in idata["sample_stats"]:  # A Zarr trace renames the statistics.
        return []
    reached = idata["sample_stats"]["cap_reached"].values.reshape(-1, len(steps))
    tune = idata["posterior"].attrs["tuning_steps"]
    return [
        problem
        for step, caps in zip(steps, reached.T, strict=True)
        if step in silenced
        for problem in step.problems(tune, caps)
    ]


def describe_bare_priors(model: Any, idata: Any) -> None:
    """Record each hand-written CRP, IBP or sparse product as a component, as factories do."""
    described = {part.spec["variables"]["z"] for part in components(idata)}
    constants = idata["constant_data"].to_dataset() if "constant_data" in idata else xr.Dataset()
    for rv in model.free_RVs:
        if isinstance(rv.owner.op, StructureRV) and rv.name not in described:
            spec = bare_spec(rv.name) | {"sparse": getattr(rv.owner.op, "sparse", False)}
            spec["slots"] = [rv.owner.op.slots]  # Arrays of this length may follow the labels.
            coords = [(f"{rv.name}_bnp_description", [json.dumps(spec)])]
            constants[f"{rv.name}::{FORMAT_VARIABLE}"] = xr.DataArray([FORMAT_VERSION], coords)
            idata["constant_data"] = constants
