import pandas as pd
import pytest
import xarray as xr
from typer.testing import CliRunner

import bnp_models as bnp
from bnp_models.cli import app

SHORT = ["--draws", "120", "--tune", "100", "--chains", "2", "--seed", "1"]


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(*arguments):
    return CliRunner().invoke(app, list(arguments))


def test_the_default_fit_writes_three_files(tmp_path):
    result = run("fit", *SHORT)
    assert result.exit_code == 0, result.output
    assert "Do the chains agree?" in result.output
    assert "ess_bulk" not in result.output
    assert "body_mass_g" in result.output
    labels = pd.read_csv("bnp-results/labels.csv")
    with xr.open_datatree("bnp-results/posterior.nc") as idata:
        assert list(labels["cluster"]) == list(bnp.partition(idata).values)
    page = (tmp_path / "bnp-results/report.html").read_text()
    assert page.count("data:image/png") == 5
    assert "http" not in page.replace("base64,", "\0").split("\0")[0]


def test_results_stay_unless_replaced_and_then_none_is_stale(tmp_path):
    (tmp_path / "here").mkdir()
    for name in ("posterior.nc", "labels.csv", "notes.txt"):
        (tmp_path / "here" / name).write_text("earlier")
    arguments = "fit", "--model", "dp-means", "--components", "2", "--out", "here"
    arguments += "--columns", "body_mass_g, bill_depth_mm", "--standardize"
    assert "Pass --overwrite" in run(*arguments).output
    assert run(*arguments, "--overwrite", "--penalty", "-1").exit_code == 1
    assert [file.read_text() for file in tmp_path.glob("here/*")] == ["earlier"] * 3
    assert run(*arguments, "--overwrite").exit_code == 0
    left = {file.name for file in tmp_path.glob("here/*")}
    assert left == {"components.csv", "labels.csv", "report.html", "notes.txt"}


def test_the_input_is_never_replaced(tmp_path):
    (file := tmp_path / "components.csv").write_text(content := "x,y\n1.5,2\n3,4.5\n")
    result = run("fit", "components.csv", "--model", "dp-means", "--out", ".", "--overwrite")
    assert "would replace the input" in result.output
    assert file.read_text() == content


def test_codes_declared_categorical_stay_apart(tmp_path):
    (tmp_path / "a.csv").write_text("icd\n" + "250.1\n250.10\n" * 5)
    run("fit", "a.csv", "--type", "icd=categorical", "--draws", "5", "--tune", "5", "--chains", "1")
    drawn = bnp.simulate(xr.load_datatree("bnp-results/posterior.nc"), 50, random_seed=1)
    assert set(drawn["icd"]) == {"250.1", "250.10"}


def test_a_failing_figure_loses_nothing_else(tmp_path, monkeypatch):
    for name in (
        "models.mixture.report.draw_clusters",
        "report.chains.trace",
        "report.counts.count",
    ):
        monkeypatch.setattr(f"bnp_models.{name}", lambda *_, **__: 1 / 0)
    result = run("fit", "--draws", "10", "--tune", "10", "--chains", "1")
    page = (tmp_path / "bnp-results/report.html").read_text()
    assert all("could not be drawn: division by zero" in text for text in (result.output, page))
    assert page.count("data:image/png") == 2
    assert len(bnp.partition(xr.load_datatree("bnp-results/posterior.nc"))) == 344


@pytest.mark.thorough
def test_limit_saves_its_files_once(tmp_path):
    arguments = "limit", "--n", "10", "--M", "10", "--draws", "200", "--seed", "1", "--out", "here"
    assert run(*arguments).exit_code in (0, 4)
    assert xr.load_dataset("here/limit.nc").attrs["n"] == 10
    assert (tmp_path / "here/limit.png").read_bytes().startswith(b"\x89PNG")
    assert "Pass --overwrite" in run(*arguments).output


def test_views_are_labelled_and_drawn(tmp_path):
    bnp.datasets.make_views(120, (2, 3), 3, 1, random_seed=1)[0].to_csv("t.csv", index=False)
    result = run("fit", "t.csv", "--model", "views", *SHORT)
    assert "Found 2 views in 7 columns" in result.output
    assert list(pd.read_csv("bnp-results/labels.csv")) == ["row", "view_0", "view_1"]
    assert (tmp_path / "bnp-results/report.html").read_text().count("data:image/png") == 5


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["none.csv"], "no file none.csv"),
        (["--columns", "wings"], "No column 'wings'"),
        (["--type", "body_mass_g"], "COLUMN=TYPE"),
        (["bad.csv"], "'b' is numeric, but has the text 'x'"),
        (["--out", "bad.csv/results"], "Cannot write"),
    ],
)
def test_errors_are_one_sentence(tmp_path, arguments, message):
    (tmp_path / "bad.csv").write_text("a,b\n1.5,2\n2.5,x\n0.1,4\n")
    result = run("fit", *arguments)
    assert result.exit_code == 1
    assert message in result.output
    assert not (tmp_path / "bnp-results").exists()


@pytest.mark.parametrize(
    ("options", "unlabelled"),
    [([], 4), (["--missing", "none"], 0), (["--missing", "-7,99", "--missing", "y=2"], 12)],
)
def test_codes_for_no_answer_and_identifiers(tmp_path, options, unlabelled):
    rows = [
        f"{1000 + i * i},{99 if i < 4 else 1 + i % 5},{2 if i >= 32 else i / 100}"
        for i in range(40)
    ]
    (tmp_path / "a.csv").write_text("\n".join(["ID,x,y", *rows]))
    result = run("fit", "a.csv", "--model", "dp-means", "--components", "2", *options)
    assert ("Read as missing: 99 in 'x'" in result.output) == (not options)
    assert pd.read_csv("bnp-results/labels.csv")["cluster"].isna().sum() == unlabelled
    assert "ID" not in pd.read_csv("bnp-results/components.csv")
