"""Whole numbers that measure nothing: identifiers, postcodes, and dates such as 20240227."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

ROWS_TO_JUDGE = 10  # With fewer rows, any column can look like an identifier by chance.
NEARLY_ALL, MOSTLY = 0.9, 0.8
FEWEST_SERIAL = 50  # Rows, to tell serial numbers that are not packed by their values alone.
EXPECTED_REPEATS = 12
FEW_CODES, FEW_POSTCODES = 10, 20  # Up to this many repeated values are groups, not identifiers.
LONG = 100_000  # Values alone give away only serial numbers with this many digits.
# The Kolmogorov distance, in units of 1 / sqrt(n), that one even spread in 1,000 exceeds.
EVEN = 1.95

# These match a name in lower case, with a space between its words.
_THINGS = (
    "subject|subj|patient|participant|respondent|customer|user|account|record|case|student|"
    "employee|sample|specimen|obs|observation|row|doc|document|order|invoice|ticket|policy|claim|"
    "person|pers|pat|resp|household|hh|member|serial|seq|sequence|lot|batch|item|product|school|"
    "firm|site|store|animal|tag|ring|unique|entry|visit|transaction|family|mother|child|mom|"
    "unit|town|dist|district|sch|county|study|state|country|region|village|plot|plant|teacher|"
    "hospital|clinic|company|geo"
)
_IDENTIFIER = re.compile(
    r"^id( |$)|\b(id|ids|identifier|uid|uuid|guid|ssn|mrn|seqn|isbn|barcode|fips|unnamed 0)$"
    rf"|\b({_THINGS}) ?(id|no|nr|num|number|key|code)$|^id(num|no|nr|code|number)$"
)
_POSTCODE = re.compile(r"\b(zip|zip ?code|post ?code|postal ?code|plz)( \d)?$")
# These could also be a flag or a small count, so they need many values.
_PERSON = re.compile(
    r"subject|subj|patient|participant|respondent|customer|user|account|record|serial|student|"
    r"employee|person|phone|telephone|phone (no|number)|pid|sid"
)
_NUMBERED = re.compile(r"\w (no|nr|key)$|#$|^(nr|key|case|sample|row|obs|ref|reference)$")
_MEASURE = re.compile(
    r"\b(ages?|amounts?|area|assets|balance|budget|bytes|costs?|counts?|debt|depth|distance|"
    r"duration|earnings|easting|gdp|height|income|length|mass|mileage|northing|pop|population|"
    r"prices?|reads|revenue|salary|sales|score|size|spend|total|value|views|volume|votes|wages?|"
    r"weight|usd|eur|gbp)\b"
)
_YEAR, _MONTH, _DAY = r"(18|19|20)\d\d", "(0[1-9]|1[0-2])", r"(0[1-9]|[12]\d|3[01])"
_TIME = r"([01]\d|2[0-3])([0-5]\d){0,2}"
# Each form's digits, and how many different cells it takes to rule out chance.
_DATES = [
    (8, re.compile(f"{_YEAR}{_MONTH}{_DAY}({_TIME})?"), 2),
    (8, re.compile(f"{_DAY}{_MONTH}{_YEAR}"), 3),
    (8, re.compile(f"{_MONTH}{_DAY}{_YEAR}"), 3),
    (6, re.compile(f"{_YEAR}{_MONTH}"), 4),
    (6, re.compile(rf"\d\d{_MONTH}{_DAY}"), 15),
]


def words_of(name: object) -> str:
    """Return a column's name in lower case, with a space between its words."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[a-zA-Z])(?=\d)", " ", str(name))
    return " ".join(re.findall(r"[^\W_]+|#", spaced.lower()))


def are_padded(cells: Sequence[str] | np.ndarray) -> bool:
    """Tell text such as "02134" and "10001": digits of one width, some with a zero in front."""
    if not all(cell.isdecimal() for cell in cells):
        return False
    widths = np.array([len(cell) for cell in cells])
    padded = {len(cell) for cell in cells if cell.startswith("0") and len(cell) > 2}
    return any(np.mean(widths == width) >= NEARLY_ALL for width in padded)


def not_measured(name: object, x: np.ndarray, padded: bool = False) -> tuple[str, str] | None:
    """Return the type of numbers that are only labels, and the reason. `x` must have no NaN."""
    if found := written_as_labels(name, x, padded):
        return found
    return ("ignore", why) if (why := serial_numbers(name, x, len(x))) else None


def written_as_labels(name: object, x: np.ndarray, padded: bool = False) -> tuple[str, str] | None:
    """Judge by a column's name, by the form of its cells, and by whether they were `padded`."""
    if not np.array_equal(x, x.round()) or len(values := np.unique(x)) < 2 or values[0] < 0:
        return None
    if _are_dates(values):
        return "ignore", f"dates written as numbers, such as {x[0]:.0f}"
    words, distinct = words_of(name), len(values) / len(x)
    one_width = len(f"{values[0]:.0f}") == len(f"{values[-1]:.0f}")
    coded = words.endswith("code") and (one_width or distinct <= 0.5)
    numbered = _PERSON.fullmatch(words) or (_NUMBERED.search(words) and distinct >= NEARLY_ALL)
    if is_named_identifier(name) or (numbered and len(values) > FEW_CODES):
        why, few = "an identifier, by its name", FEW_CODES
    elif padded or coded or _POSTCODE.search(words):
        why, few = "codes with leading zeros" if padded else "codes, by its name", FEW_POSTCODES
    else:
        return None
    if len(values) > few or distinct > 0.5:
        return "ignore", why
    return "binary" if len(values) == 2 else "categorical", f"{why}: {len(values)} labels"


def label_ids(present: pd.Series, text: str | None) -> str | None:
    """Say why these labels only name the rows, if they do. `text` says what else they hold."""
    labels, name = present.unique(), present.name
    if len(present) >= ROWS_TO_JUDGE and len(labels) > NEARLY_ALL * len(present):
        return f"{text or 'an identifier'}: nearly every row has its own label"
    if present.dtype == "category" or len(labels) <= FEW_CODES:
        return None
    # Texts such as "P017" under a name such as "patient" count, however they repeat.
    numbered = all(re.search(r"\d", str(label)) for label in labels[:100])
    named = is_named_identifier(name) or (numbered and _PERSON.fullmatch(words_of(name)))
    return "an identifier, by its name" if named else None


def is_named_identifier(name: object) -> bool:
    """Tell a name such as "ID", "doc_id" or "PatientNo"."""
    return bool(_IDENTIFIER.search(words_of(name)))


def serial_numbers(name: object, x: np.ndarray, n_rows: int) -> str | None:
    """Say why these cells, from a column of `n_rows`, look like serial numbers, if they do."""
    if len(x) < ROWS_TO_JUDGE or not np.array_equal(x, x.round()):
        return None
    if len(values := np.unique(x)) < NEARLY_ALL * len(x) or _MEASURE.search(words_of(name)):
        return None
    # Measurements that filled half of their range would repeat. Filtered row numbers do not.
    room = 1 if n_rows < 3 * ROWS_TO_JUDGE else 2
    if len(values) == len(x) and 0.8 * n_rows < np.ptp(x) < room * n_rows:
        return "an identifier: closely packed whole numbers that never repeat"
    how = _unlike_measurements(x, values)
    return how and f"an identifier: whole numbers that {how}"


def _are_dates(values: np.ndarray) -> bool:
    """Tell whether some distinct whole numbers all spell a date in one form."""
    return any(
        len(values) >= fewest
        and values.max() >= 10 ** (width - 1)
        and all(form.fullmatch(f"{value:0{width}.0f}") for value in values)
        for width, form, fewest in _DATES
    )


def _unlike_measurements(x: np.ndarray, values: np.ndarray) -> str | None:
    """Say what numbers that seldom repeat do, if measurements would not do it."""
    if len(x) < FEWEST_SERIAL or np.mean(x % 10 == 0) > 0.3:  # Amounts are often rounded.
        return None
    gaps, span, n_repeats = np.diff(values), np.ptp(values), len(x) - len(values)
    if not n_repeats and gaps.min() == 1 and len(x) ** 2 / (2 * span) > EXPECTED_REPEATS:
        return "never repeat, where measurements would"
    if np.median(values) < LONG:
        return None
    if np.mean(gaps == 1) > 0.5:
        return "are long, and come in consecutive runs"
    if gaps.std() < 0.8 * gaps.mean():  # A quantity that grows takes like steps.
        return None
    distance = np.abs((values - values[0]) / span - np.linspace(0, 1, len(values))).max()
    even = distance < EVEN / np.sqrt(len(values))
    rising = np.mean(np.diff(x) >= 0) >= MOSTLY
    tied = n_repeats >= max(5, 0.03 * len(x)) and np.median(gaps) > 100
    # A measurement that was sorted is seldom even, or tied.
    if rising and (tied or (even and distance < 0.12)):
        return "are long, and go up with the rows by random steps"
    if even and distance < 0.1 and (values[-1] > 5 * values[0] or values[0] > 100 * LONG):
        return "are long, and spread evenly"
    return None
