"""A run that is terminated, or whose workers are killed."""

import contextlib
import multiprocessing
import os
import signal
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest
import xarray as xr
from cases import quick
from running.runs import PIPES, POSIX, galaxies, stop_at

import bnp_models as bnp
from bnp_models.sampling import recording, running

pytestmark = pytest.mark.thorough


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
        patch.setattr(running, "suits_threads", lambda *_: False)
        patch.setattr(recording.Watcher, "__call__", watch)
        with pytest.warns(bnp.ConvergenceWarning, match="Kept"):
            stopped = quick(galaxies(), 400, 50, chains=3, cores=cores).posterior.to_dataset()
    whole = quick(galaxies(), stopped.sizes["draw"], 50, chains=3).posterior.to_dataset()
    assert_chains_of(stopped, whole)


# It says when a chain has taken 50 steps, so that nothing depends on timing.
COMMAND = """
from bnp_models.cli import app
from bnp_models.models.mixture.sampler import MixtureSampler
from bnp_models.sampling import running
from bnp_models.sampling.recording import Watcher
import os, pathlib

def watch(self, trace, draw, usual=Watcher.__call__):
    if draw.draw_idx == 50:
        pathlib.Path("drawing").touch()
    usual(self, trace, draw)

def many(self, *given, usual=MixtureSampler.many):
    if self.done >= 50:
        pathlib.Path("drawing").touch()
    return usual(self, *given)

if os.environ["RUN_IN"] == "threads":
    MixtureSampler.many = many
else:
    Watcher.__call__, running.suits_threads = watch, lambda *_: False
app()
"""


@POSIX
@pytest.mark.parametrize("how", ["parent", "group", "kill", "threads"])
def test_a_scheduler_ends_the_command(tmp_path, monkeypatch, how):
    monkeypatch.setenv("RUN_IN", how)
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
    assert len(workers) == (0 if how == "threads" else 4)
    if how != "kill":
        assert (command.returncode, "Traceback" in output) == (143, False), output
        idata = xr.load_datatree(tmp_path / "bnp-results/posterior.nc")
        assert 0 < idata.posterior.sizes["draw"] < 20000
