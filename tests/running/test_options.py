"""A run with any of PyMC's options, or with Numba's compiler off."""

import os
import subprocess
import sys

import numpy as np
import pymc as pm
import pytensor
import pytest
import xarray as xr
from cases import quick
from running.runs import galaxies

import bnp_models as bnp

pytestmark = pytest.mark.thorough


def regression(**options):
    with pm.Model() as model:
        z = bnp.CRP("z", 1.0, n=3, max_clusters=3)
        pm.Normal(
            "y", pm.Normal("mu", shape=3)[z] + pm.Normal("b", **options).sum(), observed=[0, 1, 2]
        )
    return model


def test_nuts_options_are_accepted_and_reach_nuts_if_there_is_one(monkeypatch):
    for options in ({"target_accept": 0.95}, {"nuts": {"max_treedepth": 3}}):
        idata = quick(galaxies(), 2, 0, **options)
    bnp.resume(idata, 2, target_accept=0.9, quiet=True, compute_convergence_checks=False, cores=1)
    idata = quick(regression(shape=9), 5, 0, 1, nuts={"max_treedepth": 1}, backend="FAST_COMPILE")
    assert idata.sample_stats["tree_depth"].max() == 1


def test_another_packages_nuts_is_explained():
    with pytest.raises(ValueError, match=r"'nutpie' would take over the whole model.*Leave it out"):
        bnp.sample(galaxies(), nuts_sampler="nutpie")


@pytest.mark.parametrize(
    "options", [{"backend": "FAST_COMPILE"}, {"compile_kwargs": {"mode": "FAST_COMPILE"}}]
)
def test_the_backend_reaches_a_hand_written_likelihood(monkeypatch, options):
    def spy(*given, **settings):
        made.append(function := pm.compile(*given, **settings))
        return function

    made = []
    monkeypatch.setattr("bnp_models.models.own.density.compile_function", spy)
    idata = quick(model := regression(), 2, 0, 1, **options)
    bnp.resume(idata, 2, model=model, quiet=True, compute_convergence_checks=False, **options)
    assert [type(each.maker.linker).__name__ for each in made] == ["VMLinker"] * 6


def test_sampling_leaves_pytensors_mode_alone():
    seen = set()
    quick(galaxies(), 2, 0, callback=lambda trace, draw: seen.add(str(pytensor.config.mode)))
    assert seen == {str(pytensor.config.mode)}


def test_the_memory_check_counts_what_is_stored(monkeypatch):
    monkeypatch.setattr("bnp_models.sampling.memory.available_memory", lambda: 10**6)
    with galaxies() as model:
        model.add_coord("grid", range(10_000))
        curve = pm.Data("x", np.zeros(10_000), dims="grid") + model["concentration"]
        pm.Deterministic("curve", curve, dims="grid")
    with pytest.raises(MemoryError, match="var_names"):
        quick(model, 10, 0)
    assert "curve" not in quick(model, 10, 0, var_names=["n_clusters"]).posterior
    with pytest.raises(ValueError, match="var_names must be one of"):
        quick(model, 10, 0, var_names=["curves"])


def test_tuning_draws_are_kept_on_request():
    kept, plain = quick(galaxies(), 3, 5, discard_tuned_samples=False), quick(galaxies(), 3, 5)
    assert (kept.warmup_posterior["n_clusters"] > 0).all()
    xr.testing.assert_equal(kept.posterior["z"], plain.posterior["z"])


INTERPRETED = """
import numpy as np, pymc as pm, bnp_models as bnp
x = np.random.default_rng(0).normal(size=(12, 2)) + 6 * (np.arange(12) % 2)[:, None]
mixed = dict(a=x[:, 0], b=x[:, 1], n=np.arange(12) % 5, k=list("abc") * 4, f=x[:, 0] > 3)
with pm.Model() as own:
    z = bnp.CRP("z", 1, n=12, max_clusters=3)
    pm.Normal("y", pm.Normal("mu", shape=3)[z], observed=x[:, 0])
tables = [bnp.dp_mixture(mixed), bnp.sparse_crp_views(mixed)]
tables += [bnp.ibp_linear_gaussian(x), bnp.sparse_crp_product(x)]
for model in [*tables, bnp.sparse_crp_network(1.0 * (x @ x.T > 20)), own]:
    idata = bnp.sample(model, draws=4, tune=4, chains=1, sweeps=1, random_seed=1, quiet=True)
    (bnp.partition if idata.posterior["z"].ndim == 3 else bnp.features)(idata)
    assert model not in tables or np.isfinite(bnp.score(idata)).all()
print(len(bnp.DPMeans(20).fit(x).components_), len(bnp.BPMeans(20, n_init=1).fit(x).components_))
"""


def test_every_model_runs_with_the_compiler_off():
    variables = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    command = [sys.executable, "-c", INTERPRETED]
    done = subprocess.run(command, env=variables, capture_output=True, text=True)
    assert done.stdout == "2 1\n", done.stderr
