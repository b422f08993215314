"""A given number of groups: merges, splits and strays."""

import itertools
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from cases import quick
from reference.partitions import canonical
from sklearn.metrics import adjusted_rand_score as ari

import bnp_models as bnp

# Blocks of rows: a and b are mostly one cluster, c and d trade rows, and the rest are strays.
BLOCKS = np.repeat(np.arange(6), [30, 25, 40, 35, 1, 2])


def drawn(n_draws=50):
    draws, rng = np.tile(BLOCKS, (n_draws, 1)), np.random.default_rng(0)
    draws[10:, BLOCKS == 1] = 0
    draws[::5, 90:95] = rng.choice([2, 3], (n_draws // 5, 5))
    draws[:5, BLOCKS == 4] = 3
    return draws


def test_clusters_are_merged_by_overlap_and_split_where_draws_split_them():
    assert bnp.partition(drawn()).max() == 4
    wanted = {2: [0, 0, 2, 2, 2, 2], 3: [0, 0, 2, 3, 3, 0], 4: [0, 1, 2, 3, 3, 0]}
    for k, groups in wanted.items():
        found = bnp.partition(drawn(), n_clusters=k).values[:-2]
        assert canonical(found) == canonical(np.array(groups)[BLOCKS[:-2]])


def test_a_small_cluster_needs_a_deeper_valley_to_stay_apart():
    blocks = np.repeat([0, 1, 2], [70, 70, 8])
    draws = np.tile(blocks, (20, 1))
    draws[::3, :2], draws[0, -1] = 1, 1  # The large two overlap by 1%, and the small one by 0.6%.
    assert canonical(bnp.partition(draws, n_clusters=2).values) == canonical(blocks > 0)


def test_certainty_shows_a_doubtful_split_and_a_stray():
    sure = {k: bnp.partition(drawn(), k)["certainty"].values for k in (1, 2, 4)}
    assert (sure[1] == 1).all()
    np.testing.assert_allclose(sure[2][:130], 1)
    np.testing.assert_allclose(
        sure[4][[0, 30, -1]], [0.2 + 0.8 * 30 / 55, 0.2 + 0.8 * 25 / 55, 0.25]
    )


@pytest.fixture(scope="module")
def idata():
    """Two pairs of near groups, with labels, gaps and odd units."""
    rng, truth = np.random.default_rng(0), np.arange(24) % 4
    x = np.array([0, 15, 100, 110])[truth] + 0.5 * rng.normal(size=24)
    kinds = [*"aabbbcc", None] * 3
    frame = pd.DataFrame({"x": 1e-6 * x, "y": 1e6 * rng.normal(size=24), "kind": kinds})
    frame.loc[5, "y"] = np.nan
    base = bnp.NormalKnownVariance([0, 0], [1e-4, 1e6], [0.5e-6, 1e6])
    return quick(bnp.dp_mixture(frame, types={"x": "real", "y": "real"}, base=base), 10)


@pytest.mark.parametrize("bare", [True, False])
def test_every_number_of_groups_is_given_and_they_nest(bare, idata):
    source = drawn(20)[:, ::6] if bare else idata
    n_rows = bnp.partition(source).size
    cuts = [bnp.partition(source, n_clusters=k).values for k in range(1, n_rows + 1)]
    for k, (coarse, fine) in enumerate(itertools.pairwise(cuts), 2):
        assert len(set(fine)) == len(set(zip(coarse, fine, strict=True))) == fine.max() + 1 == k
    for wrong, message in {
        0: "at least 1",
        2.5: "whole",
        n_rows + 1: f"only {n_rows} rows",
    }.items():
        with pytest.raises(ValueError, match=message):
            bnp.partition(source, n_clusters=wrong)


def test_clusters_that_never_mix_are_joined_by_their_cells(idata):
    assert bnp.partition(idata).max() >= 3
    for result in (idata, idata.isel(row=slice(20))):
        found = bnp.partition(result, n_clusters=2).values
        assert canonical(found) == canonical(np.arange(len(found)) % 4 // 2)


def test_skewed_groups_are_whole_again():
    rng, truth = np.random.default_rng(0), np.arange(300) % 3 // 2
    x = np.array([[0, 0], [-8, 8]])[truth] + rng.exponential(size=(300, 2)) ** 1.3
    idata = quick(bnp.dp_mixture(x, base=bnp.NormalInverseGamma()), 50, chains=1)
    assert ari(truth, bnp.partition(idata)) < 0.7
    assert ari(truth, bnp.partition(idata, n_clusters=2)) > 0.9


def test_a_large_table_needs_no_square_matrix():
    truth = np.arange(30_000) % 3
    draws = np.array([truth] * 3 + [truth // 2] * 7)
    tracemalloc.start()
    found = bnp.partition(draws, n_clusters=3)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert ari(truth, found) == 1
    assert peak < 100e6


def test_the_plot_shows_the_tree_that_is_cut():
    ax = bnp.plots.merges(drawn())
    assert [each.get_text() for each in ax.get_xticklabels()] == ["0\n(57)", "1\n(40)", "2\n(36)"]
    assert [line.get_ydata()[1] for line in ax.lines] == [2.5, 1.5]
    near, far = (each.get_text() for each in ax.texts)
    assert float(near[:-1]) == pytest.approx(100 * 2.5 / 5 / 35, abs=0.4)
    assert far == "<0.01%"
    assert len(bnp.plots.merges([[0, 0, 0]]).get_xticks()) == 1
