"""The mixture's moves under the hierarchical prior, each alone, against enumeration."""

import numpy as np
import pytest
from cases import likelihood_of
from reference import groups as ref
from reference import mixtures
from reference.compare import assert_frequencies, normalise
from reference.partitions import canonical

import bnp_models as bnp
from bnp_models.models.mixture.sweep import settle
from bnp_models.moves.partitions import state
from bnp_models.moves.partitions.franchise import Franchise
from bnp_models.moves.partitions.groups import count_groups, new_groups
from bnp_models.moves.partitions.rows import reassign_rows
from bnp_models.moves.partitions.split_merge import split_merge
from bnp_models.moves.partitions.urn import Urn
from bnp_models.moves.tally import new_tally

pytestmark = pytest.mark.thorough

Y, GROUPS = np.array([[-1], [0.7], [0.2], [-0.6], [0.9]]), (0, 0, 0, 1, 1)
TOP, OWN = 1.7, 0.8
MARGINAL = mixtures.by_column(mixtures.known_variance(0, 1, 0.5))


def rows(rng, blocks, clusters, urn):
    reassign_rows(rng, blocks, clusters, urn)
    state.sum_rows(blocks, clusters)
    state.draw_atoms(rng, blocks, clusters)


def splits(rng, blocks, clusters, urn):
    split_merge(rng, blocks, clusters, urn, 6, new_tally()[0])


def visit(move, slots=5, top=TOP):
    """Start each move from the weights' conditional law, and check that it keeps the counts."""
    likelihood, _ = likelihood_of(Y, bnp.NormalKnownVariance(0, 1, 0.5))
    clusters = state.new_clusters(5, slots, likelihood.n_stats, likelihood.n_atom)
    rng, franchise, visited = np.random.default_rng(1), Franchise(np.array(GROUPS), slots), []
    groups = new_groups(np.array(GROUPS), 2, franchise.shares)
    settle(rng, likelihood.blocks, clusters)
    franchise.load(franchise.tables, clusters.z)
    count_groups(groups, clusters.z)
    for _ in range(16_000):
        franchise.draw_shares(rng, TOP, OWN)
        move(rng, likelihood.blocks, clusters, Urn(0.0, np.full(slots + 1, top), 1, groups))
        franchise.seat(rng, clusters.z)
        counts = groups.counts.copy()
        count_groups(groups, clusters.z)
        assert (counts == groups.counts).all()
        assert abs(groups.shares.sum() - OWN) < 1e-12
        visited.append(canonical(clusters.z))
    return visited


@pytest.mark.parametrize("slots", [5, 2])
@pytest.mark.parametrize("move", [rows, splits])
def test_move_matches_enumeration(move, slots):
    exact = normalise(ref.joint(Y, GROUPS, MARGINAL, TOP, OWN, slots))
    assert_frequencies(visit(move, slots), exact)


@pytest.mark.parametrize(("move", "wrong"), [(rows, 3 * TOP), (splits, 1.4 * TOP)])
def test_a_wrong_weight_is_caught(move, wrong):
    exact = normalise(ref.joint(Y, GROUPS, MARGINAL, TOP, OWN))
    with pytest.raises(AssertionError, match="!="):
        assert_frequencies(visit(move, top=wrong), exact)
