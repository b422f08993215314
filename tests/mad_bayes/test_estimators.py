import functools

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from cases import quick
from reference.mad_bayes import within_squares
from sklearn.metrics import adjusted_rand_score as ari
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator
from typer.testing import CliRunner

import bnp_models as bnp
from bnp_models.cli import app
from bnp_models.datasets import make_blobs, make_scenes, make_shapes
from bnp_models.mad_bayes.cluster_steps import ClusterPass
from bnp_models.mad_bayes.encoding import MOST_EXHAUSTIVE, encode
from bnp_models.mad_bayes.feature_steps import FeaturePass
from bnp_models.mad_bayes.hard_hdp import _Problem
from bnp_models.mad_bayes.nearest import nearest, safe_distances, search
from bnp_models.mad_bayes.occ import descend, run_pass
from bnp_models.mad_bayes.plainest import plainest
from bnp_models.mad_bayes.rows import DaskRows, Rows


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "estimator", [bnp.DPMeans(), bnp.BPMeans(n_init=3), bnp.HardHDP(n_init=2)], ids=repr
)
@pytest.mark.thorough
def test_scikit_learns_checks(estimator):
    results = check_estimator(estimator, on_fail=None)
    assert len(results) > 40
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []


def awkward(seed, dtype=float):
    rng = np.random.default_rng(seed)
    x = rng.standard_t(4, (300, 3)) + 3 * rng.integers(3, size=(300, 3))
    return np.vstack([x, x[:20]]).astype(dtype), rng


@pytest.mark.parametrize("seed", range(5))
def test_no_step_raises_the_objective(seed):
    """The steps themselves, from bad starts, without the estimators' guard."""
    x, rng = awkward(seed)
    starts = {
        ClusterPass: x[[0, 0, 1]],
        FeaturePass: np.array([x[0], x[0], x[1], x[0] + x[1], 0 * x[0]]),
    }
    for make, components in starts.items():
        history = []
        for _ in range(12):
            state = run_pass(Rows(x), make(components, 25.0, 100))
            if make is FeaturePass and len(components) > MOST_EXHAUSTIVE:
                history.clear()  # With this many, only the guard rules out a rise.
            history.append(state.objective())
            components = state.improved()
        assert np.all(np.diff(history) <= 1e-9 * history[0])
        begin = functools.partial(lambda make, c, may_open: make(c, 25.0, 100, may_open), make)
        state, history = descend(Rows(x), begin, starts[make], 50, 0.0)
        assert np.all(np.diff(history) <= 0)
        assert state.objective() == history[-1] < 0.9 * history[0]
    problem, labels = _Problem(x, rng.integers(4, size=320), (8.0, 20.0), 320), np.arange(320) % 9
    history = [problem.objective(labels := problem.improve(labels)) for _ in range(12)]
    assert np.all(np.diff(history) <= 1e-9 * history[0])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.filterwarnings("ignore:20 of 320 rows repeat:bnp_models.DataWarning")  # On purpose.
def test_objectives_equal_a_recomputation(seed, dtype):
    x, rng = awkward(seed, dtype)
    groups, exact = rng.integers(4, size=len(x)), x.astype(float)
    dp = bnp.DPMeans(25, random_state=seed).fit(x)
    bp = bnp.BPMeans(25, n_init=3, random_state=seed).fit(x)
    hdp = bnp.HardHDP(8, 20, random_state=seed).fit(x, groups=groups)
    n_local = len(set(zip(groups, hdp.labels_, strict=True)))
    for fit, means, price in [
        (dp, dp.components_[dp.labels_], 25 * len(set(dp.labels_))),
        (bp, bp.allocation_ @ bp.components_.astype(float), 25 * bp.allocation_.any(0).sum()),
        (hdp, hdp.components_[hdp.labels_], 8 * n_local + 20 * len(set(hdp.labels_))),
    ]:
        assert fit.objective_ == pytest.approx(((exact - means) ** 2).sum() + price, rel=1e-9)
        assert fit.objective_ == fit.objective_history_[-1]
        assert np.all(np.diff(fit.objective_history_) <= 0)
        assert fit.components_.dtype == dtype
    assert within_squares(exact, dp.labels_) + 25 * dp.n_clusters_ == pytest.approx(dp.objective_)
    np.testing.assert_array_equal(dp.predict(x), dp.labels_)
    np.testing.assert_array_equal(bp.transform(x), bp.allocation_)


@pytest.mark.parametrize("columns", [1, 4, 7])
def test_the_nearest_centre_with_and_without_bounds(columns):
    rng = np.random.default_rng(columns)
    x, centres = rng.normal(size=(700, columns)), rng.normal(size=(9, columns))
    distances = ((x[:, None] - centres) ** 2).sum(2)
    labels, best, second = search(x, centres)
    np.testing.assert_array_equal(labels, distances.argmin(1))
    np.testing.assert_allclose([best, second], np.sort(distances)[:, :2].T)
    hints = np.where(rng.random(700) < 0.3, rng.integers(12, size=700), labels).astype(np.int32)
    nearest(x, centres, safe_distances(centres), hints)
    np.testing.assert_array_equal(hints, labels)


@pytest.mark.parametrize("n_features", [3, 10, 14])
def test_rows_find_their_features(n_features):
    rng = np.random.default_rng(n_features)
    z, features = rng.integers(2, size=(200, n_features)), rng.normal(size=(n_features, 30)) + 1
    np.testing.assert_array_equal(encode(rng.normal(z @ features, 0.1), features), z)


def test_merging_and_deleting_remove_needless_centres():
    x = np.repeat([[0.0], [1], [10], [11], [12]], 4, axis=0)
    assert bnp.DPMeans(20, init=x[::4]).fit(x).objective_ == pytest.approx(2 + 8 + 2 * 20)
    # No merge pays here, but the middle cluster's rows can each go to a neighbour.
    x = np.array([*[[-2.0]] * 50, [-0.9], [0.9], *[[2.0]] * 50])
    assert bnp.DPMeans(4, init=[[-2], [0], [2]]).fit(x).n_clusters_ == 2


@pytest.mark.parametrize(("k", "columns"), [(3, 2), (8, 5), (30, 16)])
def test_the_default_penalty_and_a_number_of_clusters(k, columns):
    x, truth = make_blobs(60 * k, k, columns, separation=10, random_seed=k)
    for scale in (1e-6, 1e6):
        assert ari(truth["z"], bnp.DPMeans(random_state=0).fit(scale * (x + 1e3)).labels_) > 0.99
    assert (
        abs(bnp.DPMeans(n_clusters=2 * k, random_state=0).fit(x).n_clusters_ - 2 * k) <= 0.2 * k + 1
    )


@pytest.mark.parametrize("n", [24, 30, 36])
def test_the_default_penalty_does_not_crumble_a_small_table(n):
    for seed in range(5):
        x, truth = make_blobs(n, 3, 2, separation=10, random_seed=seed)
        assert ari(truth["z"], bnp.DPMeans(n_init=2, random_state=0).fit(x).labels_) > 0.85


def test_threads_do_not_change_the_result():
    x = make_blobs(60_000, 5, 3, separation=4, random_seed=1)[0].astype("float32")
    for estimator in (
        bnp.DPMeans(30, max_iter=5),
        bnp.BPMeans(n_components=3, n_init=10, max_iter=5),
    ):
        one, three = (
            estimator.set_params(n_threads=n, random_state=0).fit(x).components_ for n in (1, 3)
        )
        np.testing.assert_array_equal(one, three)


@pytest.mark.parametrize("seed", range(4))
def test_bp_means_finds_the_table_and_four_objects(seed):
    x, truth = make_scenes(100, random_seed=seed)
    fit = bnp.BPMeans(random_state=seed).fit(x)
    assert sorted(map(tuple, fit.allocation_.T)) == sorted(map(tuple, truth["z"].T))


def test_any_equivalent_basis_becomes_the_plain_one():
    truth = make_scenes(60, random_seed=1)[1]
    z, features = truth["z"], truth["effects"]
    odd = np.column_stack([z[:, 1], 1 - z[:, 1], 1 - z[:, 2], z[:, 3], 1 - z[:, 4]]).astype(float)
    plain = plainest(np.linalg.lstsq(odd, z @ features)[0], odd.T @ odd, 60, z @ features)
    np.testing.assert_allclose(plain, features[np.argsort(-z.sum(0), kind="stable")], atol=1e-9)


def test_a_fixed_number_of_features_and_data_that_cannot_use_them():
    x, _ = make_shapes(80, noise_sd=0.2, random_seed=1)
    fits = [bnp.BPMeans(n_components=k, n_init=5, random_state=0).fit(x) for k in (2, 4, 12)]
    assert [fit.allocation_.shape[1] for fit in fits] == [2, 4, 12]
    assert fits[0].residual_ > fits[1].residual_ > fits[2].residual_
    with pytest.warns(bnp.DataWarning, match="Only 1 features"):
        assert bnp.BPMeans(n_components=3).fit(np.ones((9, 2))).objective_ == pytest.approx(0)
    assert bnp.BPMeans(1e9).fit(x).allocation_.shape == (80, 0)


def test_groups_share_clusters_in_a_pipeline():
    penguins = bnp.datasets.penguins().dropna()
    pipeline = make_pipeline(StandardScaler(), bnp.HardHDP(4, 8, random_state=0))
    labels = pipeline.fit_predict(penguins.iloc[:, 2:6], hardhdp__groups=penguins["island"])
    assert (
        ari(
            penguins["species"] == "Gentoo",
            np.isin(labels, labels[penguins["species"] == "Gentoo"]),
        )
        > 0.95
    )
    counts = pipeline[-1].group_counts_
    assert counts.sum(axis=1).to_dict() == penguins["island"].value_counts().to_dict()
    assert pipeline[-1].n_local_clusters_ < counts.size


def test_the_hard_hdp_splits_across_gaps_but_not_within_a_cloud():
    x, truth = make_blobs(1200, 4, 3, separation=8, random_seed=2)
    groups = np.arange(1200) % 3
    # At these penalties, halving any one cloud would pay too.
    fit = bnp.HardHDP(10, 150, n_init=1, random_state=0)
    assert fit.fit(x[truth["z"] == 0]).n_clusters_ == 1
    assert ari(truth["z"], fit.fit(x, groups=groups).labels_) > 0.99
    merged = np.zeros(1200, np.int32)
    labels, history = _Problem(x, groups, (10.0, 1000.0), 9).descend(merged, 50, 0.0)
    assert ari(truth["z"], labels) > 0.99
    assert np.all(np.diff(history) < 0)
    assert not _Problem(x, groups, (history[0] / 3, 1.0), 9).split(merged).any()
    assert not _Problem(x, groups, (1.0, 1.0), 1).split(merged).any()


def test_a_group_pays_for_a_cluster_that_it_lacks():
    fit = bnp.HardHDP(5, 5).fit([[0.0], [0], [0], [10], [10]], groups=list("aaabb"))
    assert list(fit.predict([[5.1], [5.1]], groups=["a", "new"])) == [0, 1]


def test_the_penalty_path():
    x, _ = make_shapes(80, noise_sd=0.2, random_seed=1)
    path = bnp.penalty_path(bnp.BPMeans(n_init=5, random_state=0), x, [1e4, 60, 30, 1e-3])
    assert list(path["n_components"]) == [0, 4, 4]
    assert list(bnp.plots.penalty_path(path)[0].lines[0].get_ydata()) == [0, 4, 4]


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (bnp.DPMeans(1e-6), "penalty=1e-06 is too small"),
        (bnp.BPMeans(1e-6), "penalty=1e-06 is too small"),
        (bnp.HardHDP(1e-6, 1e-6), "too small"),
        (bnp.DPMeans(-1), "penalty must be positive"),
        (bnp.DPMeans(1, n_clusters=2), "not both"),
        (bnp.BPMeans(n_components=500), "more than n_samples"),
    ],
)
def test_bad_settings(estimator, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit(np.random.default_rng(0).normal(size=(100, 30)))


def test_awkward_values():
    assert bnp.DPMeans().fit(np.full((50, 2), 0.1)).n_clusters_ == 1
    x = make_shapes(100, noise_sd=0.2, random_seed=1)[0]
    assert bnp.BPMeans(n_init=20, random_state=0).fit(x + 1e4).n_components_ == 5
    for bad, message in ((np.ma.masked_greater(x, 1), "masked"), (np.float32(1e20 * x), "Rescale")):
        with pytest.raises(ValueError, match=message):
            bnp.DPMeans().fit(bad)


@pytest.mark.thorough
def test_chains_can_start_from_mad_bayes():
    x, truth = make_blobs(2000, 8, 5, separation=10, random_seed=3)
    z = quick(bnp.dp_mixture(x), 3, 5, 3, sweeps=1, start="mad-bayes").posterior["z"].values[:, -1]
    assert min(ari(truth["z"], chain) for chain in z) > 0.95
    x, truth = make_shapes(300, random_seed=3)
    idata = quick(bnp.ibp_linear_gaussian(x), 30, 30, start="mad-bayes")
    assert bnp.check_recovery(idata, truth)
    assert not np.array_equal(*idata.posterior["z"].values[:, 0])
    with pytest.raises(ValueError, match="mad-bayes"):
        quick(bnp.sparse_crp_product(x), start="mad-bayes")


@pytest.mark.parametrize("model", ["dp-means", "bp-means"])
def test_the_command(tmp_path, model):
    arguments = f"fit --model {model} --components 3 --seed 1 --out {tmp_path}".split()
    run = CliRunner().invoke(app, arguments)
    assert run.exit_code == 0, run.output
    assert "2 rows have missing cells" in run.output
    assert pd.read_csv(tmp_path / "labels.csv").iloc[:, 1].isna().sum() == 2
    assert pd.read_csv(tmp_path / "components.csv")["body_mass_g"].abs().max() > 500
    assert (tmp_path / "report.html").read_text().count("data:image/png") == 3


@pytest.mark.parametrize("n_features", [0, 1, 3, 4, 5, 10])
def test_each_row_gets_the_best_of_all_subsets(n_features):
    rng = np.random.default_rng(n_features)
    x, features = rng.normal(size=(301, 7)), rng.normal(0, 0.6, (n_features, 7))
    subsets = np.arange(2**n_features)[:, None] >> np.arange(n_features) & 1
    squares = ((x[:, None] - subsets @ features) ** 2).sum(2)
    np.testing.assert_array_equal(encode(x, features), subsets[squares.argmin(1)])


def test_a_pass_on_dask_prices_each_deletion_with_no_further_reading():
    x = np.random.default_rng(0).normal(size=(500, 2))
    rows = DaskRows(da.from_array(x, (100, 2)))
    state = run_pass(rows, ClusterPass(x[:4].copy(), 100.0, 10))
    squares = np.sort(each := ((x[:, None] - x[:4]) ** 2).sum(2))
    expected = np.bincount(each.argmin(1), squares[:, 1] - squares[:, 0])
    np.testing.assert_allclose(state.removal_costs(None), expected)


@pytest.mark.parametrize("scale", [1, 0.01])
def test_weights_count_as_repeats_in_dp_means_and_its_score(scale):
    x, truth = make_blobs(300, 3, random_seed=1)
    x, z = np.asarray(x), truth["z"]
    weights = scale * np.random.default_rng(0).integers(4, size=300) * (z != 2)
    fit = bnp.DPMeans(random_state=0).fit(x, sample_weight=weights)
    means = np.array([np.average(x[z == k], 0, weights[z == k]) for k in (0, 1)])
    assert np.sort(fit.cluster_centers_, axis=0) == pytest.approx(np.sort(means, axis=0))
    objective = weights @ fit.transform(x).min(1) ** 2 + 2 * fit.penalty_
    assert -fit.score(x, sample_weight=weights) == pytest.approx(objective) == fit.objective_
