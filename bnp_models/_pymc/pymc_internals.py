"""All that we use of PyMC's insides. ``tests/test_internals.py`` names whatever has moved."""

import inspect
import json
import multiprocessing
import zlib
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple, TypeGuard

import numpy as np
import pymc as pm
from pymc.backends import NDArray, _ZarrTraceBase
from pymc.backends.base import MultiTrace
from pymc.distributions.distribution import _support_point
from pymc.distributions.transforms import _default_transform
from pymc.logprob.abstract import _logprob
from pymc.sampling.mcmc import assign_step_methods
from pymc.step_methods.compound import BlockedStep, StepMethodState
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph import Variable

from bnp_models.results.format import DATA_ATTRIBUTE

register_logp, register_support_point = _logprob.register, _support_point.register
default_transform = _default_transform
NO_DRAWS = "Not enough samples"  # In the error of a run that was stopped while tuning.
MODEL_CONTAINERS = (
    *("named_vars", "named_vars_to_dims", "values_to_rvs", "rvs_to_values", "rvs_to_transforms"),
    *("rvs_to_initial_values", "free_RVs", "observed_RVs", "deterministics", "potentials"),
    *("data_vars", "_coords", "_dim_lengths"),
)
PREDICTION_NAMES = {
    "model",
    "vars_to_evaluate",
    "vars_in_trace",
    "volatile_closure",
    "constant_data",
    "_trace",
    "trace",
    "sample_vars",
    "freeze_vars",
}


class PlainStep(BlockedStep):
    """A step with all its state in the point, and with statistics of its own choice."""

    _state_class = StepMethodState

    def __new__(cls, *args: object, **kwargs: object) -> "PlainStep":
        """Skip PyMC's constructor, which needs a model context even to unpickle a step."""
        step = object.__new__(cls)
        step.stats_dtypes, step.stats_dtypes_shapes = [{}], {}
        return step

    def __getnewargs_ex__(self) -> tuple[tuple[()], dict[str, object]]:
        return (), {}

    def declare(self, name: str, dtype: type, shape: Sequence[int] | None = ()) -> None:
        """Add a statistic."""
        self.stats_dtypes[0][name], self.stats_dtypes_shapes[name] = dtype, (dtype, shape)


class SharedTrace(NDArray):
    """A trace that is compiled once for all chains, and spends no memory on discarded draws.

    PyMC copies it for each chain, and the original keeps the copies in `chains`. PyMC gathers its
    result from slices of those. Variables that are `held_back` are missing from the slices, whose
    draws of them are left in `kept`.
    """

    function: Callable[..., Sequence[np.ndarray]]
    keeps_warmup: bool
    chains: list["SharedTrace"]
    held_back: Collection[str]
    kept: dict[int, dict[str, np.ndarray]]  # By chain.

    def _slice(self, idx: slice) -> NDArray:
        sliced = super()._slice(idx)
        sliced.held_back, sliced.kept = self.held_back, self.kept
        if self.held_back:
            sliced.varnames = [name for name in self.varnames if name not in self.held_back]
            self.kept[self.chain] = sliced.samples
        return sliced

    def setup(self, draws: int, chain: int, sampler_vars: list[dict[str, type]]) -> None:
        self.samples: dict[str, np.ndarray] = {}  # A copy would share the original's.
        super().setup(draws, chain, sampler_vars)
        self.chains.append(self)

    def record(
        self,
        point: Mapping[str, np.ndarray],
        sampler_stats: Sequence[Mapping[str, object]],
        *,
        in_warmup: bool,
    ) -> None:
        # Pages that are never written to take no memory.
        self.fn = self.function if self.keeps_warmup or not in_warmup else lambda *_: ()
        super().record(point, sampler_stats, in_warmup=in_warmup)


def filled_trace(
    model: pm.Model,
    stored: Sequence[Variable],
    chain: int,
    samples: dict[str, np.ndarray],
    stats: dict[str, np.ndarray],
) -> NDArray:
    """Return the trace of a chain that was run outside ``pm.sample``."""
    shapes = {name: each.shape[1:] for name, each in samples.items()}
    dtypes = {name: each.dtype for name, each in samples.items()}
    trace = NDArray(None, model, stored, fn=tuple, var_shapes=shapes, var_dtypes=dtypes)
    trace.setup(0, chain, [{name: each.dtype for name, each in stats.items()}])
    trace.samples, trace._stats = samples, [stats]
    trace.draws = trace.draw_idx = len(next(iter(samples.values())))
    return trace


def finished_run(chains: Sequence[NDArray], tune: int, seconds: float) -> MultiTrace:
    """Join such traces, with the facts that PyMC copies to a result's attributes."""
    trace = MultiTrace(chains)
    report = trace.report
    report._n_tune, report._n_draws, report._t_sampling = tune, len(trace), seconds
    return trace


def call_that_assigns_steps() -> tuple[pm.Model, Collection[BlockedStep]] | None:
    """Return the model and the given steps for which PyMC is now choosing more, if it is.

    ``competence`` sees a variable alone, and ``pm.sample(model=model)`` puts no model in context.
    """
    names = _locals_of(assign_step_methods)
    if (model := names.get("model")) is None:
        return None
    given = names.get("step") or []
    return model, given if isinstance(given, Collection) else [given]


class Prediction(NamedTuple):
    """What ``pm.sample_posterior_predictive`` is about to do."""

    model: pm.Model
    outputs: list[Variable]
    kept: dict[Variable, tuple[int, ...]]  # These come from the posterior, with these shapes.
    redone: set[Variable]  # These are drawn or computed afresh, or are data that changed.
    asked: set[str]  # The names that the user asked to have drawn afresh.
    frozen: set[str]  # Those that the user asked to have kept.


def checksums(model: pm.Model) -> dict[str, int]:
    """Return a number for each ``pm.Data`` of a model that changes when its values do."""
    shared = (each for each in model.data_vars if isinstance(each, SharedVariable))
    return {each.name: zlib.crc32(each.get_value(borrow=True).tobytes()) for each in shared}


def call_that_predicts() -> Prediction | None:
    """Return the prediction that PyMC is now compiling, if it is."""
    names = _locals_of(pm.sample_posterior_predictive)
    if not set(names) >= PREDICTION_NAMES:
        return None
    # PyMC counts data as changed if it is given the posterior alone. Ours has their checksums.
    then = json.loads(getattr(names["trace"], "attrs", {}).get(DATA_ATTRIBUTE, "{}"))
    now = checksums(names["model"])
    unseen = set(names["model"].data_vars) - set(names["constant_data"])
    same = {each for each in unseen if then.get(each.name) in (None, now.get(each.name))}
    redone = names["volatile_closure"] - same
    point = names["_trace"][0]
    kept = {v: np.shape(point[v.name]) for v in names["vars_in_trace"] if v not in redone}
    asked, frozen = (set(names[key] or ()) for key in ("sample_vars", "freeze_vars"))
    return Prediction(names["model"], names["vars_to_evaluate"], kept, redone, asked, frozen)


def _locals_of(function: Callable[..., object]) -> Mapping[str, Any]:
    frame = inspect.currentframe()
    while frame is not None and frame.f_code is not function.__code__:
        frame = frame.f_back
    return {} if frame is None else frame.f_locals


def contents_of(model: pm.Model) -> list[Any]:
    """Return a copy of each container in which a model registers things."""
    return [each.copy() for each in _containers(model)]


def put_back(model: pm.Model, contents: Sequence[Any]) -> None:
    """Give a model these contents. Its containers stay, since sub-models write to them."""
    for container, items in zip(_containers(model), contents, strict=True):
        container.clear()
        (container.extend if isinstance(container, list) else container.update)(items)


def keep_only(model: pm.Model, variables: Collection[Variable], dims: Collection[str]) -> None:
    """Take all other variables and dimensions out of a model."""
    values = [model.rvs_to_values.get(each) for each in variables]
    keys = {*variables, *values, *(each.name for each in variables)}
    *others, coords, lengths = _containers(model)
    kept = [
        [each for each in c if each in keys] if isinstance(c, list) else _among(c, keys)
        for c in others
    ]
    put_back(model, [*kept, _among(coords, dims), _among(lengths, dims)])


def _among(container: Mapping[Any, Any], keys: Collection[Any]) -> dict[Any, Any]:
    return {key: value for key, value in container.items() if key in keys}


def _containers(model: pm.Model) -> list[Any]:
    return [getattr(model, name) for name in MODEL_CONTAINERS]


def in_worker() -> bool:
    """Tell whether PyMC started this process to run a chain."""
    return multiprocessing.current_process().name.startswith("worker_chain_")


def trace_of_the_run() -> object:
    """Return the ``trace=`` of the call of ``pm.sample`` that is now choosing steps, if any."""
    return _locals_of(pm.sample).get("trace")


def cores_of_the_run() -> int | None:
    """Return the ``cores=`` of the call of ``pm.sample`` that is now choosing steps, if any."""
    return _locals_of(pm.sample).get("cores")


def run_wants_log_likelihood() -> bool:
    """Tell whether the call of ``pm.sample`` that is now choosing steps will store PyMC's own."""
    return bool((_locals_of(pm.sample).get("idata_kwargs") or {}).get("log_likelihood"))


def is_zarr(trace: object) -> TypeGuard[Any]:
    """Tell a ``ZarrTrace``, without the wait for Zarr's import that naming the class brings."""
    return isinstance(trace, _ZarrTraceBase)


def prepare_trace(trace: object) -> None:
    """Mend the trace that a user gave, if it is a Zarr trace."""
    if is_zarr(trace):
        from bnp_models._pymc.zarr_trace import make_safe

        make_safe(trace)
