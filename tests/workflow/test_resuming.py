import numpy as np
import pymc as pm
import pytest
import xarray as xr
from cases import CASES, GAPS, exact_joint, quick
from reference import features
from reference.compare import assert_frequencies, normalise
from reference.partitions import canonical

import bnp_models as bnp

pytestmark = pytest.mark.thorough

QUIET = {"cores": 1, "quiet": True, "compute_convergence_checks": False, "random_seed": 1}
BIRDS = bnp.datasets.penguins()[::9]
NUMBERS = bnp.datasets.make_factors(30, (2,), random_seed=1)[0]
MODELS = {
    "mixture": lambda: bnp.dp_mixture(BIRDS, discount=0.1, name="birds"),
    "views": lambda: bnp.sparse_crp_views(BIRDS, M=50),
    "ibp": lambda: bnp.ibp_linear_gaussian(NUMBERS, K=6, standardize=True),
    "product": lambda: bnp.sparse_crp_product(NUMBERS, noise_sd=0.5),
    "network": lambda: bnp.sparse_crp_network(bnp.datasets.make_network(12, random_seed=1)[0]),
}


@pytest.mark.filterwarnings("ignore::bnp_models.DataWarning")
@pytest.mark.parametrize("name", MODELS)
def test_a_saved_result_continues_as_its_own_model_would(name, tmp_path):
    model = MODELS[name]()
    first = quick(model, 10, 500, thin=2)
    first.to_netcdf(tmp_path / "first.nc")
    longer = bnp.resume(xr.load_datatree(tmp_path / "first.nc"), 15, **QUIET)
    xr.testing.assert_equal(longer["posterior"].isel(draw=slice(10)), first["posterior"])
    assert longer["sample_stats"].sizes["draw"] == 25
    for key, draws in bnp.resume(first, 15, model=model, **QUIET)["posterior"].data_vars.items():
        np.testing.assert_allclose(longer["posterior"][key], draws, rtol=1e-6)
    longer.to_netcdf(tmp_path / "longer.nc")
    assert len(bnp.summary(xr.load_datatree(tmp_path / "longer.nc"))) > 3


def one_draw_at_a_time(model, read):
    """Restart the step before every draw, as `resume` does once."""
    step, point, rng = (
        bnp.Gibbs(model=model, sweeps=1),
        model.initial_point(),
        np.random.default_rng(1),
    )
    for _ in range(8000):
        step.setup_chain(rng.spawn(1)[0], 0, 2)
        point, step.resuming = step.step(point)[0], True
        yield read(point["z"])


def test_a_restart_leaves_the_posterior_invariant_with_missing_cells():
    case = CASES["full, missing cells"]
    model = bnp.dp_mixture(case.x, concentration=1.3, discount=0.25, base=case.base)
    exact = normalise(exact_joint("full, missing cells", 1.3, 0.25))
    assert_frequencies(list(one_draw_at_a_time(model, canonical)), exact)
    model = bnp.ibp_linear_gaussian(3 * GAPS, K=2, gamma=1, noise_sd=0.9, effect_sd=2)
    exact = normalise(features.joint(3 * GAPS, features.prior(4, 1, 1, 2, False, 2), False, 0.9, 2))
    states = list(one_draw_at_a_time(model, lambda z: features.state_of(z, False)))
    assert_frequencies(states, exact, 0.02)


def test_a_users_prior_needs_the_model_and_keeps_its_step_size():
    model = bnp.dp_mixture(GAPS, concentration=pm.Gamma.dist(2, 1), base=CASES["diagonal"].base)
    first = quick(model, 100, 200)
    with pytest.raises(ValueError, match="your prior on 'concentration'"):
        bnp.resume(first)
    longer = bnp.resume(first, 100, model=model, **QUIET)
    used = first["sample_stats"]["step_size_bar"].values[:, -1].min()
    assert longer["sample_stats"]["step_size"].values[:, 100:] == pytest.approx(used)
    assert longer["sample_stats"]["acceptance_rate"][:, 100:].mean() > 0.6


def test_another_model_is_refused():
    first = quick(bnp.dp_mixture(GAPS, concentration=1), 5, 5)
    with pytest.raises(ValueError, match="data for 'y'"):
        bnp.resume(first, model=bnp.dp_mixture(GAPS + 1, concentration=1))
    with pytest.raises(ValueError, match="settings"):
        bnp.resume(first, model=bnp.dp_mixture(GAPS, concentration=2))
    with pytest.raises(TypeError, match="tune"):
        bnp.resume(first, tune=10)


def test_changed_constants_are_refused():
    with pm.Model() as model:
        bnp.dp_mixture(GAPS, concentration=pm.Data("c", 1.0))
        first = quick(model, 5, 5)
        pm.set_data({"c": 2.0})
    with pytest.raises(ValueError, match="data for 'c'"):
        bnp.resume(first, model=model)
