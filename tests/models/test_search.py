"""The default mixture's search in tuning, and the measure by which it compares modes."""

import numpy as np
import pytest
from cases import quick
from sklearn.metrics import adjusted_rand_score as ari

import bnp_models as bnp
from bnp_models.models.mixture.sweep import settle
from bnp_models.models.mixture.trials import Trials
from bnp_models.sampling.running import block_steps

TRUTH = np.arange(150) % 3
BLOBS = 7 * np.eye(3, 6)[TRUTH] + np.random.default_rng(0).normal(size=(150, 6))


def sampler_at(x, z, **options):
    model = bnp.dp_mixture(x, **options)
    (step,) = block_steps([bnp.Gibbs(model=model)])
    step.setup_chain(np.random.default_rng(1), 0, 10)
    step.step(model.initial_point())
    sampler = step.sampler
    sampler.proposals = sampler.jumps = 0  # So that only the search can split or merge.
    sampler.clusters.z[:] = z
    settle(sampler.rng, sampler.likelihood.blocks, sampler.clusters)
    sampler.sweep_alone(40)
    return sampler


@pytest.mark.thorough
def test_a_grid_of_many_small_groups_is_found():
    truth = np.arange(900) % 60
    x = 12.0 * np.c_[truth // 10, truth % 10] + np.random.default_rng(3).normal(size=(900, 2))
    assert ari(truth, bnp.partition(quick(bnp.dp_mixture(x), 100, 300, 1))) > 0.98


@pytest.mark.thorough
def test_trials_go_on_after_a_fine_start_has_outgrown_the_cap():
    truth = np.arange(900) % 60
    x = 12.0 * np.c_[truth // 10, truth % 10] + np.random.default_rng(3).normal(size=(900, 2))
    sampler, trials = sampler_at(x, 0 * truth, base=bnp.PooledStudentT(correlated=True)), Trials()
    trials.spend(sampler, 300)
    assert sampler.is_outgrown
    trials._try(sampler, lambda: 1)
    assert max(count for _, count in trials.own) <= sampler.most_clusters()


@pytest.mark.thorough
@pytest.mark.parametrize("decimals", [8, 0])
@pytest.mark.parametrize("z", [np.minimum(TRUTH, 1), 0 * TRUTH, TRUTH], ids=["two", "one", "right"])
def test_trials_mend_a_wrong_partition_and_keep_the_right_one(z, decimals):
    sampler = sampler_at(BLOBS.round(decimals), z, base=bnp.PooledStudentT(correlated=True))
    Trials().spend(sampler, 1200)
    assert ari(TRUTH, sampler.clusters.z) > 0.95


@pytest.mark.thorough
def test_a_change_that_loses_leaves_no_trace():
    sampler, seen = sampler_at(BLOBS.round(1), TRUTH, base=bnp.PooledStudentT(correlated=True)), []

    def state():
        likelihood = sampler.likelihood
        arrays = *sampler.clusters, *likelihood.blocks[1:], *likelihood.cells, sampler.urn.opening
        return [each.copy() for each in (*arrays, sampler.learner.values)]

    def join_all():
        seen.extend(state())
        sampler.clusters.z[:] = 0
        settle(sampler.rng, sampler.likelihood.blocks, sampler.clusters)
        return 1

    assert not Trials()._try(sampler, join_all)
    for now, before in zip(state(), seen, strict=True):
        np.testing.assert_array_equal(now, before)
