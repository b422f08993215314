"""The topic model's moves, each alone, against enumeration."""

import functools
import itertools

import numpy as np
import pytest
from reference import groups as ref
from reference import mixtures
from reference.compare import assert_frequencies, assert_mean, normalise
from reference.partitions import canonical
from scipy.special import poch

from bnp_models.models.topics.bags import as_mixture
from bnp_models.models.topics.likeness import counts_of
from bnp_models.models.topics.ridge import slide_pair
from bnp_models.models.topics.start import first_labels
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


SHARES = np.array([0.5, 0, 1.6, 0.9, 0.4])  # Slot 1 is empty, and the last is the rest.
PAIR_WORDS, PAIR_DOCUMENTS = np.array([0, 0, 2, 0, 3, 2, 2, 0, 2]), np.arange(9) // 5


@functools.cache
def exact_labels():
    """Draw the labels given the shares of three topics, each of which has a word."""
    states = np.array([z for z in itertools.product((0, 2, 3), repeat=9) if len(set(z)) == 3])
    subsets = np.array(list(itertools.product((False, True), repeat=9)))
    fits = np.array([marginal(SMOOTHING)(PAIR_WORDS[each, None]) for each in subsets])
    counts, exact = subsets @ np.eye(2)[PAIR_DOCUMENTS], np.ones(len(states))
    for k in (0, 2, 3):
        exact *= (fits * poch(SHARES[k], counts).prod(1))[(states == k) @ 2 ** np.arange(9)[::-1]]
    return np.random.default_rng(0).choice(states, 8000, p=exact / exact.sum())


def compare_slides(smoothing=SMOOTHING, shares=SHARES, runs=8000):
    rng, topics, counts = np.random.default_rng(1), new_topics(PAIR_WORDS, 4, 4), new_tally()[0]
    before, lengths = exact_labels()[:runs], np.bincount(PAIR_DOCUMENTS)
    after = before.copy()
    for z in after:
        topics.z[:] = z
        recount(topics)
        for _ in range(12):
            slide_pair(rng, topics, lengths, shares, smoothing, counts)
        z[:] = topics.z
    counted = np.bincount(topics.z * 3 + topics.words, minlength=12).reshape(4, 3)
    np.testing.assert_array_equal(counts_of(topics).toarray(), counted)
    assert (before != after).any(1).mean() > 0.5
    assert counts[1] > 0.3 * counts[0]  # A wrong gradient would be exact, and useless.

    def summaries(z):
        together, held = z[:, :, None] == z[:, None], z[:, :, None] == range(4)
        alike = [together[:, x[:, None] == x].mean(1) for x in (PAIR_WORDS, PAIR_DOCUMENTS)]
        shared = sum(held[:, each == PAIR_WORDS].any(1).mean(1) for each in (0, 2))
        each = together.reshape(len(z), -1), held.reshape(len(z), -1)
        return np.column_stack([*each, *alike, shared, held.mean(1), together.mean((1, 2))])

    assert_mean(summaries(after) - summaries(before), 0, 0.02)


def test_sliding_a_pair_matches_enumeration():
    compare_slides()


@pytest.mark.parametrize("wrong", [{"smoothing": 0.6}, {"shares": SHARES + 0.4 * np.eye(5)[0]}])
def test_a_wrong_slide_is_caught(wrong):
    with pytest.raises(AssertionError, match="!="):
        compare_slides(**wrong, runs=3000)


@pytest.mark.parametrize(
    ("n_topics", "breadth", "mixing", "few"),
    [(2, 3, 1, True), (5, 1, 0.5, True), (25, 0.05, 1, False), (25, 0.05, 2, False)],
)
def test_a_chain_starts_with_few_topics_only_if_they_stand_clear(n_topics, breadth, mixing, few):
    rng = np.random.default_rng(0)
    truth = rng.dirichlet(np.full(200, breadth), n_topics)
    rates = rng.dirichlet(np.full(n_topics, mixing), 300) @ truth
    words = np.unique_inverse(np.ravel([rng.choice(200, 100, p=p) for p in rates]))[1]
    n_used = len(set(first_labels(rng, np.arange(30_000) // 100, words, 200)))
    assert n_used == n_topics if few else n_used > 80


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
