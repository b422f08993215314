"""Text stays text: in the terminal, the report, the CSV, the figures and netCDF."""

import html
import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from typer.testing import CliRunner

import bnp_models as bnp
from bnp_models.cli import app
from bnp_models.plots.lettering import name_ticks
from bnp_models.plots.style import axes_or_new
from bnp_models.report.files import write_table

NAMES = ["<script>", "=1+1", "a/b", r"$\bad$", "[/red]", "chain", "draw", "row", "_hidden", "重さ"]
NAMES += ["\x1b[31m", "long " * 40 + "end"]
SLOW = ["ibp", "sparse-crp", "views", "network", "bp-means"]


def awkward_table(model):
    if model == "network":
        pairs = [(a, b) for i, a in enumerate(NAMES) for b in NAMES[i % 2 : i : 2]]
        return pd.DataFrame(pairs, columns=["source", "target"]).set_index("source")
    x, truth = bnp.datasets.make_blobs(36, 2, len(NAMES), separation=20, random_seed=1)
    frame = pd.DataFrame(x, NAMES * 3, NAMES)  # Row labels may repeat.
    frame.iloc[20, 0] = np.nan
    if model in ("dp-mixture", "views"):
        frame["size"] = np.array(NAMES)[truth["z"]]
    return frame


@pytest.mark.parametrize(
    "model",
    ["dp-mixture", "dp-means", *(pytest.param(m, marks=pytest.mark.thorough) for m in SLOW)],
)
def test_names_are_harmless_and_legible(tmp_path, monkeypatch, model):
    monkeypatch.chdir(tmp_path)
    awkward_table(model).to_csv("[red]<b>.csv")
    options = "--components 2" if "means" in model else "--draws 10 --tune 30 --chains 1"
    arguments = f"fit [red]<b>.csv --model {model} --seed 1 --out [blue] {options}"
    result = CliRunner().invoke(app, arguments.split())
    assert result.exit_code == 0, result.output
    for text in ("[red]<b>.csv", "[blue]"):
        assert text in result.output
    for fault in ("\x1b", "could not be drawn", "Glyph"):
        assert fault not in result.output
    page = Path("[blue]/report.html").read_text("utf-8")
    assert html.escape("[red]<b>.csv") in page
    assert not any(text in page for text in ("<script>", "<b>", "\x1b"))
    rows = set(pd.read_csv("[blue]/labels.csv")["row"])
    assert rows == set(NAMES) - {"=1+1"} | {"'=1+1"}
    if model != "network":
        assert all(html.escape(name) in page for name in NAMES[:10])
    if "means" not in model:
        assert set(xr.load_datatree("[blue]/posterior.nc").posterior["row"].values) == set(NAMES)


def test_a_csv_has_no_formulas_and_keeps_negative_numbers(tmp_path):
    table = pd.DataFrame({"@é": [-1.5] * 5}, ["-5", "-1e-3", "-1+A1", "\t=A1", "+x"])
    write_table(table, tmp_path / "t.csv")
    lines = ["\ufeff,'@é", "-5,-1.5", "-1e-3,-1.5", "'-1+A1,-1.5", "'\t=A1,-1.5", "'+x,-1.5"]
    assert (tmp_path / "t.csv").read_text("utf-8").splitlines() == lines


def test_figures_find_a_font_or_spell_the_character():
    ax = axes_or_new(None)
    # Of matplotlib's own fonts only STIX has the first, and no font has a noncharacter.
    name_ticks(ax.xaxis, ["\u210a", "\ufdd0", "$x$", "a\nb", "measurement number 12"], 12)
    ax.figure.savefig(io.BytesIO())  # It would warn of a missing glyph.
    shown = [label.get_text() for label in ax.get_xticklabels()]
    assert shown == ["\u210a", r"\ufdd0", r"\$x\$", r"a\nb", "measurem… 12"]
