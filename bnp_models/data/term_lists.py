"""Corpora that list only the terms that occur: triples, and bags of words."""

import re
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from bnp_models.data.cells import plain_level
from bnp_models.data.identifiers import words_of
from bnp_models.data.vocabulary import Vocabulary, by_number, unnamed_terms
from bnp_models.errors import DataWarning, warn

MOST_TERMS = 20_000_000
FEWEST_TRIPLES = 10  # To tell them from the counts of three terms by their numbers alone.
EXPECTED_COLLISIONS = 8
ROLES = ["document", "term", "count"]
_NAMES = [
    re.compile(r"(doc|document|text|article|title|file|book|i|row)( ?(id|no|number|name|index))?"),
    re.compile(r"(term|word|token|lemma|feature|j|col|column)( ?(id|no|number|index))?"),
    re.compile(r"((term|word|token) ?)?(counts?|cnt|freq|frequency)|n|tf|v|x|value|data"),
]


class Counts(NamedTuple):
    """A matrix of documents by terms, and their labels."""

    matrix: sparse.coo_array
    documents: pd.Index
    terms: pd.Index


def are_bags(data: Any) -> bool:
    """Tell documents that are each a list of (term, count) pairs, or a dict of them."""
    if not isinstance(data, list | tuple):
        return False
    first = next((bag for bag in data if not isinstance(bag, list | tuple) or len(bag)), None)
    if isinstance(first, Mapping):  # Unless they are a table's records, with a title or the like.
        return all(isinstance(count, Real) for count in first.values())
    return isinstance(first, list | tuple) and np.shape(np.array(first[0], object)) == (2,)


def from_bags(bags: Iterable[Any], vocabulary: Vocabulary | None) -> Counts:
    """Read bags of words. As in gensim, terms are numbered from 0."""
    pairs = [list(bag.items() if isinstance(bag, Mapping) else bag) for bag in bags]
    triples = [(at, term, count) for at, bag in enumerate(pairs) for term, count in bag]
    frame = pd.DataFrame(triples, columns=ROLES)
    return _counts(frame["document"].to_numpy(int), pd.RangeIndex(len(pairs)), frame, vocabulary, 0)


def as_triples(frame: pd.DataFrame) -> pd.DataFrame | None:
    """Return a table's columns of document, term and count, if that is what it holds."""
    names = [[name for name in frame if role.fullmatch(words_of(name))] for role in _NAMES]
    known = [own[0] if len(own) == 1 else None for own in names]
    spelled = known[1] is not None and not _is_numeric(frame[known[1]])
    if spelled and known[0] and frame.shape[1] == 2:  # A row for each word.
        return frame[known[:2]].set_axis(ROLES[:2], axis=1).assign(count=1)
    if frame.shape[1] != 3 and not (spelled and all(known)):
        return None
    rest = iter(name for name in frame if name not in known)
    triples = frame[[name or next(rest) for name in known]].set_axis(ROLES, axis=1)
    if not _is_numeric(triples["count"]):
        return None
    return triples if all(known) or spelled or _behave_as_triples(triples) else None


def _is_numeric(cells: pd.Series) -> bool:
    return cells.dtype.kind in "iuf"


def _behave_as_triples(triples: pd.DataFrame) -> bool:
    keys = [triples["document"], triples["term"]]
    if not _is_numeric(keys[1]):  # Unique text there may instead name the documents.
        return not keys[1].is_unique or not _is_numeric(keys[0])
    if triples.duplicated(["document", "term"]).any() or keys[0].is_unique:
        return False
    if not _is_numeric(keys[0]):
        return keys[0].nunique() <= len(triples) / 2
    if len(triples) < FEWEST_TRIPLES:
        return False
    # The counts of two terms would not be sorted, and would sometimes both tie in two documents.
    ties = np.prod([np.sum(key.value_counts(normalize=True) ** 2) for key in keys])
    is_sorted = any(key.is_monotonic_increasing and key.nunique() <= len(key) / 2 for key in keys)
    return bool(is_sorted or ties * len(triples) ** 2 / 2 > EXPECTED_COLLISIONS)


def from_triples(triples: pd.DataFrame, vocabulary: Vocabulary | None) -> Counts:
    """Read what `as_triples` returns. The counts of a pair that comes twice are added."""
    if (empty := triples["document"].isna()).any():
        raise ValueError(f"A triple has no document, in row {triples.index[empty][0]}.")
    if (empty := triples["term"].isna()).any():
        warn(
            f"Triples with no term are left out ({empty.sum():,} here). In a file, a word such as "
            "'null' or 'nan' is read as none.",
            DataWarning,
        )
    numbered = _is_numeric(triples["document"])
    at, labels = pd.factorize(triples["document"], sort=numbered)
    documents = [plain_level(label) for label in labels]
    names = pd.Index(documents if numbered else list(map(str, documents)))
    return _counts(at[~empty], names, triples[~empty], vocabulary)


def _counts(
    document: np.ndarray,
    documents: pd.Index,
    triples: pd.DataFrame,
    vocabulary: Vocabulary | None,
    first: int | None = None,
) -> Counts:
    cells = triples["term"]
    if not _is_numeric(cells):
        term, found = pd.factorize(cells.map(lambda t: str(plain_level(t))).astype(str), sort=True)
        terms = pd.Index(list(found), dtype=object)
    else:
        term, terms = _numbered_terms(cells.to_numpy(float), vocabulary, first)
    counts = triples["count"].to_numpy(float, na_value=np.nan)
    shape = len(documents), len(terms)
    return Counts(sparse.coo_array((counts, (document, term)), shape), documents, terms)


def _numbered_terms(
    cells: np.ndarray, vocabulary: Vocabulary | None, first: int | None
) -> tuple[np.ndarray, pd.Index]:
    """Return each cell's position among the terms, and those."""
    if (wrong := (cells % 1 != 0) | (cells < 0)).any():
        raise ValueError(f"A term's number must be whole and not negative, got {cells[wrong][0]}.")
    numbers = cells.astype(np.int64)
    if vocabulary is not None and not vocabulary.terms.str.fullmatch(r"x\d+").all():
        return by_number(vocabulary, numbers, first), vocabulary.terms
    if first == 0 and numbers.max() < MOST_TERMS:  # They are the columns of a matrix.
        return numbers, unnamed_terms(range(numbers.max() + 1))
    occurring, term = np.unique(numbers, return_inverse=True)
    return term, unnamed_terms(occurring)
