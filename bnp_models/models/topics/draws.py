"""Read a topic model's result."""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd
from scipy.special import entr

from bnp_models.data.corpus import Corpus
from bnp_models.models.topics.result import TopicsResult
from bnp_models.models.topics.words import Topics, log_marginal, new_topics, recount


def corpus_of(part: TopicsResult) -> Corpus:
    """Return the fitted words."""
    names, constants = part.variables, part.idata["constant_data"].to_dataset()
    stored = [constants[names[key]] for key in ("document_length", "term_count")]
    labels = [each.get_index(each.dims[0]) for each in stored]
    part.require_all_rows("Topics")
    corpus = Corpus(part.flat("groups")[0].astype(int), part.observed.astype(int), *labels)
    totals = corpus.lengths, np.bincount(corpus.term, minlength=len(corpus.terms))
    whole = list(map(len, labels)) == part.shape and all(map(np.array_equal, stored, totals))
    if not whole or not part.rows.equals(pd.RangeIndex(len(part.rows))):
        raise ValueError(
            "Topics need every word, document and term, in the order of the fit. Use the whole "
            "result, and select from the answer."
        )
    return corpus._replace(first_number=part.first_number)


def each_draw(part: TopicsResult, draws: Iterable[int]) -> Iterator[Topics]:
    """Yield the counts of some draws, in one state that is overwritten each time."""
    corpus, z = corpus_of(part), part.flat("z")
    topics = new_topics(corpus.term, len(corpus.terms), part.description.slots[0])
    for draw in draws:
        topics.z[:] = z[draw]
        recount(topics)
        yield topics


def shares_of(part: TopicsResult) -> np.ndarray:
    """Return each draw's expected share of every slot, and last of the topics that have no word."""
    served = np.column_stack([part.flat("n_tables"), part.flat("concentration")])
    return part.flat("group_concentration")[:, None] * served / served.sum(1, keepdims=True)


def quantities(part: TopicsResult) -> dict[str, np.ndarray]:
    """Return what labels cannot change, with chains and draws on one axis."""
    slots, smoothing = part.description.slots[0], part.flat("smoothing")
    shares = np.array([np.bincount(z, minlength=slots) / len(z) for z in part.flat("z")])
    found = {
        "n_clusters": np.count_nonzero(shares, axis=1),
        "largest_share": shares.max(1),
        "entropy": entr(shares).sum(1),
    }
    if "observed_data" in part.idata.children:  # Calibration's results have none.
        draws = zip(smoothing, each_draw(part, range(len(smoothing))), strict=True)
        fits = [log_marginal(e, each, np.bincount(each.n_kv)) / len(each.z) for e, each in draws]
        found["log_likelihood_per_word"] = np.array(fits)
    return found


def restore(part: TopicsResult, draw: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Make up a draw's tables, which are not stored. The step needs only their number by slot."""
    names = part.variables
    z, counts = draw[names["z"]].astype(int), draw[names["n_tables"]]
    pairs = corpus_of(part).document * len(counts) + z
    _, first, pair = np.unique(pairs, return_index=True, return_inverse=True)
    tables, wanted = first[pair], counts - np.bincount(z[first], minlength=len(counts))
    others = np.flatnonzero(tables != np.arange(len(z)))
    alone = others[pd.Series(z[others]).groupby(z[others]).cumcount() < wanted[z[others]]]
    tables[alone] = alone
    return {names["tables"]: tables}
