"""`topics`: the topics that recur over a result's draws, whatever slots they are in."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import xarray as xr
from scipy import sparse

from bnp_models.data.arguments import TableLike, check_count
from bnp_models.data.corpus import Corpus, corpus_like
from bnp_models.errors import DataWarning, warn
from bnp_models.models.topics.documents import draws_for, read_documents
from bnp_models.models.topics.draws import corpus_of, each_draw, shares_of
from bnp_models.models.topics.likeness import TWINS, counts_of, gaps, match
from bnp_models.models.topics.result import TopicsResult
from bnp_models.results.component import any_component
from bnp_models.results.summaries.draws import evenly

DRAWS_PER_CHAIN = 25
CANDIDATES_PER_CHAIN = 2  # Draws whose topics are looked for in all the others.


def topics(
    idata: xr.DataTree,
    counts: TableLike = None,
    *,
    n_words: int = 10,
    any_chain: bool = False,
    name: str | None = None,
) -> xr.Dataset:
    """Return the topics that most draws have, with their top words and each document's weights.

    Topics are matched between draws by their terms, so labels do not matter. It uses 25 evenly
    spaced draws of each chain.

    Parameters
    ----------
    idata : xarray.DataTree
        The result of sampling `hdp_topics`.
    counts : optional
        New documents in any form that `hdp_topics` takes, to be weighed in place of the fitted
        ones. Named terms are matched by name, and unknown ones are left out with a warning.
    n_words : int, default 10
        How many top words to give.
    any_chain : bool, default False
        Also keep a topic that most draws of one chain have.
    name : str, optional
        Which component, if the model has several.

    Returns
    -------
    xarray.Dataset
        ``top_words`` (topic, rank)
            The commonest terms, or "" where a topic has no more.
        ``probability`` (topic, term)
            Each term's expected probability, over the draws that have the topic.
        ``weight`` (document, topic)
            The expected weight of the topic in the document. ``rest`` is what they leave.

        Topics are in order of ``share``, their expected part of the fitted words. ``support`` is
        the part of the draws that have them, and ``n_chains`` counts the chains that mostly do.

    Examples
    --------
    >>> import bnp_models as bnp
    >>> counts = [[9, 5, 0, 0], [0, 0, 8, 3]] * 10
    >>> model = bnp.hdp_topics(counts, vocabulary=["ale", "wine", "bread", "cheese"])
    >>> idata = bnp.sample(model, random_seed=1, quiet=True)
    >>> bnp.topics(idata, n_words=2)["top_words"].values.tolist()
    [['ale', 'wine'], ['bread', 'cheese']]
    """
    part = any_component(idata, name).of_kind(TopicsResult)
    n_words = check_count("n_words", n_words)
    corpus = corpus_of(part)
    asked = corpus if counts is None else corpus_like(counts, corpus.terms, part.first_number)
    draws, drawn, picks, share, had = follow(part, any_chain)
    if not len(share):
        warn(
            "No topic is in most of the draws. The documents may be too few or too alike to have "
            "topics, or the chains may disagree: try any_chain=True.",
            DataWarning,
        )

    probability = _probabilities(part, corpus, draws, drawn, picks)
    ranked = np.argsort(-probability, axis=1, kind="stable")[:, :n_words]
    seen = np.take_along_axis(probability, ranked, 1) > probability.min(1, keepdims=True)
    top_words = np.where(seen | ~seen[:, :1], corpus.terms.to_numpy(str)[ranked], "")
    used = np.arange(len(draws)) if counts is None else draws_for(len(draws), asked)
    in_slots = (
        words_in_slots(part, corpus, draws) if counts is None else _new(part, asked, draws[used])
    )
    weight = np.zeros((len(asked.documents), len(share)))
    for at, words, shares in zip(used, in_slots, shares_of(part)[draws[used]], strict=True):
        total = (asked.lengths + shares.sum())[:, None] * len(used)
        weight += (words @ picks[at].T + picks[at] @ shares[:-1]) / total
    weight[list(asked.impossible)] = np.nan
    return xr.Dataset(
        {
            "top_words": (("topic", "rank"), top_words),
            "probability": (("topic", "term"), probability),
            "weight": (("document", "topic"), weight),
            "rest": ("document", 1 - weight.sum(1)),
        },
        {
            "topic": np.arange(len(share)),
            "rank": 1 + np.arange(ranked.shape[1]),
            "term": corpus.terms.to_numpy(),
            "document": asked.documents.to_numpy(),
            "share": ("topic", share),
            "support": ("topic", had.mean(0)),
            "n_chains": ("topic", (had > 0.5).sum(0)),
        },
    )


class Followed(NamedTuple):
    """The topics that most draws have, from the largest down, in some draws of each chain."""

    draws: np.ndarray
    drawn: list[sparse.csr_array]  # Each draw's counts, as slots by terms.
    picks: list[sparse.csr_array]  # Each draw's topics by slots.
    share: np.ndarray
    had: np.ndarray  # Chains by topics: the part of the draws that have each.


def follow(part: TopicsResult, any_chain: bool = False) -> Followed:
    """Match topics between draws."""
    n_chains, n_draws, n_words = part.z.shape
    draws = np.add.outer(n_draws * np.arange(n_chains), evenly(n_draws, DRAWS_PER_CHAIN))
    drawn = [counts_of(each) for each in each_draw(part, draws.ravel())]
    picks = _recurring(drawn, n_chains)
    had = np.reshape([each.sum(1) for each in picks], (*draws.shape, -1)).mean(1)
    share = np.mean([p @ each.sum(1) for p, each in zip(picks, drawn, strict=True)], axis=0)
    order = np.argsort(-share, kind="stable")
    kept = order[(had.max(0) if any_chain else had.mean(0))[order] > 0.5]
    picks = [each[kept] for each in picks]
    return Followed(draws.ravel(), drawn, picks, share[kept] / n_words, had[:, kept])


def _picks(found: np.ndarray, n_known: int) -> sparse.csr_array:
    """Return a `match` as a matrix of known topics by slots."""
    slots = np.flatnonzero(found >= 0)
    return sparse.csr_array((np.ones(len(slots)), (found[slots], slots)), (n_known, len(found)))


def _recurring(drawn: list[sparse.csr_array], n_chains: int) -> list[sparse.csr_array]:
    """Collect the topics of a few draws, refine them by averaging, and find them in every draw."""
    known = drawn[-1][:0]
    for at in evenly(len(drawn), CANDIDATES_PER_CHAIN * n_chains)[::-1]:
        novel = (drawn[at].sum(1) > 0) & (match(drawn[at], known) < 0)
        known = sparse.vstack([known, drawn[at][np.flatnonzero(novel)]])
    picks = [_picks(match(each, known), known.shape[0]) for each in drawn]
    known = sum((p @ each for p, each in zip(picks, drawn, strict=True)), 0 * known)
    # Two candidates for one topic would share its draws, and neither would have most of them.
    order = np.argsort(-known.sum(1), kind="stable")[: np.count_nonzero(known.sum(1))]
    known = known[order]
    known = known[np.flatnonzero(~np.tril(gaps(known, known, drawn[0].sum(0)) < TWINS, -1).any(1))]
    return [_picks(match(each, known), known.shape[0]) for each in drawn]


def _probabilities(
    part: TopicsResult,
    corpus: Corpus,
    draws: np.ndarray,
    drawn: list[sparse.csr_array],
    picks: list[sparse.csr_array],
) -> np.ndarray:
    """Average (n_kv + e) / (n_k + V e)."""
    n_terms, n_topics, occurring = len(corpus.terms), picks[0].shape[0], np.unique(corpus.term)
    seen, floor = sparse.csr_array((n_topics, len(occurring))), np.zeros(n_topics)
    for e, counts, pick in zip(part.flat("smoothing")[draws], drawn, picks, strict=True):
        scaled = pick @ sparse.diags_array(1 / (counts.sum(1) + n_terms * e))
        seen, floor = seen + scaled @ counts, floor + e * scaled.sum(1)
    total = np.repeat(floor[:, None], n_terms, axis=1)
    total[:, occurring] += seen.toarray()
    return total / total.sum(1, keepdims=True)


def words_in_slots(
    part: TopicsResult, corpus: Corpus, draws: np.ndarray
) -> Iterator[sparse.csr_array]:
    """Yield each document's words in each slot."""
    shape, z = (len(corpus.documents), part.description.slots[0]), part.flat("z")
    for draw in draws:
        yield sparse.csr_array((np.ones(z.shape[1]), (corpus.document, z[draw])), shape)


def _new(part: TopicsResult, new: Corpus, draws: np.ndarray) -> Iterator[np.ndarray]:
    return (words for _, words in read_documents(part, new, draws))
