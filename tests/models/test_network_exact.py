"""The network model's whole step, as a plain pm.sample picks it, and its density."""

import math

import numpy as np
import pymc as pm
import pytest
from reference import features, mixtures
from reference import networks as ref
from reference.compare import assert_frequencies, assert_mean, normalise
from scipy import stats

import bnp_models as bnp

pytestmark = pytest.mark.thorough


def build(links, directed, **options):
    options = {"bias_prior": ref.BIAS, "max_features": 3} | options
    return bnp.sparse_crp_network(links, directed=directed, **options)


def plain_sample(model, draws=12_000):
    options = {"quiet": True, "compute_convergence_checks": False, "random_seed": 5}
    idata = pm.sample(draws, tune=50, chains=1, cores=1, model=model, **options)
    return idata, [features.state_of(z, True) for z in idata.posterior["z"].values[0]]


def mean_count(law):
    return sum(len(state) * p for state, p in law.items())


@pytest.mark.parametrize(("directed", "size", "sd"), [(False, math.inf, 0), (True, 3, 1.5)])
def test_fixed_hyperparameters(directed, size, sd):
    links, law = ref.GRAPHS[directed], ref.prior(4, 0.8, 0.3, size, 3)
    joint = ref.joint(links, directed, law, 2.0, sd)
    model = build(links, directed, M=size, gamma=0.8, weight_sd=2.0, sociability_sd=sd)
    idata, states = plain_sample(model)
    assert_frequencies(states, normalise(joint))
    assert_mean(list(map(len, states)), mean_count(normalise(joint)), 0.025)

    linked = links.copy()
    linked[0, 3] = 1  # The unobserved pair.
    exact = sum(ref.joint(linked, directed, law, 2.0, sd).values()) / sum(joint.values())
    batches = [idata.isel(draw=slice(start, start + 200)) for start in range(0, 12_000, 200)]
    assert_mean([bnp.link_probabilities(batch).values[0, 3] for batch in batches], exact, 0.01)


def test_the_default_priors_of_the_attributes():
    links, gammas = ref.DIRECTED[:3, :3], mixtures.gamma_grid(1, 1)
    laws = [ref.prior(3, gamma, 0.3, math.inf, 3) for gamma, _ in gammas]
    law = {s: sum(w * each[s] for (_, w), each in zip(gammas, laws, strict=True)) for s in laws[0]}
    sds = [((6 / g) ** 0.5, w) for g, w in mixtures.gamma_grid(3, 1, 31) if w > 1e-6]
    exact, log_mean = mixtures.integrate(sds, lambda sd: ref.joint(links, True, law, sd, 0.5))
    idata, states = plain_sample(build(links, True, sociability_sd=0.5), 12_000)
    assert_frequencies(states, exact)
    assert_mean(np.log(idata.posterior["weight_sd"].values[0]), log_mean, 0.01)


def test_the_default_prior_of_the_sociabilities():
    links, law = ref.UNDIRECTED, ref.prior(4, 0.8, 0.3, 2, 2)
    sds = [(sd, w) for sd, w in mixtures.gamma_grid(1, 1) if w > 1e-9]
    exact, log_mean = mixtures.integrate(sds, lambda sd: ref.joint(links, False, law, 2.0, sd))
    idata, states = plain_sample(build(links, False, M=2, gamma=0.8, weight_sd=2.0), 6000)
    assert_frequencies(states, exact)
    assert_mean(np.log(idata.posterior["sociability_sd"].values[0]), log_mean, 0.03)


@pytest.mark.long
@pytest.mark.parametrize("key", ["weight_sd", "sociability_sd"])
def test_a_users_prior_beside_nuts(key):
    links, law = ref.UNDIRECTED[:3, :3], ref.prior(3, 1.0, 0.3, 3, 3)
    grid, sds = [(sd, 1.0) for sd in np.arange(0.55, 4, 0.1)], {"weight_sd": 2, "sociability_sd": 1}
    exact, log_mean = mixtures.integrate(
        grid, lambda sd: ref.joint(links, False, law, **sds | {key: sd})
    )
    model = build(links, False, M=3, gamma=1, **sds | {key: pm.Uniform.dist(0.5, 4)})
    idata, states = plain_sample(model)
    assert_frequencies(states, exact)
    assert_mean(np.log(idata.posterior[key].values[0]), log_mean, 0.03)


@pytest.mark.long
@pytest.mark.filterwarnings("ignore::bnp_models.CapWarning")  # The cap is part of this model.
@pytest.mark.parametrize("directed", [False, True])
def test_calibration(directed):
    model = build(1 - np.eye(10), directed, gamma=0.5, max_features=6)
    options = {"draws": 400, "tune": 100, "random_seed": 1, "progressbar": False}
    result = bnp.check_calibration(model, 100, **options)
    assert result.verdict == "passed", result.table
    assert "sociability_sd" in result.table.index


@pytest.mark.parametrize(
    ("directed", "keys"),
    [(False, ["sociability"]), (True, ["sociability_out", "sociability_in"]), (True, [])],
)
def test_the_models_logp_is_the_joint_density(directed, keys):
    links, rng, sd = ref.GRAPHS[directed], np.random.default_rng(0), 0.8 if keys else 0
    model = build(links, directed, M=3, gamma=1, sociability_sd=None if keys else 0)
    state = (0, 0, 1, 1), (0, 1, 0, 2)
    ((bias, weights, nodes),) = ref.draw_parameters(rng, links, directed, state, 1.3, sd, 1)
    z, matrix = np.array([state[0], (0,) * 4, state[1]], "int8").T, np.zeros((12, 12))
    matrix[:2, :2], matrix[2:5, 2:5] = weights
    exact = ref.log_prior(directed, bias, weights, nodes, 1.3, sd)
    exact += stats.invgamma.logpdf(1.3**2, 3, scale=6) + np.log(2 * 1.3)
    exact += sum(np.log(features.column_weights(4, 1, 0.3, 3, True)[tuple(c)]) for c in z.T)
    exact += np.log(ref.likelihood(links, directed, state, bias, weights, nodes))
    point = {"z": z, "weights": matrix, "bias": np.array(bias), "weight_sd": np.array(1.3)}
    if keys:
        exact += stats.expon.logpdf(sd)
        point |= {"sociability_sd": np.array(sd), **dict(zip(keys, nodes, strict=True))}
    assert model.compile_logp(mode="FAST_COMPILE")(point) == pytest.approx(exact)
