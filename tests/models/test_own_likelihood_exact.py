"""The whole step below a hand-written likelihood, against enumeration."""

import math

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from cases import quick
from reference import additive as ref
from reference.compare import Z_LIMIT, assert_frequencies, assert_mean, standard_error
from reference.features import state_of
from reference.mixtures import gamma_grid, integrate
from reference.partitions import all_partitions, canonical, seating_probability
from scipy import stats

import bnp_models as bnp

Y = np.array([[-1.0, 0.3], [1.4, 0.9], [0.8, -0.7]])
QUIET = {"chains": 1, "cores": 1, "quiet": True, "compute_convergence_checks": False}


def plain_sample(model, draws=1800):
    idata = pm.sample(draws, tune=100, model=model, random_seed=3, **QUIET)
    assert "tree_depth" not in idata.sample_stats
    return {name: values.values[0] for name, values in idata.posterior.data_vars.items()}


@pytest.mark.thorough
def test_groups_with_a_hierarchical_prior_and_a_sampled_concentration():
    group, x = np.array([0, 0, 1, 2, 2, 3]), np.array([0.5, -1.0, 0.2, 1.0, 0.0, -0.4])
    y = np.array([0.9, 0.1, -1.2, 1.8, 0.7, -0.6])
    with pm.Model() as model:
        z = bnp.CRP("z", pm.Gamma("c", 2, 1), 0.25, n=4, max_clusters=6)
        effect = pm.Normal("effect", pm.Normal("mean", 1, 0.7), 1, shape=6)
        fitted = (
            pm.Normal("intercept") + effect[z[group]] + pm.Normal("slope", shape=6)[z][group] * x
        )
        pm.Normal("y", fitted[:4], 0.6, observed=y[:4])
        pm.Potential("more", pm.logp(pm.Normal.dist(fitted[4:], 0.6), y[4:]).sum())
    c, weights = np.array(gamma_grid(2, 1)).T
    exact, moments = {}, {}
    for labels in all_partitions(4):
        together = np.equal.outer(*[np.array(labels)[group]] * 2)
        covariance = 1.49 + together * (1 + np.outer(x, x)) + 0.36 * np.eye(6)
        prior = seating_probability(labels, c, 0.25) * weights
        exact[labels] = prior.sum() * stats.multivariate_normal(np.ones(6), covariance).pdf(y)
        mean = 1 + 0.49 * np.linalg.solve(covariance, y - 1).sum()
        moments[labels] = prior @ c / prior.sum(), mean
    exact, draws = ref.lumped(exact, tuple), plain_sample(model)
    assert_frequencies(list(map(canonical, draws["z"])), exact, 0.02)
    means = sum(p * np.array(moments[labels]) for labels, p in exact.items())
    assert_mean(np.column_stack([draws["c"], draws["mean"]]), means, 0.05)


def test_the_ibp():
    with pm.Model() as model:
        z = bnp.IBP("z", 0.8, 1.7, n=3, max_features=3)
        pm.Normal("y", z @ pm.Normal("w", shape=(3, 2)), ref.NOISE, observed=Y)
    joint = ref.joint(Y, ref.matrices(3, 0.8, 1.7, math.inf, False, 3), [1])
    exact = ref.lumped(joint, lambda z: state_of(np.transpose(z), False))
    assert_frequencies([state_of(z, False) for z in plain_sample(model)["z"]], exact, 0.02)


@pytest.mark.thorough
def test_the_sparse_product_with_a_sampled_gamma():
    with pm.Model() as model:
        z = bnp.SparseCRPProduct("z", pm.Gamma("gamma", 2, 2), 0.3, n=3, M=5, max_features=2)
        effects = pm.Normal("effects", shape=(2, 3, 2))
        pm.Normal("y", effects[np.arange(2), z].sum(1), ref.NOISE, observed=Y)
    joint, log_mean = integrate(
        gamma_grid(2, 2),
        lambda gamma: ref.joint(Y, ref.matrices(3, gamma, 0.3, 5, True, 2), range(3)),
    )
    exact, draws = ref.lumped(joint, lambda z: state_of(np.transpose(z), True)), plain_sample(model)
    assert_frequencies([state_of(z, True) for z in draws["z"]], exact, 0.02)
    assert_mean(np.log(draws["gamma"]), log_mean, 0.04)


def test_a_likelihood_that_ties_the_rows_together(caplog):
    with pm.Model() as model:
        z = bnp.CRP("z", 2.0, n=4)
        pm.Potential("neighbours", 1.2 * pt.eq(z[1:], z[:-1]).sum())
    law = ref.crp(4, 2.0, 0.0, 4, ordered=True)
    joint = {z: p * np.exp(1.2 * np.sum(np.diff(z) == 0)) for (z,), p in law.items()}
    draws = plain_sample(model)["z"]
    assert "does not appear to factorise over rows" in caplog.text
    assert_frequencies(list(map(tuple, draws.tolist())), ref.lumped(joint, tuple), 0.02)


@pytest.mark.filterwarnings("ignore::bnp_models.errors.DataWarning")
@pytest.mark.long
def test_it_agrees_with_the_collapsed_step():
    rng, base = np.random.default_rng(0), bnp.NormalInverseGamma(0, 0.2, 3, 1)
    y = np.concatenate([rng.normal(-1.5, 0.5, 8), rng.normal(1, 0.8, 12)])
    with pm.Model() as model:
        z = bnp.CRP("z", 1.0, 0.1, n=20, max_clusters=20)
        variance = pm.InverseGamma("variance", 3, 1, shape=20)
        mean = pm.Normal("mean", 0, pt.sqrt(variance / 0.2))
        pm.Normal("y", mean[z], pt.sqrt(variance[z]), observed=y)
    collapsed = quick(bnp.dp_mixture(y, concentration=1, discount=0.1, base=base), 6000, chains=1)

    def measures(z):
        shares = (z[:, :, None] == z[:, None]).mean(2)
        return np.column_stack([(1 / shares).mean(1) / 20, shares.mean(1), z[:, 0] == z[:, 8]])

    ours, theirs = measures(plain_sample(model)["z"]), measures(collapsed.posterior["z"].values[0])
    error = np.hypot(standard_error(ours), standard_error(theirs))
    assert error.max() < 0.02
    assert np.all(np.abs(ours.mean(0) - theirs.mean(0)) < Z_LIMIT * error)
