"""The terms' names, in whatever container they come, and how they meet a corpus's numbers."""

import re
from collections.abc import Collection, Iterable, Mapping, Set
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bnp_models.data.text import quoted

type Terms = Collection[str] | Mapping[str, int] | Mapping[int, str]
_NUMBERED = re.compile(r"(?:x|X|V|column_)?(\d+)")  # As arrays, pandas, R and polars name columns.


class Vocabulary(NamedTuple):
    """Terms in order, and the number of the first one if their container said so."""

    terms: pd.Index
    first: int | None = None
    ordered: bool = True

    def in_order(self) -> pd.Index:
        """Return the terms, for a use that needs their positions."""
        if not self.ordered:
            raise ValueError(
                "vocabulary is a set, or a dict's keys, so it does not say which term is which "
                "column. Pass a list in the columns' order, or a dict from term to column."
            )
        return self.terms


def as_vocabulary(given: Terms) -> Vocabulary:
    """Validate a list, a set, or a mapping between terms and their numbers, either way round."""
    if isinstance(given, str | bytes) or not isinstance(given, Collection):
        raise TypeError(f"vocabulary must be a list of terms, got {given!r}.")
    if isinstance(given, Mapping) or (isinstance(given, pd.Series) and not _is_list(given)):
        found = _from_pairs(list(given.items()))
    else:
        cells = given.to_numpy() if isinstance(given, pd.DataFrame) else given
        terms = np.ravel(cells) if isinstance(cells, np.ndarray) else cells
        found = Vocabulary(_index(terms), ordered=not isinstance(given, Set))
    if found.terms.has_duplicates:
        raise ValueError(f"vocabulary has {found.terms[found.terms.duplicated()][0]!r} twice.")
    return found if found.ordered else found._replace(terms=found.terms.sort_values())


def _is_list(series: pd.Series) -> bool:
    """Tell a series of terms, whose order is that of the columns, from a mapping."""
    if series.index.dtype.kind not in "iu":
        return series.dtype.kind not in "iu"
    if not series.index.is_monotonic_increasing:
        raise ValueError(
            "vocabulary is a series whose index is out of order, so either could give the columns' "
            "order. Pass list(vocabulary) or vocabulary.to_dict()."
        )
    return True


def _index(terms: Iterable[object]) -> pd.Index:
    return pd.Index(list(map(str, terms)), dtype=object)


def _from_pairs(pairs: list[tuple[Any, Any]]) -> Vocabulary:
    for numbered in ([(n, term) for term, n in pairs], pairs):
        if pairs and all(isinstance(n, Integral) for n, _ in numbered):
            numbers, terms = zip(*sorted(numbered, key=lambda pair: pair[0]), strict=True)
            if numbers[0] in (0, 1) and np.all(np.diff(numbers) == 1):
                return Vocabulary(_index(terms), int(numbers[0]))
    raise ValueError(
        "vocabulary is a mapping, so its keys or its values must number the terms from 0 or 1, "
        f"with none left out. It begins {dict(pairs[:3])}."
    )


def numbers_of(names: Iterable[str]) -> np.ndarray | None:
    """Return the numbers in names such as "x0" and "x1", if that is all that they are."""
    found = [_NUMBERED.fullmatch(name) for name in names]
    return np.array([int(each[1]) for each in found if each]) if all(found) else None


def unnamed_terms(numbers: Iterable[int]) -> pd.Index:
    """Name terms that have only a number."""
    return _index(f"x{number}" for number in numbers)


def by_position(vocabulary: Vocabulary, n_columns: int) -> pd.Index:
    """Name the columns of a matrix."""
    if len(vocabulary.terms) != n_columns:
        raise ValueError(
            f"vocabulary has {len(vocabulary.terms):,} terms, and counts has {n_columns:,} "
            "columns. Give a row for each document and a column for each term."
        )
    return vocabulary.in_order()


def by_number(vocabulary: Vocabulary, numbers: np.ndarray, first: int | None = None) -> np.ndarray:
    """Return the positions of terms that a corpus numbers, from `first` if its format says so."""
    terms, low, high = vocabulary.in_order(), numbers.min(initial=1), numbers.max(initial=0)
    first = first if vocabulary.first is None else vocabulary.first
    if first is None and low > 0 and high < len(terms):
        raise ValueError(
            f"The terms are numbered from {low} to {high} of {len(terms):,}, so they could be "
            "counted from 0 or from 1. Give the terms themselves, or fit with vocabulary= as a "
            "dict from number to term."
        )
    positions = numbers - (min(low, 1) if first is None else first)
    if (outside := (positions < 0) | (positions >= len(terms))).any() or low < 0:
        raise ValueError(
            f"counts has the term number {numbers[outside.argmax()]}, and the vocabulary has "
            f"{len(terms):,} terms."
        )
    return positions


def among_columns(vocabulary: Vocabulary, names: pd.Index) -> pd.Index:
    """Return those of a frame's own names that the vocabulary has, unless it contradicts them."""
    if absent := list(vocabulary.terms.difference(names, sort=False)):
        raise ValueError(
            f"vocabulary has {quoted(absent)}, but counts names its own columns "
            f"{quoted(list(names))}. Leave vocabulary out, or rename the columns."
        )
    kept = names[names.isin(vocabulary.terms)]
    if vocabulary.ordered and not kept.equals(vocabulary.terms):
        at = int(np.argmax(kept != vocabulary.terms))
        raise ValueError(
            f"vocabulary has {vocabulary.terms[at]!r} where counts has the column {kept[at]!r}. "
            "Leave vocabulary out, since a frame names its own terms."
        )
    return kept
