"""Means, quantiles and probabilities of cells, against the density that `score` gives.

That density is tested against enumeration, and shares none of the closed forms.
"""

import functools

import numpy as np
import pandas as pd
import pytest
from cases import CASES, COUNTS, NAN, quick
from reference.compare import assert_mean
from scipy import integrate, stats

import bnp_models as bnp
from bnp_models.results.queries import averaging
from bnp_models.results.queries.averaging import predictive_of
from bnp_models.results.queries.laws import student_cdf

LEVELS = np.array([0.02, 0.3, 0.5, 0.9])
RNG = np.random.default_rng(0)
X = (
    RNG.normal(size=(60, 3)) @ [[1, 0.6, 0], [0, 0.8, 0.5], [0, 0, 1]]
    + np.arange(60)[:, None] % 2 * 3
)
TABLE = pd.DataFrame(X, columns=list("abc")).mask(RNG.random(X.shape) < 0.05)
# Three restaurants have so few combinations of values that no score needs to resample them.
FACTORS = {"M": 3, "n_factors": 1, "covariates": ["c"], "noise_per_column": True}
MODELS = {
    "default": lambda: bnp.dp_mixture(TABLE),
    "positive": lambda: bnp.dp_mixture(TABLE.assign(b=np.exp(TABLE["b"] / 2))),
    "proportion": lambda: bnp.dp_mixture(TABLE.assign(b=stats.norm.cdf(TABLE["b"] / 3))),
    "exact proportion": lambda: bnp.dp_mixture(
        TABLE.assign(b=stats.norm.cdf(TABLE["b"] / 3)), base=bnp.PooledStudentT(intervals=False)
    ),
    "groups": lambda: bnp.hdp_mixture(TABLE.assign(g=np.arange(60) % 3), "g"),
    "views": lambda: bnp.sparse_crp_views(TABLE),
    "ibp": lambda: bnp.ibp_linear_gaussian(TABLE),
    "product with factors": lambda: bnp.sparse_crp_product(
        TABLE.assign(c=X[:, 2], d=X.sum(1) + np.sin(np.arange(60))), **FACTORS
    ),
}
for key, case in CASES.items():
    MODELS[key] = functools.partial(bnp.dp_mixture, case.x, concentration=1, base=case.base)
MODELS["negative binomial"] = functools.partial(  # That of CASES has no variance.
    bnp.dp_mixture, COUNTS, concentration=1, base=bnp.BetaNegativeBinomial(2, 1.4, 2.5)
)


@functools.cache
def fitted(name):
    return quick(MODELS[name](), 8, 500, 1)


def law_by_scores(idata, row, column):
    """Return some values of a cell, and the probability of each or of the step up to it."""
    cells = predictive_of(idata, None).table.columns[row.columns.get_loc(column)]
    if cells.traits.discrete:
        grid = np.array(cells.levels) if cells.levels else np.arange(3000)
    elif cells.traits.ends:
        grid = np.geomspace(1e-7, 1e4, 4001)
        grid = grid / (1 + grid) if cells.type == "proportion" else grid
    else:
        grid = 1 + np.sinh(np.linspace(-7, 7, 601))
    rows = row.iloc[[0] * len(grid)].reset_index(drop=True).assign(**{column: grid})
    p = np.exp(bnp.score(idata, rows, columns=column, tolerance=0).values)
    if cells.traits.discrete:
        return grid, p
    return grid, np.diff(integrate.cumulative_trapezoid(p, grid, initial=0), prepend=0)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.thorough
def test_a_cells_summaries_are_those_of_its_density(name, monkeypatch):
    monkeypatch.setattr("bnp_models.models.linear.predictive.WIDTH", 500)  # Resampling adds noise.
    idata = fitted(name)
    table = predictive_of(idata, None).table
    row, column = table.as_given().iloc[[3]], table.names[1]
    grid, p = law_by_scores(idata, row, column)
    found = bnp.predict(idata, row, columns=column, quantiles=LEVELS, tolerance=0).isel(row=0)
    assert p.sum() == pytest.approx(1, abs=2e-3)
    if table.columns[1].levels:
        shown = found["probability"].sel(level=[f"{column}={level}" for level in grid])
        np.testing.assert_allclose(shown, p, atol=1e-6)
    if table.columns[1].labelled:
        return
    found, discrete = found.sel(column=column), table.columns[1].traits.discrete
    if discrete:
        np.testing.assert_array_equal(found["quantiles"], grid[p.cumsum().searchsorted(LEVELS)])
    else:
        np.testing.assert_allclose(
            np.interp(found["quantiles"], grid, p.cumsum()), LEVELS, atol=2e-3
        )
    middles = grid if discrete else grid - np.diff(grid, prepend=grid[0]) / 2
    middles = middles.clip(*table.columns[1].recorded[1:3])  # Its floor and its ceiling.
    sd = (p @ (middles - p @ middles) ** 2) ** 0.5
    assert found["mean"] == pytest.approx(p @ middles, abs=0.01 * sd)
    assert found["sd"] == pytest.approx(sd, rel=0.03)  # The far tails of a t do not count.


@pytest.mark.parametrize("name", ["default", "views", "ibp", "negative binomial", "groups"])
def test_a_fitted_rows_gaps_have_the_law_of_its_replicates(name):
    model, rng = predictive_of(fitted(name), None), np.random.default_rng(1)
    i, j = np.argwhere(np.isnan(model.table.values))[0]
    own = np.full(1500, i)
    drawn = [model.complete(rng, d, model.table.values[own], own)[:, j] for d in range(8)]
    drawn = np.transpose(drawn).ravel()
    found = bnp.impute(fitted(name), return_uncertainty=True, ci_prob=0.6)[1].iloc[0]
    if name == "negative binomial":
        assert [found["lower"], found["upper"]] == np.quantile(drawn, [0.2, 0.8]).tolist()
    else:
        assert_mean(drawn[:, None] <= [found["lower"], found["upper"]], [0.2, 0.8], 0.006)
        assert_mean(drawn, found["value"], 0.02 * found["sd"])


def test_every_missing_cell_has_all_its_parts_when_views_differ_by_row():
    table = bnp.datasets.make_views(80, (4, 4), 3, 0, separation=9, random_seed=1)[0]
    model = predictive_of(quick(bnp.sparse_crp_views(table), 2, 300, 1), None)
    x = model.table.values.copy()
    x[::2, :3] = x[1::2, 3:] = NAN
    parts = model.seat(0, x, None, True).laws.parts
    totals = np.bincount(parts["cell"], parts["share"], x.size)
    np.testing.assert_allclose(totals, np.isnan(x).ravel(), atol=1e-5)


def test_a_row_far_from_its_cluster_has_a_wider_cell():
    row = pd.DataFrame({"a": [9.0], "b": NAN, "c": -6.0})
    grid, p = law_by_scores(fitted("default"), row, "b")
    found = bnp.predict(fitted("default"), row, quantiles=LEVELS)["quantiles"].sel(column="b")
    ends = predictive_of(fitted("default"), None).table.columns[1].recorded[1:3]
    exact = LEVELS.clip(*np.interp(ends, grid, p.cumsum()))
    np.testing.assert_allclose(np.interp(found[0], grid, p.cumsum()), exact, atol=3e-3)


def test_a_counts_moments_ignore_the_tail_that_is_never_seen():
    """A new cluster's rate has the prior mean 1,000, although it is nearly always under 100."""
    x = np.random.default_rng(1).negative_binomial(8, 0.008, (60, 1))
    base = bnp.BetaNegativeBinomial(1, 1e-3, 8)
    idata = quick(bnp.dp_mixture(x, concentration=6, base=base, types={"x0": "count"}), 40, 50, 1)
    found = bnp.predict(idata, [NAN]).squeeze()
    drawn = bnp.simulate(idata, 60_000, random_seed=1)["x0"].clip(upper=3 * x.max())
    np.testing.assert_allclose([found["mean"], found["sd"]], [drawn.mean(), drawn.std()], 0.03)


@pytest.mark.parametrize(
    ("name", "ends"),
    [("ibp", [-np.inf, np.inf]), ("exact proportion", [0, 1]), ("poisson", [0, np.inf])],
)
def test_the_outermost_quantiles_are_the_ends_of_the_range(name, ends):
    table = predictive_of(fitted(name), None).table
    options = {"columns": table.names[1], "quantiles": [0, 1e-300, 0.5, 1], "ci_prob": 1 - 1e-16}
    found = bnp.predict(fitted(name), table.as_given()[3:4], **options).isel(row=0, column=1)
    assert found["quantiles"].values[[0, -1]].tolist() == ends
    assert (np.diff(found["quantiles"]) >= 0).all()


def test_quantiles_of_large_counts():
    x = np.random.default_rng(1).poisson(50_000, (40, 1))
    base = bnp.GammaPoisson(1, 1e-5)
    idata = quick(bnp.dp_mixture(x, concentration=1e-9, base=base, types={"x0": "count"}), 5, 20, 1)
    law = stats.nbinom(1 + x.sum(), 40.00001 / 41.00001)
    found = bnp.predict(idata, [NAN], quantiles=LEVELS).squeeze()
    np.testing.assert_allclose(law.cdf(found["quantiles"]), LEVELS, atol=4.5 * 0.5 / 4000**0.5)
    np.testing.assert_allclose([found["mean"], found["sd"]], [law.mean(), law.std()], 1e-5)


@pytest.mark.parametrize("dof", [0.7, 1, 2.5, 4.99, 5, 8, 300, 1e8, np.inf])
def test_the_students_distribution_function_is_scipys(dof):
    t = np.array([-np.inf, *np.sinh(np.linspace(-9, 9, 101)), np.inf])
    ours = [student_cdf(each, float(dof)) for each in t]
    np.testing.assert_allclose(ours, stats.t.cdf(t, dof), atol=1e-5)


@pytest.mark.parametrize("name", ["default", "ibp"])
def test_small_batches_give_the_same_answers(name, monkeypatch):
    rows = TABLE[:4].assign(a=NAN, b=NAN)
    usual = bnp.predict(fitted(name), rows)
    monkeypatch.setattr(averaging, "MOST_NUMBERS", 60)
    found = bnp.predict(fitted(name), rows)
    np.testing.assert_allclose(found["upper"], usual["upper"], 1e-9)
    np.testing.assert_allclose(found["membership"], usual["membership"], atol=1e-12)
