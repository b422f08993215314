"""What the warning says when chains differ: whether only small topics do, or large ones too.

Two overlapping topics are in every draw, and so have full support, wherever a chain is on the ridge
between them. What moves is the distribution of their weights over the documents.
"""

import numpy as np

from bnp_models.models.topics.draws import corpus_of
from bnp_models.models.topics.result import TopicsResult
from bnp_models.models.topics.summary import follow, words_in_slots

QUANTILES = np.linspace(0.025, 0.975, 20)
LEAST_SHARE = 0.02  # Of the words, for a topic to be large.
LEAST_GAP = 0.01  # In a document's weight.
SLOW = 1 / 3  # The variance between halves of chains over that within them, for an R-hat of 1.15.


def advice(part: TopicsResult) -> str:
    """Say what to do if chains differ."""
    small = "A topic model's small topics mix slowly, so do not rely on their number."
    gaps = _gaps(part)
    if not len(slow := np.flatnonzero(gaps >= LEAST_GAP)):
        return (
            f"{small} bnp.topics(idata) keeps the topics that the chains share, and thin=4 runs "
            "longer."
        )
    return (
        f"Large topics mix slowly: in bnp.topics(idata), documents' weights for the topics "
        f"{slow.tolist()} vary by up to {gaps.max():.2f} between chains or their halves, whatever "
        f"their support. Run longer with thin=4 or more. {small}"
    )


def _gaps(part: TopicsResult) -> np.ndarray:
    """Return how far each large topic's weights differ between halves of chains, or 0 if by chance.

    Sorting the documents takes out most of the noise of their own weights.
    """
    found, corpus = follow(part), corpus_of(part)
    n_large, n_chains = int((found.share >= LEAST_SHARE).sum()), len(found.had)
    half, has_words = len(found.draws) // n_chains // 2, corpus.lengths > 0
    if not n_large or half < 2:
        return np.zeros(0)
    quantiles = []
    for words, picks in zip(words_in_slots(part, corpus, found.draws), found.picks, strict=True):
        weights = (words @ picks[:n_large].T).toarray()[has_words] / corpus.lengths[has_words, None]
        quantiles.append(np.quantile(weights, QUANTILES, axis=0))
    by_chain = np.reshape(quantiles, (n_chains, -1, len(QUANTILES), n_large))
    halves = np.concatenate([by_chain[:, :half], by_chain[:, -half:]])
    between, within = halves.mean(1).var(0, ddof=1).mean(0), halves.var(1, ddof=1).mean((0, 1))
    return np.where(between > SLOW * within, np.sqrt(between), 0.0)
