"""The report as one HTML file, with its figures inside it."""

import base64
import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import jinja2
import matplotlib.pyplot as plt
import numpy as np
from markupsafe import Markup

from bnp_models.data.text import printable
from bnp_models.errors import warn
from bnp_models.plots.style import SUBSET
from bnp_models.report.findings import Findings, Listing, Picture
from bnp_models.report.terms import terms_in
from bnp_models.report.words import readable

DOTS_PER_INCH = 130
NAMED_BY_US = ("Diagnostics", "Priors", "Fit")  # The tables whose rows are not the user's words.


class Setting(NamedTuple):
    """How a fit was made."""

    rows: str = ""  # Which were used.
    listings: Sequence[Listing] = ()
    run: Mapping[str, object] = {}
    command: str = ""  # That repeats it.


def drawn(pictures: Sequence[Picture]) -> list[tuple[str, bytes]]:
    """Return captions and PNGs. A figure that fails becomes a warning, so the rest is not lost."""
    figures = []
    for picture in pictures:
        before = set(plt.get_fignums())
        try:
            figure, buffer = np.array(picture.draw()).flat[0].figure, io.BytesIO()
            figure.savefig(buffer, format="png", dpi=DOTS_PER_INCH)
            notes = figure.findobj(lambda artist: artist.get_gid() == SUBSET)
            caption = " ".join([picture.caption, *(note.get_text() for note in notes)])
            figures.append((caption, buffer.getvalue()))
        except Exception as error:
            warn(f"A figure could not be drawn: {error}", UserWarning)
        for number in set(plt.get_fignums()) - before:
            plt.close(number)
    return figures


def render(findings: Findings, title: str, setting: Setting, warnings: list[str]) -> str:
    """Return the page. `warnings` is read after the figures are drawn, which may add to it."""
    environment = jinja2.Environment(
        autoescape=True, finalize=_shown, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["readable"] = readable
    template = environment.from_string(Path(__file__).with_suffix(".html").read_text("utf-8"))
    figures = [
        [(text, base64.b64encode(png).decode(), _width(png)) for text, png in drawn(each.pictures)]
        for each in findings.sections
    ]
    return template.render(
        title=title,
        findings=findings,
        figures=figures,
        setting=setting,
        warnings=warnings,
        terms=terms_in(f"{title} {_words(findings, setting)}"),
    )


def _shown(value: object) -> object:
    """Leave the template's own markup as it is. Its parts have been through here already."""
    return value if isinstance(value, Markup) else printable(value)


def _width(png: bytes) -> int:
    """Return the width at which to show a PNG, in CSS pixels."""
    return round(int.from_bytes(png[16:20]) * 96 / DOTS_PER_INCH)


def _words(findings: Findings, setting: Setting) -> str:
    """Return the page's own text."""
    words = [findings.model, *setting.run]
    for section in findings.sections:
        words += [section.question, section.answer]
    for listing in [*(x for each in findings.sections for x in each.listings), *setting.listings]:
        words += [listing.title, listing.explanation, *map(str, listing.table.columns)]
        words += map(str, listing.table.to_records()) if listing.title in NAMED_BY_US else ()
    return " ".join(words)
