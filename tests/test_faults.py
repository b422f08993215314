"""Nothing is lost: too little memory, Ctrl-C, and results from earlier releases."""

import os
import signal
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from cases import quick

import bnp_models as bnp

SAVED = Path(__file__).with_name("saved")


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


@pytest.mark.parametrize("name", ["mixture", "ibp", "product", "views", "network"])
def test_a_result_of_format_version_1_opens_whole(name):
    idata = xr.load_datatree(SAVED / f"v1-{name}.nc")
    assert np.isfinite(bnp.summary(idata)["mean"]).all()
    labels = bnp.partition(idata) if name == "mixture" else bnp.features(idata)
    assert len(labels) == 30
    found = bnp.link_probabilities(idata) if name == "network" else bnp.score(idata)
    assert float(found.sum()) == pytest.approx(idata.attrs["checksum"], rel=1e-4)
    options = {"quiet": True, "cores": 1, "compute_convergence_checks": False}
    assert bnp.resume(idata, 2, **options).posterior.sizes["draw"] == 12


def test_a_newer_format_is_refused():
    idata = xr.load_datatree(SAVED / "v1-mixture.nc")
    idata["constant_data"]["bnp_format"].values[:] = 2
    with pytest.raises(ValueError, match="format version 2"):
        bnp.summary(idata)
