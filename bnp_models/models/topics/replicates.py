"""The words drawn again from the fitted topics, each given all the others.

Both steps are Polya urns. A word copies the topic of another word in its document, or else takes
one from the top level. It then copies the term of another word in that topic, or else takes any.
"""

import numpy as np

from bnp_models.models.topics.draws import corpus_of, shares_of
from bnp_models.models.topics.result import TopicsResult


def replicates(part: TopicsResult, rng: np.random.Generator) -> np.ndarray:
    """Return draws by words."""
    corpus, smoothing = corpus_of(part), part.flat("smoothing")
    n_terms, n_words = len(corpus.terms), len(corpus.term)
    found = np.empty((len(smoothing), n_words))
    for out, z, shares, e in zip(found, part.flat("z"), shares_of(part), smoothing, strict=True):
        fresh = rng.choice(len(shares), n_words, p=shares / shares.sum())
        other = _another(rng, corpus.document, corpus.document, shares.sum())
        topic = np.where(other < 0, fresh, z[other])
        other = _another(rng, z, topic, n_terms * e)
        out[:] = np.where(other < 0, rng.integers(n_terms, size=n_words), corpus.term[other])
    return found


def _another(
    rng: np.random.Generator, has: np.ndarray, wants: np.ndarray, rest: float
) -> np.ndarray:
    """Pick for each word another that `has` what it `wants`, or -1 with the weight `rest`."""
    order, sizes = np.argsort(has, kind="stable"), np.bincount(has, minlength=wants.max() + 1)
    is_among = has == wants
    n_others = sizes[wants] - is_among
    rank = rng.random(len(has)) * (n_others + rest)
    place = (np.cumsum(sizes) - sizes)[wants] + np.minimum(rank, n_others).astype(int)
    place += is_among & (place >= np.argsort(order))  # Step over the word itself.
    return np.where(rank < n_others, order.take(place, mode="clip"), -1)
