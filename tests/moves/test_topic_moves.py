"""The topic model's moves, each alone, against enumeration."""

import numpy as np
import pytest
from reference import groups as ref
from reference import mixtures
from reference.compare import assert_frequencies, assert_mean, normalise
from reference.partitions import canonical

from bnp_models.models.topics.bags import as_mixture
from bnp_models.models.topics.likeness import counts_of
from bnp_models.models.topics.tables import list_tables, redraw_tables
from bnp_models.models.topics.words import draw_smoothing, new_topics, recount, redraw_words
from bnp_models.moves.hyperpriors import LogNormalPrior, encode
from bnp_models.moves.partitions.franchise import Franchise
from bnp_models.moves.partitions.split_merge import split_merge
from bnp_models.moves.partitions.urn import Urn
from bnp_models.moves.tally import new_tally

pytestmark = pytest.mark.thorough

# One term never occurs, one document is empty, and equal words are not adjacent.
WORDS, DOCUMENTS = np.array([0, 2, 0, 2, 3]), np.array([0, 0, 0, 2, 2])
TOP, OWN, SMOOTHING = 1.7, 1.5, 0.3


def marginal(smoothing):
    return mixtures.by_column(mixtures.polya([smoothing] * 4))


def words(rng, topics, franchise, smoothing):
    franchise.draw_shares(rng, TOP, OWN)
    redraw_words(rng, topics, franchise.group_sizes, franchise.shares, TOP, smoothing)
    assert abs(franchise.shares.sum() - OWN) < 1e-12


def tables(rng, topics, franchise, smoothing):
    listed = list_tables(topics, franchise.tables, franchise.served.sum())
    redraw_tables(rng, topics, listed, franchise.served, TOP, smoothing)
    topics.z[:] = listed.z[franchise.tables]
    franchise.draw_shares(rng, TOP, OWN)


def splits(rng, topics, franchise, smoothing):
    listed = list_tables(topics, franchise.tables, franchise.served.sum())
    urn = Urn(0.0, np.full(len(topics.sizes) + 1, TOP))
    split_merge(rng, *as_mixture(topics, listed, smoothing), urn, 4, new_tally()[0])
    topics.z[:] = listed.z[franchise.tables]
    recount(topics)
    franchise.load(franchise.tables, topics.z)
    franchise.draw_shares(rng, TOP, OWN)


def compare(move, slots=5, smoothing=SMOOTHING):
    rng, topics, visited = np.random.default_rng(1), new_topics(WORDS, 4, slots), []
    franchise = Franchise(DOCUMENTS, slots)
    recount(topics)
    franchise.load(franchise.tables, topics.z)
    for _ in range(18_000):
        move(rng, topics, franchise, smoothing)
        franchise.seat(rng, topics.z)
        visited.append(canonical(topics.z))
    counted = np.bincount(topics.z * 3 + topics.words, minlength=3 * slots).reshape(slots, 3)
    np.testing.assert_array_equal(counts_of(topics).toarray(), counted)
    exact = ref.joint(WORDS[:, None], DOCUMENTS, marginal(SMOOTHING), TOP, OWN, slots)
    assert_frequencies(visited, normalise(exact))


@pytest.mark.parametrize("slots", [5, 2])
@pytest.mark.parametrize("move", [words, tables, splits])
def test_move_matches_enumeration(move, slots):
    compare(move, slots)


@pytest.mark.parametrize("move", [words, tables, splits])
def test_a_wrong_weight_is_caught(move):
    with pytest.raises(AssertionError, match="!="):
        compare(move, smoothing=0.6)


def test_a_table_too_long_for_one_product():
    """Two tables of 40 words share a topic as often as their marginals say."""
    terms = np.random.default_rng(0).choice(4, 80, p=[0.6, 0.2, 0.1, 0.1])
    terms[56:] = np.arange(24) % 3 + 1
    rng, topics, table_of = np.random.default_rng(1), new_topics(terms, 4, 2), np.arange(80) // 40
    recount(topics)
    listed, served, apart = list_tables(topics, table_of, 2), np.array([2, 0]), []
    for _ in range(6000):
        redraw_tables(rng, topics, listed, served, TOP, SMOOTHING)
        apart.append(served.all())
    whole, first, second = (
        marginal(SMOOTHING)(x[:, None]) for x in (terms, terms[:40], terms[40:])
    )
    exact = 1 / (1 + whole / (TOP * first * second))
    assert 0.05 < exact < 0.95
    assert_mean(apart, exact, 0.01)


def compare_smoothing(median=0.5):
    rng, topics, drawn = np.random.default_rng(1), new_topics(WORDS, 4, 2), [0.5]
    topics.z[:] = 0, 1, 0, 1, 1
    recount(topics)
    prior, repeats = encode(LogNormalPrior(median, 1.5))[0], np.bincount(topics.n_kv)
    for _ in range(12_000):
        drawn.append(draw_smoothing(rng, drawn[-1], prior, topics, repeats))

    def joint_at(e):
        return {0: np.prod([marginal(e)(WORDS[topics.z == k, None]) for k in (0, 1)])}

    exact = mixtures.integrate(mixtures.log_normal_grid(0.5, 1.5), joint_at)[1]
    assert_mean(np.log(drawn[1:]), exact, 0.03)


def test_the_smoothing_matches_quadrature():
    compare_smoothing()


def test_a_wrong_prior_on_the_smoothing_is_caught():
    with pytest.raises(AssertionError, match="!="):
        compare_smoothing(median=0.75)
