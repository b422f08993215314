"""A run on any platform, with any of PyMC's options, however it ends."""

import contextlib
import errno
import multiprocessing
import os
import signal
import subprocess
import sys
import tempfile
import time
import types
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pymc as pm
import pytensor
import pytest
import xarray as xr
import zarr
from cases import quick
from pymc.backends import ZarrTrace
from typer.testing import CliRunner

import bnp_models as bnp
from bnp_models._pymc.workers import choose_cores
from bnp_models.cli import app
from bnp_models.results.statistics import statistics
from bnp_models.sampling import recording

pytestmark = pytest.mark.thorough

POSIX = pytest.mark.skipif(os.name != "posix", reason="It needs signals and limits.")
LARGE = np.random.default_rng(0).normal(size=(10_000, 2))


def galaxies(**options):
    return bnp.dp_mixture(bnp.datasets.galaxies(), **options)


def regression(**options):
    with pm.Model() as model:
        z = bnp.CRP("z", 1.0, n=3, max_clusters=3)
        pm.Normal(
            "y", pm.Normal("mu", shape=3)[z] + pm.Normal("b", **options).sum(), observed=[0, 1, 2]
        )
    return model


# Platforms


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


# Options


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


# Zarr


def stop_at(count, action):
    def callback(trace, draw):
        if draw.chain == 0 and draw.draw_idx == count:
            action()

    return callback


def press():
    raise KeyboardInterrupt


@pytest.mark.filterwarnings("ignore::zarr.errors.ZarrUserWarning", "ignore:The data type")
class TestZarr:
    def trace(self, folder):
        return ZarrTrace(str(folder / "draws.zarr"), draws_per_chunk=10)

    def test_a_cap_warns_and_the_result_resumes(self, tmp_path):
        with pytest.warns(bnp.CapWarning, match="max_clusters=2"):
            idata = quick(galaxies(max_clusters=2), 10, 10, 1, trace=self.trace(tmp_path))
        with pytest.warns(bnp.CapWarning):
            longer = bnp.resume(idata, 5, quiet=True, compute_convergence_checks=False)
        assert longer.posterior.sizes["draw"] == longer.sample_stats["cap_reached"].size == 15

    def test_ctrl_c_returns_no_filler(self, tmp_path):
        options = {"trace": self.trace(tmp_path), "callback": stop_at(45, press)}
        with pytest.warns(bnp.ConvergenceWarning, match="Interrupted. Kept 30 draws"):
            idata = quick(galaxies(), 100, 10, 1, **options)
        whole = quick(galaxies(), 100, 10, 1)
        np.testing.assert_array_equal(idata.posterior["z"], whole.posterior["z"][:, :30])
        with pytest.raises(ValueError, match=r"never written.*draw=slice\(30\)"):
            bnp.partition(xr.open_datatree(tmp_path / "draws.zarr", engine="zarr"))

    def test_ctrl_c_while_tuning_returns_nothing(self, tmp_path):
        options = {"trace": self.trace(tmp_path), "callback": stop_at(15, press)}
        with pytest.raises(KeyboardInterrupt, match="no draws"):
            quick(galaxies(), 10, 20, 1, **options)

    @POSIX
    def test_ctrl_c_during_the_closing_rewrite_loses_nothing(self, monkeypatch, tmp_path):
        def create_array(group, name, usual=zarr.Group.create_array, **options):
            if (group.path, name) == ("warmup_posterior", "z"):
                signal.raise_signal(signal.SIGINT)
            return usual(group, name, **options)

        monkeypatch.setattr(zarr.Group, "create_array", create_array)
        idata = quick(galaxies(), 10, 10, cores=2, trace=self.trace(tmp_path))
        stored = xr.open_datatree(tmp_path / "draws.zarr", engine="zarr")
        for each in idata, stored:
            np.testing.assert_array_equal(each.posterior.z, quick(galaxies(), 10, 10).posterior.z)

    @pytest.mark.parametrize("sample", [bnp.sample, pm.sample])
    def test_dates_and_names_that_windows_forbids(self, tmp_path, sample):
        frame = bnp.datasets.faithful()[:20].set_axis(pd.date_range("2024", periods=20))
        options = {"draws": 10, "tune": 0, "chains": 1, "random_seed": 1, "quiet": True}
        with bnp.dp_mixture(frame, name="m"):
            idata = sample(trace=self.trace(tmp_path), compute_convergence_checks=False, **options)
        assert not [path for path in tmp_path.rglob("*") if set(path.name) & set(':<>"|?*')]
        assert idata.posterior["m::z"].get_index("m_row").equals(frame.index)
        stored = xr.open_datatree(tmp_path / "draws.zarr", engine="zarr")
        xr.testing.assert_equal(bnp.partition(stored), bnp.partition(idata))
        assert set(statistics(stored)) >= set(statistics(idata))
        assert "m::z::split_merge_acceptance_rate" in statistics(stored)


# Signals and full disks


def assert_chains_of(stopped, whole):
    """Chains that lag are dropped and PyMC numbers the rest anew, so find each by its draws."""
    kept, run = ([d.sel(chain=c, drop=True) for c in d["chain"].values] for d in (stopped, whole))
    matches = np.array([[ours.equals(theirs) for theirs in run] for ours in kept])
    assert (matches.sum(axis=1) == 1).all()
    assert (np.diff(matches.argmax(axis=1)) > 0).all()
    np.testing.assert_array_equal(stopped["chain"], range(len(kept)))


@POSIX
@pytest.mark.parametrize("cores", [1, 2])
def test_sigterm_keeps_the_draws_so_far(cores):
    terminate = stop_at(150, lambda: os.kill(os.getpid(), signal.SIGTERM))
    with pytest.warns(bnp.ConvergenceWarning, match="Interrupted"):
        idata = quick(galaxies(), 10_000, 50, cores=cores, callback=terminate)
    assert 50 <= idata.posterior.sizes["draw"] < 10_000
    assert signal.getsignal(signal.SIGTERM) is signal.SIG_DFL
    assert not multiprocessing.active_children()


@POSIX
def test_a_killed_worker_loses_no_draw():
    kill = stop_at(150, lambda: [worker.kill() for worker in multiprocessing.active_children()])
    with pytest.warns(bnp.ConvergenceWarning, match="worker process was killed. Kept"):
        idata = quick(galaxies(), 10_000, 50, cores=2, callback=kill)
    whole = quick(galaxies(), idata.posterior.sizes["draw"], 50)
    assert_chains_of(idata.posterior["z"], whole.posterior["z"])
    with pytest.raises(ChildProcessError, match="out of memory"):
        quick(galaxies(), 10, 10_000, cores=2, callback=kill)


@POSIX
@pytest.mark.parametrize(
    ("how", "cores", "lag"),
    [
        ("kill", 2, False),
        ("kill", 2, True),
        ("stop", 2, False),
        ("stop", 2, True),
        ("stop", 1, False),
    ],
)
def test_a_stopped_run_keeps_the_variables_that_are_gathered_apart(monkeypatch, how, cores, lag):
    def tell_the_first_chain(number):
        for worker in multiprocessing.active_children():
            if worker.name == "worker_chain_0":
                os.kill(worker.pid, number)

    def end():
        if how == "stop":
            return os.kill(os.getpid(), signal.SIGTERM)
        for worker in multiprocessing.active_children():
            worker.kill()

    def watch(self, trace, draw, usual=recording.Watcher.__call__):
        usual(self, trace, draw)
        if lag and (draw.chain, draw.draw_idx) == (1, 0):
            tell_the_first_chain(signal.SIGSTOP)
        if (draw.chain, draw.draw_idx) == (1, 120):
            tell_the_first_chain(signal.SIGCONT)
            end()

    with monkeypatch.context() as patch:
        patch.setattr(recording, "LARGE", 50)  # A user's callback would turn that gathering off.
        patch.setattr(recording.Watcher, "__call__", watch)
        with pytest.warns(bnp.ConvergenceWarning, match="Kept"):
            stopped = quick(galaxies(), 400, 50, chains=3, cores=cores).posterior.to_dataset()
    whole = quick(galaxies(), stopped.sizes["draw"], 50, chains=3).posterior.to_dataset()
    assert_chains_of(stopped, whole)


# It says when a chain has taken 50 steps, so that nothing depends on timing.
COMMAND = """
from bnp_models.cli import app
from bnp_models.sampling.recording import Watcher
import pathlib

def watch(self, trace, draw, usual=Watcher.__call__):
    if draw.draw_idx == 50:
        pathlib.Path("drawing").touch()
    usual(self, trace, draw)

Watcher.__call__ = watch
app()
"""
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}


@POSIX
@pytest.mark.parametrize("how", ["parent", "group", "kill"])
def test_a_scheduler_ends_the_command(tmp_path, how):
    arguments = [sys.executable, "-c", COMMAND, "fit", "--tune=10", "--draws=20000", "--cores=2"]
    with subprocess.Popen(arguments, cwd=tmp_path, start_new_session=True, **PIPES) as command:
        while command.poll() is None and not (tmp_path / "drawing").exists():
            time.sleep(0.05)
        workers = psutil.Process(command.pid).children()
        send = os.killpg if how == "group" else os.kill
        send(command.pid, signal.SIGKILL if how == "kill" else signal.SIGTERM)
        try:
            output = command.communicate(timeout=60)[0]  # It waits for the workers too.
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(command.pid, signal.SIGKILL)
    assert len(workers) == 4
    if how != "kill":
        assert (command.returncode, "Traceback" in output) == (143, False), output
        idata = xr.load_datatree(tmp_path / "bnp-results/posterior.nc")
        assert 0 < idata.posterior.sizes["draw"] < 20000


@POSIX
def test_a_write_that_fails_is_explained(tmp_path):
    limit = "import resource as r; r.setrlimit(r.RLIMIT_FSIZE, (100_000, 100_000))"
    arguments = [sys.executable, "-c", limit + COMMAND, "fit", "--cores=1", "--tune=100"]
    done = subprocess.run(arguments, cwd=tmp_path, **PIPES)
    assert (done.returncode, "Traceback" in done.stdout) == (1, False), done.stdout
    assert "Cannot write posterior.nc to bnp-results: File too large" in done.stdout
    assert not list((tmp_path / "bnp-results").iterdir())


def test_a_full_disk_sends_the_files_to_another(monkeypatch, tmp_path):
    def write_bytes(path, data, usual=Path.write_bytes):
        if path.parent.name == "full":
            usual(path, data[:10])
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return usual(path, data)

    monkeypatch.setattr(Path, "write_bytes", write_bytes)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    arguments = ["fit", "--draws=20", "--tune=20", "--cores=1", "--out", str(tmp_path / "full")]
    done = CliRunner().invoke(app, arguments)
    (spare,) = tmp_path.glob("bnp-results-*")
    assert (done.exit_code, "No space left" in done.output, str(spare) in done.output) == (
        1,
        True,
        True,
    )
    assert xr.load_datatree(spare / "posterior.nc").posterior.sizes["draw"] == 20
    assert (spare / "report.html").exists()
    assert not list((tmp_path / "full").iterdir())
