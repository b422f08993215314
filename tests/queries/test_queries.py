"""Queries as a user meets them."""

import subprocess
import sys

import arviz as az
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from cases import quick
from reference.compare import Z_LIMIT
from sklearn.metrics import adjusted_rand_score as ari

import bnp_models as bnp

pytestmark = pytest.mark.thorough

PENGUINS = bnp.datasets.penguins().drop(columns="year")
FACTORS, TRUTH = bnp.datasets.make_factors(140, (2, 3), random_seed=2)
VIEWS, VIEW_TRUTH = bnp.datasets.make_views(240, (2, 3), mixed=True, random_seed=2)


@pytest.fixture(scope="module")
def penguins():
    return quick(bnp.dp_mixture(PENGUINS.iloc[::2]), 100, 200)


@pytest.fixture(scope="module")
def product():
    return quick(bnp.sparse_crp_product(FACTORS[:100]), 100, 500)


def test_a_column_is_predicted_from_the_others_in_any_order(penguins):
    new = PENGUINS.iloc[1::2].dropna()
    found = bnp.predict(penguins, new, columns=["species", "body_mass_g"])
    xr.testing.assert_equal(
        found, bnp.predict(penguins, new.drop(columns=["species", "body_mass_g"]).iloc[:, ::-1])
    )
    species = found["probability"].sel(level=[f"species={s}" for s in sorted(set(new["species"]))])
    assert np.mean(species.idxmax("level") == "species=" + new["species"].to_numpy()) > 0.95
    mass = found.sel(column="body_mass_g")
    assert np.mean(new["body_mass_g"].between(mass["lower"].values, mass["upper"].values)) > 0.8
    assert list(found["row"]) == list(new.index)


def test_the_fitted_rows_are_predicted_into_their_own_clusters(penguins):
    found = bnp.predict(penguins, PENGUINS.iloc[::2])
    assert np.mean(found["label"] == bnp.partition(penguins)) > 0.95


def test_impute_changes_only_missing_cells(penguins):
    data = PENGUINS.iloc[::2]
    filled, sure = bnp.impute(penguins, return_uncertainty=True)
    assert not filled.isna().any(axis=None)
    assert ((filled.astype(object) == data) | data.isna()).all(axis=None)
    assert len(sure) == data.isna().to_numpy().sum() > 0
    assert (sure["lower"].isna() != sure["probability"].isna()).all()
    new = PENGUINS.iloc[1:9:2].assign(note="kept")
    before = new.copy()
    assert list(bnp.impute(penguins, new)) == list(new)
    pd.testing.assert_frame_equal(new, before)


def test_an_odd_row_scores_lowest(penguins):
    new = PENGUINS.iloc[1::2].dropna()
    new.loc[5, "flipper_length_mm"] = 260
    assert bnp.score(penguins, new).idxmin() == 5


def test_simulated_rows_look_like_the_data_and_follow_the_seed(penguins):
    state = np.random.get_state()[1].copy()  # noqa: NPY002
    drawn = bnp.simulate(penguins, 400, given={"species": "Gentoo"}, random_seed=1)
    assert set(drawn["species"]) == {"Gentoo"}
    fitted = PENGUINS.iloc[::2].query("species == 'Gentoo'")["flipper_length_mm"]
    assert abs(drawn["flipper_length_mm"].median() - fitted.median()) < fitted.std() / 2
    again = bnp.simulate(penguins, 400, given={"species": "Gentoo"}, random_seed=1)
    pd.testing.assert_frame_equal(drawn, again)
    assert np.array_equal(state, np.random.get_state()[1])  # noqa: NPY002
    assert bnp.simulate(penguins, 3, given=PENGUINS[:2]).index.names == ["row", "sample"]


@pytest.mark.parametrize(
    ("new", "message"),
    [
        ({"wings": 2}, "'wings', but the model has 'species'"),
        (np.ones((2, 3)), "have 3 columns"),
    ],
)
def test_rows_that_do_not_fit_are_refused_by_name(penguins, new, message):
    with pytest.raises(ValueError, match=message):
        bnp.predict(penguins, new)


def test_a_misspelt_column_is_named(penguins):
    with pytest.warns(bnp.DataWarning, match="lack 'sex'.*no 'Sex'"):
        bnp.score(penguins, PENGUINS[:2].rename(columns={"sex": "Sex"}))


def test_new_rows_get_their_factors_and_views(product):
    views = quick(bnp.sparse_crp_views(VIEWS[:200]), 100, 200)
    for idata, new, z in [
        (product, FACTORS[100:], TRUTH["z"][100:]),
        (views, VIEWS[200:], VIEW_TRUTH["z"][200:]),
    ]:
        found = bnp.predict(idata, new)
        assert np.allclose(found["membership"].sum("value"), 1)
        for true in z.T:
            assert max(ari(true, labels) for labels in found["label"].values.T) > 0.8
    assert bnp.predict(product, FACTORS[:1] + 5)["novelty"] > 0.99


def test_standardising_changes_a_score_by_the_jacobian():
    units, scores = np.arange(1.0, 21), []
    for x in (FACTORS[:40], FACTORS[:40] * units + 7):
        model = bnp.ibp_linear_gaussian(x, standardize=True, K=1, noise_sd=1, effect_sd=1e-6)
        scores.append(bnp.score(quick(model, 5, 300, 1), x[:3]).values)
    assert scores[0] - scores[1] == pytest.approx(np.log(units).sum(), abs=1e-3)


def test_a_new_process_gives_the_same_answers_from_netcdf(penguins, product, tmp_path):
    script = """
import sys, pickle, xarray as xr, bnp_models as bnp
def ask(idata):
    new = bnp.simulate(idata, 4, random_seed=1)
    return [bnp.score(idata, new), bnp.predict(idata, new.iloc[:, 1:]), bnp.impute(idata)]
if __name__ == "__main__":
    sys.stdout.buffer.write(pickle.dumps([ask(xr.open_datatree(path)) for path in sys.argv[1:]]))
"""
    paths, here = [tmp_path / "a.nc", tmp_path / "b.nc"], {"__name__": "here"}
    exec(script, here)
    ours = [here["ask"](idata) for idata in (penguins, product)]
    for idata, path in zip((penguins, product), paths, strict=True):
        idata.to_netcdf(path)
    run = subprocess.run([sys.executable, "-c", script, *paths], capture_output=True, check=True)
    for first, second in zip(ours, here["pickle"].loads(run.stdout), strict=True):
        assert all(a.equals(b) for a, b in zip(first, second, strict=True))


@pytest.mark.filterwarnings("ignore:Estimated shape parameter")  # The weights take few values.
@pytest.mark.long
def test_loo_agrees_with_refits():
    x = np.r_[np.random.default_rng(0).normal([-2] * 8 + [2] * 7), np.nan]

    def fit(data):
        base = bnp.NormalInverseGamma(0, 0.2, 2, 1.5)
        return quick(bnp.dp_mixture(data, base=base, max_clusters=15), 500, 50, 1)

    idata = bnp.compute_log_likelihood(fit(x))
    found, weights = az.loo(idata, pointwise=True), np.exp(-idata.log_likelihood["y"])
    assert (weights / weights.mean("draw")).max() < 3  # What Pareto k is meant to show.
    refits = [bnp.score(fit(np.delete(x, i)), x[[i]]).item() for i in range(15)]
    assert abs(found.elpd - sum(refits)) < found.se / Z_LIMIT
    assert np.abs(found.elpd_i.values - refits).max() < 0.1


@pytest.mark.filterwarnings("ignore:Estimated shape parameter")
@pytest.mark.long
def test_loo_prefers_the_generating_model(product):
    blobs = bnp.datasets.make_blobs(100, random_seed=1)[0]
    pairs = [
        (product.copy(), quick(bnp.dp_mixture(FACTORS[:100]))),
        (quick(bnp.dp_mixture(blobs)), quick(bnp.ibp_linear_gaussian(blobs), tune=300)),
    ]
    for true, other in pairs:
        fits = {"other": other, "true": true}
        ranking = az.compare({key: bnp.compute_log_likelihood(fit) for key, fit in fits.items()})
        assert ranking.index[0] == "true"


def test_the_density_integrates_to_one_inside_its_band():
    idata = quick(bnp.dp_mixture(bnp.datasets.faithful()), 50)
    ax = bnp.plots.density(idata, "waiting")
    grid, mean = ax.lines[0].get_data()
    assert np.trapezoid(mean, grid) == pytest.approx(1, abs=0.02)
    assert ax.collections[0].get_paths()[0].contains_point((grid[200], mean[200]))
    assert [each.get_title() for each in bnp.plots.density(idata)][1] == "posterior mean"
