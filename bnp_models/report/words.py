"""Numbers and lists, as a report writes them."""

from collections.abc import Sequence

import numpy as np


def counted(n: int, noun: str) -> str:
    """Return "1 row" or "2 rows"."""
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def listed(items: Sequence[object] | np.ndarray, most: int = 8) -> str:
    """Return "a, b and c", with no more than `most` items."""
    words = list(map(str, items[:most]))
    if len(items) > most:
        words.append(f"{len(items) - most:,} more")
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def percent(share: float) -> str:
    """Format a share, and never round it to a certainty."""
    if 0 < share < 0.01 or 0.99 < share < 1:
        return "under 1%" if share < 0.5 else "over 99%"
    return f"{share:.0%}"


def readable(value: object) -> str:
    """Format a cell: four significant digits, without an exponent where that is short."""
    if not isinstance(value, float):
        return str(value)
    if np.isnan(value):
        return ""
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e9 else f"{value + 0.0:.4g}"


def with_range(middle: float, lower: float, upper: float) -> str:
    """Return "2 (1 to 3)"."""
    return f"{readable(middle)} ({readable(lower)} to {readable(upper)})"


def probability(share: float) -> str:
    """Format a share of the draws, which cannot show that anything is certain."""
    return percent(np.clip(share, 0.001, 0.999))
