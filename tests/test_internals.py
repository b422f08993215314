"""Each test names one private part of a dependency, and fails if a new release has moved it."""

import inspect
import re
import tomllib
from importlib.metadata import version
from pathlib import Path

import numba
import pymc as pm
import pytensor
import pytensor.tensor as pt
from packaging.requirements import Requirement
from pymc.backends import NDArray
from pymc.sampling import mcmc, parallel

import bnp_models as bnp
from bnp_models._jit import address_of, closure, fingerprint, indirect
from bnp_models._pymc import pymc_internals
from bnp_models._pymc.pytensor_internals import numba_function
from bnp_models.models.mixture.sweep import sweep


def test_numba_still_asks_a_cache_for_these_two_things():
    assert {"load_overload", "save_overload"} <= set(type(sweep).compile.__code__.co_names)
    assert str(fingerprint(sweep.py_func)) in sweep._cache.source


def test_a_callee_gets_no_machine_code_of_its_own():
    inner = closure(lambda x: x + 1)
    assert closure(lambda x: 2 * inner(x))(3) == 8
    (result,) = inner._callee.overloads.values()
    assert not result.library.get_pointer_to_function(result.fndesc.llvm_func_name)
    assert inner(3) == 4


def test_numba_still_lets_a_kernel_be_called_at_its_address():
    signature = numba.float64(numba.float64)
    call, address = indirect(signature), address_of(closure(lambda x: x / 2), signature)
    assert closure(lambda at: call(at, (3.0,)))(address) == 1.5


def test_pymc_still_assigns_steps_in_a_frame_that_holds_the_model(monkeypatch):
    seen = []
    monkeypatch.setattr(
        bnp.Gibbs,
        "competence",
        lambda *_: seen.append(pymc_internals.call_that_assigns_steps()) or 0,
    )
    with pm.Model() as model:
        pm.Normal("x")
    mcmc.assign_step_methods(model)
    assert seen == [(model, [])]
    assert pymc_internals.call_that_assigns_steps() is None


def test_pymcs_trace_still_keeps_samples_and_calls_fn():
    assert "samples" in NDArray.setup.__code__.co_names
    assert {"samples", "fn"} <= set(NDArray.record.__code__.co_names)


def test_pymc_still_gathers_the_names_in_slices_of_our_trace():
    assert "trace._slice(" in inspect.getsource(pm.backends.base.MultiTrace._slice)
    assert "trace.varnames" in inspect.getsource(pm.backends.arviz)


def test_pymc_still_words_its_error_for_no_draws_and_names_its_workers_so():
    assert pymc_internals.NO_DRAWS in inspect.getsource(pm.backends.base)
    assert "worker_chain_" in inspect.getsource(parallel)


def test_pymcs_zarr_trace_still_counts_its_draws_in_the_sampling_state():
    source = inspect.getsource(inspect.getmodule(pm.backends.ZarrTrace))
    assert '"_sampling_state"' in source
    assert '"draw_idx"' in source


def test_pymcs_zarr_trace_still_makes_and_fills_its_arrays_through_the_methods_we_replace():
    trace, chain = pm.backends.ZarrTrace, inspect.getmodule(pm.backends.ZarrTrace).ZarrChain
    names = trace.init_trace.__code__.co_names
    order = ["model", "coords", "vars_to_dims", "create_group", "init_group_with_empty", "straces"]
    assert [name for name in names if name in order] == order
    assert "buffer" in chain.record.__code__.co_names
    assert "to_datatree" in trace.to_inferencedata.__code__.co_names
    assert "traces.split_warmup_groups()" in inspect.getsource(mcmc)
    assert issubclass(trace, pm.backends._ZarrTraceBase)
    assert "trace" in pm.sample.__code__.co_varnames


def test_pymc_still_dispatches_densities_support_points_and_transforms():
    z, scale = bnp.CRP.dist(1.0, n=2), pm.HalfNormal.dist()
    assert pm.logp(z, [0, 1]).ndim == 0
    assert pm.distributions.distribution.support_point(z).data.tolist() == [0, 0]
    assert pymc_internals.default_transform(scale.owner.op, scale).name == "log"


def test_pymc_still_takes_a_steps_state_and_statistics_as_we_give_them():
    with pm.Model():
        bnp.CRP("z", 1.0, n=2)
        step = bnp.Gibbs()
    step.sampling_state = step.sampling_state
    assert step.stats_dtypes[0].keys() == step.stats_dtypes_shapes.keys() > {"cap_reached"}


def test_pytensor_still_converts_every_input_through_our_hook():
    assert pt.mul(z := bnp.CRP.dist(1.0, n=2), z).dtype == "int64" != z.dtype


def test_pytensor_still_lets_an_assertion_out_of_a_rewrite():
    source = inspect.getsource(pytensor.graph.rewriting.basic.SequentialGraphRewriter.apply)
    assert re.search(r"except AssertionError:\s+(#.*\s+)?raise", source)


def test_pytensor_still_keeps_a_numba_function_that_takes_one_tuple():
    x = pt.dvector()
    found = numba_function(pytensor.function([x], 2 * x, mode="NUMBA"), 1)
    assert inspect.getfullargspec(found.py_func).varargs
    assert numba_function(pytensor.function([x], 2 * x, mode="FAST_COMPILE"), 1) is None


def test_pymc_still_predicts_in_a_frame_with_these_names():
    code = pm.sample_posterior_predictive.__code__
    assert {*code.co_varnames, *code.co_cellvars} >= pymc_internals.PREDICTION_NAMES
    assert pymc_internals.call_that_predicts() is None


def test_pymcs_model_still_keeps_everything_in_these_containers():
    found = {name for name, each in vars(pm.Model()).items() if isinstance(each, list | dict)}
    assert found == set(pymc_internals.MODEL_CONTAINERS)


def test_no_other_file_imports_a_private_name():
    private = re.compile(r"^from (?!bnp_models)[\w.]+ import .*\b_[a-z]|^from numba\.core", re.M)
    files = Path(bnp.__file__).parent.rglob("*.py")
    users = {file.stem for file in files if private.search(file.read_text("utf-8"))}
    assert users == {"llvm_internals", "numba_internals", "pymc_internals", "pytensor_internals"}


def test_dependencies_whose_insides_we_use_have_bounds():
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    bounds = {each.name: each.specifier for each in map(Requirement, project["dependencies"])}
    for name, too_new in {"numba": "0.99", "pymc": "7", "pytensor": "4"}.items():
        assert too_new not in bounds[name]
        assert version(name) in bounds[name]
    assert "2025.8" not in bounds["xarray"]  # It cannot write a tree to memory.
