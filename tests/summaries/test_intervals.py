"""The credible intervals of `describe_clusters`."""

import numpy as np
import pandas as pd
import pytest
from cases import quick
from scipy import stats

import bnp_models as bnp
from bnp_models.data.columns import Column
from bnp_models.data.table import Table
from bnp_models.results.summaries.draws import as_partitions
from bnp_models.results.summaries.intervals import column_intervals, memberships, size_intervals


def test_certain_clusters_get_the_textbook_intervals():
    rng, truth = np.random.default_rng(0), np.arange(40) // 25
    frame = pd.DataFrame(
        {
            "x": 1e6 * truth + rng.normal(size=40),
            "n": truth * rng.poisson(3, 40),
            "kind": np.where(truth | (np.arange(40) < 5), "a", "b"),
            "x_lower": np.where(truth, np.nan, rng.normal(size=40)),
        }
    )
    frame.loc[3, "x"] = np.nan
    idata = quick(bnp.dp_mixture(frame, types={"n": "count"}), 5, 5)
    idata.posterior["z"].values[:] = truth
    found = bnp.describe_clusters(idata, ci_prob=0.8)
    ordered = found.attrs["separation"]
    assert sorted(ordered) == sorted(frame)
    assert list(found)[:8] == ["size", "certainty", *ordered, "size_lower", "size_upper"]
    for k, x in frame.dropna(subset="x").groupby(truth[frame["x"].notna()])["x"]:
        wanted = stats.t.interval(0.8, len(x) - 1, x.mean(), x.sem())
        bounds = found.loc[k, ["x (data)_lower", "x (data)_upper"]]
        np.testing.assert_allclose(bounds.astype(float), wanted, rtol=1e-12)
    assert found[["size_lower", "size_upper"]].values.tolist() == [[25, 25], [15, 15]]
    assert found.loc[0, "share_lower"] == pytest.approx(stats.beta.ppf(0.1, 25.5, 15.5))
    assert found.loc[0, "kind_upper"] == pytest.approx(stats.beta.ppf(0.9, 20.5, 5.5))
    assert found.loc[1, "kind_lower"] < found.loc[1, "kind_upper"] == 1
    assert 0 == found.loc[0, "n_lower"] < found.loc[0, "n_upper"] < 0.1
    assert found.loc[1, ["x_lower_lower", "x_lower_upper"]].isna().all()
    alone = bnp.describe_clusters(idata, (np.arange(40) == 30).astype(int))
    assert alone.loc[1, ["n_lower", "n_upper"]].tolist() == [0, frame["n"].max()]


def covered(table, draws, truth, means):
    """Tell whether 80% intervals hold each size, mean and share of ones."""
    members = memberships(as_partitions(draws), (draws.mean(0) > 0.5).astype(int), 2)
    sizes, _ = size_intervals(members, 0.1)
    bounds = column_intervals(table, members, {1: np.ones(2)}, 0.1)
    lower, upper = np.dstack([sizes, bounds])
    wanted = np.column_stack([np.bincount(truth), means])
    return (lower <= wanted) & (wanted <= upper)


def test_intervals_cover_overlapping_clusters_at_their_rate():
    """The labels are drawn by Gibbs sampling under flat priors, for 100 tables at once."""
    rng, means = np.random.default_rng(1), np.array([[0, 0.25], [2.5, 0.7]])
    z = truth = rng.integers(2, size=(100, 120))
    x, y = rng.normal(means[truth, 0]), rng.random(truth.shape) < means[truth, 1]
    draws = []
    for _ in range(120):
        log_p = []
        for k in (0, 1):
            n, total, ones = (((z == k) * each).sum(1, keepdims=True) for each in (1, x, y))
            p, centre = rng.beta(ones + 1, n - ones + 1), rng.normal(total / n, n**-0.5)
            log_p.append(np.log(rng.gamma(n + 1) * np.where(y, p, 1 - p)) - (x - centre) ** 2 / 2)
        draws.append(z := (rng.logistic(size=z.shape) < log_p[1] - log_p[0]).astype(int))
    columns = Column("x", "real"), Column("y", "binary", (0, 1))
    tables = [
        Table(np.column_stack(each), columns, pd.RangeIndex(120)) for each in zip(x, y, strict=True)
    ]
    rates = np.mean(
        [covered(tables[r], np.array(draws[20::2])[:, r], truth[r], means) for r in range(100)],
        axis=(0, 1),
    )
    np.testing.assert_allclose(rates, 0.8, atol=0.09)


def test_a_draw_that_splits_or_joins_groups_keeps_their_rows():
    labels = np.array([0, 0, 0, 0, 1, 1, 1])
    draws = np.array([[0, 0, 2, 3, 1, 1, 1], [0] * 7, [4, 4, 4, 2, 2, 2, 2]])
    found = memberships(as_partitions(draws), labels, 1)
    assert found.tolist() == [list(labels), list(labels), [0, 0, 0, 1, 1, 1, 1]]


@pytest.mark.long
def test_intervals_of_whole_fits_cover_planted_means():
    hits = []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        truth, means = rng.integers(2, size=200), np.array([[0, 0], [3, 2.5]])
        idata = quick(bnp.dp_mixture(rng.normal(means[truth])), 100, 100, 1, seed)
        labels = bnp.partition(idata, n_clusters=2)
        found = bnp.describe_clusters(idata, labels, ci_prob=0.8).sort_values("x0")
        for key, wanted in {
            "size": np.bincount(truth),
            "x0": means[:, 0],
            "x1": means[:, 1],
        }.items():
            hits += list((found[f"{key}_lower"] <= wanted) & (wanted <= found[f"{key}_upper"]))
    assert np.mean(hits) == pytest.approx(0.8, abs=0.1)
