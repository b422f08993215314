"""The default base measures as users meet them: ranges, wild cells, names, and true densities."""

import dataclasses

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from cases import quick
from reference import mixtures as ref
from reference import pooled, views
from reference.compare import assert_mean
from scipy import integrate, special, stats
from sklearn.datasets import load_iris
from sklearn.metrics import adjusted_rand_score as ari

import bnp_models as bnp

pytestmark = pytest.mark.thorough

RNG = np.random.default_rng(3)
SIDE = np.arange(60) % 2
FRAME = pd.DataFrame(
    {
        "gain": RNG.normal(size=60) + 5 * SIDE - 2,
        "dose": RNG.lognormal(SIDE, 0.8),
        "share": RNG.beta(1 + 6 * SIDE, 0.8),
        "rating": (RNG.normal(2.2, 0.8, 60) + 2 * SIDE).round().clip(1, 5),
        "visits": RNG.poisson(3 + 9 * SIDE),
        "size": pd.Categorical.from_codes(SIDE + RNG.integers(2, size=60), [*"SML"], True),
        "kind": RNG.choice([*"abc"], 60),
    }
)
FRAME.iloc[[1, 2, 3], [1, 2, 3]] = np.where(np.eye(3), np.nan, FRAME.iloc[[1, 2, 3], [1, 2, 3]])
MODELS = {
    "correlated": bnp.dp_mixture,
    "independent": lambda x: bnp.dp_mixture(x, base=[bnp.PooledStudentT(correlated=False)]),
    "views": bnp.sparse_crp_views,
}


@pytest.fixture(scope="module", params=MODELS)
def fitted(request):
    return quick(MODELS[request.param](FRAME), draws=30, chains=1)


def test_types_are_inferred_and_explained():
    found = bnp.column_types(FRAME)
    expected = ["real", "positive", "proportion", "ordinal", "count", "ordinal", "categorical"]
    assert list(found["type"]) == expected
    assert found.loc["rating", "reason"] == "whole numbers from 1 to 5"


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (np.arange(100) % 5 - 2, "ordinal"),
        (np.arange(100) % 11, "ordinal"),
        (np.repeat([0, 1, 2, 5], [60, 30, 9, 1]), "count"),
        (np.arange(100) % 12, "count"),
        ([1, 2, 3, 4, 5, 2], "count"),
        (np.linspace(0, 7.5, 50), "positive"),
        (np.linspace(0, 1, 50), "proportion"),
        (np.linspace(1e-4, 1e-2, 50), "positive"),
        (1e6 + np.linspace(0, 1, 50), "real"),
    ],
)
def test_the_rules_for_ranges(cells, kind):
    assert bnp.column_types({"x": cells}).loc["x", "type"] == kind


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"types": {"gain": "positive"}}, "'gain' has the type 'positive', but holds -"),
        ({"types": {"dose": "proportion"}}, "'dose' has the type 'proportion', but holds"),
        ({"types": {"kind": "ordinal"}}, "order of its labels is unknown"),
        ({"types": {"dose": "positive"}, "base": [bnp.NormalInverseGamma()]}, "whole line"),
        ({"base": [bnp.PooledStudentT(df=4, correlated=False)]}, "df is for correlated columns"),
        ({"base": [bnp.PooledStudentT(covariance=-1)]}, "covariance must be positive"),
        ({"base": [bnp.PooledStudentT(bend=[1, 2])]}, "PooledStudentT's bend must be"),
    ],
)
def test_a_type_or_base_that_does_not_suit_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        bnp.dp_mixture(FRAME, **options)


def test_a_textbook_base_keeps_the_broad_type():
    base = [bnp.NormalInverseWishart(), bnp.GammaPoisson(), bnp.DirichletCategorical()]
    coords = bnp.dp_mixture(FRAME, base=base).coords
    assert coords["count_column"] == ("rating", "visits")
    assert coords["categorical_column"] == ("size", "kind")


@pytest.mark.parametrize("column", ["gain", "dose", "share"])
def test_a_predictive_integrates_to_one_and_simulates_itself(fitted, column):
    steps, few = np.sinh(np.linspace(-9, 9, 1501)), fitted.isel(draw=slice(None, None, 6))
    grid = {"gain": steps, "dose": np.exp(steps / 100), "share": special.expit(steps / 120)}[column]
    with pytest.warns(bnp.DataWarning, match="lack"):
        density = np.exp(bnp.score(few, {column: grid}).values)
    below = integrate.cumulative_trapezoid(density, grid, initial=0)
    assert below[-1] == pytest.approx(1, abs=3e-3)
    drawn = bnp.simulate(few, 3000, random_seed=1)[column]
    assert stats.kstest(np.interp(drawn, grid, below), "uniform").pvalue > 1e-4


def test_ratings_have_probabilities_that_sum_to_one(fitted):
    with pytest.warns(bnp.DataWarning, match="lack"):
        found = np.exp(bnp.score(fitted, {"rating": [1, 2, 3, 4, 5]}))
    assert found.sum() == pytest.approx(1)
    drawn = bnp.simulate(fitted, 4000, random_seed=1)["rating"].value_counts().sort_index()
    assert list(drawn.index) == [1, 2, 3, 4, 5]
    assert stats.chisquare(drawn, 4000 * found / found.sum()).pvalue > 1e-4


def test_intervals_and_imputations_stay_in_range(fitted):
    found = bnp.predict(fitted, FRAME[["gain"]][:6], ci_prob=0.999)
    assert (found["lower"].sel(column=["dose", "share"]) > 0).all()
    assert (found["upper"].sel(column="share") <= 1).all()
    assert set(found["upper"].sel(column="rating").values) <= {1, 2, 3, 4, 5}
    filled = bnp.impute(fitted, whole=True)
    assert filled["rating"].isin(range(1, 6)).all()
    assert filled["size"].dtype == FRAME["size"].dtype
    np.testing.assert_array_equal(filled["dose"].drop(1), FRAME["dose"].drop(1))


def test_a_saved_result_resumes(fitted, tmp_path):
    fitted.to_netcdf(tmp_path / "saved.nc")
    saved = xr.load_datatree(tmp_path / "saved.nc")
    longer = bnp.resume(saved, 5, cores=1, quiet=True, compute_convergence_checks=False)
    assert set(longer.posterior.data_vars) == set(fitted.posterior.data_vars)
    assert list(longer.posterior["cluster_rate"]["count_column"]) == ["visits"]


def test_clusters_are_reported_in_the_datas_units():
    posterior = quick(bnp.dp_mixture(FRAME), chains=1).posterior
    by_row = posterior.to_dataset().isel(cluster=posterior["z"].drop_vars("row")).median("draw")
    for side, rows in FRAME.groupby(SIDE):
        found = by_row.isel(chain=0, row=np.flatnonzero(side == SIDE)).median("row")
        real, counts = rows[["gain", "dose", "share"]], rows[["visits"]]
        found = found.sel(real_column=list(real))
        assert np.all(abs(found["cluster_mean"].values - real.mean()) < 0.4 * real.std())
        true = [
            1,
            stats.lognorm(0.8, scale=np.exp(side)).std(),
            stats.beta(1 + 6 * side, 0.8).std(),
        ]
        np.testing.assert_allclose(found["cluster_variance"] ** 0.5, true, 0.35)
        np.testing.assert_allclose(found["cluster_rate"], counts.mean(), 0.1)
        shares = found["cluster_shares"].sel(ordinal_level="size=M")
        assert shares == pytest.approx(np.mean(rows["size"] == "M"), abs=0.12)


@pytest.mark.parametrize("width", [1, 2, 10, 11, 41])
def test_names_and_shapes_do_not_depend_on_the_tables_width(width):
    x = np.random.default_rng(0).normal(size=(25, width))
    dims = bnp.dp_mixture(x).named_vars_to_dims
    assert dims["cluster_mean"] == dims["cluster_variance"] == ("cluster", "real_column")
    correlated = bnp.dp_mixture(x, base=bnp.PooledStudentT(correlated=True)).named_vars_to_dims
    assert correlated == bnp.dp_mixture(x[:, :1]).named_vars_to_dims


@pytest.mark.parametrize("switch", ["pooled", "heavy_tails", "transform", "correlated"])
def test_each_part_can_be_switched_off(switch):
    model = bnp.dp_mixture(FRAME.iloc[:, :3], base=bnp.PooledStudentT(**{switch: False}))
    gone = {"pooled": "pooling", "heavy_tails": "df", "transform": "bend"}.get(switch, "covariance")
    assert f"real_{gone}" not in model.named_vars
    assert ari(SIDE, bnp.partition(quick(model, 100, chains=1))) > 0.6


def test_logp_is_the_stated_density():
    x, types = FRAME.iloc[:5, :3], {"gain": "real", "dose": "positive", "share": "proportion"}
    model = bnp.dp_mixture(x, types=types, concentration=1)
    draw = quick(model, 1, 20, 1).posterior.isel(chain=0, draw=0)
    at = {rv.name: draw[rv.name].values for rv in model.free_RVs}
    limits, spread = [(-np.inf, np.inf), (0, np.inf), (0, 1)], np.nanstd(x, 0)
    y, jacobian = pooled.transformed(x.values, at["real_bend"], limits)
    dof, shared = 4 + at["real_pooling"], at["real_covariance"]
    exact = {"y": np.log(jacobian), "cluster_factor": 0.0, "cluster_location": 0.0}
    for k in np.unique(at["z"]):
        factor, location = np.zeros((3, 3)), at["cluster_location"][k]
        factor[np.tril_indices(3)] = at["cluster_factor"][k]
        scale, unit = factor @ factor.T, np.outer(spread, spread)
        exact["cluster_factor"] += stats.invwishart.logpdf(scale, dof, dof * shared / unit)
        exact["cluster_factor"] += np.log(8 * np.prod(np.diag(factor) ** [3, 2, 1]))
        law = stats.multivariate_normal(x.mean(), scale * unit / at["real_kappa"])
        exact["cluster_location"] += law.logpdf(location)
        for row in y[at["z"] == k]:
            seen = ~np.isnan(row)
            law = stats.multivariate_t(location[seen], (scale * unit)[seen][:, seen], at["real_df"])
            exact["y"] += law.logpdf(row[seen])
    prior = model["real_covariance"].owner.op.recipe.prior
    w = stats.wishart(4, np.diag(prior.mean) / 4)
    pivots = np.linalg.cholesky(w.rvs(200_000, random_state=0)).diagonal(0, 1, 2) ** 2
    exact["real_covariance"] = w.logpdf(shared) - np.log((pivots > prior.floor).all(1).mean())
    exact["real_kappa"] = stats.beta(0.5, 1, scale=0.05).logpdf(at["real_kappa"])
    terms = model.logp([model[name] for name in exact], sum=False)
    ours = model.compile_fn(
        terms, inputs=model.value_vars, mode="FAST_COMPILE", on_unused_input="ignore"
    )(at)
    np.testing.assert_allclose([each.sum() for each in ours], list(exact.values()), atol=3e-3)


@pytest.mark.parametrize("model", [bnp.dp_mixture, bnp.sparse_crp_views])
def test_an_independent_columns_bend_matches_enumeration(model):
    x = np.array([[0.1], [0.25], [1.0], [6.0]])
    base = bnp.PooledStudentT(mean=1, kappa=0.3, correlated=False, intervals=False)
    base = base.for_columns((), x, False)
    base, marginal = dataclasses.replace(base, scale=0.5), ref.inverse_gamma(1, 0.3, 1.5, 0.5)
    options = {"concentration": 1} if model is bnp.dp_mixture else {"gamma": 1.0, "discount": 0.2}
    found = quick(model(x, base=base, types="positive", **options), 6000, chains=1, sweeps=24)
    law = ref.joint(x, lambda _: 1.0, 1, 0) if model is bnp.dp_mixture else _one_view()

    def joint_at(bend):
        y, jacobian = pooled.transformed(x, bend, [(0, np.inf)])
        each = {z: [marginal(y[np.equal(z, k), 0]) for k in set(z)] for z in law}
        return {z: p * jacobian * np.prod(each[z]) for z, p in law.items()}

    exact = ref.integrate(ref.log_normal_grid(1, 2, 31)[4:], joint_at)[1]
    assert_mean(np.log(found.posterior["real_bend"].values.ravel()), exact, 0.05)


def _one_view():
    return {
        views.partition_of(state, 0, 4): p
        for state, p in views.prior(4, 1, 1.0, 0.2, np.inf).items()
    }


@pytest.mark.parametrize("name", MODELS)
def test_tight_groups_far_apart_keep_their_own_spread(name):
    truth = np.arange(150) % 3
    x = np.array([-3, -2.5, 4000])[truth, None] + 0.03 * np.random.default_rng(1).normal(
        size=(150, 2)
    )
    idata = quick(MODELS[name](x), 100, 200, chains=1)
    assert ari(truth, np.ravel((bnp.features if name == "views" else bnp.partition)(idata))) == 1


def test_many_groups_are_found():
    x, truth = bnp.datasets.make_blobs(1500, 150, 3, separation=15, random_seed=1)
    assert (
        ari(truth["z"], bnp.partition(quick(bnp.dp_mixture(x, max_clusters=220), 30, chains=1)))
        > 0.99
    )


def test_a_hyperparameter_at_the_edge_of_its_prior_is_named():
    x = np.array([0, 1e4])[SIDE] + np.random.default_rng(1).normal(size=60)
    with pytest.warns(bnp.DataWarning, match=r"push .*'real_scale\[x0\]' to the edge"):
        quick(bnp.dp_mixture(x, base=bnp.NormalInverseGamma()), chains=1)


def test_units_change_nothing():
    x, units = load_iris().data[::2], np.array([1e-6, 1, 2.54, 1e9])
    plain, scaled = (quick(bnp.dp_mixture(each), 10, 5, 1, sweeps=1) for each in (x, x * units))
    np.testing.assert_array_equal(plain.posterior["z"], scaled.posterior["z"])
    np.testing.assert_allclose(
        plain.posterior["cluster_mean"] * units, scaled.posterior["cluster_mean"], 1e-4
    )


@pytest.mark.long
def test_a_users_priors_are_sampled_beside_the_step():
    x, rest = FRAME.iloc[4:8, :2].values, {"mean": [0, 1], "kappa": 0.5, "pooling": 2.0, "df": 4.0}
    rest["covariance"] = np.eye(2)
    base = bnp.PooledStudentT(bend=pm.LogNormal.dist(0, 0.7), **rest)
    model = bnp.dp_mixture(x, base=base, concentration=1, types={"x0": "real", "x1": "positive"})

    def joint_at(bend):
        y, jacobian = pooled.transformed(x, bend, [(-np.inf, np.inf), (0, np.inf)])
        return {z: p * jacobian for z, p in ref.joint(y, pooled.student(**rest), 1, 0).items()}

    exact = ref.integrate(ref.log_normal_grid(1, 0.7, 15), joint_at)[1]
    assert_mean(np.log(quick(model, 4000, 300, 1).posterior["real_bend"].values[0]), exact, 0.03)
