"""Users' text, made safe to show."""

import re
from collections.abc import Hashable, Sequence

# Control characters, those that reverse the direction of writing, and undecodable bytes.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: object) -> str:
    """Spell out the characters that would act, such as line breaks and terminal codes."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], str(text))


def listing(items: Sequence[str], most: int = 8, separator: str = ", ") -> str:
    """Join the first few items for a message."""
    more = f" and {len(items) - most} more" if len(items) > most else ""
    return separator.join(items[:most]) + more


def quoted(names: Sequence[Hashable]) -> str:
    """List column names for a message."""
    return listing([repr(name) for name in names])


def shortened(text: str, longest: int) -> str:
    """Cut the middle out of long text. Similar names tend to differ at their ends."""
    if len(text) <= longest:
        return text
    tail = (longest - 1) // 3
    return f"{text[: longest - 1 - tail]}…{text[-tail:]}"
