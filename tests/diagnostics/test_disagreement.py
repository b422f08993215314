"""Chains that differ in a few rows are told apart from chains that disagree."""

import numpy as np
import pytest
import xarray as xr
from cases import quick

import bnp_models as bnp
from bnp_models.diagnostics.convergence import convergence_problems

BLOBS = np.arange(160) % 8


def alarm(*chains, **variables):
    """Return the warning for chains that each stay at one structure."""
    z = np.repeat(np.array(chains)[:, None], 100, axis=1)
    dims = ("chain", "draw", "row", "slot")
    arrays = {key: (dims[: each.ndim], each) for key, each in {"z": z, **variables}.items()}
    posterior = xr.Dataset(arrays, {"chain": range(len(z)), "draw": range(100)})
    idata = xr.DataTree.from_dict({"posterior": posterior})
    (problem,) = convergence_problems(idata, bnp.summary(idata))
    return str(problem)


def test_stray_rows_are_slow_mixing_and_no_disagreement():
    said = alarm(BLOBS, np.r_[8, 9, 9, BLOBS[3:]])
    assert said.startswith("R-hat is above 1.01, up to inf")
    assert "estimate 8, 10 clusters, and chains 0 and 1 place 3 of 160 rows differently" in said
    assert "disagree" not in said


def test_a_merge_is_a_disagreement_that_says_what_differs():
    said = alarm(BLOBS, BLOBS, np.minimum(BLOBS, 6))
    assert said.startswith("The chains disagree")
    assert "estimate 8, 8, 7 clusters, and chains 0 and 2 place 20 of 160 rows differently" in said
    assert "thin=4" in said


def test_the_message_is_graded_and_counts_the_clusters_that_every_chain_found():
    some = alarm(BLOBS, BLOBS, np.minimum(BLOBS, 6))
    assert some.startswith("The chains disagree in part")
    assert "Every chain found 6 of the 8 clusters of bnp.partition, which hold 75%" in some
    assert "Do not trust" not in some
    most = alarm(BLOBS, BLOBS, np.minimum(BLOBS, 2))
    assert most.startswith("The chains disagree on the structure")
    assert "Every chain found 2 of the 8" in most
    assert "Do not trust" in most


def test_the_estimate_marks_the_clusters_that_every_chain_found():
    z = np.repeat(np.array([BLOBS, BLOBS, np.minimum(BLOBS, 6)])[:, None], 10, axis=1)
    assert np.array_equal(bnp.partition(z)["every_chain"], BLOBS < 6)
    assert bnp.partition(z[:2])["every_chain"].all()
    assert bnp.partition(z, n_clusters=7)["every_chain"].all()


def test_clusters_are_described_by_these_draws_and_labels_whatever_came_with_them():
    z = np.repeat(np.array([BLOBS, BLOBS, np.minimum(BLOBS, 6)])[:, None], 10, axis=1)
    coords = {"chain": range(3), "draw": range(10), "row": range(160)}
    idata = xr.DataTree.from_dict({"posterior": xr.Dataset({"z": (tuple(coords), z)}, coords)})
    whole, first = bnp.partition(idata), bnp.partition(idata.sel(chain=[0]))
    for labels in (whole, first, whole // 2):
        carried, bare = (bnp.describe_clusters(idata, each) for each in (labels, labels.values))
        assert carried[["certainty", "every_chain"]].equals(bare[["certainty", "every_chain"]])
    assert bnp.describe_clusters(idata, first)["every_chain"].sum() == 6


@pytest.mark.parametrize(("other", "verdict"), [(1, "agree"), (3, "differ too")])
def test_it_says_whether_the_chains_predict_alike(other, verdict):
    """Two ways to cut two groups predict alike, and one cluster of them both does not."""
    truth = np.arange(160) % 2
    x = 9 * truth[:, None] + np.random.default_rng(0).normal(size=(160, 2))
    idata = quick(bnp.dp_mixture(x, base=bnp.NormalInverseGamma()), 100, 50, 2)
    idata["posterior"]["z"][0] = truth
    idata["posterior"]["z"][1] = np.arange(160) % 4 if other == 1 else 0
    (problem,) = convergence_problems(idata, bnp.summary(idata))
    assert f"Their predictions {verdict}:" in str(problem)
    described = bnp.describe_clusters(idata)
    assert described["every_chain"].tolist() == [False] * len(described)


def test_a_merge_of_two_among_many_small_clusters_is_not_hidden():
    many = np.arange(1000) % 200
    assert "disagree" in alarm(many, np.minimum(many, 198))


def test_features_are_judged_by_the_rows_that_they_cover():
    one, rare, common = (np.column_stack([BLOBS < 3, np.arange(160) < n]) * 1 for n in (0, 2, 60))
    assert "disagree" not in alarm(one, rare)
    assert "disagree" in (said := alarm(one, common))
    assert "average 1.0, 2.0 features" in said


def test_a_users_distance_is_not_one_of_ours():
    apart = np.random.default_rng(0).normal([[0], [5]], size=(2, 100))
    assert alarm(BLOBS, BLOBS, travel_distance=apart).startswith("R-hat is above")


@pytest.mark.long
def test_eight_blobs_in_fifty_columns_raise_no_false_alarm():
    x = 6 * np.eye(8, 50)[BLOBS] + np.random.default_rng(0).normal(size=(160, 50))
    model = bnp.dp_mixture(x, base=bnp.NormalInverseGamma())
    idata = bnp.sample(model, random_seed=1, cores=1, quiet=True, compute_convergence_checks=False)
    assert bnp.check_recovery(idata, BLOBS).recovered
    assert "disagree" not in str(convergence_problems(idata, bnp.summary(idata)))
