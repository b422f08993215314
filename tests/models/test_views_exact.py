"""The whole step for views, as a plain pm.sample picks it."""

import collections
import math

import numpy as np
import pymc as pm
import pytest
from cases import MIXED, MIXED_BASES, MIXED_MARGINALS, MIXED_TYPES, assert_views, plain_sample
from reference import mixtures
from reference import views as ref
from reference.compare import assert_mean, normalise
from scipy import stats

import bnp_models as bnp

pytestmark = pytest.mark.thorough


def build(x=MIXED, base=MIXED_BASES, **options):
    types = dict(list(MIXED_TYPES.items())[: x.shape[1]])
    return bnp.sparse_crp_views(x, base=base[: x.shape[1]], types=types, **options)


def states(draws):
    return list(map(ref.state_of, draws["z"], draws["view"]))


@pytest.mark.parametrize(
    ("size", "discount"),
    [(2, 0.4), pytest.param(1e15, 0.0, marks=pytest.mark.long), (math.inf, 0.4)],
)
def test_the_posterior_and_its_dependence(size, discount):
    law = ref.prior(4, 3, 1.2, discount, size if size < 100 else math.inf)
    exact = normalise(ref.joint(MIXED, MIXED_MARGINALS, law))
    model = build(M=size, gamma=1.2, discount=discount)
    idata, draws = plain_sample(model, 4000, whole=True)
    assert_views(states(draws), exact)
    shared = np.zeros((3, 3))
    for state, p in exact.items():
        for columns, _ in state:
            shared[np.ix_(columns, columns)] += p
    batches = [bnp.dependence(idata.isel(draw=part)) for part in np.split(np.arange(3960), 60)]
    assert_mean(batches, shared, 0.01)


def test_default_priors_on_gamma_and_a_columns_scale():
    x, laws = MIXED[:, :2], [(w, ref.prior(4, 2, g, 0.2, 3)) for g, w in mixtures.gamma_grid(1, 1)]
    law = {state: sum(w * each[state] for w, each in laws) for state in laws[0][1]}

    def joint_at(scale):
        return ref.joint(x, [mixtures.inverse_gamma(0.2, 0.5, 2, scale), MIXED_MARGINALS[1]], law)

    exact, mean = mixtures.integrate(mixtures.log_normal_grid(0.1 * x[:, 0].var(), 1.5), joint_at)
    draws = plain_sample(build(x, [bnp.NormalInverseGamma(0.2, 0.5, 2), MIXED_BASES[1]], M=3))
    assert_views(states(draws), exact)
    assert_mean(np.log(draws["real_scale"]), mean, 0.03)


@pytest.mark.long
def test_a_users_prior_on_the_discount():
    def joint_at(d):
        return ref.joint(MIXED[:, :2], MIXED_MARGINALS, ref.prior(4, 2, 1.2, d, math.inf))

    exact, mean = mixtures.integrate([(d, 1.0) for d in np.arange(0.01, 0.8, 0.02)], joint_at)
    draws = plain_sample(build(MIXED[:, :2], gamma=1.2, discount=pm.Uniform.dist(0, 0.8)))
    assert_views(states(draws), exact)
    assert_mean(np.log(draws["discount"]), mean, 0.03)


@pytest.mark.parametrize("size", [3, math.inf])
def test_the_models_logp_is_the_joint_density(size):
    model = build(M=size, gamma=1.2, discount=0.4)
    z, view = np.array([[0, 0, 0], [0, 0, 1], [1, 0, 1], [2, 0, 0]], "int8"), np.int8([2, -1, 0])
    point = model.initial_point() | {"z": z, "view": view}
    variance, mean, rate = np.array([0.7, 1.5]), np.array([-0.4, 0.3]), np.array([1.0, 6.0, 3.0])
    point["cluster_variance"][:2, 0], point["cluster_mean"][:2, 0] = variance, mean
    point["cluster_probability"][0], point["cluster_rate"][:3, 0] = 0.3, rate
    terms = [
        np.log(ref.prior(4, 3, 1.2, 0.4, size)[ref.state_of(z, view)] / 6),  # 6 choices of slots.
        stats.invgamma.logpdf(variance, 2, scale=0.4),
        stats.norm.logpdf(mean, 0.2, np.sqrt(variance / 0.5)),
        stats.beta.logpdf(0.3, 0.4, 0.7),
        stats.gamma.logpdf(rate, 1.5, scale=1 / 0.4),
        stats.norm.logpdf(MIXED[:, 0], mean[z[:, 2]], np.sqrt(variance[z[:, 2]])),
        stats.bernoulli.logpmf(MIXED[:, 1], 0.3),
        stats.poisson.logpmf(MIXED[:, 2], rate[z[:, 0]]),
    ]
    logp = model.compile_logp(mode="FAST_COMPILE")
    assert logp(point) == pytest.approx(sum(map(np.nansum, terms)))
    assert logp(point | {"view": np.int8([2, -1, -1])}) == -np.inf


@pytest.mark.long
def test_prior_draws_follow_the_prior():
    model = build(M=5, gamma=1.2, discount=0.4)
    z, view, p = pm.draw(
        [model["z"], model["view"], model["cluster_probability"]], 8000, random_seed=1
    )
    assert_views(states({"z": z, "view": view}), collections.Counter(ref.prior(4, 3, 1.2, 0.4, 5)))
    tables = np.where(view[:, 1] < 0, 0, z[np.arange(len(z)), :, view[:, 1]].max(1)) + 1
    assert np.array_equal((p[..., 0] > 0).sum(1), tables)
