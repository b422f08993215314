"""Labels are stored compactly, and arithmetic on them is that of int64."""

import numpy as np
import pymc as pm
import pymc.dims as pmd
import pytensor.tensor as pt
import pytest
from cases import quick
from pytensor.conditional.op import ifelse

import bnp_models as bnp

TABLE = np.random.default_rng(0).normal(size=(300, 2))
EXPRESSIONS = {
    "multiple": lambda xp, z: z * 64,
    "cell": lambda xp, z: z[::-1] * 100 + z * 100,
    "power": lambda xp, z: (z + 1) ** 8,
    "overlap": lambda xp, z: xp.dot(z.T, z),
    "running": lambda xp, z: xp.cumsum(z, 0),
    "stacked": lambda xp, z: xp.stack([z, z]) * 127,
    "picked": lambda xp, z: z[np.array([1, 1, 0])] * 127 * 2,
    "precise": lambda xp, z: xp.exp(z) + z / 3,
}


def hand_written(prior):
    with pm.Model() as model:
        prior("z")
    return model


MODELS = {
    "crp": lambda: hand_written(lambda z: bnp.CRP(z, 5.0, n=300, max_clusters=100)),
    "batch": lambda: hand_written(lambda z: bnp.CRP(z, 5.0, shape=(3, 100))),
    "ibp": lambda: hand_written(lambda z: bnp.IBP(z, 3.0, n=300)),
    "product": lambda: hand_written(lambda z: bnp.SparseCRPProduct(z, 2.0, 0.2, n=100)),
    "mixture": lambda: bnp.dp_mixture(TABLE, concentration=5),
    "copy of a factory": lambda: bnp.ibp_linear_gaussian(TABLE, gamma=2, max_features=60).copy(),
    "view": lambda: bnp.sparse_crp_views(TABLE, gamma=3),
}


@pytest.mark.parametrize("name", MODELS)
def test_arithmetic_never_wraps(name):
    z = MODELS[name]()["view" if name == "view" else "z"]
    expressions = [f(pt, z) for f in EXPRESSIONS.values()]
    drawn, *found = pm.draw([z, *expressions], random_seed=1, mode="FAST_COMPILE")
    assert drawn.dtype == np.int8
    for f, value in zip(EXPRESSIONS.values(), found, strict=True):
        np.testing.assert_allclose(value, f(np, drawn.astype(np.int64)), rtol=1e-13)


@pytest.mark.parametrize("route", ["dims", "deterministic", "named deterministic", "ifelse"])
def test_nor_does_it_after_an_operation_that_takes_labels_as_they_are(route):
    with pm.Model(coords={"row": range(40)}):
        z = bnp.CRP("z", 5.0, n=40, max_clusters=100)
        same = {
            "dims": lambda: pmd.as_xtensor(z, dims=("row",)),
            "deterministic": lambda: pm.Deterministic("same", z),
            "named deterministic": lambda: pmd.Deterministic("same", z, dims=("row",)),
            "ifelse": lambda: ifelse(z[0] >= 0, z, z),
        }[route]()
    cube = pt.as_tensor(same * same * same, allow_xtensor_conversion=True)
    drawn, found = pm.draw([z, cube], random_seed=1, mode="FAST_COMPILE")
    np.testing.assert_array_equal(found, drawn.astype(int) ** 3)


def test_compiled_draws_and_densities_are_wide_and_a_plain_trace_is_compact():
    with pm.Model():
        z = bnp.CRP("z", 5.0, n=4, max_clusters=100)
        code = pm.Deterministic("code", z[np.arange(4)] * 64)
        pm.Normal("y", code, 1000, observed=np.full(4, 6000))
        options = {"chains": 1, "quiet": True, "compute_convergence_checks": False}
        posterior = pm.sample(50, tune=50, random_seed=1, **options).posterior
    drawn, wide = pm.draw([z, code], random_seed=1)
    np.testing.assert_array_equal(wide, drawn.astype(int) * 64)
    assert posterior["z"].dtype == np.int8
    np.testing.assert_array_equal(posterior["code"], posterior["z"].astype(int) * 64)
    assert posterior["z"].mean() > 70  # Wrapped codes would all be as far from the data.


def test_bincount_which_copies_the_small_type_is_caught():
    def model(n, widen=lambda z: z):
        with hand_written(lambda z: bnp.CRP(z, 1e-3, n=n, max_clusters=5)) as made:
            pm.Deterministic("sizes", pt.bincount(widen(made["z"]), minlength=5))
        return made

    with pytest.raises(ValueError, match=r"wraps round above 127.*z.astype\('int64'\)"):
        bnp.Gibbs(model=model(200))
    with pytest.warns(UserWarning, match="wraps round"):
        bnp.Gibbs(model=model(100))
    idata = quick(model(200, lambda z: z.astype("int64")), 2, 0, 1, backend="FAST_COMPILE")
    assert idata.posterior["sizes"].max() == 200
