"""A table of documents by terms, which may also have their names, numbers, years or totals."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd
from scipy import sparse

from bnp_models.data.cells import blank_as_missing, plain_level
from bnp_models.data.codes import numbers_in
from bnp_models.data.identifiers import are_padded, is_named_identifier, not_measured, words_of
from bnp_models.data.row_labels import storable
from bnp_models.data.term_lists import Counts
from bnp_models.data.text import listing, quoted
from bnp_models.errors import DataWarning, warn

FEWEST_DOCUMENTS = 3
FEWEST_NUMBERED = 6  # Documents. With fewer, real counts may well go up one by one.
MANY_DOCUMENTS = 10
MANY_TERMS = 5  # Beside so many others, no term is half of every document.
YEARS = 1400, 2100
COMMON, FEW_COLUMNS = 300, 3
NUMBERS = "the documents' numbers"
_TITLE = re.compile(r"(doc|document|file|book|film|movie)? ?(title|name)?")
_ABOUT = re.compile(r"\b(total|sum|length|len|n|count|words|tokens|size|year|yr|date)\b")


def from_frame(frame: pd.DataFrame, terms: Collection[str] = ()) -> Counts:
    """Read a frame of counts. The columns in `terms` are known to be terms."""
    others = {name: "text" for name in frame if _is_text(frame[name], name == frame.columns[0])}
    cells = frame.drop(columns=list(others))
    if cells.columns.empty:
        raise _not_numbers(list(others))
    matrix = _matrix(cells)
    found = not_terms(matrix, cells.columns, terms)
    others |= found
    kept = np.flatnonzero(~cells.columns.isin(found))
    naming = [name for name, why in others.items() if why in ("text", NUMBERS)]
    naming.sort(key=lambda name: (-frame[name].nunique(), others[name] != "text"))
    if naming and others[naming[0]] == "text":
        del others[naming[0]]
    if others:
        told = [f"{name!r} looks like {why}" for name, why in others.items()]
        warn(
            f"Not counted as terms: {listing(told)}. To choose the terms yourself, list them as "
            "vocabulary=.",
            DataWarning,
        )
    labelled = not pd.api.types.is_integer_dtype(frame.index)
    by_index = not naming or (labelled and naming[0] in others)
    documents = frame.index if by_index else document_names(frame[naming[0]])
    return Counts(sparse.coo_array(matrix[:, kept]), documents, cells.columns[kept])


def document_names(cells: pd.Series) -> pd.Index:
    """Return the names in a column. A document that has none is called by its row."""
    empty = blank_as_missing(cells).isna().to_numpy()
    if cells.dtype.kind in "iuM" and not empty.any():
        return storable(pd.Index(cells))
    names = [
        f"(row {at})" if none else plain_level(cell)
        for at, (cell, none) in enumerate(zip(cells, empty, strict=True))
    ]
    return storable(pd.Index(names))


def _is_text(cells: pd.Series, first: bool) -> bool:
    """Tell names from counts. Some titles are numbers, and some counts are mistyped."""
    if pd.api.types.is_numeric_dtype(cells):
        return False
    present = blank_as_missing(cells).dropna().astype(object)
    wordy = np.isnan(numbers_in(present))
    if cells.dtype.kind == "M" or are_padded(present.astype(str).to_numpy()):
        return True
    distinct = present.is_unique and first and len(present) >= FEWEST_NUMBERED
    titled = _TITLE.fullmatch(words_of(cells.name)) or is_named_identifier(cells.name)
    return bool(wordy.any() and (wordy.mean() >= 0.5 or distinct or (titled and present.is_unique)))


def _not_numbers(names: list[str]) -> ValueError:
    return ValueError(
        f"counts has cells that are not numbers, under {quoted(names)}. It needs a row for each "
        "document and a column for each term. CountVectorizer makes that out of text."
    )


def _matrix(cells: pd.DataFrame) -> sparse.csc_array:
    if all(isinstance(kind, pd.SparseDtype) for kind in cells.dtypes):
        return sparse.csc_array(cells.sparse.to_coo())
    typed = [name for name, kind in cells.dtypes.items() if not pd.api.types.is_numeric_dtype(kind)]
    numbers = {name: numbers_in(cells[name].astype(object)) for name in typed}
    if wrong := [name for name in typed if (np.isnan(numbers[name]) & cells[name].notna()).any()]:
        raise _not_numbers(wrong)
    return sparse.csc_array(cells.assign(**numbers).to_numpy(float, na_value=np.nan))


def not_terms(
    matrix: sparse.csc_array, names: pd.Index, terms: Collection[str] = ()
) -> dict[str, str]:
    """Return the columns that describe the documents, and what each looks like.

    "id", "year" and "total" are also words, so a name alone is never enough.
    """
    n_documents = matrix.shape[0]
    # A column that describes the documents is filled in nearly all of them. Few terms are.
    full = (np.diff(matrix.indptr) >= 0.8 * n_documents) & ~names.isin(terms)
    if n_documents < FEWEST_DOCUMENTS or not full.any():
        return {}
    cells = dict(zip(names[full], np.nan_to_num(matrix[:, full].toarray().T), strict=True))
    # If real terms had counts as large as years, many columns would be that large.
    large = sum(np.median(x) > COMMON for x in cells.values())
    few_large = large <= FEW_COLUMNS and large < len(names) / 2
    found = {name: why for name, x in cells.items() if (why := _by_itself(name, x, few_large))}
    rest = ~names.isin(found)
    total = np.asarray(matrix[:, rest].sum(1), float)
    # From the largest down, so that a total is compared with the terms alone.
    for at, name in enumerate(
        sorted(cells.keys() - found.keys(), key=lambda n: (-cells[n].sum(), n))
    ):
        others = total - cells[name]
        if at == MANY_TERMS or not (
            why := _by_size(name, cells[name], others, rest.sum() - at - 1)
        ):
            break
        found[name], total = why, others
    return found if len(found) < len(names) else {}


def _by_itself(name: str, x: np.ndarray, few_large: bool) -> str | None:
    steps, words = np.diff(x), words_of(name)
    numbered = len(np.unique(x)) >= 0.9 * len(x) and len(x) >= FEWEST_NUMBERED
    is_named = is_named_identifier(name) or words in ("index", "doc", "document")
    dated = np.all((x == 0) | ((x >= YEARS[0]) & (x <= YEARS[1]))) and not np.all(steps == 1)
    if dated and ("year" in words or (few_large and not is_named)):
        return "years"
    if is_named and (" " in words or np.all(steps > 0) or (numbered and len(x) >= MANY_DOCUMENTS)):
        return NUMBERS
    if numbered and (np.all(steps == 1) or (np.all(steps > 0) and len(x) >= MANY_DOCUMENTS)):
        return NUMBERS
    if (found := not_measured("", x)) and (few_large or found[1].startswith("dates")):
        return "dates" if found[1].startswith("dates") else NUMBERS
    return None


def _by_size(name: str, x: np.ndarray, others: np.ndarray, n_others: int) -> str | None:
    """Judge a column beside the sum of the `others`."""
    if n_others >= 2 and np.array_equal(x, others) and (len(x) >= FEWEST_NUMBERED or n_others > 2):
        return "totals"
    if _ABOUT.search(words_of(name)) and np.all(x >= others) and n_others >= 2:
        return "the documents' lengths"
    distinct = len(x) >= MANY_DOCUMENTS and len(np.unique(x)) >= 0.9 * len(x)
    if distinct and n_others >= MANY_TERMS and np.mean(x > 3 * others) >= 0.8:
        return NUMBERS
    return None
