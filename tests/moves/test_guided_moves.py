"""The guided split-merge move, alone, against enumeration and against the prior."""

import numpy as np
import pytest
from moves.test_pooled_moves import HYPERS, TABLES, C, D, exact_joint, redraw_the_rest, start
from reference import groups as grouped
from reference.compare import assert_frequencies, assert_mean, normalise
from reference.partitions import canonical, in_slots, seating_probability
from scipy import stats

from bnp_models.families.pooled.regrouping import regroup
from bnp_models.moves.partitions import state
from bnp_models.moves.partitions.franchise import Franchise
from bnp_models.moves.partitions.groups import count_groups, new_groups
from bnp_models.moves.partitions.urn import Urn
from bnp_models.moves.tally import new_tally
from bnp_models.priors.crp import CRPRV


def visit(name, urn, slots=4, around=lambda *_: None, draws=10_000):
    rng, likelihood, clusters, _ = start(TABLES[name], [0, 0, 1, 1], slots)
    visited = []
    for _ in range(draws):
        around(rng, clusters)
        regroup(rng, likelihood.blocks, clusters, urn, 0, 8, new_tally()[0])
        redraw_the_rest(rng, likelihood.blocks, clusters)
        visited.append(tuple(clusters.z.tolist()))
    return visited


@pytest.mark.parametrize(("name", "slots"), [("whole", 4), ("gaps", 4), ("mixed", 4), ("whole", 2)])
def test_it_matches_enumeration(name, slots):
    visited = map(canonical, visit(name, CRPRV.urn(4, slots, C, D), slots))
    exact = {z: p for z, p in exact_joint(name).items() if max(z) < slots}
    assert_frequencies(list(visited), normalise(exact))


def test_a_wrong_weight_is_caught():
    visited = map(canonical, visit("whole", CRPRV.urn(4, 4, 1.5 * C, D)))
    with pytest.raises(AssertionError, match="!="):
        assert_frequencies(list(visited), normalise(exact_joint("whole")))


def test_with_an_outcome():
    outcome = np.random.default_rng(3).normal(size=(4, 4))
    visited = visit("whole", CRPRV.urn(4, 4, C, D)._replace(outcome=outcome), draws=20_000)
    assert_frequencies(visited, normalise(in_slots(exact_joint("whole"), outcome)))


def test_with_groups():
    of_row, top, own = np.array([0, 1, 1, 0]), 1.7, 0.8
    franchise = Franchise(of_row, 4)
    groups = new_groups(of_row, 2, franchise.shares)
    franchise.load(np.arange(4), np.array([0, 0, 1, 1]))
    count_groups(groups, np.array([0, 0, 1, 1]))

    def around(rng, clusters):
        assert groups.counts.sum(1).tolist() == clusters.sizes.tolist()
        franchise.seat(rng, clusters.z)
        franchise.draw_shares(rng, top, own)

    visited = map(canonical, visit("whole", Urn(0.0, np.full(5, top), 1, groups), 4, around))
    prior = grouped.joint(np.zeros((4, 1)), tuple(of_row), lambda _: 1.0, top, own)
    exact = {
        z: p / seating_probability(z, C, D) * prior[z] for z, p in exact_joint("whole").items()
    }
    assert_frequencies(list(visited), normalise(exact))


def from_the_prior(rng, n, df):
    z = [0]
    for _ in range(n - 1):
        weights = np.append(np.bincount(z) - D, C + D * (max(z) + 1))
        z.append(rng.choice(len(weights), p=weights / weights.sum()))
    dof, x = 4 + HYPERS["pooling"], np.empty((n, 3))
    weights = rng.gamma(df / 2, 2 / df, n) if df < np.inf else np.ones(n)
    for k in range(max(z) + 1):
        root = np.linalg.cholesky(stats.invwishart.rvs(dof, dof * HYPERS["covariance"], 1, rng))
        centre = HYPERS["mean"] + root @ rng.standard_normal(3) / HYPERS["kappa"] ** 0.5
        own = np.equal(z, k)
        x[own] = centre + rng.standard_normal((own.sum(), 3)) @ root.T / weights[own, None] ** 0.5
    return z, np.vstack([x.T, weights])


@pytest.mark.thorough
@pytest.mark.parametrize("df", [2.5, np.inf])
def test_labels_and_weights_keep_their_prior_when_batches_have_several_rows(df):
    """Data from the prior make their own labels and weights a posterior draw."""
    rng, n, changes, counts = np.random.default_rng(0), 24, [], new_tally()[0]
    _, likelihood, clusters, _ = start(np.tile(TABLES["whole"], (6, 1)), 0, n, df=df)
    blocks, urn = likelihood.blocks, CRPRV.urn(n, n, C, D)

    def summary():
        logs = np.log(blocks.x[3])
        return np.array(
            [
                (clusters.sizes > 0).sum(),
                clusters.sizes.max() / 6,
                *logs[[0, 9]] / 2,
                logs.mean() * 4,
            ]
        )

    for _ in range(2400):
        clusters.z[:], blocks.x[:] = from_the_prior(rng, n, df)
        state.count_sizes(clusters)
        state.sum_rows(blocks, clusters)
        before = summary()
        regroup(rng, blocks, clusters, urn, 0, 30, counts)
        changes.append(summary() - before)
    assert counts[1] > 2 * len(changes)
    assert_mean(changes, np.zeros(5), 0.04)
    kept = clusters.stats.copy()
    state.sum_rows(blocks, clusters)
    assert kept[clusters.sizes > 0] == pytest.approx(clusters.stats[clusters.sizes > 0])
