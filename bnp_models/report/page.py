"""The report as one HTML file, with its figures inside it."""

import base64
import io
from collections.abc import Mapping
from pathlib import Path

import jinja2
import matplotlib.pyplot as plt
import numpy as np

from bnp_models.report.findings import Findings, Picture, readable


def render(findings: Findings, title: str, settings: Mapping[str, object]) -> str:
    """Return the page. A figure that fails becomes a warning, so the rest is not lost."""
    figures = []
    for picture in findings.pictures:
        try:
            figures.append((picture.caption, _png(picture)))
        except Exception as error:
            findings.warnings.append(f"A figure could not be drawn: {error}")
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters["readable"] = readable
    template = environment.from_string(Path(__file__).with_suffix(".html").read_text("utf-8"))
    return template.render(title=title, findings=findings, figures=figures, settings=settings)


def _png(picture: Picture) -> str:
    figure, buffer = np.ravel(picture.draw())[0].figure, io.BytesIO()
    try:
        figure.savefig(buffer, format="png", dpi=100)
    finally:
        plt.close(figure)
    return base64.b64encode(buffer.getvalue()).decode()
