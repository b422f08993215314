import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from cases import quick

import bnp_models as bnp

X = pd.DataFrame(np.random.default_rng(0).normal(size=(6, 2)))
HASHES = pd.Index(pd.util.hash_array(np.arange(6)))
OLD = pd.date_range("1659", periods=6, freq="MS", unit="s")
RECENT = pd.date_range("2024", periods=6)
LABELS = {  # What goes in, and what comes out.
    "hashes": (HASHES, HASHES),
    "nullable": (HASHES.astype("UInt64"), HASHES),
    "categories": (pd.CategoricalIndex(range(6)), pd.RangeIndex(6)),
    "recent": (RECENT, RECENT),
    "durations": (RECENT - RECENT[0], RECENT - RECENT[0]),
    "old": (OLD, OLD.astype(str)),
    "zoned": (RECENT.tz_localize("UTC"), RECENT.tz_localize("UTC").astype(str)),
}
QUIET = {"cores": 1, "quiet": True, "compute_convergence_checks": False}


def reopened(idata, folder):
    idata.to_netcdf(folder / "fit.nc")
    return xr.load_datatree(folder / "fit.nc")


@pytest.mark.parametrize("name", LABELS)
def test_labels_come_back_from_a_saved_result_and_resume(name, tmp_path):
    given, expected = LABELS[name]
    model = bnp.dp_mixture(X.set_axis(given))
    idata = reopened(pm.sample(2, tune=0, chains=1, model=model, **QUIET), tmp_path)
    longer = bnp.resume(idata, 2, model=model, **QUIET)
    for result in idata, longer:
        assert list(bnp.partition(result).get_index("row")) == list(expected)


@pytest.mark.parametrize("name", ["hashes", "old"])
def test_so_do_those_of_a_hand_written_model(name, tmp_path):
    given, expected = LABELS[name]
    with pm.Model(coords={"patient": given}) as model:
        bnp.CRP("z", 1.0, dims="patient")
    longer = bnp.resume(reopened(quick(model, 2, 0), tmp_path), 2, model=model, **QUIET)
    assert list(bnp.partition(longer).get_index("patient")) == list(expected)
    assert model.coords["patient"] == tuple(given)
