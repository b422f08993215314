"""Gibbs update of every table's topic, which moves many words at once (Teh et al., 2006).

Take a table out. Topic k is left with m_k tables, and gets this one with weight m_k times the
predictive of its words. A new topic has g in place of m_k. If the table's word number i, from 0, is
the term v, which it has had r times before, that word's factor in the predictive is

    (n_kv + e + r) / (n_k + V e + i).
"""

from typing import NamedTuple

import numpy as np

from bnp_models._jit import NO, compiled, lean
from bnp_models._jit.vector_math import log
from bnp_models.models.topics.words import Topics, add_word, remove_word
from bnp_models.moves.draws import draw_posterior
from bnp_models.moves.partitions.state import clear, first_empty

STRETCH = 12  # Words whose factors are multiplied before a log is taken.


class Tables(NamedTuple):
    """The words table by table, where each table's words start, and each table's topic."""

    words: np.ndarray
    starts: np.ndarray  # With one more, where the last stops.
    z: np.ndarray


@compiled
def list_tables(topics: Topics, table_of: np.ndarray, n_tables: int) -> Tables:
    """Sort the words by their tables, which are numbered from 0."""
    starts, z = np.zeros(n_tables + 2, np.int64), np.empty(n_tables, np.int64)
    words = np.empty(len(table_of), np.int64)
    for table in table_of:
        starts[table + 2] += 1
    for table in range(n_tables):
        starts[table + 2] += starts[table + 1]
    for i, table in enumerate(table_of):
        words[starts[table + 1]], z[table] = topics.words[i], topics.z[i]
        starts[table + 1] += 1
    return Tables(words, starts[:-1], z)


@lean
def _log_predictives(
    topics: Topics,
    words: np.ndarray,
    smoothing: float,
    repeats: np.ndarray,
    scratch: np.ndarray,
    n: int,
) -> None:
    """Put those of `n` slots in ``scratch[0]``, less a term that they share. `repeats` stays 0."""
    log_p, above, below = scratch[0, :n], scratch[1, :n], scratch[2, :n]
    clear(log_p)
    for start in range(0, len(words), STRETCH):
        for k in range(n):
            above[k] = below[k] = 1.0
        for i in range(start, min(start + STRETCH, len(words))):
            term, offset = words[i], topics.n_terms * smoothing + i
            for k in range(n):
                below[k] *= topics.sizes[k] + offset
            for at in range(topics.first[term], topics.last[term]):
                above[topics.topic[at]] *= 1 + topics.n_kv[at] / (smoothing + repeats[term])
            repeats[term] += 1
        for k in range(n):
            log_p[k] += log(above[k] / below[k])
    for term in words:
        repeats[term] = 0


@compiled
def redraw_tables(
    rng: np.random.Generator,
    topics: Topics,
    tables: Tables,
    served: np.ndarray,
    top: float,
    smoothing: float,
) -> None:
    """Redraw ``tables.z``. It keeps m_k in `served` and the counts, but not ``topics.z``."""
    repeats, scratch = np.zeros(len(topics.first)), np.empty((4, len(served)))
    weights, n = scratch[3], len(served)
    while n > 1 and served[n - 1] == served[n - 2] == 0:  # The slots below n have an empty one.
        n -= 1
    for table, old in enumerate(tables.z):
        words = tables.words[tables.starts[table] : tables.starts[table + 1]]
        served[old], topics.sizes[old] = served[old] - 1, topics.sizes[old] - len(words)
        for term in words:
            remove_word(topics, term, old)
        for k in range(n):
            weights[k] = served[k]
        empty = first_empty(served)
        if empty < len(served):
            weights[empty] = top
        _log_predictives(topics, words, smoothing, repeats, scratch, n)
        new = tables.z[table] = draw_posterior(rng, weights, scratch[0], n, NO)
        served[new], topics.sizes[new] = served[new] + 1, topics.sizes[new] + len(words)
        for term in words:
            add_word(topics, term, new)
        n += new == n - 1 and n < len(served)
