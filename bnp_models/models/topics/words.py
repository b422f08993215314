"""Gibbs update of every word's topic, with the topics' distributions integrated out.

This is the row move of ``moves/partitions/groups.py``, with documents for groups. Take out a word
of document j that is the term v, one of V. Topic k has n_k words, of which n_kv are that term. With
the topics' smoothing e and their shares s, the word goes to

    topic k       with weight (n_jk + s_k) (n_kv + e) / (n_k + V e)  =  a_k n_kv + a_k e
    a new topic   with weight s_rest / V.

Few topics have any one term, and the sum of a_k changes in two places at a time. So a word usually
costs a few operations, however many topics there are (Yao, Mimno and McCallum, 2009).
"""

import math
from typing import NamedTuple

import numpy as np

from bnp_models._jit import compiled, inlined, lean
from bnp_models.moves.draws import slice_sampler
from bnp_models.moves.hyperpriors import log_hyperprior
from bnp_models.moves.partitions.groups import break_off, give_back, log_rising
from bnp_models.moves.partitions.state import clear, count_occupied, first_empty


class Topics(NamedTuple):
    """The words in order of document, their topics, and for each term a list of its topics."""

    n_terms: int  # V
    words: np.ndarray  # Their terms, numbered among those that occur.
    z: np.ndarray
    sizes: np.ndarray  # n_k
    first: np.ndarray  # Where each term's list starts in `topic` and `n_kv`,
    last: np.ndarray  # and where it stops.
    topic: np.ndarray
    n_kv: np.ndarray  # It is 0 outside the lists.


def new_topics(words: np.ndarray, n_terms: int, n_slots: int) -> Topics:
    """Allocate a state."""
    _, words, totals = np.unique(words, return_inverse=True, return_counts=True)
    room = np.minimum(totals, n_slots)
    first, lists = room.cumsum() - room, np.zeros((2, room.sum()), np.int32)
    z, sizes = np.zeros(len(words), np.int64), np.zeros(n_slots, np.int64)
    return Topics(n_terms, words.astype(np.int64), z, sizes, first, first.copy(), *lists)


@inlined
def add_word(topics: Topics, term: int, k: int) -> None:
    """Raise n_kv by one."""
    at = topics.first[term]
    while at < topics.last[term] and topics.topic[at] != k:
        at += 1
    topics.last[term] += at == topics.last[term]
    topics.topic[at] = k
    topics.n_kv[at] += 1


@inlined
def remove_word(topics: Topics, term: int, k: int) -> None:
    """Lower n_kv by one."""
    at = topics.first[term]
    while topics.topic[at] != k:
        at += 1
    topics.n_kv[at] -= 1
    if topics.n_kv[at] == 0:
        end = topics.last[term] = topics.last[term] - 1
        topics.topic[at], topics.n_kv[at] = topics.topic[end], topics.n_kv[end]
        topics.n_kv[end] = 0


@lean
def recount(topics: Topics) -> None:
    """Recompute all the counts from the labels."""
    clear(topics.sizes)
    clear(topics.n_kv)
    for term, start in enumerate(topics.first):
        topics.last[term] = start
    for i, k in enumerate(topics.z):
        topics.sizes[k] += 1
        add_word(topics, topics.words[i], k)


@inlined
def _choose(topics: Topics, a: np.ndarray, threshold: float, old: int) -> int:
    """Return the topic at which the running sum of `a` passes `threshold`."""
    for k in range(len(a)):
        if topics.sizes[k]:
            threshold, old = threshold - a[k], k  # Rounding must not lead to an empty slot.
            if threshold < 0:
                break
    return old


@lean
def _redraw_document(
    rng: np.random.Generator,
    topics: Topics,
    span: tuple[int, int],
    shares: np.ndarray,
    hypers: tuple[float, float],
    scratch: np.ndarray,
    stop: int,
) -> int:
    """Slots from `stop` on are empty, and so are their `here` and `a`. Return the new `stop`."""
    (top, smoothing), z, sizes = hypers, topics.z, topics.sizes
    here, a, cumulative = scratch[0], scratch[1], scratch[2]  # `here` is n_jk.
    n_terms, n_topics, total = topics.n_terms, count_occupied(sizes[:stop]), 0.0
    mass = n_terms * smoothing
    clear(here[:stop])
    for i in range(span[0], span[1]):
        here[z[i]] += 1
    for k in range(stop):
        a[k] = (here[k] + shares[k]) / (sizes[k] + mass)
        total += a[k]
    for i in range(span[0], span[1]):
        term, old = topics.words[i], z[i]
        here[old], sizes[old] = here[old] - 1, sizes[old] - 1
        if sizes[old] == 0:
            give_back(shares, old)
            n_topics -= 1
        before, a[old] = a[old], (here[old] + shares[old]) / (sizes[old] + mass)
        total += a[old] - before

        start, n, seen = topics.first[term], topics.last[term] - topics.first[term], 0.0
        listed, counts = topics.topic[start : start + n], topics.n_kv[start : start + n]
        for at in range(n):
            seen += a[np.uint32(listed[at])] * (counts[at] - (listed[at] == old))
            cumulative[at] = seen
        known = seen + smoothing * total if n_topics else 0.0
        threshold = rng.random() * (known + shares[-1] / n_terms * (n_topics < len(sizes)))
        if threshold < seen:
            chosen = 0
            for at in range(n):
                chosen += cumulative[at] <= threshold
            new = np.int64(listed[chosen])
        elif threshold < known:
            new = _choose(topics, a[:stop], (threshold - seen) / smoothing, old)
        else:
            new, n_topics = first_empty(sizes), n_topics + 1
            break_off(rng, shares, new, top)
            stop = max(stop, new + 1)

        z[i], here[new], sizes[new] = new, here[new] + 1, sizes[new] + 1
        before, a[new] = a[new], (here[new] + shares[new]) / (sizes[new] + mass)
        total += a[new] - before
        if new != old:
            remove_word(topics, term, old)
            add_word(topics, term, new)
    return stop


@compiled
def redraw_words(
    rng: np.random.Generator,
    topics: Topics,
    lengths: np.ndarray,
    shares: np.ndarray,
    top: float,
    smoothing: float,
) -> None:
    """Redraw every word's topic, in documents of these `lengths`. It keeps the counts current."""
    scratch, start, stop = np.zeros((3, len(topics.sizes))), 0, 0
    for k, size in enumerate(topics.sizes):
        stop = k + 1 if size else stop
    for length in lengths:
        span = start, start + length
        stop = _redraw_document(rng, topics, span, shares, (top, smoothing), scratch, stop)
        start += length


@lean
def log_marginal(smoothing: float, topics: Topics, repeats: np.ndarray) -> float:
    """Return log p(words | topics). Of all the n_kv, ``repeats[n]`` are equal to n."""
    total = 0.0
    for size in topics.sizes:
        total -= log_rising(topics.n_terms * smoothing, size)
    for n in range(1, len(repeats)):
        total += repeats[n] * log_rising(smoothing, n) if repeats[n] else 0.0
    return total


@lean
def _log_posterior(log_e: float, prior: np.record, topics: Topics, repeats: np.ndarray) -> float:
    return log_hyperprior(prior, log_e) + log_marginal(math.exp(log_e), topics, repeats)


_slice = slice_sampler(_log_posterior)


@compiled
def draw_smoothing(
    rng: np.random.Generator, now: float, prior: np.record, topics: Topics, repeats: np.ndarray
) -> float:
    """Update the smoothing, given ``repeats = np.bincount(topics.n_kv)``."""
    return math.exp(_slice(rng, math.log(now), 0.5, (prior, topics, repeats)))
