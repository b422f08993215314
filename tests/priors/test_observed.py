"""Partitions that are data."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from reference.compare import assert_mean
from reference.partitions import seating_probability

import bnp_models as bnp

C, D, PARTITION = 1.5, 0.2, np.array([0, 1, 1, 2, 1])
# What the user gives, and the numbers that stand for its three clusters.
SPELLINGS = {
    "in order": (PARTITION, [0, 1, 2]),
    "large and negative": (np.array([4000, -7, 3])[PARTITION], [4000, -7, 3]),
    "floats": ([2.0, 0.0, 0.0, 1.0, 0.0], [2, 0, 1]),
    "fractions": (PARTITION / 4, [0, 1, 2]),
    "hashes": (np.array([2**63 + 2, 2**63 + 1, 5], np.uint64)[PARTITION], [0, 1, 2]),
    "text": (list("zbbab"), [0, 1, 2]),
    "categories": (pd.Series(list("zbbab"), dtype="category"), [2, 1, 0]),
}


def next_labels(model, n=1, draws=3000):
    """Predict as a user does, from a posterior that has nothing in it."""
    with model:
        bnp.conditional("new", model["z"], n)
        posterior = xr.Dataset({"none": (("chain", "draw"), np.zeros((1, draws)))})
        options = {"random_seed": 1, "progressbar": False, "backend": "FAST_COMPILE"}
        found = pm.sample_posterior_predictive(posterior, var_names=["new"], **options)
    return found.posterior_predictive["new"].values[0]


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_any_labels_have_the_partitions_law_and_predict_from_it(spelling):
    given, numbers = SPELLINGS[spelling]
    with pm.Model() as model:
        bnp.CRP("z", C, D, observed=given)
    logp = model.logp().eval()
    assert np.exp(logp) == pytest.approx(seating_probability(tuple(PARTITION), C, D))
    exact = np.array([1 - D, 3 - D, 1 - D, C + 3 * D]) / (5 + C)
    assert_mean(next_labels(model) == [*numbers, max(numbers) + 1], exact, 0.015)


@pytest.mark.parametrize("route", ["slots", "data", "observe"])
def test_other_ways_to_observe_are_followed_too(route):
    with pm.Model() as model:
        if route == "slots":
            bnp.CRP("z", C, D, max_clusters=6, observed=list("zbbab"))
        else:
            bnp.CRP("z", C, D, n=5, observed=pm.Data("x", PARTITION) if route == "data" else None)
    model = pm.observe(model, {"z": PARTITION.astype("int8")}) if route == "observe" else model
    assert_mean(next_labels(model)[:, 0] == 1, (3 - D) / (5 + C), 0.015)


def test_an_observed_mfm_and_ibp_are_followed():
    with pm.Model() as model:
        bnp.MFM("z", 2, 0.5, observed=[9, 4, 4, 4])
    assert_mean(next_labels(model)[:, 0] == 4, 3.5 / 5, 0.015)
    with pm.Model() as model:
        bnp.IBP("z", 1e-9, n=3, max_features=2, observed=[[1, 0], [1, 0], [1, 1]])
    assert_mean(next_labels(model)[:, 0], [3 / 4, 1 / 4], 0.015)


def test_new_clusters_have_no_cap_after_an_observed_partition():
    with pm.Model() as model:
        bnp.CRP("z", 20.0, observed=[5, 5])
    new = [len(set(each) - {5}) for each in next_labels(model, 100, 600)]
    assert_mean(new, np.sum(20 / (22 + np.arange(100))), 0.3)


def test_labels_that_cannot_be_taken_are_named():
    with pm.Model():
        with pytest.raises(ValueError, match="no label at position 1"):
            bnp.CRP("z", 1.0, observed=["a", None, "b"])
        with pytest.raises(ValueError, match="3 clusters, which is more than max_clusters=2"):
            bnp.CRP("z", 1.0, max_clusters=2, observed=[7, 8, 9])
