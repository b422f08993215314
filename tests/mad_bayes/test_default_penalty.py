"""With no penalty, clouds that stand apart are found, and one cloud stays whole."""

import numpy as np
import pytest
from sklearn import datasets
from sklearn.metrics import adjusted_rand_score as ari
from sklearn.preprocessing import scale

import bnp_models as bnp
from bnp_models.datasets import make_blobs

pytestmark = pytest.mark.filterwarnings("ignore::bnp_models.DataWarning")
SHAPES = {
    "round": lambda rng, size: rng.normal(size=size),
    "long": lambda rng, size: rng.normal(size=size) + 2 * rng.normal(size=(size[0], 1)),
    "flat": lambda rng, size: rng.random(size),
    "heavy": lambda rng, size: rng.standard_t(3, size),
    "skewed": lambda rng, size: rng.exponential(size=size),
    "rounded": lambda rng, size: rng.normal(size=size).round(),
}


def dp_means(x, seed):
    return bnp.DPMeans(n_init=3, random_state=seed).fit(x).labels_


def hard_hdp(x, seed):
    fit = bnp.HardHDP(n_init=3, random_state=seed).fit(x, groups=np.arange(len(x)) % 30)
    return fit.labels_


both = pytest.mark.parametrize("fit", [dp_means, hard_hdp])


@both
@pytest.mark.parametrize(
    ("load", "least"), [(datasets.load_wine, 0.85), (datasets.load_breast_cancer, 0.6)]
)
def test_real_tables_once_standardised(fit, load, least):
    x, truth = load(return_X_y=True)
    assert min(ari(truth, fit(scale(x), seed)) for seed in range(3)) > least


@both
@pytest.mark.parametrize("shape", SHAPES)
def test_one_cloud_stays_whole(fit, shape):
    for seed, size in enumerate([(30, 3), (60, 50), (100, 2), (200, 1), (300, 8)]):
        assert not fit(SHAPES[shape](np.random.default_rng(seed), size), seed).any()


def test_a_large_disc_is_not_cut_in_thirds():
    for seed in range(3):
        x = np.random.default_rng(seed).uniform(-1, 1, (2500, 2))
        assert not dp_means(x[np.hypot(*x.T) < 1], seed).any()


@both
def test_clouds_that_touch_in_many_columns(fit):
    x, truth = make_blobs(600, 6, 10, separation=5, random_seed=1)
    assert ari(truth["z"], fit(x, 0)) > 0.9


@pytest.mark.parametrize("shape", ["round", "heavy"])
def test_rows_beyond_the_sample_open_no_cluster_unless_they_are_a_far_group(shape):
    x = SHAPES[shape](np.random.default_rng(0), (100_000, 2))
    assert not bnp.DPMeans(random_state=0).fit(x).labels_.any()
    x[:10] += 20 * np.abs(x).max()
    assert list(np.bincount(bnp.DPMeans(random_state=0).fit(x).labels_)) == [99_990, 10]


@pytest.mark.parametrize(
    "x",
    [
        [[1, 2], [1, 4], [1, 0], [10, 2], [10, 4], [10, 0]],
        [[0]] * 30 + [[10]] * 30,
        np.c_[np.repeat([0, 20], 50), np.random.default_rng(0).normal(size=100)],
    ],
)
def test_a_wide_gap_between_two_values_is_no_rounding(x):
    assert ari(np.arange(len(x)) < len(x) / 2, dp_means(np.array(x, float), 0)) == 1
