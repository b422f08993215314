"""Views as users meet them."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from cases import quick

import bnp_models as bnp
from bnp_models.datasets import make_views


@pytest.fixture(scope="module")
def fit():
    data, truth = make_views(500, (2, 3), 4, 2, mixed=True, missing=0.1, random_seed=11)
    data = data.sample(frac=1, axis=1, random_state=0)
    truth["view"] = np.array([int(c[4]) if c.startswith("view") else -1 for c in data])
    return data, truth, quick(bnp.sparse_crp_views(data), tune=150)


def test_planted_views_are_found_in_a_mixed_table_with_gaps(fit):
    data, truth, idata = fit
    assert bnp.check_recovery(idata, truth)
    matrix, view = bnp.dependence(idata), truth["view"]
    assert list(matrix["column"]) == list(data)
    together = (view[:, None] == view) & (view >= 0)
    assert matrix.values[together].min() > 0.9
    assert matrix.values[view[:, None] != view].max() < 0.1
    found = bnp.features(idata)
    assert list(found["n_values"]) == [3, 2]
    assert np.array_equal(found.attrs["columns"] > 0.5, [view == 1, view == 0])
    same = truth["z"][:50, None, 0] == truth["z"][:50, 0]
    assert np.abs(bnp.similarity(idata, feature=1, rows=range(50)) - same).mean() < 0.06


def test_recovery_fails_on_the_wrong_columns(fit):
    _, truth, idata = fit
    assert not bnp.check_recovery(idata, truth | {"view": np.roll(truth["view"], 1)})


def test_summaries_survive_relabelling_and_netcdf(fit, tmp_path):
    idata, rng = fit[2], np.random.default_rng(0)
    idata.to_netcdf(tmp_path / "views.nc")
    other = xr.open_datatree(tmp_path / "views.nc").load()
    z, view = other.posterior["z"].values, other.posterior["view"].values
    for at in np.ndindex(z.shape[:2]):
        order = rng.permutation(z.shape[-1])
        z[at] = (z[at].max(0) - z[at])[:, order]
        view[at] = np.where(view[at] < 0, -1, np.argsort(order)[view[at]])
    xr.testing.assert_equal(bnp.dependence(idata), bnp.dependence(other))
    xr.testing.assert_equal(bnp.features(idata), bnp.features(other))
    pd.testing.assert_frame_equal(bnp.summary(idata), bnp.summary(other))


def test_a_view_of_a_few_stray_rows_is_background(fit):
    idata = fit[2].isel(draw=[0]).copy(deep=True)
    idata.posterior["z"][:] = idata.posterior["view"][:] = 0
    idata.posterior["z"][..., :24, 0] = 1
    assert bnp.dependence(idata).max() == bnp.features(idata).size == 0
    assert bnp.dependence(idata, min_size=24).min() == 1


def test_chains_that_group_columns_differently_are_flagged(fit):
    idata = fit[2].copy(deep=True)
    idata.posterior["view"][1] = np.roll(idata.posterior["view"][1].values, 1, axis=-1)
    assert bnp.summary(idata).loc["grouping_distance", "r_hat"] > 1.5


def test_figures_have_a_panel_for_each_view(fit):
    axes = bnp.plots.views(fit[2])
    assert [ax.get_title() for ax in axes] == ["view 0", "view 1", "no view"]
    assert [len(ax.lines) for ax in axes] == [2, 1, 0]
    names = [label.get_text()[:5] for label in bnp.plots.dependence(fit[2]).get_xticklabels()]
    assert "view0" * 4 in "".join(names)


def test_two_views_that_start_as_one_come_apart():
    data, truth = make_views(400, (2, 3), 3, 0, separation=5, random_seed=12)
    z = np.zeros((400, 6), int)
    z[:, 0] = pd.factorize(truth["z"] @ [3, 1])[0]
    start = {"z": z, "view": np.zeros(6, int)}
    assert bnp.check_recovery(quick(bnp.sparse_crp_views(data), 50, initvals=start), truth)


def test_units_do_not_matter():
    data, truth = make_views(200, (2, 2), 2, 1, separation=6, random_seed=13)
    model = bnp.sparse_crp_views(data * [1e-6, 1, 1e6, 1, 1e3] + [0, 0, 1e9, 0, 0])
    assert bnp.check_recovery(quick(model, 50), truth)


@pytest.mark.parametrize("cap", ["max_views", "max_clusters"])
def test_a_cap_that_binds_is_named(cap):
    data, _ = make_views(150, (4, 4, 4), 2, 0, separation=8, random_seed=14)
    with pytest.warns(bnp.CapWarning, match=f"{cap}=2 was reached"):
        quick(bnp.sparse_crp_views(data, **{cap: 2}), 30)


def test_workers_give_the_same_draws():
    model = bnp.sparse_crp_views(make_views(30, (2,), 2, 1, random_seed=15)[0])
    alone, forked = (quick(model, 20, cores=cores).posterior for cores in (1, 2))
    xr.testing.assert_equal(alone.to_dataset(), forked.to_dataset())


@pytest.mark.parametrize("options", [{"gamma": 1e-3}, {"gamma": 1e3, "M": 1}, {"discount": 0.99}])
def test_two_rows_and_extreme_priors(options):
    draws = quick(bnp.sparse_crp_views([[0.5, 1.5], [2.5, -1.0]], **options), 30).posterior
    assert np.isfinite(draws["cluster_mean"]).all()
    assert (draws["n_active"] <= options.get("M", 2)).all()


def test_refusals():
    x = np.random.default_rng(0).normal(size=(12, 2))
    with pytest.raises(ValueError, match="ties its columns together"):
        bnp.sparse_crp_views(x, base=bnp.NormalInverseWishart())
    with pytest.raises(ValueError, match="at least 2 rows"):
        bnp.sparse_crp_views(x[:1], types="real")
    with pytest.raises(ValueError, match="'view' with the rest of its block"):
        quick(pm.do(bnp.sparse_crp_views(x), {"view": np.int8([-1, -1])}))
    with pytest.raises(ValueError, match="result of sparse_crp_views"):
        bnp.dependence(quick(bnp.dp_mixture(x), 5))
    with pytest.warns(bnp.ConvergenceWarning, match="search .* was cut short"):
        quick(bnp.sparse_crp_views(x), 5, tune=0)


def test_a_view_is_reported_although_its_clusters_overlap():
    table, truth = bnp.datasets.make_views(600, (3,), 2, 1, separation=1.5, random_seed=1)
    found = bnp.features(quick(bnp.sparse_crp_views(table), 100, 150))
    assert np.array_equal(found.attrs["columns"].values > 0.5, [truth["view"] == 0])
