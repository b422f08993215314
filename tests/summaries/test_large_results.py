"""A large result is gathered, checked and summarised with no second copy of its labels."""

import tracemalloc

import numpy as np
import pytest
import xarray as xr
from cases import quick
from scipy.stats import entropy
from sklearn.metrics import mutual_info_score

import bnp_models as bnp
from bnp_models.diagnostics.quantities import label_free
from bnp_models.results.summaries import draws
from bnp_models.sampling import recording

X = np.random.default_rng(0).normal(size=(40, 1)) + 6 * (np.arange(40) % 2)[:, None]


def model_of(x):
    return bnp.dp_mixture(x, base=bnp.NormalInverseGamma())


def test_gathering_chain_by_chain_gives_what_pymc_would(monkeypatch):
    usual = quick(model_of(X), 10, 5, chains=3)
    for size in (40, 1):
        monkeypatch.setattr(recording, "LARGE", size)
        ours = quick(model_of(X), 10, 5, chains=3)
        xr.testing.assert_equal(ours, usual)
        assert list(ours.posterior.data_vars) == list(usual.posterior.data_vars)
        assert ours.posterior.attrs.keys() == usual.posterior.attrs.keys()


def test_the_labels_are_not_kept_twice():
    model, n_draws = model_of(np.random.default_rng(0).normal(size=(20_000, 1))), 400
    quick(model, 2, 0)  # Load the kernels.
    tracemalloc.start()
    try:
        idata = quick(model, n_draws, 0, chains=2)
        held = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert held < 1.5 * idata.posterior["z"].nbytes


def test_quantities_of_partitions_match_their_definitions():
    z = np.random.default_rng(1).choice([0, 3, 4, 9], (3, 5, 12), p=[0.6, 0.3, 0.05, 0.05])
    found = label_free(
        xr.DataTree.from_dict({"posterior": xr.Dataset({"z": (("chain", "draw", "row"), z)})})
    )
    for at in np.ndindex(3, 5):
        sizes = np.unique_counts(z[at]).counts
        assert found["n_clusters"].values[at] == len(sizes)
        assert found["largest_share"].values[at] == pytest.approx(sizes.max() / 12)
        assert found["entropy"].values[at] == pytest.approx(entropy(sizes))
        apart = [
            entropy(sizes) + entropy(np.bincount(last)) - 2 * mutual_info_score(z[at], last)
            for last in z[:, -1]
        ]
        np.testing.assert_allclose(found["partition_distance"].values[at], apart, atol=1e-11)


def test_too_many_labels_are_summarised_by_evenly_spaced_draws(monkeypatch):
    z = np.tile([0, 0, 0, 1, 1, 1], (1000, 1))
    z[:300, 2] = 1
    monkeypatch.setattr(draws, "MOST_LABELS", 600)
    assert draws.as_partitions(z).n_draws == 100
    assert bnp.partition(z)["certainty"].values[2] == pytest.approx(0.7, abs=0.011)
