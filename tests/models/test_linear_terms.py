"""Continuous factors, covariates and a noise per column, as a user meets them."""

import functools

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from cases import GAPS, quick
from reference import features as ref
from reference.compare import assert_frequencies, assert_mean, normalise
from scipy import stats
from typer.testing import CliRunner

import bnp_models as bnp
from bnp_models._pymc.builder import descriptions
from bnp_models.cli import app
from bnp_models.diagnostics.convergence import convergence_problems
from bnp_models.diagnostics.quantities import label_free
from bnp_models.models.linear.report import findings
from bnp_models.report import page
from bnp_models.results.component import component

pytestmark = [
    pytest.mark.thorough,
    pytest.mark.filterwarnings("ignore::bnp_models.ConvergenceWarning"),
]
IBP = bnp.ibp_linear_gaussian
UNITS = np.array([1, 1000, 0.01, 1, 1, 50, 1, 1])


@functools.cache
def planted():
    """One feature, one trend, two covariates and noise that differs by column, in mixed units."""
    rng, n = np.random.default_rng(1), 150
    known = pd.DataFrame({"age": rng.normal(40, 10, n), "site": rng.choice(["a", "b", "c"], n)})
    truth = {"z": rng.integers(2, size=n), "score": rng.normal(size=n)}
    truth |= {"noise": np.linspace(0.2, 0.6, 8), "loadings": np.array([3, 2, 2, 2, -1, 2, 1, 2.0])}
    truth["effects"] = rng.normal(size=(3, 8)) * [[0.1], [1], [1]]
    design = np.column_stack([known["age"], known["site"] == "b", known["site"] == "c"])
    x = np.outer(truth["z"], [2, -2, 1, 0, 2, -1, 1, -2]) + design @ truth["effects"]
    x = rng.normal(x + np.outer(truth["score"], truth["loadings"]), truth["noise"]) * UNITS
    whole = pd.DataFrame(x, columns=list("pqrstuvw"))
    return whole.mask(rng.random(x.shape) < 0.05), known, whole, truth


@functools.cache
def fitted():
    model = IBP(planted()[0], n_factors=3, covariates=planted()[1], noise_per_column=True)
    return quick(model, 150, 300, 2)


@pytest.mark.long
def test_every_planted_term_comes_back_in_the_datas_units():
    idata, truth = fitted(), planted()[3]
    assert bnp.check_recovery(idata, truth["z"][:, None])
    found = bnp.factors(idata)
    assert (found["strength"] > 2).values.tolist() == [True, False, False]
    assert np.corrcoef(found["scores"][:, 0], truth["score"])[0, 1] > 0.98
    np.testing.assert_allclose(found["loadings"][0] / UNITS, truth["loadings"], rtol=0.2)
    noise = idata.posterior["noise_sd"].mean(["chain", "draw"])
    np.testing.assert_allclose(noise / UNITS, truth["noise"], rtol=0.3)
    table = bnp.summary(idata)
    own = table.filter(like="covariate_effects", axis=0)
    assert own.index[8] == "covariate_effects[site=b, p]"
    assert np.abs((own["mean"] - (truth["effects"] * UNITS).ravel()) / own["sd"]).max() < 4
    assert not table.index.str.contains("loading|scores").any()


def test_a_rotation_of_the_factors_changes_no_answer():
    idata = fitted().copy(deep=True)
    turns = stats.ortho_group.rvs(3, 300, random_state=1).reshape(2, 150, 3, 3)
    idata.posterior["loadings"].values[:] = turns @ idata.posterior["loadings"].values
    scores = idata.posterior["factor_scores"].values
    scores[:] = scores @ turns.mT
    xr.testing.assert_allclose(label_free(idata), label_free(fitted()))  # All that is summarised.
    xr.testing.assert_allclose(bnp.factors(idata), bnp.factors(fitted()), atol=1e-6)


def test_queries_use_the_factors_and_the_covariates():
    (data, known, whole, truth), idata = planted(), fitted().isel(draw=slice(0, None, 5))
    filled, doubt = bnp.impute(idata, return_uncertainty=True)
    assert list(filled) == list(data)
    errors = (filled - whole).stack().loc[doubt.index]
    assert 0.7 < (errors / doubt["sd"]).std() < 1.3
    assert (
        errors / (UNITS * truth["noise"])[data.columns.get_indexer(errors.index.droplevel())]
    ).std() < 2

    inside, rows = bnp.score(idata, whole.join(known)[:20]), whole[:20]
    xr.testing.assert_equal(inside, bnp.score(idata, rows, covariates=known[:20][::-1]))
    assert inside.mean() > bnp.score(idata, rows, covariates=known[:20].assign(age=90)).mean() + 10
    found = bnp.predict(idata, rows, covariates=known[:20], columns="p")
    assert list(found["column"]) == list(data)
    assert np.std(found["mean"].sel(column="p") - rows["p"].to_numpy()) < 0.7

    drawn = bnp.simulate(idata, 3000, random_seed=1)
    assert set(drawn["site"]) == {"a", "b", "c"}
    pair = [each.drop(columns="site").corr() for each in (drawn, whole.join(known))]
    np.testing.assert_allclose(*pair, atol=0.12)
    assert (bnp.simulate(idata, 2, covariates={"age": 30, "site": "b"})["site"] == "b").all()


def test_save_resume_loo_and_report(tmp_path):
    fitted().isel(draw=slice(-20, None)).to_netcdf(tmp_path / "saved.nc")
    idata = bnp.resume(xr.load_datatree(tmp_path / "saved.nc"), 5, cores=1, quiet=True)
    assert bnp.check_recovery(idata.isel(draw=slice(-5, None)), planted()[3]["z"][:, None])
    assert bnp.compute_log_likelihood(idata).log_likelihood["y"].shape == (2, 25, 150)
    found = findings(component(idata))
    assert found.headline.startswith("1 feature and ")
    assert "factor_0" in found.labels
    assert "site=c on q" in page.render(found, "", page.Setting(), [])
    titles = [ax.get_title("left") for ax in bnp.plots.effects(idata).flat]
    assert titles[1].startswith("factor 0")
    assert titles[-1] == "covariate site=c"
    largest = found.sections[0].listings[0].table["largest effects on"][0].split(", ")
    assert set(largest) == {"p", "q", "t"}  # In raw units, "u" would be second.


def test_the_density_that_pymc_sees():
    known, x = np.array([0.5, 1, 4, 2]), np.nan_to_num(GAPS)
    options = {"noise_sd": [0.5, 2], "effect_sd": 1.5, "gamma": 1, "max_features": 2}
    model = IBP(x, n_factors=1, covariates=known, noise_per_column=True, **options)
    names = ["z", "effects", "intercept", "covariate_effects", "loadings", "factor_scores"]
    rng = np.random.default_rng(1)
    point = {k: rng.normal(size=model[k].type.shape) for k in names} | {"loading_sd": [0.7]}
    point["z"] = np.array([[1, 0], [1, 1], [0, 0], [0, 1]], model["z"].dtype)
    means = point["z"] @ point["effects"] + np.outer(known, point["covariate_effects"])
    means += point["intercept"] - means.mean(0) + point["factor_scores"] @ point["loadings"]
    expected = [
        stats.norm.logpdf(x, means, [0.5, 2]).sum(),
        stats.norm.logpdf(point["loadings"], 0, [0.35, 1.4]).sum(),
        stats.norm.logpdf(point["effects"], 0, [0.75, 3]).sum(),
    ]
    terms = model.logp([model[key] for key in ("y", "loadings", "effects")], sum=False)
    found = model.compile_fn(
        terms, inputs=model.value_vars, mode="FAST_COMPILE", on_unused_input="ignore"
    )
    np.testing.assert_allclose([each.sum() for each in found(point)], expected)


def test_the_whole_sampler_and_its_predictive_match_enumeration():
    known, noise = np.array([0.5, 1, 4, 2, 3]), np.array([0.3, 0.5])
    options = {"K": 2, "gamma": 1.5, "effect_sd": 3.0, "intercept_prior": (0.0, 2.0)}
    model = IBP(
        GAPS, n_factors=1, covariates=known[:4], noise_sd=noise, noise_per_column=True, **options
    )
    idata = quick(model, 8000, 50, 1)
    points = stats.qmc.Sobol(3, seed=1).random(512)
    loadings = stats.gamma(0.5, scale=20).ppf(points[:, :1]) * stats.norm.ppf(points[:, 1:])

    def joint(x):
        law, c = ref.prior(len(x), 1.5, 1.0, 2.0, False, 2), (known - known[:4].mean())[: len(x)]
        shared = ref.overlaps(list(law), len(x), False)
        slopes = np.kron(np.outer(c, c), np.eye(2)) * (100 / known[:4].std()) ** 2
        covariances = (ref.cell_covariances(shared, 1, 3, each[None], 2, 4) for each in loadings)
        p = sum(ref.cell_densities(x / noise, each + slopes) for each in covariances)
        return dict(zip(law, p * list(law.values()), strict=True))

    states = [ref.state_of(z, False) for z in idata.posterior["z"].values[0]]
    assert_frequencies(states, normalise(exact := joint(GAPS)))
    new, thinned = np.array([0.6, -0.9]), idata.isel(draw=slice(0, None, 2))
    density = sum(joint(np.vstack([GAPS, new])).values()) / sum(exact.values()) / noise.prod()
    batches = [thinned.isel(draw=slice(at, at + 100)) for at in range(0, 4000, 100)]
    found = [np.exp(bnp.score(each, [new], covariates=[3.0]).item()) for each in batches]
    assert_mean(np.repeat(found, 100), density, 0.05 * density)


def test_cells_are_drawn_from_the_density_that_is_scored():
    idata, row = fitted().isel(draw=slice(10)), planted()[2].join(planted()[1]).iloc[[0]]
    row = row.assign(q=np.nan, r=np.nan, s=np.nan, u=np.nan, v=np.nan, w=np.nan)
    grid = np.linspace(row["p"].item() - 25, row["p"].item(), 300)
    p = np.exp(bnp.score(idata, row.loc[[0] * 301].assign(p=[*grid, np.nan])).values)
    drawn = bnp.simulate(idata, 12_000, given=row.assign(p=np.nan), random_seed=1)
    assert_mean(drawn["p"] <= grid[-1], np.trapezoid(p[:-1], grid) / p[-1], 0.006)


@pytest.mark.long
@pytest.mark.parametrize("factory", [IBP, bnp.sparse_crp_product])
def test_crossed_factors_are_found_under_a_trend_and_none_in_its_absence(factory):
    x, truth = bnp.datasets.make_factors(200, (2, 2), 12, trends=[4, 4], random_seed=1)
    options = {"n_factors": 5, "intercept_prior": (0, 10)}
    assert bnp.check_recovery(quick(factory(x, **options), 50, 500, 1), truth["z"])
    smooth = bnp.datasets.make_factors(200, (), 12, trends=[4, 4], random_seed=1)[0]
    assert bnp.check_recovery(quick(factory(smooth, **options), 50, 500, 1), np.zeros((200, 0)))


def test_disagreeing_chains_say_what_they_share_and_ask_for_factors():
    x, _ = bnp.datasets.make_factors(150, (2,), 8, effect_sd=8, trends=[2, 2], random_seed=1)
    idata = quick(IBP(x, intercept=True, n_factors=0), 100, 300, 2)
    (problem,) = convergence_problems(idata, bnp.summary(idata))
    assert "residuals are correlated" in str(problem)
    assert "Try n_factors=7" in str(problem)


def test_features_that_only_some_chains_found():
    a, b, c = np.random.default_rng(1).integers(2, size=(3, 60))
    chains = np.array([[a, b], [a, b], [b, a], [c, a]]).mT
    idata = xr.DataTree.from_dict(
        {
            "posterior": xr.Dataset(
                {"z": (("chain", "draw", "row", "slot"), chains[:, None].repeat(9, 1))}
            )
        }
    )
    for any_chain, expected in ((False, [(a, 4), (b, 3)]), (True, [(a, 4), (b, 3), (c, 1)])):
        found = bnp.features(idata, any_chain=any_chain)
        pairs = zip(map(tuple, found.values.T), found["n_chains"].values, strict=True)
        assert set(pairs) == {(tuple(z), n) for z, n in expected}
        assert found["every_chain"].sum() == 1


DATA = pd.DataFrame(np.random.default_rng(1).normal(size=(12, 2)), range(100, 112), ["u", "v"])
KNOWN = pd.DataFrame({"time": range(12), "site": list("abc") * 4}, DATA.index)


@pytest.mark.parametrize(
    ("covariates", "message"),
    [
        (KNOWN[:11], "covariates has 11 rows, and the data have 12"),
        (KNOWN.reset_index(drop=True), "lack the rows 100, 101"),
        (KNOWN.mask(KNOWN == 3), "'time' is missing in 1 of 12 rows: 103"),
        (KNOWN.replace("b", " "), "'site' is missing in 4 of 12"),
        (
            KNOWN.assign(days=7 * KNOWN["time"] + 1),
            "collinear: 'days' follows exactly from 'time',",
        ),
        (KNOWN.assign(first=KNOWN["site"] == "a"), "'first=True' follows .* 'site=b', 'site=c',"),
        (KNOWN.assign(one=1), "'one' is constant"),
        (KNOWN.assign(who=list("abcdefghijkl")), "'who' has 12 levels"),
        (KNOWN.assign(time=np.inf), "'time' has the infinite value"),
        (DATA[["u"]], "Both the data and the covariates have 'u'"),
        (["u", "w"], "covariates names 'w'"),
        (["u", "v"], "nothing is left to model"),
    ],
)
def test_bad_covariates_are_refused_by_name(covariates, message):
    with pytest.raises(ValueError, match=message):
        IBP(DATA, covariates=covariates)


def test_covariates_are_lined_up_by_label_or_taken_by_name():
    unused = KNOWN.assign(site=pd.Categorical(KNOWN["site"], list("abcd")))
    forms = [(DATA, KNOWN[::-1]), (DATA.join(KNOWN), list(KNOWN)), (DATA.to_numpy(), unused)]
    for data, covariates in forms:
        found = IBP(data, covariates=covariates)["covariates"].get_value()
        assert found[:4].tolist() == [[0, 0, 0], [1, 1, 0], [2, 0, 1], [3, 0, 0]]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bnp.score(fitted(), planted()[2]), "the new rows lack 'age', 'site'"),
        (lambda: bnp.score(fitted(), covariates=planted()[1]), "is for new rows"),
        (lambda: bnp.impute(fitted(), {"p": 1, "age": np.nan, "site": "a"}), "'age' is missing"),
        (lambda: bnp.impute(fitted(), {"p": 1, "age": 3}, covariates={"age": 4}), "Give it once"),
        (lambda: IBP(DATA, noise_sd=[1, 2]), "unless noise_per_column=True"),
        (lambda: IBP(DATA, noise_per_column=True, noise_sd={"u": 1}), "lacks 'v'"),
        (lambda: IBP(DATA, n_factors=51), "the limit is 50"),
        (lambda: IBP(DATA, n_factors=-1), "n_factors must be a whole number"),
        (lambda: IBP(DATA, noise_per_column=True, noise_sd=pm.HalfNormal.dist()), r"shape=\(2,\)"),
    ],
)
def test_other_mistakes_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_the_command(tmp_path):
    data, known = planted()[:2]
    data.join(known.replace({"a": 1, "b": 5, "c": 2})).to_csv(tmp_path / "in.csv", index=False)
    options = "--model sparse-crp --factors 2 --covariates age,site --type site=categorical "
    options += "--noise-per-column --draws 20 --tune 200 --chains 1 --seed 1"
    arguments = ["fit", str(tmp_path / "in.csv"), "--out", str(tmp_path), *options.split()]
    done = CliRunner().invoke(app, arguments)
    assert done.exit_code == 0, done.output
    assert "site=5 on q" in done.output
    assert {"feature_0", "factor_0"} <= set(pd.read_csv(tmp_path / "labels.csv"))


def test_an_unknown_level_of_a_covariate_makes_its_row_impossible():
    with pytest.warns(bnp.DataWarning, match="'site' has 'z'"):
        found = bnp.predict(fitted(), {"p": 1, "age": 3, "site": "z"})
    assert found["mean"].isnull().all()


def test_a_noise_for_each_column_is_matched_by_name():
    for given in (pd.Series({"v": 2, "u": 1}), {"v": 2, "u": 1}):
        (spec,) = descriptions(IBP(DATA, noise_per_column=True, noise_sd=given))
        assert spec.fixed["noise_sd"] == [1, 2]


@pytest.mark.filterwarnings("ignore:.*edge:bnp_models.DataWarning")
@pytest.mark.parametrize("per_column", [False, True])
def test_collinear_and_wide_tables(per_column):
    x, truth = bnp.datasets.make_factors(80, (2,), 4, effect_sd=4, trends=[1], random_seed=1)
    options = {"n_factors": 8, "intercept": True, "noise_per_column": per_column}
    for extra in (x.sum(1) / 2, x[:, 0] * 1.5):
        with pytest.raises(ValueError, match="'x4' follows exactly from 'x0'"):
            IBP(np.column_stack([x, extra]), **options)
        model = IBP(np.column_stack([x, extra.round(3)]), **options)
        idata = quick(model, 20, 300, 1)
        assert np.isfinite(bnp.summary(idata)["mean"]).all()
        if not per_column:  # With its own noise, the rounded column takes a factor to itself.
            assert bnp.check_recovery(idata, truth["z"]).structure["agreement"][0] > 0.9
    wide = quick(IBP(np.random.default_rng(1).normal(size=(12, 200)), **options), 50, 300, 1)
    assert not bnp.factors(wide)["needed"].any()
