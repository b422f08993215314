"""The topic model."""

import math

import numpy as np
import pymc as pm

from bnp_models._pymc.builder import Builder, check_hyper
from bnp_models._pymc.counts import CountServed, count_used
from bnp_models._pymc.remaking import remakeable
from bnp_models.data.arguments import Hyper, TableLike, check_cap
from bnp_models.data.corpus import as_corpus
from bnp_models.data.vocabulary import Terms
from bnp_models.models.topics.draws import corpus_of
from bnp_models.models.topics.result import TopicsResult
from bnp_models.models.topics.variables import SMOOTHING, Words, WordsRV
from bnp_models.moves.hyperpriors import LogNormalPrior
from bnp_models.priors.hdp import add_tables, check_concentrations

DEFAULT_SMOOTHING = LogNormalPrior(0.05, 1.5)
FEWEST_SLOTS, MOST_DEFAULT_SLOTS = 50, 1000
LABELS_PER_CHAIN = 3_000_000  # A default run has about so many, within these numbers of draws.
FEWEST_DRAWS, MOST_DRAWS = 100, 1000
MOST_COUNTS = 400_000_000  # Of slots by terms that occur.
KEYS = ("groups", "tables", "n_clusters", "n_tables", "document_length", "term_count")


@remakeable
def hdp_topics(
    counts: TableLike,
    *,
    vocabulary: Terms | None = None,
    concentration: Hyper = None,
    group_concentration: Hyper = None,
    smoothing: Hyper = None,
    max_topics: int | None = None,
    name: str = "",
) -> pm.Model:
    """Build a model in which documents share topics, whose number is learned.

    A topic is a distribution over terms. Each document has its own weights for the topics, as a
    group has in `hdp_mixture`, and each of its words comes from one topic. Hyperparameters take a
    number, which fixes them, or a PyMC variable or ``.dist()``, which is then their prior.

    A draw has a label for every word. So for this model `sample` makes fewer draws by default, of
    ten sweeps each: 100 for 30,000 words or more, and up to 1,000 for fewer.

    Parameters
    ----------
    counts : array, frame, SciPy sparse matrix, or list of bags of words
        Documents by terms, as scikit-learn's ``CountVectorizer`` gives it. A frame's columns name
        the terms, and its index or a column of text names the documents. Their numbers, years and
        totals are left out. It may also be a table of (document, term, count) triples, or a list
        of (term, count) pairs for each document, as in gensim. Documents may be empty, and terms
        may be unused. At most 20 million words.
    vocabulary : list or dict, optional
        A name for each column, such as ``vectorizer.get_feature_names_out()``, or a mapping between
        the terms and their numbers, either way round. If a frame names its own columns, this says
        which of them are terms.
    concentration : optional
        Of the top level. Larger values favour more topics. Default: learned under Gamma(1, 1).
    group_concentration : optional
        Larger values favour more topics in each document. Default: learned under Gamma(1, 0.1).
    smoothing : optional
        The parameter of each topic's symmetric Dirichlet prior. Smaller values favour topics of
        fewer terms. Default: learned; its log is Normal(log 0.05, 1.5).
    max_topics : int, optional
        Storage for this many topics. It changes the posterior only if it is reached, and then you
        are warned. The default starts at twice the square root of the number of words, from 50 to
        1,000, and `sample` raises it as needed.
    name : str, optional
        A prefix for the variables, needed if a model has several components.

    Returns
    -------
    pymc.Model
        The model in context, or else a new one. Its rows are the words, in order of document and
        term. It has each word's topic ``z``, ``n_clusters``, the learned hyperparameters, each
        slot's ``n_tables``, and the terms ``y``. Read a result with `topics` and `score`.

    References
    ----------
    Teh, Jordan, Beal and Blei (2006). Hierarchical Dirichlet processes.

    Examples
    --------
    >>> import bnp_models as bnp
    >>> model = bnp.hdp_topics([[2, 1, 0], [0, 1, 3]], vocabulary=["ale", "bread", "cheese"])
    >>> model["z"].type.shape
    (7,)
    """
    hypers = check_concentrations(concentration, group_concentration)
    smoothing = check_hyper("smoothing", smoothing, SMOOTHING)
    corpus = as_corpus(counts, vocabulary)
    if not (n_words := len(corpus.term)):
        raise ValueError("counts has no words: every cell is 0.")
    if len(corpus.terms) < 2:
        raise ValueError(
            f"counts was read as having the one term {corpus.terms[0]!r}. Give a column for each "
            "term, or three columns named document, term and count."
        )
    term_counts = np.bincount(corpus.term, minlength=len(corpus.terms))
    most = MOST_COUNTS // int(np.count_nonzero(term_counts))
    usual = min(max(2 * math.isqrt(n_words), FEWEST_SLOTS), MOST_DEFAULT_SLOTS, most)
    slots = min(check_cap("max_topics", usual if max_topics is None else max_topics), n_words)
    if slots > most:
        raise ValueError(f"With so many terms, max_topics can be at most {most:,}, not {slots:,}.")

    builder = Builder("hdp_topics", name, KEYS)
    row, cluster = builder.dim("row", range(n_words)), builder.dim("cluster", range(slots))
    builder.constant("document_length", corpus.lengths, [builder.dim("document", corpus.documents)])
    builder.constant("term_count", term_counts, [builder.dim("term", corpus.terms)])
    z = add_tables(builder, corpus.document, len(corpus.documents), slots, *hypers)
    inputs = {"z": builder.add("z", z, [row])}
    builder.deterministic("n_clusters", count_used(inputs["z"]))
    served = CountServed(slots)(builder.variables["tables"], inputs["z"])
    builder.deterministic("n_tables", served, [cluster])
    prior = DEFAULT_SMOOTHING if smoothing is None else smoothing
    inputs["smoothing"] = builder.hyper("smoothing", prior)
    builder.observe(WordsRV.create(Words(len(corpus.terms), slots), inputs), [row], corpus.term)
    return builder.finish(
        slots=[slots],
        details={"shape": [len(corpus.documents), len(corpus.terms)], "first": corpus.first_number},
        draws=min(max(LABELS_PER_CHAIN // n_words, FEWEST_DRAWS), MOST_DRAWS),
        unstored=[builder.variables["tables"].name],  # Four bytes a word. Their counts will do.
        always_stored=[builder.variables["n_tables"].name],
    )


def arguments(part: TopicsResult) -> tuple[TableLike, dict[str, object]]:
    """Return what a result's model was built from."""
    return corpus_of(part), dict(part.description.fixed)
