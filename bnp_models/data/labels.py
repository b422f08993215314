"""Tell text that is not meant as a set of labels: dates, and sentences."""

import re
import warnings

import numpy as np
import pandas as pd

LABELS_TO_JUDGE = 60
MANY_LABELS = 20
SENTENCE_WORDS = 4
DATES, FREE_TEXT = "dates or times", "free text"
REMEDIES = {
    DATES: "Convert them to numbers, such as days since the first",
    FREE_TEXT: "Code it into a few labels",
}

_MONTH = r"(?<![a-z])(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
# The parser alone would also take "May", "18-25", "1st" and "T1" for dates.
_DATE_SHAPE = re.compile(
    rf"\d\d?([-/.])\d\d?\1\d\d|^\d{{4}}([-/.]\d\d?\b|-?Q\d$|\d{{4}}T)|^\d\d?[-/]\d{{4}}$"
    rf"|\d:\d\d|^\d\d? ?[ap]m$|{_MONTH}\W*\d|\d(st|nd|rd|th)?( of)?\W*{_MONTH}",
    re.IGNORECASE,
)


def text_kind(cells: pd.Series) -> str | None:
    """Return DATES or FREE_TEXT if that is what these cells, none of them missing, hold."""
    if cells.dtype.kind != "O" or isinstance(cells.dtype, pd.CategoricalDtype):
        return None
    labels = cells.unique()
    some = [str(label).strip() for label in labels[:: 1 + len(labels) // LABELS_TO_JUDGE]]
    with warnings.catch_warnings(action="ignore"):  # Of the day's place and of time zones.
        shaped = [label for label in some if _DATE_SHAPE.search(label[:60])]
        # pandas 2 would put "Jan-24" in the year 1, which it cannot hold.
        shaped = [re.sub(r"^([A-Za-z]+)\W(\d\d)$", r"\1 20\2", label) for label in shaped]
        dates = pd.to_datetime(shaped, errors="coerce", format="mixed", utc=True)
    if dates.notna().sum() > 2 / 3 * len(some):
        return DATES
    many = len(labels) >= np.clip(len(cells) / 2, MANY_LABELS / 2, MANY_LABELS)
    wordy = np.median([len(label.split()) for label in some]) >= SENTENCE_WORDS
    return FREE_TEXT if many and wordy else None
