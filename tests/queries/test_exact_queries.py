"""Queries against enumeration. A predictive density is a ratio of two evidences."""

import collections
import functools
import math

import numpy as np
import pytest
from cases import CASES, MIXED, MIXED_BASES, MIXED_MARGINALS, MIXED_TYPES, NAN, X3, X4, quick
from reference import features, mixtures, views
from reference.compare import assert_mean
from reference.partitions import blocks
from scipy import stats

import bnp_models as bnp
from bnp_models.results.queries.averaging import predictive_of

C, D = 1.3, 0.25


def batches(idata):
    parts = np.split(np.arange(idata.posterior.sizes["draw"]), 60)
    return [idata.isel(draw=part) for part in parts]


def assert_scores(idata, x, new, evidence, precision=0.03):
    """Check new rows, and each row of `x` given the others. Both estimates are then unbiased."""
    parts, total = batches(idata), evidence(x)
    if len(new):
        exact = [evidence(np.vstack([x, row])) / total for row in new]
        assert_mean([np.exp(bnp.score(part, new).values) / exact for part in parts], 1, precision)
    rows = np.arange(len(x))[:, None]
    exact = [total / evidence(np.where(rows == i, NAN, x)) for i in range(len(x))]
    assert_mean([exact / np.exp(bnp.score(part).values) for part in parts], 1, precision)


@functools.cache
def mixture(name):
    model = bnp.dp_mixture(CASES[name].x, concentration=C, discount=D, base=CASES[name].base)
    return quick(model, 1200, chains=1)


def mixture_evidence(name):
    marginal = CASES[name].reference()
    known = functools.cache(lambda cells: marginal(np.frombuffer(cells).reshape(-1, width)))
    width = CASES[name].x.shape[1]

    def evidence(x):
        seen = x[~np.isnan(x).all(1)].astype(float)
        return sum(mixtures.joint(seen, lambda rows: known(rows.tobytes()), C, D).values())

    return evidence


@pytest.mark.parametrize("name", CASES)
def test_a_mixtures_scores(name):
    x = CASES[name].x
    new = np.where(np.isnan(x[1]), x[3], x[1])[None]
    assert_scores(mixture(name), x, new, mixture_evidence(name))


def test_a_wrong_concentration_is_caught():
    x, base = CASES["full"].x, CASES["full"].base
    idata = quick(bnp.dp_mixture(x, concentration=1.15 * C, discount=D, base=base), 1200, chains=1)
    with pytest.raises(AssertionError, match="!="):
        assert_scores(idata, x, x[:1], mixture_evidence("full"))


@pytest.mark.parametrize("name", [name for name in CASES if name != "full"])
def test_each_family_draws_cells_from_its_own_density(name):
    """`score` is exact, so its ratios are the law that `simulate` must follow."""
    idata, x = mixture(name).isel(draw=slice(60)), CASES[name].x
    real = CASES[name].base.column_type == "real"
    grid = np.linspace(-40, 0.3, 1500) if real else np.arange(2 - (name == "binary"))
    new = np.tile(x[3], (len(grid) + 1, 1)).astype(float)
    new[:, 1] = [*grid, NAN]
    p = np.exp(bnp.score(idata, new).values)
    below = (np.trapezoid(p[:-1], grid) if real else p[:-1].sum()) / p[-1]
    drawn = bnp.simulate(idata, 12_000, given=new[-1:], random_seed=1).astype(float)
    assert_mean(drawn["x1"] <= grid[-1], below, 0.006)
    assert np.all(drawn["x0"] == x[3, 0])


def test_a_mixture_imputes_the_exact_posterior():
    x, evidence = CASES["binary"].x, mixture_evidence("binary")
    exact = evidence(np.nan_to_num(x, nan=1)) / evidence(x)
    parts = enumerate(batches(mixture("binary")))
    found = [bnp.impute(part, return_uncertainty=True, random_seed=s)[1] for s, part in parts]
    ones = [abs(1 - each["value"].item() - each["probability"].item()) for each in found]
    assert_mean(ones, exact, 0.005)


def test_the_chance_of_a_new_cluster():
    idata, marginal, new = mixture("full"), CASES["full"].reference(), np.array([[0.8, -0.6]])
    joint = mixtures.joint(np.vstack([X4, new]), marginal, C, D)
    alone = sum(p for z, p in joint.items() if z.count(z[-1]) == 1) / sum(joint.values())
    found = bnp.predict(idata, new)
    assert found["membership"].sum() == pytest.approx(1)
    assert found["membership"].sel(cluster=-1) == pytest.approx(found["novelty"])
    assert_mean([bnp.predict(part, new)["novelty"].item() for part in batches(idata)], alone, 0.005)


def test_with_no_cells_a_new_row_follows_the_urn():
    idata = quick(bnp.dp_mixture(np.arange(5) / 7, concentration=5), 20)
    assert bnp.predict(idata, [NAN])["novelty"].item() == pytest.approx(0.5)


@pytest.mark.parametrize("size", [1, 2, 5])
def test_one_rows_predictive_is_scipys_t(size):
    x, new = np.random.default_rng(0).normal(size=(2, 1, size))
    base, dof = bnp.NormalInverseWishart(0, 0.5, size + 2, 1), 3
    idata = quick(bnp.dp_mixture(x, concentration=1, base=base), 4, 0, 1)
    fresh = stats.multivariate_t(np.zeros(size), np.eye(size) * 3 / dof, df=dof)
    scale = (np.eye(size) + x.T @ x / 3) * (2.5 / 1.5) / (dof + 1)
    joined = stats.multivariate_t(x[0] / 1.5, scale, df=dof + 1)
    assert np.exp(bnp.score(idata, new).item()) == pytest.approx(
        (fresh.pdf(new) + joined.pdf(new)) / 2
    )


@pytest.mark.parametrize("size", [3, math.inf])
@pytest.mark.thorough
def test_views(size):
    law, gamma, d = views.prior(4, 3, 1.2, 0.4, size), 1.2, 0.4
    options = {"M": size, "gamma": gamma, "discount": d, "types": MIXED_TYPES}
    idata = quick(bnp.sparse_crp_views(MIXED, base=MIXED_BASES, **options), 4800, chains=1)
    assert_scores(idata, MIXED, [], lambda x: sum(views.joint(x, MIXED_MARGINALS, law).values()))

    longer = collections.Counter({(): law[()]})  # Each view seats a fifth row.
    for state, p in law.items():
        seatings = [((), p)]
        for columns, z in state:
            urn = [len(rows) - d for rows in blocks(z)] + [gamma / size + max(z) * d]
            seatings = [
                ((*seated, (columns, (*z, k))), q * weight / sum(urn))
                for seated, q in seatings
                for k, weight in enumerate(urn)
            ]
        longer.update(dict(seatings) if state else {})
    new = np.array([[0.8, 1, 3]])
    exact = sum(views.joint(np.vstack([MIXED, new]), MIXED_MARGINALS, longer).values())
    exact /= sum(views.joint(MIXED, MIXED_MARGINALS, law).values())
    assert_mean([np.exp(bnp.score(part, new).item()) / exact for part in batches(idata)], 1, 0.02)


FLAT = (0.0, 300.0)  # With a flat intercept, centring over N rows or N + 1 is the same model.
LINEAR = {
    "ibp, K = 3": (False, 3, None),
    "ibp, infinite, intercept": (False, math.inf, FLAT),
    "product, M = 3": (True, 3, FLAT),
    "product, infinite": (True, math.inf, FLAT),
}
GAPPY = np.where([[0, 0], [0, 1], [0, 0]], NAN, X3)


@functools.cache
def linear(name):
    sparse, size, intercept = LINEAR[name]
    options = {"gamma": 0.3, "noise_sd": 0.5, "effect_sd": 1.0, "intercept_prior": intercept}
    if sparse:
        return quick(bnp.sparse_crp_product(GAPPY, M=size, **options), 2400, chains=1)
    options |= {"K": size, "theta": 1.4, "intercept": intercept is not None}
    return quick(bnp.ibp_linear_gaussian(GAPPY, **options), 2400, chains=1)


@pytest.mark.long
@pytest.mark.parametrize("name", LINEAR)
def test_a_linear_models_scores(name):
    sparse, size, intercept = LINEAR[name]
    law = functools.cache(lambda n: features.prior(n, 0.3, 0.3 if sparse else 1.4, size, sparse, 5))

    def evidence(x):
        return sum(features.joint(x, law(len(x)), sparse, 0.5, 1.0, intercept).values())

    assert_scores(linear(name), GAPPY, np.array([[0.6, -0.9], [NAN, 1.5]]), evidence)


@pytest.mark.parametrize("name", ["ibp, K = 3", "product, infinite"])
def test_a_linear_model_draws_cells_from_its_own_density(name):
    idata, grid = linear(name).isel(draw=slice(120)), np.linspace(-9, -0.4, 200)
    new = np.column_stack([np.full(201, 0.9), [*grid, NAN]])
    p = np.exp(bnp.score(idata, new).values)
    drawn = bnp.simulate(idata, 12_000, given={"x0": 0.9}, random_seed=1)
    assert_mean(drawn["x1"] <= grid[-1], np.trapezoid(p[:-1], grid) / p[-1], 0.006)


def test_a_narrow_search_keeps_the_sum_unbiased():
    model = predictive_of(linear("product, infinite"), None)
    model.width = 10**6
    exact = model.log_densities(X4, None)
    model.width = 3
    ratios = np.exp(model.log_densities(X4, None) - exact)
    assert ratios.std() > 0.01
    assert_mean(ratios, 1, 0.01)
