"""Move two overlapping topics together with the documents' weights for them.

Two such topics can draw apart while every document's weights draw together, and fit as well. The
words' labels pin both, so Gibbs updates cross that ridge in hundreds of sweeps. Here the labels of
a pair's words are summed out. Draw the topics' distributions p and q, and the first topic's part
u_j of the pair's weight in document j, given the labels. With the shares s and t, their density is

    Dirichlet(p) Dirichlet(q) prod_j [Beta(u_j; s, t) prod_words (u_j p_v + (1 - u_j) q_v)].

Hamiltonian Monte Carlo moves them, and then the labels are redrawn. Its coordinates are logit u,
and the logs of p and q before they are normalised. The log of each sum is a spare Normal(0, 1).

All that is reversible for a given pair. But pairs are picked by their overlap, which it changes.
So the new labels are kept with the ratio of the pair's new chance to its old one.
"""

import math
from typing import NamedTuple

import numpy as np

from bnp_models._jit import compiled, lean
from bnp_models._jit.vector_math import exp, total
from bnp_models.models.topics.words import Topics, add_word, remove_word
from bnp_models.moves.draws import log_uniform
from bnp_models.moves.tally import record

LARGE = 0.02  # Of all the shares. Smaller topics have few words to pin them.
SHARPNESS = 4  # The power of a pair's overlap that is its chance.
LEAPS, STEP = 25, 2.2  # The longest step is this over the fourth root of the dimension.


class Pair(NamedTuple):
    """The words of two topics. A *cell* is a run of equal words in one document."""

    words: np.ndarray  # Their places in the corpus, cell by cell.
    starts: np.ndarray  # Where each document's cells start, and the last one's stop.
    term: np.ndarray  # Of each cell, numbered among the pair's terms.
    repeats: np.ndarray
    held: np.ndarray  # For each topic, its words in each document and then of each term.


class Priors(NamedTuple):
    """What stays fixed along a path."""

    shares: np.ndarray  # s and t
    smoothing: float
    n_terms: int
    unused: np.ndarray  # For each topic, the unnormalised weight of the terms that neither has.


@compiled
def _chances(topics: Topics, shares: np.ndarray) -> np.ndarray:
    """Return the chance of picking each pair of large topics, which may sum to less than 1."""
    place, n, least = np.full(len(topics.sizes), -1), 0, LARGE * total(shares)
    for k in range(len(place)):
        if shares[k] >= least:
            place[k], n = n, n + 1
    chances, roots, holders = np.zeros((n, n)), np.empty(n), np.empty(n, np.int64)
    for term in range(len(topics.first)):
        m = 0
        for at in range(topics.first[term], topics.last[term]):
            slot = topics.topic[at]
            if place[slot] >= 0:
                holders[m], roots[m] = place[slot], math.sqrt(topics.n_kv[at] / topics.sizes[slot])
                for i in range(m):
                    low, high = min(holders[i], holders[m]), max(holders[i], holders[m])
                    chances[low, high] += roots[i] * roots[m]
                m += 1
    flat = chances.ravel()
    for i in range(len(flat)):
        flat[i] = flat[i] ** SHARPNESS
    whole = max(total(flat), 1.0)
    for i in range(len(flat)):
        flat[i] /= whole
    return chances


@lean
def _large_slot(shares: np.ndarray, place: int) -> int:
    """Return the slot of a large topic, from its place among them."""
    least, k = LARGE * total(shares), -1
    while place >= 0:
        k += 1
        place -= shares[k] >= least
    return k


@compiled
def _gather(topics: Topics, lengths: np.ndarray, a: int, b: int) -> Pair:
    """List the pair's words. Only `held` depends on which of the two has each."""
    size, number = topics.sizes[a] + topics.sizes[b], np.full(len(topics.first), -1)
    words, term, count = np.empty(size, np.int64), np.empty(size, np.uint32), np.zeros(size)
    starts, stop = np.zeros(len(lengths) + 1, np.int64), 0
    n_words = n_cells = n_documents = n_terms = 0
    for length in lengths:
        last, stop = -1, stop + length
        for i in range(stop - length, stop):
            if topics.z[i] == a or topics.z[i] == b:
                v = topics.words[i]
                if number[v] < 0:
                    number[v], n_terms = n_terms, n_terms + 1
                n_cells, last = n_cells + (v != last), v
                words[n_words], term[n_cells - 1], n_words = i, number[v], n_words + 1
                count[n_cells - 1] += 1
        n_documents += last >= 0
        starts[n_documents] = n_cells
    held, at = np.zeros((2, n_documents + n_terms)), 0
    for j in range(n_documents):
        for cell in range(starts[j], starts[j + 1]):
            for _ in range(int(count[cell])):
                side, at = int(topics.z[words[at]] == b), at + 1
                held[side, j] += 1
                held[side, n_documents + term[cell]] += 1
    return Pair(words, starts[: n_documents + 1], term, count, held)


@lean
def _log_gamma(rng: np.random.Generator, shape: float) -> float:
    """Draw the log of a Gamma variable, which for a small shape would itself round to zero."""
    return math.log(rng.standard_gamma(shape + 1)) + log_uniform(rng) / shape


@lean
def _draw_point(
    rng: np.random.Generator, pair: Pair, priors: Priors, x: np.ndarray, mass: np.ndarray
) -> None:
    """Draw `x` and ``priors.unused`` given the labels, and set masses that labels do not affect."""
    n, held, shares = len(pair.starts) - 1, pair.held, priors.shares
    m, both = held.shape[1] - n, shares[0] + shares[1]
    for j in range(n):
        x[j] = _log_gamma(rng, held[0, j] + shares[0]) - _log_gamma(rng, held[1, j] + shares[1])
        mass[j] = (held[0, j] + held[1, j] + both) / 8
    for side in range(2):
        first = n + side * m
        whole = unused = rng.standard_gamma((priors.n_terms - m) * priors.smoothing)
        for v in range(m):
            x[first + v] = _log_gamma(rng, held[side, n + v] + priors.smoothing)
            uses = held[0, n + v] + held[1, n + v]
            mass[first + v] = uses * shares[side] / both + priors.smoothing + 1
            whole += math.exp(x[first + v])
        shift = rng.standard_normal() - math.log(whole)
        priors.unused[side] = unused * math.exp(shift)
        for v in range(m):
            x[first + v] += shift


@lean
def _slope(
    pair: Pair, priors: Priors, x: np.ndarray, natural: np.ndarray, slope: np.ndarray, height: bool
) -> float:
    """Write u, p and q in `natural`, and the log density's `slope`. Its `height` costs more."""
    n, (s, t), e = len(pair.starts) - 1, (priors.shares[0], priors.shares[1]), priors.smoothing
    m, found = (len(x) - n) // 2, 0.0
    for i in range(len(x)):
        natural[i], slope[i] = exp(x[i]), 0.0
    p, q, to_p, to_q = natural[n : n + m], natural[n + m :], slope[n : n + m], slope[n + m :]
    sums = total(p) + priors.unused[0], total(q) + priors.unused[1]
    for v in range(m):
        p[v], q[v] = p[v] / sums[0], q[v] / sums[1]
    for j in range(n):
        rest = 1 / (1 + natural[j])
        u, own = natural[j] * rest, 0.0
        cells = range(np.uint32(pair.starts[j]), np.uint32(pair.starts[j + 1]))
        for cell in cells:
            v, count = pair.term[cell], pair.repeats[cell]
            first = count * u * p[v] / (u * p[v] + rest * q[v])
            own, to_p[v], to_q[v] = own + first, to_p[v] + first, to_q[v] + (count - first)
        natural[j], slope[j] = u, s + own - (s + t + pair.held[0, j] + pair.held[1, j]) * u
        if height:
            found += s * x[j] - (s + t) * (max(x[j], 0.0) + math.log1p(math.exp(-abs(x[j]))))
            for cell in range(pair.starts[j], pair.starts[j + 1]):
                v = pair.term[cell]
                found += pair.repeats[cell] * math.log(u * p[v] + rest * q[v])
    for side in range(2):
        start, log_sum = n + side * m, math.log(sums[side])
        pull = total(slope[start : start + m]) + priors.n_terms * e + log_sum
        found += e * (total(x[start : start + m]) - priors.n_terms * log_sum) - log_sum**2 / 2
        for i in range(start, start + m):
            slope[i] += e - pull * natural[i]
    return found


@compiled
def _travel(rng: np.random.Generator, pair: Pair, priors: Priors, counts: np.ndarray) -> np.ndarray:
    """Draw u, p and q given the labels, and return them after one Hamiltonian move."""
    size = 2 * pair.held.shape[1] - (len(pair.starts) - 1)
    x, mass, speed, slope = np.empty(size), np.empty(size), np.empty(size), np.empty(size)
    before, after = np.empty(size), np.empty(size)
    _draw_point(rng, pair, priors, x, mass)
    step, gain = STEP * (1 - 0.7 * rng.random()) / size**0.25, 0.0
    for leap in range(LEAPS + 1):
        is_end = leap == 0 or leap == LEAPS
        height = _slope(pair, priors, x, after if leap else before, slope, is_end)
        if leap == 0:
            gain = -height
            for i in range(size):
                speed[i] = rng.standard_normal() / math.sqrt(mass[i])
                gain += mass[i] * speed[i] ** 2 / 2
        for i in range(size):
            speed[i] += step / (1 + is_end) * slope[i] / mass[i]
            x[i] += step * speed[i]
    for i in range(size):
        gain -= mass[i] * speed[i] ** 2 / 2
    return after if record(counts, gain + height > log_uniform(rng)) else before


@lean
def _relabel(topics: Topics, words: np.ndarray, labels: np.ndarray) -> None:
    """Exchange these words' topics with `labels`, so that a second call undoes the first."""
    for at, i in enumerate(words):
        old, new = topics.z[i], labels[at]
        topics.z[i], labels[at] = new, old
        if new != old:
            topics.sizes[old], topics.sizes[new] = topics.sizes[old] - 1, topics.sizes[new] + 1
            remove_word(topics, topics.words[i], old)
            add_word(topics, topics.words[i], new)


@compiled
def slide_pair(
    rng: np.random.Generator,
    topics: Topics,
    lengths: np.ndarray,
    shares: np.ndarray,
    smoothing: float,
    counts: np.ndarray,
) -> None:
    """Perhaps move one pair, in documents of these `lengths`. It keeps the counts current."""
    chances, threshold, picked = _chances(topics, shares).ravel(), rng.random(), 0
    while picked < len(chances) and threshold >= chances[picked]:
        threshold, picked = threshold - chances[picked], picked + 1
    if picked == len(chances):
        return
    low, high = divmod(picked, round(math.sqrt(len(chances))))
    a, b = _large_slot(shares, low), _large_slot(shares, high)
    pair, own = _gather(topics, lengths, a, b), np.empty(2)
    own[0], own[1] = shares[a], shares[b]
    natural = _travel(rng, pair, Priors(own, smoothing, topics.n_terms, np.empty(2)), counts)
    n, labels, at = len(pair.starts) - 1, np.empty_like(pair.words), 0
    p, q = natural[n:], natural[pair.held.shape[1] :]
    for j in range(n):
        for cell in range(pair.starts[j], pair.starts[j + 1]):
            first, second = natural[j] * p[pair.term[cell]], (1 - natural[j]) * q[pair.term[cell]]
            for _ in range(int(pair.repeats[cell])):
                labels[at], at = a if rng.random() * (first + second) < first else b, at + 1
    _relabel(topics, pair.words, labels)
    # A topic that has lost all its words overlaps with none, so this refuses that too.
    if rng.random() * chances[picked] >= _chances(topics, shares).ravel()[picked]:
        _relabel(topics, pair.words, labels)
