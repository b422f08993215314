"""Put users' text on a figure as it is: never as mathematics, and never as empty boxes."""

import functools
from collections.abc import Callable, Iterable
from typing import Any

import matplotlib as mpl
from matplotlib import font_manager
from matplotlib.axis import Axis

from bnp_models.data.text import printable, shortened


@functools.cache
def _family_with(character: str) -> str | None:
    """Return an installed font family that has this character."""
    upright = (
        f for f in font_manager.fontManager.ttflist if (f.style, f.weight) == ("normal", 400)
    )
    for font in sorted(upright, key=lambda f: (f.name != "DejaVu Sans", f.name)):
        if font.name.replace(" ", "").lstrip(".").startswith("LastResort"):  # It has only boxes.
            continue
        try:
            if font_manager.get_font(font.fname).get_char_index(ord(character)):
                return font.name
        except (OSError, RuntimeError):  # Removed since matplotlib listed it, or not scalable.
            continue
    return None


def _lettered(names: Iterable[object], longest: int) -> tuple[list[str], list[str]]:
    """Return text that can be drawn, and the font families that it needs."""
    texts, families = [], dict.fromkeys(mpl.rcParams["font.family"])
    for name in map(printable, names):
        fonts = {c: _family_with(c) for c in name if not c.isascii()}
        families |= dict.fromkeys(filter(None, fonts.values()))
        spelled = "".join(c if fonts.get(c, True) else ascii(c)[1:-1] for c in name)
        texts.append(shortened(spelled, longest).replace("$", r"\$"))
    return texts, list(families)


def write(setter: Callable[..., object], name: object, longest: int = 32, **style: object) -> None:
    """Call a method such as ``ax.set_xlabel`` with a user's text."""
    (text,), families = _lettered([name], longest)
    setter(text, fontfamily=families, **style)


def name_ticks(axis: Axis, names: Iterable[object], longest: int, **style: Any) -> None:
    """Put a user's names at 0, 1, 2, ... on an axis."""
    texts, families = _lettered(names, longest)
    axis.set_ticks(range(len(texts)), texts, fontfamily=families, **style)
