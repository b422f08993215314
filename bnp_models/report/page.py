"""The report as one HTML file, with its figures inside it."""

import base64
import io
from collections.abc import Mapping, Sequence
from pathlib import Path

import jinja2
import matplotlib.pyplot as plt
import numpy as np

from bnp_models.errors import warn
from bnp_models.figures.style import SUBSET
from bnp_models.inputs.text import printable
from bnp_models.report.findings import Findings, Picture, readable


def drawn(pictures: Sequence[Picture]) -> list[tuple[str, bytes]]:
    """Return captions and PNGs. A figure that fails becomes a warning, so the rest is not lost."""
    figures = []
    for picture in pictures:
        before = set(plt.get_fignums())
        try:
            figure, buffer = np.array(picture.draw()).flat[0].figure, io.BytesIO()
            figure.savefig(buffer, format="png", dpi=100)
            notes = figure.findobj(lambda artist: artist.get_gid() == SUBSET)
            caption = " ".join([picture.caption, *(note.get_text() for note in notes)])
            figures.append((caption, buffer.getvalue()))
        except Exception as error:
            warn(f"A figure could not be drawn: {error}", UserWarning)
        for number in set(plt.get_fignums()) - before:
            plt.close(number)
    return figures


def render(
    findings: Findings, title: str, settings: Mapping[str, object], warnings: list[str]
) -> str:
    """Return the page. `warnings` is read after the figures are drawn, which may add to it."""
    environment = jinja2.Environment(
        autoescape=True, finalize=printable, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["readable"] = readable
    template = environment.from_string(Path(__file__).with_suffix(".html").read_text("utf-8"))
    figures = [(text, base64.b64encode(png).decode()) for text, png in drawn(findings.pictures)]
    return template.render(
        title=title, findings=findings, figures=figures, settings=settings, warnings=warnings
    )
