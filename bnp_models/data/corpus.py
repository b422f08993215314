"""Read documents' counts of terms as a list of words."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from bnp_models.data.arguments import TableLike
from bnp_models.data.frames import as_frame, in_memory
from bnp_models.data.term_lists import Counts, are_bags, as_triples, from_bags, from_triples
from bnp_models.data.term_tables import FEWEST_DOCUMENTS, document_names, from_frame, not_terms
from bnp_models.data.text import quoted
from bnp_models.data.vocabulary import (
    Terms,
    Vocabulary,
    among_columns,
    as_vocabulary,
    by_position,
    numbers_of,
    unnamed_terms,
)
from bnp_models.errors import DataWarning, warn

MOST_WORDS = 20_000_000


class Corpus(NamedTuple):
    """Each word's document and term, sorted by both, and the labels that they point to."""

    document: np.ndarray
    term: np.ndarray
    documents: pd.Index
    terms: pd.Index
    impossible: tuple[int, ...] = ()  # New documents that have a cell which is no count.
    first_number: int | None = None  # Of the first term, if the vocabulary numbered them.

    @property
    def lengths(self) -> np.ndarray:
        """The number of words in each document."""
        return np.bincount(self.document, minlength=len(self.documents))


class Matrix(NamedTuple):
    """Counts whose columns have no names."""

    cells: sparse.coo_array
    documents: pd.Index


def as_corpus(counts: TableLike, vocabulary: Terms | None = None) -> Corpus:
    """Return the words that `counts` has: a matrix of documents by terms, triples, or bags."""
    if isinstance(counts, Corpus):
        return counts
    known = None if vocabulary is None else as_vocabulary(vocabulary)
    corpus = _without_totals(_fitted(counts, known))
    return corpus._replace(first_number=known.first if known else None)


def _fitted(counts: TableLike, known: Vocabulary | None) -> Corpus:
    found = _read(counts, known)
    if isinstance(found, Counts):
        return _listed(*found) if known is None else _in_terms(_listed(*found), known.terms)
    if isinstance(found, pd.DataFrame):
        return _listed(*(from_frame(found) if known is None else _with_vocabulary(found, known)))
    if known is not None:
        return _listed(found.cells, found.documents, by_position(known, found.cells.shape[1]))
    terms = unnamed_terms(range(found.cells.shape[1]))
    # Such a column cannot be left out, since new documents' columns are matched by position.
    for name, why in not_terms(found.cells.tocsc(), terms).items():
        raise ValueError(
            f"Column {name!r} of counts looks like {why}, and not a term. Drop it, or name every "
            "column in vocabulary=."
        )
    return _listed(found.cells, found.documents, terms)


def _without_totals(corpus: Corpus) -> Corpus:
    """Leave out a row that is the sum of all the others, as a cross-table's margin is."""
    lengths, n_terms = corpus.lengths, len(corpus.terms)
    if np.count_nonzero(lengths) <= FEWEST_DOCUMENTS or 2 * lengths.max() != lengths.sum():
        return corpus
    own = corpus.document == (at := int(lengths.argmax()))
    total, rest = (np.bincount(corpus.term[words], minlength=n_terms) for words in (own, ~own))
    if not np.array_equal(total, rest):
        return corpus
    warn(
        f"The row {corpus.documents[at]!r} holds the others' totals, so it is left out.",
        DataWarning,
    )
    document = corpus.document[~own]
    return Corpus(
        document - (document > at), corpus.term[~own], corpus.documents.delete(at), corpus.terms
    )


def corpus_like(counts: TableLike, terms: pd.Index, first_number: int | None = None) -> Corpus:
    """Return new documents in the fitted `terms`, which a frame's columns are matched to.

    A series, or a dict of single counts, is one document. An impossible one is left empty.
    """
    if isinstance(counts, pd.Series) and counts.index.nlevels == 1 and not are_bags(list(counts)):
        counts = counts.to_frame().T
    elif isinstance(counts, dict) and all(map(np.isscalar, counts.values())):
        counts = pd.DataFrame([counts])
    found = _read(counts, Vocabulary(terms, first_number))
    if not isinstance(found, Matrix):
        named = found if isinstance(found, Counts) else from_frame(found, terms)
        return _in_terms(_listed(*named, new=True), terms)
    if found.cells.shape[1] != len(terms):
        raise ValueError(
            f"The new counts have {found.cells.shape[1]:,} columns, and the fitted ones had "
            f"{len(terms):,}. Use the fitted vectorizer's transform, or a frame that names "
            "its columns."
        )
    return _listed(found.cells, found.documents, terms, new=True)


def _read(counts: TableLike, vocabulary: Vocabulary | None) -> Counts | Matrix | pd.DataFrame:
    """Return a list's counts, a matrix whose columns have no names, or a frame whose do."""
    if sparse.issparse(counts):
        if (matrix := sparse.coo_array(counts)).ndim != 2:
            raise ValueError("counts must have two dimensions: documents and terms.")
        return Matrix(matrix, pd.RangeIndex(matrix.shape[0]))
    if isinstance(counts, Iterator):
        raise TypeError("counts is an iterator, which can be read only once. Pass list(counts).")
    counts = _unstacked(in_memory(counts))
    named = isinstance(counts, dict) or any(hasattr(counts, a) for a in ("columns", "dims"))
    if isinstance(counts, Iterable) and not (
        named or isinstance(counts, str) or hasattr(counts, "shape")
    ):
        counts = list(counts)  # gensim streams a corpus from its file.
    if are_bags(counts):
        return from_bags(counts, vocabulary)
    if (
        isinstance(counts, pd.DataFrame)
        and counts.index.dtype.kind in "Of"
        and counts.index.nlevels == 1
    ):
        counts = counts.set_axis(document_names(counts.index.to_series()))
    frame = as_frame(counts).infer_objects()
    if not _has_three_terms(frame, vocabulary) and (triples := as_triples(frame)) is not None:
        return from_triples(triples, vocabulary)
    if named or not all(map(pd.api.types.is_numeric_dtype, frame.dtypes)):
        return frame
    return Matrix(sparse.coo_array(frame.to_numpy(float)), frame.index)


def _unstacked(counts: Any) -> Any:
    """Take triples out of an index, as ``groupby`` leaves them, and bags out of a series."""
    if isinstance(counts, pd.Series):
        if counts.dtype == object and are_bags(bags := counts.tolist()):
            return bags
        counts = counts.to_frame("count") if counts.index.nlevels == 2 else counts
    if not isinstance(counts, pd.DataFrame) or counts.index.nlevels + counts.shape[1] != 3:
        return counts
    keys = counts.index.get_level_values(0)
    repeats = not keys.is_unique and (keys.name is not None or counts.index.nlevels > 1)
    triples = as_triples(as_frame(counts.reset_index(allow_duplicates=True))) if repeats else None
    return counts if triples is None else triples


def _has_three_terms(frame: pd.DataFrame, vocabulary: Vocabulary | None) -> bool:
    """Tell whether the vocabulary shows that three columns of numbers are not triples."""
    if vocabulary is None or not all(map(pd.api.types.is_numeric_dtype, frame.dtypes)):
        return False
    if numbers_of(frame.columns) is not None:
        return len(vocabulary.terms) == 3
    return bool(frame.columns.isin(vocabulary.terms).all())


def _with_vocabulary(frame: pd.DataFrame, vocabulary: Vocabulary) -> Counts:
    """Name a frame's numbered columns, or choose among its named ones."""
    counted = [name for name in frame if pd.api.types.is_numeric_dtype(frame[name])]
    numbers = None if vocabulary.terms.isin(frame.columns).all() else numbers_of(counted)
    if numbers is not None:
        found = from_frame(frame, counted)
        terms = by_position(vocabulary, len(found.terms))
        numbers = numbers - numbers.min(initial=len(terms) + 1)
        if sorted(numbers) == list(range(len(terms))):
            return found._replace(terms=terms[numbers])
    terms = among_columns(vocabulary, frame.columns)
    return from_frame(frame.drop(columns=pd.Index(counted).difference(terms)), terms)


def _in_terms(corpus: Corpus, terms: pd.Index) -> Corpus:
    """Match a corpus's terms to these by name."""
    if not corpus.terms.isin(terms).any():
        raise ValueError(
            f"No term of counts is in the vocabulary, which has {quoted(list(terms))}."
        )
    term = terms.get_indexer(corpus.terms)[corpus.term]
    if len(unseen := corpus.term[term < 0]):
        warn(
            f"{len(unseen):,} of the {len(term):,} words are left out, as their terms are not in "
            f"the vocabulary: {quoted(list(corpus.terms[np.unique(unseen)]))}.",
            DataWarning,
        )
    order = np.lexsort([term, corpus.document])
    kept = order[term[order] >= 0]
    return corpus._replace(document=corpus.document[kept], term=term[kept], terms=terms)


def _listed(
    matrix: sparse.coo_array, documents: pd.Index, terms: pd.Index, new: bool = False
) -> Corpus:
    """List the words. A cell that is no count is refused, unless other `new` documents are fine."""
    matrix = matrix.astype(float).tocsr().tocoo()  # A sorted copy, with each cell once.
    cells, causes, impossible = matrix.data, [], np.zeros(len(documents), bool)
    for wrong, advice in [
        (~np.isfinite(cells), "A term that does not occur has the count 0."),
        (cells < 0, "A count cannot be negative."),
        (np.floor(cells) < cells, "Counts are whole numbers, and not tf-idf weights or shares."),
    ]:
        if wrong.any():
            at, impossible[matrix.row[wrong]] = wrong.argmax(), True
            causes.append(
                f"counts has {cells[at]:g} for the term {terms[matrix.col[at]]!r} in document "
                f"{documents[matrix.row[at]]} ({wrong.sum():,} such in all). {advice}"
            )
    cells = np.where(impossible[matrix.row], 0, cells)
    if causes and not (new and cells.any()):
        raise ValueError(causes[0])
    if causes:
        warn(f"{' '.join(causes)} Such a document scores -inf and gets no weights.", DataWarning)
    if cells.sum() > MOST_WORDS:
        raise ValueError(
            f"counts has {cells.sum():,.0f} words, and at most {MOST_WORDS:,} can be sampled. "
            "Use some of the documents, or drop the commonest terms."
        )
    document, term = (np.repeat(each, cells.astype(int)).astype(int) for each in matrix.coords)
    return Corpus(document, term, documents, terms, tuple(np.flatnonzero(impossible).tolist()))
