"""How many cores a run takes on each platform, and how its workers start."""

import multiprocessing
import os
import subprocess
import sys
import types

import numpy as np
import pytest
import xarray as xr
from cases import quick
from running.runs import galaxies
from typer.testing import CliRunner

import bnp_models as bnp
from bnp_models._pymc.workers import choose_cores
from bnp_models.cli import app

pytestmark = pytest.mark.thorough

LARGE = np.random.default_rng(0).normal(size=(10_000, 2))


@pytest.fixture
def _three_cores(monkeypatch):
    monkeypatch.delattr(os, "sched_getaffinity", raising=False)
    monkeypatch.setattr(os, "cpu_count", lambda: 3)


@pytest.mark.usefixtures("_three_cores")
@pytest.mark.parametrize(
    ("platform", "default", "context", "small"),
    [
        ("linux", "fork", None, 3),
        ("linux", "forkserver", None, 1),  # Python 3.14.
        ("linux", "fork", "spawn", 1),
        ("linux", "fork", multiprocessing.get_context("spawn"), 1),
        ("darwin", "spawn", None, 1),
        ("darwin", "spawn", "fork", 3),
        ("win32", "spawn", None, 1),
    ],
)
def test_the_default_cores(monkeypatch, platform, default, context, small):
    models = galaxies(), bnp.dp_mixture(LARGE)
    monkeypatch.setattr(
        "bnp_models._pymc.workers.sys", types.SimpleNamespace(**vars(sys) | {"platform": platform})
    )
    monkeypatch.setattr(multiprocessing, "get_start_method", lambda allow_none: None)
    monkeypatch.setattr(multiprocessing, "get_all_start_methods", lambda: [default])
    assert [choose_cores(model, 4, None, context) for model in models] == [small, 3]
    assert choose_cores(models[1], 2, None, context) == 2
    monkeypatch.setattr(multiprocessing, "current_process", lambda: types.SimpleNamespace(daemon=1))
    assert choose_cores(models[1], 4, None, context) == 1


UNGUARDED = """
import logging, pymc as pm, bnp_models as bnp
log = logging.getLogger(__name__)
print("started", flush=True)

def density(value):
    return -value**2

with pm.Model():
    pm.CustomDist("x", logp=density)
    step = pm.Metropolis(compile_kwargs={"mode": "FAST_COMPILE"})
    options = dict(chains=2, cores=2, mp_ctx="spawn", backend="FAST_COMPILE", quiet=True)
    idata = bnp.sample(draws=3, tune=0, step=step, compute_convergence_checks=False, **options)
print(idata.posterior["x"].shape)
"""


def test_spawned_workers_do_not_run_the_script_again(tmp_path):
    (script := tmp_path / "fit.py").write_text(UNGUARDED)
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=300)
    assert done.stdout == "started\n(2, 3)\n", done.stderr


def test_several_cores_inside_a_pool_give_the_same_draws_on_one(monkeypatch):
    alone = quick(galaxies(), 3, 3)
    monkeypatch.setitem(multiprocessing.current_process()._config, "daemon", True)
    xr.testing.assert_equal(quick(galaxies(), 3, 3, cores=2).posterior["z"], alone.posterior["z"])


def test_a_large_table_is_sampled_with_the_default_cores_on_a_mac(monkeypatch):
    monkeypatch.setattr(
        "bnp_models._pymc.workers.sys", types.SimpleNamespace(**vars(sys) | {"platform": "darwin"})
    )
    assert quick(bnp.dp_mixture(LARGE), 2, 2, cores=None).posterior.sizes["chain"] == 2


@pytest.mark.parametrize("model", ["dp-mixture", "dp-means"])
def test_the_command_takes_cores(monkeypatch, tmp_path, model):
    def refuse(*_, **options):
        raise ValueError(f"cores: {options.get('cores') or options['n_threads']}")

    monkeypatch.setattr(bnp, "sample" if model == "dp-mixture" else "DPMeans", refuse)
    done = CliRunner().invoke(
        app, ["fit", "--model", model, "--cores", "7", "--out", str(tmp_path)]
    )
    assert "cores: 7" in done.output
