"""Read a document-term matrix as a list of words."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from bnp_models.errors import DataWarning, warn
from bnp_models.inputs.arguments import TableLike
from bnp_models.inputs.frames import as_frame, in_memory
from bnp_models.inputs.table import quoted

MOST_WORDS = 20_000_000
FEWEST_NUMBERED = 6  # Documents. With fewer, real counts may well go up one by one.


class Corpus(NamedTuple):
    """Each word's document and term, sorted by both, and the labels that they point to."""

    document: np.ndarray
    term: np.ndarray
    documents: pd.Index
    terms: pd.Index

    @property
    def lengths(self) -> np.ndarray:
        """The number of words in each document."""
        return np.bincount(self.document, minlength=len(self.documents))


def as_corpus(counts: TableLike, vocabulary: Sequence[str] | None = None) -> Corpus:
    """Return the words that `counts` has, documents by terms."""
    if isinstance(counts, Corpus):
        return counts
    matrix, documents, terms = _read(counts)
    if vocabulary is not None:
        if isinstance(vocabulary, dict):  # As CountVectorizer.vocabulary_ has it.
            vocabulary = list(pd.Series(vocabulary).sort_values().index)
        terms = pd.Index(list(map(str, vocabulary)), dtype=object)
        if len(terms) != matrix.shape[1]:
            raise ValueError(
                f"vocabulary has {len(terms):,} terms, and counts has {matrix.shape[1]:,} columns. "
                "Give a row for each document and a column for each term."
            )
        if terms.has_duplicates:
            raise ValueError(f"vocabulary has {terms[terms.duplicated()][0]!r} twice.")
    return _listed(matrix, documents, terms)


def corpus_like(counts: TableLike, terms: pd.Index) -> Corpus:
    """Return new documents in the fitted `terms`, which a frame's columns are matched to.

    A series, or a dict of single counts, is one document.
    """
    if isinstance(counts, pd.Series):
        counts = counts.to_frame().T
    elif isinstance(counts, dict) and all(map(np.isscalar, counts.values())):
        counts = pd.DataFrame([counts])
    new = as_corpus(counts)
    if not _names_columns(counts):
        if len(new.terms) != len(terms):
            raise ValueError(
                f"The new counts have {len(new.terms):,} columns, and the fitted ones had "
                f"{len(terms):,}. Use the fitted vectorizer's transform, or a frame that names "
                "its columns."
            )
        return new._replace(terms=terms)
    if not new.terms.isin(terms).any():
        raise ValueError(f"No column is a fitted term. Those are {quoted(list(terms))}.")
    term = terms.get_indexer(new.terms)[new.term]
    if len(unseen := new.term[term < 0]):
        warn(
            f"{len(unseen):,} of the {len(term):,} words are left out, as their terms are not in "
            f"the fitted vocabulary: {quoted(list(new.terms[np.unique(unseen)]))}.",
            DataWarning,
        )
    order = np.lexsort([term, new.document])
    kept = order[term[order] >= 0]
    return Corpus(new.document[kept], term[kept], new.documents, terms)


def _names_columns(counts: TableLike) -> bool:
    return isinstance(counts, dict) or any(
        hasattr(in_memory(counts), a) for a in ("columns", "dims")
    )


def _are_names(cells: pd.Series) -> bool:
    return bool(pd.to_numeric(cells, errors="coerce").isna().all())


def _read(counts: TableLike) -> tuple[sparse.coo_array, pd.Index, pd.Index]:
    if sparse.issparse(counts):
        matrix = sparse.coo_array(counts)
        if matrix.ndim != 2:
            raise ValueError("counts must have two dimensions: documents and terms.")
        terms = pd.Index([f"x{j}" for j in range(matrix.shape[1])], dtype=object)
        return matrix, pd.RangeIndex(matrix.shape[0]), terms
    frame = as_frame(counts)
    text = [name for name, kind in frame.dtypes.items() if not pd.api.types.is_numeric_dtype(kind)]
    if text == [frame.columns[0]] and _are_names(frame[text[0]]) and frame.shape[1] > 1:
        frame = as_frame(frame.set_index(text.pop()))
    if text:
        raise ValueError(
            f"counts has cells that are not numbers, under {quoted(text)}. It needs a row for each "
            "document and a column for each term. CountVectorizer makes that out of text."
        )
    if len(frame) >= FEWEST_NUMBERED and frame.iloc[:, 0].astype(float).diff()[1:].eq(1).all():
        warn(
            f"Column {frame.columns[0]!r} looks like the documents' numbers, and is counted as a "
            "term. If it is not one, drop it or make it the index.",
            DataWarning,
        )
    if all(isinstance(kind, pd.SparseDtype) for kind in frame.dtypes):
        return sparse.coo_array(frame.sparse.to_coo()), frame.index, frame.columns
    return sparse.coo_array(frame.to_numpy(float, na_value=np.nan)), frame.index, frame.columns


def _listed(matrix: sparse.coo_array, documents: pd.Index, terms: pd.Index) -> Corpus:
    matrix = matrix.astype(float).tocsr().tocoo()  # A sorted copy, with each cell once.
    cells = matrix.data
    for wrong, advice in [
        (~np.isfinite(cells), "A term that does not occur has the count 0."),
        (cells < 0, "A count cannot be negative."),
        (np.trunc(cells) != cells, "Counts are whole numbers, and not tf-idf weights or shares."),
    ]:
        if wrong.any():
            at = wrong.argmax()
            raise ValueError(
                f"counts has {cells[at]:g} for the term {terms[matrix.col[at]]!r} in document "
                f"{documents[matrix.row[at]]} ({wrong.sum():,} such in all). {advice}"
            )
    if cells.sum() > MOST_WORDS:
        raise ValueError(
            f"counts has {cells.sum():,.0f} words, and at most {MOST_WORDS:,} can be sampled. "
            "Use some of the documents, or drop the commonest terms."
        )
    document, term = (np.repeat(each, cells.astype(int)).astype(int) for each in matrix.coords)
    return Corpus(document, term, documents, terms)
