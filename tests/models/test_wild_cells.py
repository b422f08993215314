"""Cells far outside the others: they are named, drawn in, and still have a true density."""

from itertools import pairwise

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from cases import quick
from scipy import integrate, stats
from sklearn.datasets import load_iris
from sklearn.metrics import adjusted_rand_score as ari
from tiers import long_except

import bnp_models as bnp
from bnp_models.data.columns import Column
from bnp_models.data.wild import drawn_in, with_knots

SIDE = np.arange(60) % 2
TAME = 0.5 + 0.02 * SIDE + np.random.default_rng(0).normal(0, 0.003, 60)


def with_wild(x, *arguments, make=bnp.dp_mixture, match="Far from all", **options):
    with pytest.warns(bnp.DataWarning, match=match):
        return make(x, *arguments, **options)


@pytest.mark.thorough
@pytest.mark.parametrize("value", long_except([510, -512.5, 1e12], 510))
def test_a_wild_cell_is_named_and_leaves_the_other_rows_alone(value):
    penguins = bnp.datasets.penguins().iloc[:, 2:6].dropna().astype(float)
    before = bnp.partition(quick(bnp.dp_mixture(penguins)))
    penguins.iloc[7, 0] = value
    idata = quick(with_wild(penguins, match=f"'{penguins.columns[0]}', row {penguins.index[7]}"))
    assert ari(np.delete(before, 7), np.delete(bnp.partition(idata), 7)) > 0.97
    assert bnp.score(idata.isel(draw=slice(20))).argmin("row") == 7
    means = bnp.describe_clusters(idata, np.zeros(len(penguins), int))[penguins.columns[0]]
    assert means.item() == pytest.approx(np.delete(penguins.iloc[:, 0], 7).mean())


@pytest.mark.long
def test_a_slipped_decimal_point_does_not_join_two_species():
    x, species = load_iris(return_X_y=True)
    x[7, 0] *= 10
    # Even with no slip, two species share a cluster in a third of the draws.
    z = quick(with_wild(x), 500, 500, chains=4).posterior["z"].values
    assert np.mean(z[..., species == 1, None] == z[..., None, species == 2]) < 0.5


def test_skewed_columns_are_not_called_wild():
    bnp.dp_mixture(np.random.default_rng(0).lognormal(0, 1, (500, 20)))  # Warnings are errors.


@pytest.mark.thorough
def test_a_small_far_group_keeps_its_place_and_its_spread():
    x = np.random.default_rng(0).normal(size=400) + 1000 * (np.arange(400) < 6)
    posterior = quick(with_wild(x), chains=1).posterior.to_dataset()
    own = posterior.isel(cluster=posterior["z"].isel(row=0, drop=True)).median(["chain", "draw"])
    assert own["cluster_mean"].item() == pytest.approx(1000, abs=2)
    assert 0.3 < own["cluster_variance"].item() < 3


@pytest.mark.parametrize("kind", ["real", "positive", "proportion"])
@pytest.mark.parametrize("far", [[0.0], [1.0], [1e-9, 0.9], [-1e90, 1e99]])
def test_the_map_moves_only_wild_cells_and_has_an_inverse(kind, far):
    x = np.r_[TAME, far if kind == "real" else np.clip(far, 0, 1), np.nan]
    column = with_knots(Column("x", kind), x)
    y, slopes = drawn_in(column, x)
    np.testing.assert_allclose(y[:60], TAME, 1e-14)
    assert np.all(abs(y[60:-1] - 0.51) < 0.03)
    assert (slopes < 1).sum() == len(far)
    np.testing.assert_allclose(drawn_in(column, y, inverse=True)[0], x, 1e-9, 1e-12)


@pytest.mark.thorough
@pytest.mark.parametrize("make", [bnp.dp_mixture, bnp.sparse_crp_views])
def test_the_predictive_integrates_to_one_and_resumes(make):
    idata = quick(with_wild(np.r_[TAME, 0.1, 0.9], make=make), 4, 100, 1)
    grid = np.linspace(1e-9, 1 - 1e-9, 100_001)
    below = integrate.cumulative_trapezoid(np.exp(bnp.score(idata, grid[:, None])), grid)
    assert below[-1] == pytest.approx(1, abs=2e-3)
    drawn = bnp.simulate(idata, 20_000, random_seed=1).values
    edge = TAME.max()
    assert np.mean(drawn > edge) == pytest.approx(1 - np.interp(edge, grid[1:], below), abs=0.006)
    options = {"cores": 1, "quiet": True, "compute_convergence_checks": False}
    with pytest.warns(bnp.DataWarning, match="Far from all"):
        assert bnp.resume(idata, 2, **options).posterior.sizes["draw"] == 6


@pytest.mark.thorough
def test_logp_has_the_maps_jacobian():
    model = with_wild(np.r_[TAME, 40.0], types="real")
    draw = quick(model, 1, 20, 1).posterior.isel(chain=0, draw=0)
    fixed = pm.do(model, {rv: draw[rv.name].values for rv in model.free_RVs})
    row = pm.logp(fixed["y"], (cell := pt.dscalar()) * np.ones((61, 1)))[-1]
    density = pm.compile([cell], pt.exp(row), mode="FAST_COMPILE")
    (start, _), (stop, _) = with_knots(Column("x", "real"), np.r_[TAME, 40.0]).knots
    edges = [0.4, start, stop, stop + 0.1]
    parts = [
        integrate.fixed_quad(np.vectorize(density), *ends, n=200)[0] for ends in pairwise(edges)
    ]
    assert sum(parts) == pytest.approx(1, abs=2e-3)
    assert parts[1] > 2e-3  # Or a missing Jacobian could hide there.


@pytest.mark.thorough
def test_predictions_and_the_densitys_grid_do_not_repeat_the_mistake():
    table = bnp.datasets.faithful()[:120].astype(float)
    truth = table.iloc[[2, 4, 6], 0].to_numpy()
    table.iloc[0, 0], table.iloc[[2, 4, 6], 0] = 3600, np.nan
    idata = quick(with_wild(table))
    np.testing.assert_allclose(bnp.impute(idata).iloc[[2, 4, 6], 0], truth, atol=1.2)
    assert bnp.simulate(idata, 5000, random_seed=1).iloc[:, 0].quantile(0.999) < 10
    curve = bnp.density(idata, table.columns[0])["mean"]
    assert curve.integrate(table.columns[0]) == pytest.approx(1, abs=0.05)


@pytest.mark.thorough
def test_a_slip_among_ratings_leaves_them_ordinal():
    rng, truth = np.random.default_rng(0), np.arange(120) % 2
    ratings = rng.normal(2 + 2 * truth[:, None], 0.8, (120, 4)).round().clip(1, 5)
    ratings[0] = 55
    assert set(bnp.column_types(ratings)["type"]) == {"ordinal"}
    assert ari(truth, bnp.partition(quick(with_wild(ratings, match="55 in column")))) > 0.85


@pytest.mark.thorough
def test_the_density_of_a_very_skewed_column_is_resolved():
    x = np.exp(3 * stats.norm.ppf(np.linspace(0.02, 0.98, 19)))
    curve = bnp.density(quick(bnp.dp_mixture(x)), "x0")["mean"]
    assert curve.integrate("x0") == pytest.approx(0.95, abs=0.15)


def test_intervals_of_a_known_class_hold_its_rows_fixed():
    idata, known = quick(bnp.dp_mixture(TAME)), (np.arange(60) % 4 == 0) * 1
    table = bnp.describe_clusters(idata, known)
    assert table["size_lower"].tolist() == table["size_upper"].tolist() == [45, 15]
    assert (table["x0_lower"] < table["x0"]).all()
    assert (table["x0"] < table["x0_upper"]).all()


def test_switching_off_a_part_of_the_default_changes_no_columns_type():
    table = {"length": TAME, "side": SIDE}
    model = bnp.dp_mixture(table, base=bnp.PooledStudentT(heavy_tails=False))
    assert "cluster_probability" in model.named_vars
