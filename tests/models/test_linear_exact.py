"""The whole steps of both linear models, as a plain pm.sample picks them."""

import math

import numpy as np
import pymc as pm
import pytest
from cases import GAPS, X3, X4, plain_sample
from reference import features as ref
from reference import mixtures
from reference.compare import assert_frequencies, assert_mean, normalise, standard_error
from scipy import stats

import bnp_models as bnp

INF, FIXED, CENTRE = math.inf, {"noise_sd": 0.5, "effect_sd": 1.0}, (0.2, 0.8)
BOTH = pytest.mark.parametrize("sparse", [False, True], ids=["ibp", "sparse"])


def build(sparse, x, size, **options):
    if sparse:
        return bnp.sparse_crp_product(x, M=size, **{"intercept_prior": CENTRE} | options)
    return bnp.ibp_linear_gaussian(x, K=size, **options)


def joint(sparse, x, size, gamma=1.0, shape=None, most=3, noise_sd=0.5, effect_sd=1.0):
    law = ref.prior(len(x), gamma, shape or (0.3 if sparse else 1.0), size, sparse, most)
    return ref.joint(x, law, sparse, noise_sd, effect_sd, CENTRE if sparse else None)


def states(draws, sparse):
    return [ref.state_of(z, sparse) for z in draws["z"]]


@pytest.mark.parametrize(
    ("sparse", "x", "size", "gamma", "mean"),
    [
        (False, X4, 3, 1.5, 1.94301),
        pytest.param(False, X3, INF, 1.0, 1.86964, marks=pytest.mark.long),
        pytest.param(True, X4, 3, 1.0, 1.55550, marks=pytest.mark.long),
        (True, X3, INF, 1.0, 2.06807),
    ],
)
def test_reference_values(sparse, x, size, gamma, mean):
    exact = normalise(joint(sparse, x, size, gamma, most=11))
    assert sum(len(state) * p for state, p in exact.items()) == pytest.approx(mean, abs=1e-4)
    draws = plain_sample(build(sparse, x, size, gamma=gamma, **FIXED))
    assert_frequencies(*ref.pooled(states(draws, sparse), exact, 11))
    assert_mean(draws["n_active"], mean, 0.02)


@pytest.mark.long
@BOTH
@pytest.mark.parametrize("size", [3, INF])
def test_missing_cells(sparse, size):
    draws = plain_sample(build(sparse, GAPS, size, gamma=1, max_features=3, **FIXED))
    assert_frequencies(states(draws, sparse), normalise(joint(sparse, GAPS, size)))


@pytest.mark.long
@BOTH
def test_all_three_default_priors(sparse):
    x = GAPS[:3]
    sd = np.sqrt(np.nanvar(x, axis=0).mean())
    size = sd if sparse else np.sqrt(np.nanmean(x**2))
    gammas = mixtures.gamma_grid(1, 1)
    laws = [ref.prior(3, gamma, 0.3 if sparse else 1.0, INF, sparse, 3) for gamma, _ in gammas]
    law = {s: sum(w * each[s] for (_, w), each in zip(gammas, laws, strict=True)) for s in laws[0]}

    def joint_at(noise_sd):
        grid = [(size * (1.5 / g) ** 0.5, w) for g, w in mixtures.gamma_grid(3, 1, 31)]
        centre = CENTRE if sparse else None
        joints = [(w, ref.joint(x, law, sparse, noise_sd, value, centre)) for value, w in grid]
        return {state: sum(w * each[state] for w, each in joints) for state in law}

    exact, log_mean = mixtures.integrate(mixtures.log_normal_grid(0.5 * sd, 1.2), joint_at)
    draws = plain_sample(build(sparse, x, INF, max_features=3), 8000)
    assert_frequencies(states(draws, sparse), exact)
    assert_mean(np.log(draws["noise_sd"]), log_mean, 0.04)


@BOTH
@pytest.mark.long
def test_a_users_prior_on_theta_or_the_discount(sparse):
    name, top = ("discount", 1) if sparse else ("theta", 4)
    grid = [(top * u, 1.0) for u in np.arange(0.01, 1, 0.02)]
    exact, log_mean = mixtures.integrate(grid, lambda value: joint(sparse, X3, 3, shape=value))
    draws = plain_sample(build(sparse, X3, 3, gamma=1, **FIXED, **{name: pm.Uniform.dist(0, top)}))
    assert_frequencies(states(draws, sparse), exact)
    assert_mean(np.log(draws[name]), log_mean, 0.03)


@BOTH
def test_the_models_logp_is_the_joint_density(sparse):
    model = build(sparse, GAPS, 3, gamma=1, **FIXED)
    z, rng = (
        np.array([[0, 0, 0], [0, 0, 1], [1, 0, 0], [1, 0, 1 + sparse]], "int8"),
        np.random.default_rng(0),
    )
    point = model.initial_point() | {"z": z}
    used = slice(5) if sparse else [0, 2]
    point["effects"][used] = effects = rng.normal(size=(5 if sparse else 2, 2))
    exact = stats.norm.logpdf(effects).sum()
    if sparse:
        point["intercept"] = intercept = rng.normal(size=2)
        means = effects[z[:, 0]] + effects[2 + z[:, 2]]
        means += intercept - means.mean(0)
        exact += stats.norm.logpdf(intercept, *CENTRE).sum()
    else:
        means = z @ point["effects"]
    weights = ref.column_weights(4, 1, 0.3 if sparse else 1.0, 3, sparse)
    exact += sum(np.log(weights[tuple(column)]) for column in z.T)
    exact += np.nansum(stats.norm.logpdf(GAPS, means, 0.5))
    assert model.compile_logp(mode="FAST_COMPILE")(point) == pytest.approx(exact)


@pytest.mark.long
@BOTH
def test_geweke(sparse):
    """Alternate the step with fresh data. The chain must then have the prior as its law."""
    n, rng, shape = 12, np.random.default_rng(8), 0.3 if sparse else 1.0
    x = rng.normal(size=(n, 2))
    x[[1, 5], [0, 1]] = np.nan
    model = build(sparse, x, 6, effect_sd=1.0)
    step, point, seen = bnp.Gibbs(model=model, sweeps=1), model.initial_point(), []
    step.setup_chain(rng, 0, 10**9)
    for _ in range(100_000):
        point, _ = step.step(point)
        z, effects = point["z"], point["effects"]
        if sparse:
            z = z[:, z.any(0)]
            means = effects[np.cumsum(z.max(0) + 1) - z.max(0) - 1 + z].sum(1)
            means += point["intercept"] - means.mean(0)
        else:
            means = z @ effects
        step.sampler.data.x[:] = rng.normal(means, point["noise_sd"]) - step.sampler.origin
        seen.append([z.any(0).sum(), z.sum(), point["gamma"], np.log(point["noise_sd"])])
    simulate = bnp.processes.simulate_sparse_crps if sparse else bnp.processes.simulate_ibp
    forward = [simulate(n, g, shape, 6, random_seed=rng) for g in rng.exponential(size=30_000)]
    counts = np.array([[z.shape[1], z.sum()] for z in forward])
    seen, noise = np.array(seen[1000:]), np.log(0.5 * np.sqrt(np.nanvar(x, axis=0).mean()))
    error = np.hypot(standard_error(seen[:, :2]), standard_error(counts))
    assert np.all(np.abs(seen[:, :2].mean(0) - counts.mean(0)) < 4.5 * error)
    assert np.all(error < 0.05 * counts.mean(0))
    assert_mean(seen[:, 2:], [1.0, noise], 0.1)
