"""The default of the two linear models: factors where a table needs them, and nowhere else."""

import numpy as np
import pytest
import xarray as xr
from cases import quick
from typer.testing import CliRunner

import bnp_models as bnp
from bnp_models._pymc.builder import descriptions
from bnp_models.cli import app
from bnp_models.datasets import make_factors, make_shapes
from bnp_models.models.linear.report import findings
from bnp_models.results.component import component

IBP, PRODUCT = bnp.ibp_linear_gaussian, bnp.sparse_crp_product
BOTH = pytest.mark.parametrize("factory", [IBP, PRODUCT])
TRENDED, TRUTH = make_factors(80, (2,), 10, trends=[2], random_seed=1)


def chosen(factory, x, n_factors=8, **options):
    with pytest.warns(bnp.DataWarning, match=f"room for {n_factors} continuous factors"):
        model = factory(x, **options)
    assert len(model.coords["factor"]) == n_factors
    return model


def with_gaps(x):
    return np.where(np.random.default_rng(1).random(x.shape) < 0.2, np.nan, x)


@pytest.mark.parametrize(
    ("factory", "x"),
    [
        (IBP, make_shapes(60, random_seed=1)[0]),
        (IBP, make_shapes(60, noise_sd=0.01, random_seed=1)[0]),
        (IBP, make_shapes(60, noise_sd=1.5, random_seed=1)[0]),
        (IBP, with_gaps(make_shapes(60, random_seed=1)[0])),
        (PRODUCT, make_factors(100, random_seed=1)[0]),
        (PRODUCT, make_factors(100, (2, 3), 3, noise_sd=0.2, random_seed=1)[0]),
    ],
    ids=["shapes", "little noise", "much noise", "missing cells", "product", "narrow"],
)
def test_planted_features_get_the_plain_model(factory, x):
    model = factory(x)
    assert descriptions(model) == descriptions(factory(x, n_factors=0))
    assert "loadings" not in model.named_vars
    assert ("intercept" in model.named_vars) == (factory is PRODUCT)


@BOTH
def test_a_trend_gets_factors_and_an_intercept_in_any_units(factory):
    assert "intercept" in chosen(factory, TRENDED).named_vars
    chosen(factory, 1e-9 * TRENDED + 1e-5)


def test_the_columns_own_units_do_not_matter_with_a_noise_for_each():
    chosen(IBP, with_gaps(TRENDED) * np.logspace(-4, 4, 10), noise_per_column=True)


def test_a_trend_that_a_covariate_explains_needs_no_factor():
    x, age = make_shapes(60, random_seed=1)[0], np.random.default_rng(1).normal(size=60)
    assert "loadings" not in IBP(x + np.outer(age, np.arange(36)), covariates=age).named_vars


def test_many_trends_get_more_room():
    chosen(IBP, make_factors(100, (), 30, trends=[2] * 10, random_seed=1)[0], 10 + 4)


def test_the_intercept_follows_the_factors_unless_it_is_given():
    assert "intercept" not in chosen(IBP, TRENDED, intercept=False).named_vars
    assert "intercept" in IBP(TRENDED, n_factors=2).named_vars
    assert "intercept" not in IBP(TRENDED, n_factors=0).named_vars
    assert "intercept" in IBP(TRENDED, n_factors=0, intercept_prior=(0, 1)).named_vars
    with pytest.raises(ValueError, match="standardize is for a model with an intercept"):
        IBP(TRENDED, intercept=False, standardize=True)
    with pytest.raises(ValueError, match="n_factors must be 'auto' or a whole number"):
        IBP(TRENDED, n_factors="all")


@pytest.mark.parametrize(
    "x",
    [TRENDED[:19], TRENDED[:, :1], np.column_stack([TRENDED[:, :4], TRENDED[:, :4].mean(1)])],
    ids=["few rows", "one column", "collinear"],
)
def test_a_table_that_factors_cannot_take_goes_without(x):
    assert "loadings" not in IBP(x).named_vars


@pytest.mark.thorough
@pytest.mark.filterwarnings("ignore::bnp_models.ConvergenceWarning")
@pytest.mark.parametrize("options", [{}, {"intercept": False}, {"n_factors": 0}], ids=str)
def test_a_result_resumes_as_the_same_model_and_reports_the_choice(options):
    plain = "n_factors" in options
    model = IBP(TRENDED, **options) if plain else chosen(IBP, TRENDED, **options)
    first, run = quick(model, 5, 20, 1), {"cores": 1, "quiet": True, "random_seed": 1}
    longer = bnp.resume(first, 5, **run)
    xr.testing.assert_allclose(
        longer["posterior"].dataset, bnp.resume(first, 5, model=model, **run)["posterior"].dataset
    )
    assert ("added by default" in findings(component(longer)).model) != plain


@pytest.mark.long
@BOTH
def test_a_feature_is_found_under_a_trend(factory):
    idata = quick(chosen(factory, TRENDED), 100, 500, 1)
    assert bnp.check_recovery(idata, TRUTH["z"])
    assert bnp.factors(idata)["needed"].sum() == 1


@pytest.mark.long
@pytest.mark.parametrize("given", ["", "--factors 0"])
def test_the_command(tmp_path, given):
    np.savetxt(tmp_path / "in.csv", TRENDED, delimiter=",")
    options = f"--no-header --model ibp --draws 20 --tune 300 --chains 1 --seed 1 {given}"
    arguments = ["fit", str(tmp_path / "in.csv"), "--out", str(tmp_path), *options.split()]
    assert CliRunner().invoke(app, arguments).exit_code == 0
    assert ("added by default" in (tmp_path / "report.html").read_text("utf-8")) == (not given)
