"""The compiled sweep of a hand-written model: its two ways to the density, and its directions."""

import arviz_stats
import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from cases import quick
from pytensor.compile.ops import wrap_py
from reference.compare import assert_mean

import bnp_models as bnp

Y = np.array([-2.1, -1.7, 0.2, 1.9, 2.4])


def simple(link=lambda mean: mean):
    with pm.Model() as model:
        z = bnp.CRP("z", 1.0, n=5, max_clusters=5)[pm.Data("group", np.arange(5, dtype="int16"))]
        mean = pm.Normal("mu", 0, 2, shape=5)[z] * pm.Data("unit", np.float32(1))
        pm.Normal("y", link(mean), pm.HalfNormal("sigma"), observed=pm.Data("values", Y))
    return model


def test_python_and_numba_make_the_same_moves():
    fast, slow = (quick(simple(), 20, 0, 1, backend=each) for each in ("numba", "FAST_COMPILE"))
    np.testing.assert_array_equal(fast.posterior["z"], slow.posterior["z"])
    np.testing.assert_allclose(fast.posterior["mu"], slow.posterior["mu"], atol=1e-3)
    assert len(np.unique(fast.posterior["z"][0], axis=0)) > 10


@pytest.mark.thorough
@pytest.mark.filterwarnings("ignore:Numba will use object mode")
@pytest.mark.parametrize("backend", ["numba", "FAST_COMPILE"])
def test_an_error_in_a_python_operation_reaches_the_user(backend):
    @wrap_py([pt.dvector], [pt.dvector])
    def fragile(mean):
        if armed:
            raise ZeroDivisionError("The user's own.")
        return mean.copy()

    armed, model = [], simple(fragile)
    with pytest.raises(ZeroDivisionError, match="The user's own"):
        quick(model, 5, 0, 1, backend=backend, callback=lambda trace, draw: armed.append(True))


@pytest.mark.thorough
@pytest.mark.parametrize("own_slope", [False, True])
def test_a_predictor_far_from_zero_mixes_and_matches_the_normal_posterior(own_slope):
    rng = np.random.default_rng(0)
    year, truth = rng.uniform(1990, 2020, 80), np.arange(80) % 2
    y = 40 * truth + 0.3 * (year - 2000) + rng.normal(size=80)
    with pm.Model() as model:
        z = bnp.CRP("z", 1e-3, n=80, max_clusters=6)
        slope = pm.Normal("slope", 0, 1, shape=6)[z] if own_slope else pm.Normal("slope", 0, 1)
        pm.Normal("y", pm.Normal("level", 0, 2000, shape=6)[z] + slope * year, 1, observed=y)
        pm.Deterministic("first", (slope * np.ones(80))[0])
    idata = quick(model, 900, 300, 1)
    rows = truth == 0 if own_slope else slice(None)
    design = np.column_stack([year, truth == 0, truth == 1])[rows]
    exact = np.linalg.solve(
        design.T @ design + np.diag([1, 2000**-2, 2000**-2]), design.T @ y[rows]
    )
    longer = bnp.resume(idata, 900, model=model, random_seed=1, quiet=True, cores=1)
    for draws in np.split(longer.posterior["first"].values, 2, axis=1):
        assert arviz_stats.ess(draws) > 200  # Moving one number at a time gives under 10.
        assert_mean(draws[0], exact[0], 0.002)
