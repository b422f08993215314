"""Nothing is lost: too little memory, Ctrl-C and failed writes."""

import ctypes
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import xarray as xr
from cases import quick

import bnp_models as bnp
from bnp_models import interrupts
from bnp_models.report.files import Folder


def test_a_trace_that_cannot_fit_is_refused_with_a_remedy():
    with pytest.raises(MemoryError, match=r"GB is free. Use draws=\d+, thin=\d+"):
        bnp.sample(bnp.dp_mixture(bnp.datasets.galaxies()), draws=10**11)


def interrupt_at(count):
    def callback(trace, draw):
        if draw.chain == 0 and draw.draw_idx == count:
            os.kill(os.getpid(), signal.SIGINT)

    return callback


@pytest.mark.parametrize("cores", [1, 2])
def test_ctrl_c_keeps_the_draws_so_far(cores):
    model = bnp.dp_mixture(bnp.datasets.galaxies())
    with pytest.warns(bnp.ConvergenceWarning, match="Interrupted"):
        idata = quick(model, 10_000, 50, cores=cores, callback=interrupt_at(150))
    assert 50 <= idata.posterior.sizes["draw"] < 10_000
    assert len(bnp.partition(idata)) == 82
    with pytest.raises(KeyboardInterrupt, match="tuning"):
        quick(model, 10, 10_000, cores=cores, callback=interrupt_at(10))


def test_a_repeated_ctrl_c_is_one_request_until_the_grace_is_over(monkeypatch):
    calls = []
    monkeypatch.setattr(interrupts, "GRACE", np.inf)
    with interrupts.first_one_calls(lambda: calls.append("stop")):
        try:
            signal.raise_signal(signal.SIGINT)
            signal.raise_signal(signal.SIGINT)
        except KeyboardInterrupt:
            calls.append("raised")
        monkeypatch.setattr(interrupts, "GRACE", 0)
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)
    assert calls == ["stop"]


def test_ctrl_c_during_the_closing_checks_keeps_the_draws(monkeypatch):
    monkeypatch.setattr(
        "bnp_models.sampling.sample.closing_summary", lambda _: signal.raise_signal(signal.SIGINT)
    )
    with pytest.warns(bnp.ConvergenceWarning, match="could not be checked: it was interrupted"):
        idata = bnp.sample(bnp.dp_mixture(bnp.datasets.galaxies()), chains=1, quiet=True)
    assert idata.posterior.sizes["draw"] == 1000


@pytest.mark.thorough
@pytest.mark.parametrize(("chains", "tune"), [(1, 10), (2, 10), (2, 10**5)])
def test_ctrl_c_at_a_terminal(tmp_path, chains, tune):
    # The command says when a chain has taken 60 steps, so that nothing depends on timing.
    script = """if True:
        from bnp_models.cli import app
        from bnp_models.models.mixture.sampler import MixtureSampler
        import pathlib, signal

        def arguments(self, *given, usual=MixtureSampler._arguments):
            if self.done >= 60:
                pathlib.Path("chain").touch()
            return usual(self, *given)

        MixtureSampler._arguments = arguments
        signal.signal(signal.SIGINT, signal.default_int_handler)
        app()
    """
    arguments = f"fit --chains {chains} --tune {tune} --draws 20000".split()
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(
        [sys.executable, "-c", script, *arguments], cwd=tmp_path, start_new_session=True, **pipes
    ) as command:
        while command.poll() is None and not list(tmp_path.glob("chain*")):
            time.sleep(0.05)
        os.killpg(command.pid, signal.SIGINT)
        output = command.communicate()[0]
    assert "Traceback" not in output
    if tune > 50:
        assert (command.returncode, "no draws to keep" in output) == (130, True)
    else:
        idata = xr.load_datatree(tmp_path / "bnp-results/posterior.nc")
        assert 0 < idata.posterior.sizes["draw"] < 20000
        assert "Interrupted" in (tmp_path / "bnp-results/report.html").read_text()


def test_ctrl_c_waits_until_compiled_code_has_returned():
    class Pressing(ctypes.LibraryLoader):  # It is called from a frame of ctypes.
        def __init__(self):
            super().__init__(lambda _: signal.raise_signal(signal.SIGINT))

    returned = []

    def work():
        with interrupts.at_a_safe_point(InterruptedError):
            returned.append(Pressing().library)
            for _ in range(500):
                time.sleep(0.01)

    with pytest.raises(InterruptedError):
        work()
    assert returned


def test_a_file_is_saved_whole_or_not_at_all(tmp_path):
    def failing(path):
        path.write_text("half")
        raise OSError("The disk is full.")

    def interrupted(path):
        signal.raise_signal(signal.SIGINT)
        path.write_text("new")

    for name in "ab":
        (tmp_path / name).write_text("earlier")
    folder = Folder(tmp_path, True, ("a", "b"))
    with pytest.raises(OSError, match="full"):
        folder.save("a", failing)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"] * 2
    with pytest.raises(KeyboardInterrupt):
        folder.save("a", interrupted)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["new"]


def test_two_runs_at_once_do_not_share_a_folder(tmp_path):
    second = Folder(tmp_path / "out", False, ("a",))
    (tmp_path / "out-2").write_text("a file")

    def overtaken(path):
        (tmp_path / "out/a").write_text("first")
        path.write_text("second")

    with pytest.warns(UserWarning, match="Another run"):
        second.save("a", overtaken)
    texts = [(tmp_path / to).read_text() for to in ("out/a", "out-2", "out-3/a")]
    assert texts == ["first", "a file", "second"]
