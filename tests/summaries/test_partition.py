import tracemalloc

import numpy as np
import pytest
import xarray as xr
from cases import NEAL, quick
from reference.partitions import all_partitions, canonical
from sklearn.metrics import mutual_info_score

import bnp_models as bnp


def result(z):
    z = np.asarray(z)
    coords = dict(zip(("chain", "draw", "row"), map(np.arange, z.shape), strict=True))
    return xr.DataTree.from_dict({"posterior": xr.Dataset({"z": (list(coords), z)}, coords)})


def vi(a, b):
    return mutual_info_score(a, a) + mutual_info_score(b, b) - 2 * mutual_info_score(a, b)


def binder(a, b):
    a, b = np.array(a), np.array(b)
    return np.sum((a[:, None] == a) != (b[:, None] == b)) / 20


@pytest.mark.parametrize("loss", [vi, binder])
@pytest.mark.parametrize("seed", range(3))
def test_the_estimate_is_the_minimum_over_all_partitions(loss, seed):
    rng = np.random.default_rng(seed)
    draws = np.where(rng.random((8, 5)) < 0.5, [0, 0, 1, 1, 2], rng.integers(4, size=(8, 5)))
    most = max(len(set(draw)) for draw in draws) if loss is vi else 5
    allowed = [z for z in all_partitions(5) if len(set(z)) <= most]
    best = min(np.mean([loss(z, draw) for draw in draws]) for z in allowed)
    labels = bnp.partition(result([draws]), loss=loss.__name__)
    assert labels.attrs["expected_loss"] == pytest.approx(best)
    assert np.mean([loss(labels.values, draw) for draw in draws]) == pytest.approx(best)


def test_certainty_and_similarity_count_draws():
    idata = result([[[0, 0, 0, 1, 1, 1, 1]] * 3 + [[5, 5, 2, 2, 2, 2, 2]]])
    labels = bnp.partition(idata)
    assert list(labels) == [1, 1, 1, 0, 0, 0, 0]
    assert list(labels["certainty"]) == [1, 1, 0.75, 1, 1, 1, 1]
    assert list(bnp.similarity(idata)[2]) == [0.75, 0.75, 1, 0.25, 0.25, 0.25, 0.25]
    assert bnp.similarity(idata, rows=[6, 2]).sel(row=6, other_row=2) == 0.25


def with_wanderers(n_wanderers, odds, halved=False):
    """Draws of four clusters of 50, and of rows that join each, or stand alone, by these odds."""
    rng, fixed = np.random.default_rng(0), np.tile(np.arange(200) % 4, (300, 1))
    joined = rng.choice(5, (300, n_wanderers), p=np.array(odds) / sum(odds))
    z = np.hstack([fixed, np.where(joined < 4, joined, 8 + np.arange(n_wanderers))])
    halves = (rng.random(z.shape) < 0.4) & (rng.random((300, 1)) < 0.5) & (z < 4)
    return z + 4 * halves * halved


@pytest.mark.parametrize("halved", [False, True])
@pytest.mark.parametrize("n_wanderers", [1, 2, 60])
def test_a_row_that_could_be_in_any_cluster_goes_to_its_likeliest(n_wanderers, halved):
    labels = bnp.partition(with_wanderers(n_wanderers, [20, 40, 20, 19, 1], halved)).values
    assert canonical(labels) == canonical([*np.arange(200) % 4, *[1] * n_wanderers])


def test_a_row_that_mostly_stands_alone_keeps_its_own_cluster():
    labels = bnp.partition(with_wanderers(2, [15, 15, 15, 15, 40])).values
    assert list(np.bincount(labels)) == [50, 50, 50, 50, 1, 1]


def test_the_estimate_has_no_more_clusters_than_some_draw():
    outliers = np.random.default_rng(0).integers(1, 7, (300, 12))  # They pair off by chance.
    assert bnp.partition(np.hstack([np.zeros((300, 30), int), outliers])).max() < 7


def test_two_seeds_give_one_estimate():
    model = bnp.dp_mixture(NEAL, concentration=1, base=bnp.NormalKnownVariance(0, 1, 0.1))
    first, second = (bnp.partition(quick(model, 2000, random_seed=seed)) for seed in (1, 2))
    assert canonical(first.values) == canonical(second.values)


def test_large_tables_need_no_square_matrix():
    z = np.tile(np.arange(50_000) % 3, (1, 20, 1)).astype("int8")
    bnp.partition(result(z[..., :10]))
    tracemalloc.start()
    labels = bnp.partition(result(z))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert list(np.bincount(labels)) == [16_667, 16_667, 16_666]
    assert peak < 100e6
    with pytest.raises(ValueError, match="rows="):
        bnp.similarity(result(z))


@pytest.fixture(scope="module")
def fit():
    frame = bnp.datasets.penguins()[::4][["bill_length_mm", "island", "body_mass_g"]]
    return quick(bnp.dp_mixture(frame.rename(index="bird {}".format)))


def everything(idata):
    summaries = bnp.partition, bnp.similarity, bnp.summary, bnp.describe_clusters
    return [summarise(idata) for summarise in summaries]


def test_relabelling_changes_no_summary(fit):
    shuffled, rng = fit.copy(deep=True), np.random.default_rng(0)
    for z in shuffled.posterior["z"].values.reshape(400, -1):
        z[:] = rng.permutation(50)[z]
    assert not shuffled.posterior["z"].equals(fit.posterior["z"])
    assert all(a.equals(b) for a, b in zip(everything(fit), everything(shuffled), strict=True))


def test_a_saved_result_needs_no_model(fit, tmp_path):
    fit.to_netcdf(tmp_path / "fit.nc")
    with xr.open_datatree(tmp_path / "fit.nc") as saved:
        assert saved.attrs["bnp_models_format"] == 3
        assert bnp.partition(saved)["row"][1] == "bird 4"
        assert all(a.equals(b) for a, b in zip(everything(fit), everything(saved), strict=True))


def test_a_newer_format_is_refused(fit):
    newer = fit.copy(deep=True)
    newer.constant_data["bnp_format"].values[:] = 99
    with pytest.raises(ValueError, match="format version 99"):
        bnp.summary(newer)


def test_chains_that_disagree_are_caught_though_their_sizes_agree():
    from bnp_models.diagnostics.convergence import convergence_problems

    first, second = [0, 0, 1, 1], [0, 1, 0, 1]
    idata = result([[first] * 200, [second] * 200])
    table = bnp.summary(idata)
    assert table.loc["entropy", "r_hat"] == 1
    assert "disagree" in str(convergence_problems(idata, table)[0])
    agreeing = result([[first] * 200] * 2)
    assert not convergence_problems(agreeing, bnp.summary(agreeing))
