"""What a fit of topics found."""

import numpy as np
import pandas as pd

from bnp_models.models.topics.draws import corpus_of
from bnp_models.models.topics.figure import draw_topics
from bnp_models.models.topics.result import TopicsResult
from bnp_models.models.topics.summary import topics
from bnp_models.report import counts, fit_check
from bnp_models.report.chains import verdict
from bnp_models.report.findings import FOUND, Findings, Listing, Picture, Section
from bnp_models.report.words import counted, percent
from bnp_models.results.summaries.draws import evenly

SUBSTANTIAL = 0.01  # A topic's share of the words.
MOST_CORPORA = 20
_MODEL = (
    "Each word of a document comes from one topic. Documents share the topics, and each has its "
    "own shares of them. A hierarchical Dirichlet process is the prior, with no bound on the "
    "number of topics. There are {}, {} and {}. {} no word."
)


def findings(part: TopicsResult) -> Findings:
    """Summarise a topic model."""
    found, corpus = topics(part.idata, name=part.name), corpus_of(part)
    table = found["topic"].to_dataframe()[["share", "support", "n_chains"]]
    table["top words"] = [", ".join(filter(None, each)) for each in found["top_words"].values]
    meaning = "The topics that most draws have. Share is a topic's part of all the words."
    text = (
        f"Topics that recur in most of the draws: {len(table)}. They account for "
        f"{percent(min(table['share'].sum(), 1))} of the words."
    )
    shown = [Picture("The largest topics' commonest terms.", lambda: draw_topics(found))]
    sizes = [np.bincount(z) / len(z) for z in part.flat("z")]
    main, every = np.array([[sum(each >= SUBSTANTIAL), sum(each > 0)] for each in sizes]).T
    n = int(sum(table["share"] >= SUBSTANTIAL))
    rule = f"with {SUBSTANTIAL:.0%} of the words or more"
    sections = verdict(
        part,
        Section(FOUND, text, [Listing("Topics", meaning, table)], shown if len(table) else []),
        counts.spread(part, "topic", rule, n, main, every),
        _check(part),
    )
    documents, empty = counted(len(corpus.documents), "document"), int(sum(corpus.lengths == 0))
    model = _MODEL.format(
        documents,
        counted(len(corpus.terms), "term"),
        counted(len(corpus.term), "word"),
        f"{counted(empty, 'document')} {'has' if empty == 1 else 'have'}",
    )
    weights = pd.DataFrame(found["weight"].to_pandas()).add_prefix("topic_")
    labels = weights.rename_axis(columns=None).assign(rest=found["rest"].values)
    headline = f"{counted(len(table), 'recurring topic')} in {documents}"
    return Findings(headline, labels, model, sections)


def _check(part: TopicsResult) -> Section:
    """Draw every word again from its topic. Real documents often repeat their terms more."""
    corpus, rng, drawn = corpus_of(part), np.random.default_rng(0), []
    labels, smoothing, n_terms = part.flat("z"), part.flat("smoothing"), len(corpus.terms)
    most = min(MOST_CORPORA, 1 + fit_check.MOST_ROWS // len(corpus.documents))
    for draw in evenly(len(labels), most):
        z, sizes = labels[draw], np.bincount(labels[draw])
        # The predictive is an urn: a word of the same topic, or else any term.
        at = (np.cumsum(sizes) - sizes)[z] + rng.integers(sizes[z])
        copied = rng.random(len(z)) * (sizes[z] + n_terms * smoothing[draw]) < sizes[z]
        others = corpus.term[np.argsort(z, kind="stable")[at]]
        drawn.append(np.where(copied, others, rng.integers(n_terms, size=len(z))))
    real, *simulated = (_documents(corpus.document, terms) for terms in [corpus.term, *drawn])
    return fit_check.check_numbers(real, pd.concat(simulated), "documents drawn from the topics")


def _documents(document: np.ndarray, term: np.ndarray) -> pd.DataFrame:
    repeats = pd.DataFrame({"document": document, "term": term}).value_counts().groupby("document")
    names = ["distinct terms in a document", "uses of its commonest term"]
    return repeats.agg(["size", "max"]).set_axis(names, axis=1)
