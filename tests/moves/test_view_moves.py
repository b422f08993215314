"""Each move on views, alone, against enumeration.

Every run starts from an exact draw of the posterior. After the move it must still be exact, and
must have moved.
"""

import functools
import math

import numba
import numpy as np
import pytest
from cases import MIXED, MIXED_BASES, MIXED_MARGINALS, MIXED_TYPES, assert_views, likelihood_of
from reference import mixtures
from reference import views as ref
from reference.compare import assert_frequencies, assert_mean, normalise
from reference.partitions import all_partitions, canonical
from weights import process_of

from bnp_models.models.views.columns import reassign_columns
from bnp_models.models.views.prior import log_count, update_gamma, urn_of
from bnp_models.models.views.seating import seat_in_turn
from bnp_models.models.views.split_merge import (
    FROM_BACKGROUND,
    KEEP_HOST,
    REFIT_HOST,
    Proposer,
    split_or_merge_views,
)
from bnp_models.models.views.state import clusters_of, move_column, new_views, only, seat
from bnp_models.models.views.sweep import draw_view_atoms, update_partitions
from bnp_models.moves.features.process import log_feature
from bnp_models.moves.hyperpriors import GammaPrior, encode
from bnp_models.moves.partitions.split_merge import split_merge
from bnp_models.moves.partitions.state import new_clusters
from bnp_models.moves.tally import new_tally

GAMMA, DISCOUNT = 1.2, 0.4
(COUNTS,) = new_tally()
SIZES = pytest.mark.parametrize("size", [2, math.inf])
# Lopsided, so that leaving the columns' proposal out of a ratio would show.
AFFINITY = np.array([[0, 4.6, 3.7], [4.6, 0, 4.2], [3.7, 4.2, 0]])


@functools.cache
def exact(size):
    return normalise(ref.joint(MIXED, MIXED_MARGINALS, ref.prior(4, 3, GAMMA, DISCOUNT, size)))


def process(size, gamma=GAMMA, n_rows=4):
    return process_of(True, gamma, DISCOUNT, size, 0, n_rows)


@pytest.fixture(scope="module")
def blocks():
    return likelihood_of(MIXED, MIXED_BASES, MIXED_TYPES)[0].blocks


def put(blocks, views, state, slots):
    for column in range(3):
        move_column(views, column, -1)
    for slot, (columns, z) in zip(slots, state, strict=False):
        seat(blocks, views, slot, np.array(z))
        for column in columns:
            move_column(views, column, slot)


def check_invariance(move, blocks, law, slots=3, tables=4, runs=15_000):
    rng, states, views = np.random.default_rng(1), list(law), new_views(blocks, slots, tables)
    starts, ends = [states[i] for i in rng.choice(len(law), runs, p=list(law.values()))], []
    for state in starts:
        put(blocks, views, state, rng.permutation(slots))
        move(rng, views)
        ends.append(ref.state_of(views.z.T, views.slot_of))
    assert np.mean([a != b for a, b in zip(starts, ends, strict=True)]) > 0.15
    assert_views(ends, law)


@pytest.mark.parametrize(("size", "gamma"), [(1, 1.2), (3, 1.2), (50, 20.0), (math.inf, 20.0)])
def test_the_prior_with_unused_restaurants_summed_out(size, gamma):
    law = ref.prior(4, 3, gamma, DISCOUNT, size)
    assert sum(law.values()) == pytest.approx(1)
    for state, p in list(law.items())[::11]:
        counts = [len(columns) for columns, _ in state]
        total = log_count(process(size, gamma), len(state), 3)
        total += sum(log_feature(process(size, gamma), np.bincount(z)) for _, z in state)
        total += sum(math.lgamma(m + 1) for m in [*counts, 3 - sum(counts)])
        assert total == pytest.approx(math.log(p))


@SIZES
def test_rows(blocks, size):
    def move(rng, views):
        draw_view_atoms(rng, blocks, views)
        update_partitions(rng, blocks, views, process(size), 0, COUNTS)

    check_invariance(move, blocks, exact(size))


@SIZES
def test_cluster_split_merge(blocks, size):
    def move(rng, views):
        for slot in np.flatnonzero(views.n_columns[:-1]):
            own, clusters = only(blocks, views.slot_of, slot), clusters_of(views, slot)
            split_merge(rng, own, clusters, urn_of(process(size), 4), 5, COUNTS)

    check_invariance(move, blocks, exact(size))


@SIZES
def test_columns(blocks, size):
    check_invariance(lambda rng, views: reassign_columns(rng, blocks, views), blocks, exact(size))


@numba.njit
def _repeatedly(rng, blocks, views, prior, proposer, kind, counts):
    for _ in range(20):
        split_or_merge_views(rng, blocks, views, prior, proposer, kind, counts)


def split_or_merge(blocks, prior, kind):
    proposer = Proposer(AFFINITY, blocks.prior * 1.7, 0)  # Any guide must do.
    return lambda rng, views: _repeatedly(rng, blocks, views, prior, proposer, kind, COUNTS)


@SIZES
@pytest.mark.parametrize("kind", [FROM_BACKGROUND, KEEP_HOST, REFIT_HOST])
def test_view_split_merge(blocks, size, kind):
    check_invariance(split_or_merge(blocks, process(size), kind), blocks, exact(size))


def test_caps_condition_the_posterior(blocks):
    fits = {
        s: p for s, p in exact(math.inf).items() if len(s) < 3 and all(max(z) < 3 for _, z in s)
    }
    move = split_or_merge(blocks, process(math.inf), REFIT_HOST)
    check_invariance(move, blocks, normalise(fits), slots=2, tables=3)


def test_a_wrong_ratio_is_caught(blocks):
    move = split_or_merge(blocks, process(math.inf, GAMMA * 4 / 3), REFIT_HOST)
    with pytest.raises(AssertionError, match="!="):
        check_invariance(move, blocks, exact(math.inf))


def test_seating_draws_what_it_replays_also_in_batches():
    """Batches begin at the ninth row, beyond what the tests above can enumerate."""
    rng, n = np.random.default_rng(2), 11
    likelihood = likelihood_of(np.linspace(-2, 2, n) ** 3, MIXED_BASES[0])[0]
    given, order = (likelihood.blocks, process(5, n_rows=n)), rng.permutation(n)
    into = new_clusters(n, 2, likelihood.n_stats, likelihood.n_atom)
    possible = [z for z in all_partitions(n, most=2) if any(z)]
    law = {z: np.exp(seat_in_turn(rng, *given, order, np.array(z), into)) for z in possible}
    assert sum(law.values()) == pytest.approx(1)
    drawn = []
    for _ in range(12_000):
        log_q = seat_in_turn(rng, *given, order, order[:0], into)
        drawn.append(canonical(into.z))
        assert abs(np.exp(log_q) / law[drawn[-1]] - 1) < 1e-9
    assert_frequencies(drawn, law)


@SIZES
def test_gamma(blocks, size):
    state, views = (((0, 2), (0, 0, 1, 2)), ((1,), (0, 1, 1, 0))), new_views(blocks, 3, 4)
    put(blocks, views, state, [2, 0])
    rng, now, draws = np.random.default_rng(3), process(size), []
    for _ in range(9000):
        now = update_gamma(rng, views, now, encode(GammaPrior(2, 1.5))[0])
        draws.append(np.log(now.gamma))
    grid = mixtures.gamma_grid(2, 1.5, 41)
    _, mean = mixtures.integrate(grid, lambda g: {0: ref.prior(4, 3, g, DISCOUNT, size)[state]})
    assert_mean(draws, mean, 0.015)
