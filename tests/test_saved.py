"""Results that earlier releases saved. Never make these files again."""

import json
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from released import BY_HAND, answers

import bnp_models as bnp
from bnp_models.results.component import components, in_current_format
from bnp_models.sampling.rebuild import rebuild

SAVED = Path(__file__).with_name("saved")
ANSWERS = json.loads((SAVED / "v2-answers.json").read_text("utf-8"))
pytestmark = pytest.mark.filterwarnings(
    "ignore:Far from all other values", "ignore::bnp_models.CapWarning"
)


@pytest.mark.parametrize("file", ANSWERS)
def test_a_saved_result_gives_the_answers_that_it_gave(file):
    found = answers(file[3:], xr.load_datatree(SAVED / f"{file}.nc"))
    assert found.keys() == ANSWERS[file].keys()
    for key, then in ANSWERS[file].items():
        np.testing.assert_allclose(found[key].ravel(), then, rtol=1e-4, atol=1e-6, err_msg=key)


@pytest.mark.parametrize("path", sorted(SAVED.glob("v1-*.nc")), ids=lambda path: path.stem)
def test_the_first_releases_own_checksum_holds(path):
    idata = xr.load_datatree(path)
    found = bnp.link_probabilities(idata) if "network" in path.name else bnp.score(idata)
    assert float(found.sum()) == pytest.approx(idata.attrs["checksum"], rel=1e-4)


@pytest.mark.thorough
@pytest.mark.parametrize("file", ANSWERS)
def test_a_saved_result_resumes(file):
    model = BY_HAND[file[3:]]() if file[3:] in BY_HAND else None
    options = {"quiet": True, "cores": 1, "compute_convergence_checks": False}
    idata = xr.load_datatree(SAVED / f"{file}.nc")
    longer = bnp.resume(idata, 2, model=model, **options)
    assert longer.posterior.sizes["draw"] == 12
    xr.testing.assert_identical(idata, xr.load_datatree(SAVED / f"{file}.nc"))
    again = answers(file[3:], longer.isel(draw=slice(10)))
    for key in again.keys() - {"summary"}:  # Its rows follow the variables' names.
        np.testing.assert_allclose(again[key].ravel(), ANSWERS[file][key], rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize(("file", "prefix"), [("mixed", ""), ("wide", "m::")])
def test_format_2s_names_become_those_of_todays_model(file, prefix):
    idata = xr.load_datatree(SAVED / f"v2-{file}.nc")
    old, new = idata.posterior, in_current_format(idata).posterior
    model = rebuild(components(idata))
    assert {name: each.dims[2:] for name, each in new.data_vars.items()} == {
        each.name: model.named_vars_to_dims[each.name] for each in model.unobserved_RVs
    }
    moved = [name for name in old.data_vars if "own_" in name]
    assert moved
    for name in moved:
        np.testing.assert_array_equal(new[name.replace("own_", "")], old[name])
    if file == "mixed":
        variances = np.einsum("...ii->...i", old["cluster_covariance"])
        np.testing.assert_array_equal(new["cluster_variance"], variances)
    shared = bnp.summary(in_current_format(idata)).filter(like=f"{prefix}real_covariance", axis=0)
    np.testing.assert_array_equal(shared, bnp.summary(idata).filter(like="real_scale", axis=0))


def test_a_newer_format_is_refused():
    idata = xr.load_datatree(SAVED / "v1-mixture.nc")
    idata["constant_data"]["bnp_format"].values[:] = 99
    with pytest.raises(ValueError, match="format version 99"):
        bnp.summary(idata)
