"""New documents: their probability, and their words' topics.

The sum over a document's labels is estimated by a particle filter (Wallach et al., 2009). Each
particle labels the words in random order, with the weights of ``words.py``, and after each one
revisits a few earlier words. The estimate of the probability is unbiased, so its log errs low.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import logsumexp

from bnp_models._jit import compiled, lean, summing
from bnp_models.data.arguments import TableLike
from bnp_models.data.corpus import Corpus, corpus_like
from bnp_models.models.topics.draws import corpus_of, each_draw
from bnp_models.models.topics.likeness import counts_of
from bnp_models.models.topics.result import TopicsResult
from bnp_models.moves.draws import draw_index
from bnp_models.results.summaries.draws import evenly

PARTICLES = 16
REVISITS = 2
UNREAD = -1
NEW_TOPICS = 20  # The weight of the topics that have no word is broken into so many pieces.
WORK = 500_000  # Words times draws, within these numbers of draws.
FEWEST_DRAWS, MOST_DRAWS = 20, 1000


class Document(NamedTuple):
    """A new document, and one draw's topics."""

    term: np.ndarray  # Each word's, numbered within the document. Equal ones are adjacent.
    starts: np.ndarray  # Where each term's words start, and where the last ones stop.
    counts: np.ndarray  # n_kv + e, as terms by topics.
    sizes: np.ndarray  # n_k + V e
    shares: np.ndarray


@summing
def _weigh(
    document: Document, i: int, z: np.ndarray, here: np.ndarray, weights: np.ndarray
) -> float:
    """Weigh the topics of word i, given a particle's other labels `z` and their counts `here`."""
    (_, starts, counts, sizes, shares), term, total = document, document.term[i], 0.0
    for k in range(len(weights)):
        weights[k] = (here[k] + shares[k]) * counts[term, k] / (here[k] + sizes[k])
        total += weights[k]
    for k in z[starts[term] : starts[term + 1]]:  # Its own words add to n_kv.
        if k != UNREAD:
            more = (here[k] + shares[k]) / (here[k] + sizes[k])
            weights[k], total = weights[k] + more, total + more
    return total


@lean
def _relabel(
    rng: np.random.Generator,
    document: Document,
    i: int,
    z: np.ndarray,
    here: np.ndarray,
    weights: np.ndarray,
) -> float:
    """Draw the topic of word i in one particle. Return the sum of its weights."""
    if z[i] != UNREAD:
        here[z[i]], z[i] = here[z[i]] - 1, UNREAD
    total = _weigh(document, i, z, here, weights)
    left, k = rng.random() * total - weights[0], 0
    while left >= 0 and k < len(weights) - 1:
        left, k = left - weights[k + 1], k + 1
    z[i], here[k] = k, here[k] + 1
    return total


@compiled
def _read(
    rng: np.random.Generator, document: Document, order: np.ndarray, found: np.ndarray
) -> float:
    """Return a document's log probability, and add each topic's expected words to `found`."""
    z, here = np.full((PARTICLES, len(order)), UNREAD), np.zeros((PARTICLES, len(found)))
    trust, weights = np.full(PARTICLES, 1 / PARTICLES), np.empty(len(found))
    log_p, concentration = 0.0, document.shares.sum()
    for done, i in enumerate(order):
        for p in range(PARTICLES):
            trust[p] *= _relabel(rng, document, i, z[p], here[p], weights)
            for _ in range(REVISITS):
                _relabel(rng, document, order[draw_index(rng, done + 1)], z[p], here[p], weights)
        log_p += math.log(trust.sum() / (done + concentration))
        trust /= trust.sum()
        if PARTICLES * (trust**2).sum() > 2:  # Fewer than half of the particles count.
            places = (np.arange(PARTICLES) + rng.random()) / PARTICLES
            parents = np.minimum(np.searchsorted(np.cumsum(trust), places), PARTICLES - 1)
            z, here, trust = z[parents], here[parents], np.full(PARTICLES, 1 / PARTICLES)
    for p in range(PARTICLES):
        for k in range(len(found)):
            found[k] += trust[p] * here[p, k]
    return log_p


def read_documents(
    part: TopicsResult, new: Corpus, draws: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield, for each draw, the documents' log probabilities and their words in each slot."""
    rng, occurring = np.random.default_rng(0), pd.Index(np.unique(corpus_of(part).term))
    documents = [
        np.unique(words, return_inverse=True, return_counts=True)
        for words in np.split(new.term, new.lengths.cumsum()[:-1])
    ]
    places = [occurring.get_indexer(terms) for terms, _, _ in documents]
    keys = ("n_tables", "concentration", "group_concentration", "smoothing")
    hypers = zip(*(part.flat(key)[draws] for key in keys), strict=True)
    for topics, (served, g, c, e) in zip(each_draw(part, draws), hypers, strict=True):
        used, place = served > 0, np.cumsum(served > 0) - 1
        top = rng.dirichlet([*served[used], g])
        left = top[-1] * np.cumprod([1, *rng.beta(g, 1, NEW_TOPICS - 1), 0])
        shares = c * np.append(top[:-1], -np.diff(left))
        sizes = np.append(topics.sizes[used], np.zeros(NEW_TOPICS)) + topics.n_terms * e
        # The last row is for the terms that the corpus did not have.
        counts = counts_of(topics)[np.flatnonzero(used)].T.tocsr()
        counts.resize(len(occurring) + 1, len(sizes))
        log_p, found = np.empty(len(documents)), np.zeros((len(documents), len(sizes)))
        for j, (_, term, repeats) in enumerate(documents):
            own = counts[places[j]].toarray() + e
            document = Document(term, np.append(0, repeats.cumsum()), own, sizes, shares)
            log_p[j] = _read(rng, document, rng.permutation(len(term)), found[j])
        yield log_p, np.where(used, found[:, place], 0)


def draws_for(n_draws: int, new: Corpus) -> np.ndarray:
    """Choose some of `n_draws` draws by which to read new documents."""
    return evenly(n_draws, min(max(WORK // max(len(new.term), 1), FEWEST_DRAWS), MOST_DRAWS))


def score(part: TopicsResult, counts: TableLike, tolerance: float) -> xr.DataArray:
    """Do the work of `bnp_models.score`."""
    if counts is None:
        raise ValueError("A topic model scores only new documents. Pass their counts.")
    new = corpus_like(counts, corpus_of(part).terms, part.first_number)
    draws = draws_for(len(part.flat("z")), new)
    log_p = [each for each, _ in read_documents(part, new, draws)]
    coords = {"document": new.documents.to_numpy(), "n_words": ("document", new.lengths)}
    scores = logsumexp(log_p, axis=0) - math.log(len(draws))
    scores[list(new.impossible)] = -np.inf
    return xr.DataArray(scores, coords, "document", name="score")
