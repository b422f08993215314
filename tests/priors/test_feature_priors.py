import collections
import itertools
import math

import numpy as np
import pymc as pm
import pytest
from reference import features as ref
from reference.compare import assert_frequencies, assert_mean, normalise
from reference.partitions import all_partitions

import bnp_models as bnp

INF = math.inf
PRIORS = pytest.mark.parametrize(
    ("sparse", "size"), [(False, 2), (False, 7), (False, INF), (True, 2), (True, 7), (True, INF)]
)


def dist(sparse, size, /, gamma=0.6, n=3, **options):
    if sparse:
        return bnp.SparseCRPProduct.dist(gamma, 0.3, n=n, M=size, **options)
    return bnp.IBP.dist(gamma, 1.7, n=n, K=size, **options)


def law(sparse, size, most, n=3):
    return ref.prior(n, 0.6, 0.3 if sparse else 1.7, size, sparse, most)


def sampled(rv, draws):
    with pm.Model() as model:
        model.register_rv(rv, "z")
        idata = pm.sample(draws, tune=50, chains=2, cores=1, random_seed=1, **QUIET)
    return idata.posterior["z"].values.reshape(-1, *rv.type.shape)


QUIET = {"quiet": True, "compute_convergence_checks": False}


@PRIORS
def test_logp_sums_to_the_law(sparse, size):
    columns = all_partitions(3) if sparse else list(itertools.product((0, 1), repeat=3))
    matrices = np.array(list(itertools.product(columns, repeat=2))).transpose(0, 2, 1)
    rv, totals = dist(sparse, size, max_features=2), collections.Counter()
    for z, log_p in zip(matrices, pm.logp(rv, matrices).eval(mode="FAST_COMPILE"), strict=True):
        totals[ref.state_of(z, sparse)] += np.exp(log_p)
    assert totals == pytest.approx(law(sparse, size, 2))
    for impossible in ([[0, 0], [2, 0], [1, 0]], [[0, -1], [0, 0], [0, 0]]):
        assert pm.logp(rv, impossible).eval(mode="FAST_COMPILE") == -np.inf


@PRIORS
def test_draws_follow_the_law(sparse, size):
    draws = pm.draw(dist(sparse, size, size=9000), random_seed=1, mode="FAST_COMPILE")
    assert_frequencies(
        *ref.pooled([ref.state_of(z, sparse) for z in draws], law(sparse, size, 4), 4)
    )


@pytest.mark.thorough
@PRIORS
def test_the_gibbs_step_samples_the_prior(sparse, size):
    states = [ref.state_of(z, sparse) for z in sampled(dist(sparse, size, n=4), 9000)]
    assert_frequencies(*ref.pooled(states, law(sparse, size, 3, n=4), 3))


def test_all_sixteen_matrices_at_their_exact_frequencies():
    column = ref.column_weights(2, 0.6, 1.7, 2, False)
    exact = {(a, b): column[a] * column[b] for a in column for b in column}
    assert_frequencies([tuple(map(tuple, z.T)) for z in sampled(dist(False, 2, n=2), 9000)], exact)


def test_caps_condition_both_the_draws_and_the_step():
    rv = dist(True, INF, max_features=2, max_values=5)
    fitting = {s: p for s, p in law(True, INF, 2).items() if sum(max(c) + 1 for c in s) <= 5}
    with pytest.warns(bnp.CapWarning, match="max_(features=2|values=5)"):
        draws = pm.draw(rv, 6000, random_seed=1)
    for matrices in (draws, sampled(rv, 6000)):
        assert_frequencies([ref.state_of(z, True) for z in matrices], normalise(fitting))


@pytest.mark.thorough
def test_a_users_prior_on_gamma_keeps_its_prior():
    with pm.Model():
        bnp.SparseCRPProduct("z", pm.Gamma("gamma", 4, 4), 0.3, n=5, max_features=25)
        idata = pm.sample(4000, tune=300, chains=1, random_seed=1, **QUIET)
    assert_mean(idata.posterior["gamma"].values.ravel(), 1.0, 0.03)


@pytest.mark.parametrize("size", [1, 1e15])
def test_extreme_sizes_are_finite(size):
    rv = dist(True, size, n=6)
    z = sampled(rv, 20)[-1]
    exact = bnp.processes.log_product(z, 0.6, 0.3, size) - math.log(
        math.comb(z.shape[1], z.any(0).sum())
    )
    assert pm.logp(rv, z).eval(mode="FAST_COMPILE") == pytest.approx(exact, rel=1e-12)


def test_dims_give_the_shape():
    with pm.Model(coords={"row": range(5), "feature": range(12)}):
        assert bnp.IBP("z", 1.0, dims=("row", "feature")).type.shape == (5, 12)
        with pytest.raises(ValueError, match="at most K"):
            bnp.IBP("other", 1.0, K=3, dims=("row", "feature"))
