"""Whether two topics are the same one.

Compare the square roots of their terms' frequencies. The *gap* is the squared distance between the
two, over the sum of their squared distances from the whole corpus. Unrelated topics have a gap near
1, even if common terms make up most of both.
"""

import numpy as np
from scipy import sparse
from scipy.optimize import linear_sum_assignment

from bnp_models.models.topics.words import Topics

SAME_TOPIC = 0.3  # The largest gap between two draws of one topic.
TWINS = 0.2  # The largest gap between two topics that the search merges.
FLOOR = 0.03  # Added to the sum, for a topic that is nearly the whole corpus.


def counts_of(topics: Topics) -> sparse.csr_array:
    """Return n_kv as slots by the terms that occur."""
    starts = np.append(topics.first, len(topics.n_kv))
    shape = len(topics.sizes), len(topics.first)
    counts = sparse.csc_array((topics.n_kv.astype(float), topics.topic, starts), shape, copy=True)
    counts.eliminate_zeros()
    return counts.tocsr()


def frequencies(counts: sparse.csr_array) -> sparse.csr_array:
    """Scale each topic to a sum of 1."""
    return sparse.diags_array(1 / counts.sum(1)) @ counts


def gaps(first: sparse.csr_array, second: sparse.csr_array, corpus: np.ndarray) -> np.ndarray:
    """Return the gap of each topic of `first` from each of `second`, all given as counts."""
    a, b = frequencies(first).sqrt(), frequencies(second).sqrt()
    whole = np.sqrt(corpus / corpus.sum())
    from_corpus = np.add.outer(2 - 2 * a @ whole, 2 - 2 * b @ whole)
    return (2 - 2 * (a @ b.T).toarray()) / (from_corpus + FLOOR)


def match(counts: sparse.csr_array, known: sparse.csr_array) -> np.ndarray:
    """Return, for each slot of a draw, the `known` topic that it is, or -1. None is used twice."""
    used, found = np.flatnonzero(counts.sum(1)), np.full(counts.shape[0], -1)
    room = np.maximum(SAME_TOPIC - gaps(counts[used], known, counts.sum(0)), 0)
    ours, theirs = linear_sum_assignment(room, maximize=True)
    found[used[ours]] = np.where(room[ours, theirs] > 0, theirs, -1)
    return found


def merge_twins(topics: Topics) -> np.ndarray:
    """Return the labels with the closest twins merged. It is a search, and not exact.

    Two copies of a topic each overfit their own tables, so exact moves take very long to join them.
    """
    used, target = np.flatnonzero(topics.sizes), np.arange(len(topics.sizes))
    counts = counts_of(topics)[used]
    gap, free = gaps(counts, counts, counts.sum(0)), np.ones(len(used), bool)
    pairs = np.argwhere(np.triu(gap < TWINS, 1))
    for a, b in pairs[np.argsort(gap[*pairs.T])]:
        if free[a] and free[b]:
            target[used[b]], free[[a, b]] = used[a], False
    return target[topics.z]
