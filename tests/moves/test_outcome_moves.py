"""The mixture's moves with an outcome's factor, each alone, against every labelling."""

import numpy as np
import pytest
from cases import likelihood_of
from reference import groups as grouped
from reference import mixtures
from reference.compare import assert_frequencies, normalise
from reference.partitions import in_slots

import bnp_models as bnp
from bnp_models.models.mixture.sweep import settle
from bnp_models.moves.partitions import state
from bnp_models.moves.partitions.franchise import Franchise
from bnp_models.moves.partitions.groups import count_groups, new_groups
from bnp_models.moves.partitions.rows import reassign_rows
from bnp_models.moves.partitions.split_merge import split_merge
from bnp_models.moves.tally import new_tally
from bnp_models.priors.crp import CRPRV

pytestmark = pytest.mark.thorough

Y, GROUPS = np.array([[-1], [0.7], [0.2], [-0.6]]), np.array([0, 0, 0, 1])
MARGINAL = mixtures.by_column(mixtures.known_variance(0, 1, 0.5))
OUTCOME = np.random.default_rng(2).normal(size=(3, 4))
OUTCOME[2, 1] = -np.inf  # As a bounded likelihood gives.


def rows(rng, blocks, clusters, urn):
    reassign_rows(rng, blocks, clusters, urn)
    state.sum_rows(blocks, clusters)
    state.draw_atoms(rng, blocks, clusters)


def splits(rng, blocks, clusters, urn):
    split_merge(rng, blocks, clusters, urn, 12, new_tally()[0])


def compare(move, in_groups, outcome=OUTCOME):
    likelihood, _ = likelihood_of(Y, bnp.NormalKnownVariance(0, 1, 0.5))
    clusters = state.new_clusters(4, 3, likelihood.n_stats, likelihood.n_atom)
    rng, franchise, visited = np.random.default_rng(1), Franchise(GROUPS, 3), []
    urn = CRPRV.urn(4, 3, 1.3, 0.0 if in_groups else 0.3)._replace(outcome=outcome)
    settle(rng, likelihood.blocks, clusters)
    if in_groups:
        urn = urn._replace(groups=new_groups(GROUPS, 2, franchise.shares))
        franchise.load(franchise.tables, clusters.z)
        count_groups(urn.groups, clusters.z)
    for _ in range(30_000):
        if in_groups:
            franchise.draw_shares(rng, 1.3, 0.8)
        move(rng, likelihood.blocks, clusters, urn)
        if in_groups:
            franchise.seat(rng, clusters.z)
        visited.append(tuple(clusters.z.tolist()))
    flat, nested = (
        mixtures.joint(Y, MARGINAL, 1.3, 0.3),
        grouped.joint(Y, GROUPS, MARGINAL, 1.3, 0.8),
    )
    exact = in_slots(nested if in_groups else flat, OUTCOME)
    assert_frequencies(visited, normalise({z: p for z, p in exact.items() if p}))


@pytest.mark.parametrize("in_groups", [False, True])
@pytest.mark.parametrize("move", [rows, splits])
def test_move_matches_enumeration(move, in_groups):
    compare(move, in_groups)


@pytest.mark.parametrize("move", [rows, splits])
def test_a_wrong_factor_is_caught(move):
    with pytest.raises(AssertionError, match="!="):
        compare(move, False, 0.7 * OUTCOME)
