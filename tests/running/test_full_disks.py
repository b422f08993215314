"""The command, when its files cannot be written."""

import errno
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
import xarray as xr
from running.runs import PIPES, POSIX
from typer.testing import CliRunner

from bnp_models.cli import app

pytestmark = pytest.mark.thorough


@POSIX
def test_a_write_that_fails_is_explained(tmp_path):
    limit = "import resource as r; r.setrlimit(r.RLIMIT_FSIZE, (100_000, 100_000))"
    program = f"{limit}; from bnp_models.cli import app; app()"
    arguments = [sys.executable, "-c", program, "fit", "--cores=1", "--tune=100"]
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
