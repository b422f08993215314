"""Codes for "no answer", such as 99 on a scale of 1 to 5."""

import math
import numbers
from collections.abc import Collection, Iterable, Mapping

import numpy as np
import pandas as pd

from bnp_models.data.arguments import Code, MissingCodes, check_names

# 9, 99, 999 and so on, and 99.9 or 999.99 as instruments write them, in either precision.
_FRACTIONS = [float(f"{'9' * n}.{'9' * d}") for n in range(1, 7) for d in range(1, min(4, 8 - n))]
NINES = np.r_[10.0 ** np.arange(1, 16) - 1, _FRACTIONS, np.array(_FRACTIONS, np.float32)]
# Surveys number their other reasons, such as "refused", as 98, 97, 96, 88 or 77.
BESIDE_NINES = np.array(
    [7, 8]
    + [10**n - less for n in range(2, 16) for less in (2, 3, 4)]
    + [int(digit * n) for n in range(2, 16) for digit in "678"],
    float,
)
FEWEST_OTHERS = 5  # Cells. With fewer, nothing can be said to stand apart from them.
EDGE = 20  # The cells nearest to a code, which show how the column thins out.
SURPRISE = 9.0  # Minus the log of the chance that real values would lie so.
FAR = 10  # In ranges of the other values. No list of prices has such a gap.
MOST_DIGITS, DIGITS_SHARE = 4, 0.25  # Beyond these, codes such as 7, 8, 9 are a group of ratings.
OFF_SCALE_SHARE = 0.4


def chosen_codes(missing: MissingCodes, names: Collection[str]) -> dict[str, tuple[Code, ...]]:
    """Check the argument ``missing``, and return the codes of each column that it speaks of."""
    if missing is None:
        return {}
    if not isinstance(missing, Mapping):
        return dict.fromkeys(names, _checked(missing))
    check_names("missing", map(str, missing), names)
    return {str(name): _checked(codes) for name, codes in missing.items()}


def _checked(given: object) -> tuple[Code, ...]:
    """Return codes as JSON holds them. The text "99" and the number 99 are one code."""
    codes: list[Code] = []
    for code in given if isinstance(given, Collection) and not isinstance(given, str) else [given]:
        if isinstance(code, bool) or not isinstance(code, str | numbers.Real):
            raise TypeError(
                "missing must be a list of numbers or texts, or a dict from a column's name to "
                f"such a list, got {code!r}."
            )
        number = float(pd.to_numeric(code, errors="coerce"))
        if not math.isnan(number):
            codes.append(number)
        elif isinstance(code, str):
            codes.append(code.strip())
    return tuple(dict.fromkeys(codes))


def answers(
    series: pd.Series, kind: str | None, codes: tuple[Code, ...] | None
) -> tuple[pd.Series, tuple[Code, ...]]:
    """Return a column without its codes, and those. If `codes` is None, look among numbers."""
    if codes is None:
        codes = ()
        if kind not in ("categorical", "ignore") and series.dtype != "category":
            x = numbers_in(series)
            codes = likely_codes(x) if 2 * np.sum(~np.isnan(x)) >= series.count() else ()
    return without_codes(series, codes), codes


def spelled(codes: Iterable[Code]) -> str:
    """Return codes for "no answer" as a message has them."""
    return " and ".join(repr(code) if isinstance(code, str) else f"{code:.15g}" for code in codes)


def without_codes(series: pd.Series, codes: Collection[Code]) -> pd.Series:
    """Return a column in which these codes are missing."""
    if not codes:
        return series
    if isinstance(series.dtype, pd.CategoricalDtype):
        levels = series.cat.categories
        return series.cat.remove_categories(levels[_are_codes(levels.to_series(), codes)])
    found = _are_codes(series, codes)
    if isinstance(series.dtype, pd.SparseDtype):
        series = series.sparse.to_dense()
    return series.mask(found) if found.any() else series


def _are_codes(cells: pd.Series, codes: Collection[Code]) -> np.ndarray:
    values = [code for code in codes if not isinstance(code, str)]
    values += [float(np.float32(code)) for code in values if code % 1 > 0]  # 99.9 is not exact.
    found = np.isin(numbers_in(cells), values)
    if cells.dtype.kind == "O" and (texts := {code for code in codes if isinstance(code, str)}):
        found |= np.array([isinstance(c, str) and c.strip() in texts for c in cells], bool)
    return found


def numbers_in(cells: pd.Series) -> np.ndarray:
    """Return a column as floats, with NaN for whatever is not a number."""
    if cells.dtype.kind == "O" and pd.api.types.infer_dtype(cells) == "string":
        at, distinct = pd.factorize(cells)
        return np.append(pd.to_numeric(np.asarray(distinct), errors="coerce"), np.nan)[at]
    if cells.dtype.kind not in "iufO":
        return np.full(len(cells), np.nan)
    return pd.to_numeric(cells, errors="coerce").to_numpy(float, na_value=np.nan)


def likely_codes(x: np.ndarray) -> tuple[float, ...]:
    """Return the values that have the form of a code, and stand apart from a column's others."""
    values, counts = np.unique(x[np.isfinite(x)], return_counts=True)
    formed = _has_form(values, counts)
    found = np.zeros(len(values), bool)
    for sign in (-1, 1) if formed.any() else ():
        order = np.flatnonzero(~found)[::sign]  # Outwards, on this side of the column.
        side = values[order], counts[order], formed[order]
        starts = (at for at in np.flatnonzero(formed[order]).tolist() if _stand_apart(*side, at))
        found[order[next(starts, len(order)) :]] = True
        found &= formed
    # In single precision, 999.9 is 999.900024.
    return tuple(float(f"{code:.7g}") if code % 1 else code for code in values[found].tolist())


def _are_nines(values: np.ndarray) -> np.ndarray:
    return np.isin(np.abs(values), NINES)


def _has_form(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Tell which of a column's distinct values could be codes."""
    known = _are_nines(values) | np.isin(np.abs(values), BESIDE_NINES)
    others = (values < 0) & ~known
    # In a column that is otherwise never negative, -1 or -200 is a code too.
    whole = np.all(values[others] % 1 == 0)
    lone = others.sum() == 1 and counts[others].sum() >= 3
    return known | (others & whole & (lone or np.all(values[others] > -9)))


def _stand_apart(values: np.ndarray, counts: np.ndarray, formed: np.ndarray, at: int) -> bool:
    """Judge the possible codes from position `at` on, among distinct values in outward order."""
    inner, sizes = values[:at], counts[:at]
    if at < 2 or sizes.sum() < FEWEST_OTHERS:
        return False
    coded = formed[at:]
    codes, n_coded = values[at:][coded], int(counts[at:][coded].sum())
    gap, span = abs(values[at] - inner[-1]), np.ptp(inner)
    # A few mistyped cells may lie further out, but not around the codes.
    if 3 * counts[at:][~coded].sum() >= n_coded:
        return False
    if np.any(np.abs(values[at:][~coded, None] - codes) < gap / 2):
        return False
    if not _are_usual(codes, inner, n_coded, n_coded / counts.sum(), gap / span):
        return False
    steps = np.abs(np.diff(inner[-6:]))
    step, scale = _thinning(inner, sizes, n_coded)
    # Real values would thin out as those at the edge do, and leave an exponential gap.
    n_edge = min(EDGE, int(sizes.sum()) - 1)
    surprise = n_edge * math.log1p(n_coded * max(gap - step, 0) / scale / n_edge)
    if codes.max() < 0 <= inner.min():
        # A negative code among positive values needs half the evidence. Unusual ties add to it.
        expected = max(n_coded * step / scale, sizes[-3:].mean() * (gap <= step))
        ties = n_coded * math.log(max(n_coded / len(codes) / expected / math.e, 1))
        return surprise + ties > SURPRISE / 2
    return surprise > SURPRISE and gap >= 2 * steps.max() and n_coded * gap >= span


def _thinning(inner: np.ndarray, sizes: np.ndarray, n_beyond: int) -> tuple[float, float]:
    """Return the step between values at a column's edge, and the scale of an exponential tail."""
    depths, sizes = np.abs(inner[::-1][: EDGE + 1] - inner[-1]), sizes[::-1][: EDGE + 1]
    step, shown = float(np.diff(depths).min()), np.minimum(sizes, EDGE + 1)
    # Tied cells are spread over their step, as they were before rounding.
    cells = [d + step * np.arange(k) / n for d, k, n in zip(depths, shown, sizes, strict=True)]
    spacings = np.diff(np.concatenate(cells)[: EDGE + 1])
    return step, float(np.mean(spacings * (n_beyond + 1 + np.arange(len(spacings)))))


def _are_usual(
    codes: np.ndarray, inner: np.ndarray, n_coded: int, share: float, gap: float
) -> bool:
    """Tell whether people would use these codes beside those values. `gap` is in their ranges."""
    digits = codes[np.abs(codes) < 10]
    in_a_row = len(digits) > 1 + (codes.max() < 0) and np.ptp(digits) < len(digits)
    # No scale of ratings jumps over zero, or over three times its own length.
    off_scale = gap >= 3 or codes.max() < 0 < inner.min()
    most = MOST_DIGITS + (off_scale and -1 in codes)
    if len(digits) > most or (
        in_a_row and share > (OFF_SCALE_SHARE if off_scale else DIGITS_SHARE)
    ):
        return False
    if np.isin(-inner[inner != 0], codes).all():  # A scale such as -2, -1, 1, 2.
        return False
    if codes.max() < 0 <= inner.min():
        return bool(_are_nines(codes).any() or -1 in codes or (len(codes) == 1 and n_coded >= 3))
    if len(digits) and digits.max() > 0:
        # Doses of 1, 3 and 9 are no scale with a code, and nor is 9 below the other values.
        is_scale = len(inner) >= EDGE or np.all(np.abs(np.diff(inner)) == 1)
        if not is_scale or digits.max() < inner.max():
            return False
    are_prices = np.mean([f"{value:.12g}".endswith("9") for value in inner[-EDGE:]]) > 0.5
    if are_prices and codes.min() > 0 and gap < FAR:
        return False
    return bool(_are_nines(codes).any() or (not len(digits) and n_coded >= 3 and gap >= 1))
