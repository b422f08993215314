"""Columns as people record them do not invent clusters, hide them, or give absurd values."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from cases import quick
from sklearn.metrics import adjusted_rand_score as ari

import bnp_models as bnp
from bnp_models.families.pooled.uncorrelated import hides_round_groups

N = 400
HALVES, THIRDS = np.arange(N) % 2, np.arange(N) % 3


def trait(rng, n_columns, loading=0.75):
    return loading * rng.normal(size=(N, 1)) + (1 - loading**2) ** 0.5 * rng.normal(
        size=(N, n_columns)
    )


def apart(rng):
    return rng.normal(size=(N, 2)) + 8 * HALVES[:, None]


def classes(rng, top):
    usual = np.array([1, top // 2 + 1, top])[(THIRDS[:, None] + [0, 0, 1, 1, 2, 2]) % 3]
    return np.where(rng.random((N, 6)) < 0.8, usual, rng.integers(1, top + 1, (N, 6)))


TABLES = {
    "ratings of one trait": lambda rng: ((3 + 1.2 * trait(rng, 10)).round().clip(1, 5), 0),
    "a longer scale": lambda rng: ((7 + 3 * trait(rng, 5)).round().clip(1, 12), 0),
    "correlated counts": lambda rng: (rng.poisson(np.exp(2 + 0.6 * trait(rng, 4, 0.9))), 0),
    "a top code": lambda rng: ((85 + 15 * trait(rng, 3)).round().clip(None, [100, 999, 999]), 0),
    "unrelated zeros": lambda rng: (np.exp(trait(rng, 3)) * (rng.random((N, 3)) < 0.6), 0),
    "a few years": lambda rng: (np.c_[apart(rng), rng.integers(2018, 2024, N)], HALVES),
    "many years": lambda rng: (np.c_[apart(rng), rng.integers(1980, 2024, N)], HALVES),
    "doses": lambda rng: (np.c_[apart(rng), rng.choice([0.5, 5, 50], N)], HALVES),
    "classes on nine steps": lambda rng: (classes(rng, 9), THIRDS),
    "classes on twelve": lambda rng: (classes(rng, 12), THIRDS),
}


@pytest.mark.thorough
@pytest.mark.parametrize("name", TABLES)
def test_the_groups_are_found_and_simulated_like_the_data(name):
    x, truth = TABLES[name](np.random.default_rng(11))
    idata = quick(bnp.dp_mixture(x), 100, 200, chains=1)
    labels = bnp.partition(idata).values
    assert ari(truth, labels) > 0.9 if np.ndim(truth) else np.mean(labels == 0) > 0.95
    real, new = pd.DataFrame(x), bnp.simulate(idata, 3000, random_seed=1).values
    commonest, span = real.mode().iloc[0].values, np.ptp(x, axis=0)
    assert abs((new == commonest).mean(0) - (x == commonest).mean(0)).max() < 0.06
    assert np.all((x.min(0) - span <= new) & (new <= x.max(0) + span))
    assert np.all(new[:, np.all(x % 1 == 0, 0)] % 1 == 0)


@pytest.mark.thorough
def test_weak_round_groups_are_found():
    x = (
        np.random.default_rng(12).normal(size=(600, 8))
        + 1.1 * (truth := np.arange(600) % 2)[:, None]
    )
    assert ari(truth, bnp.partition(quick(bnp.dp_mixture(x), 100, 200, chains=1))) > 0.6


@pytest.mark.thorough
def test_round_groups_are_told_from_a_trait_with_the_same_correlations():
    rngs = list(map(np.random.default_rng, range(20)))
    weak = (r.normal(size=(N, 8)) + HALVES[:, None] for r in rngs[:5])
    assert sum(map(hides_round_groups, weak)) >= 4
    assert sum(hides_round_groups(trait(r, 8, 0.48)) for r in rngs) <= 1
    assert sum(hides_round_groups(trait(r, 3).clip([-9, -1, 0], 9)) for r in rngs) <= 2
    assert not hides_round_groups(np.exp(trait(rngs[0], 8)))
    assert not hides_round_groups(rngs[0].normal(size=(N, 8)) + 6 * HALVES[:, None])


@pytest.mark.thorough
def test_the_priors_own_draws_are_not_absurd():
    real = bnp.datasets.faithful()
    drawn = pm.draw(bnp.dp_mixture(real)["y"], 30, random_seed=1, mode="FAST_COMPILE")
    assert np.all((real.min().values / 3 < drawn) & (drawn < 2 * real.max().values))
    assert np.all(drawn[..., 1] % 1 == 0)
