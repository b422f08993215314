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
    assert "r_hat" in result.output
    assert "body_mass_g" in result.output
    labels = pd.read_csv("bnp-results/labels.csv")
    with xr.open_datatree("bnp-results/posterior.nc") as idata:
        assert list(labels["cluster"]) == list(bnp.partition(idata).values)
    page = (tmp_path / "bnp-results/report.html").read_text()
    assert page.count("data:image/png") == 4
    assert "http" not in page.replace("base64,", "\0").split("\0")[0]


def test_names_stay_text_and_results_are_kept(tmp_path):
    frame = bnp.datasets.penguins().iloc[::5, 1:5]
    frame.set_axis(["<script>", "[red]", r"$\x$", "chain"], axis=1).to_csv("t.csv", index=False)
    arguments = "fit", "t.csv", "--columns", r"<script>,[red], $\x$", "--out", "here", *SHORT
    assert "[red]" in run(*arguments).output
    page = (tmp_path / "here/report.html").read_text()
    assert "<script>" not in page
    assert page.count("data:image/png") == 4
    again = run(*arguments)
    assert again.exit_code == 1
    assert "--overwrite" in again.output


def test_views_are_labelled_and_drawn(tmp_path):
    bnp.datasets.make_views(120, (2, 3), 3, 1, random_seed=1)[0].to_csv("t.csv", index=False)
    result = run("fit", "t.csv", "--model", "views", *SHORT)
    assert "Found 2 views in 7 columns" in result.output
    assert list(pd.read_csv("bnp-results/labels.csv")) == ["row", "view_0", "view_1"]
    assert (tmp_path / "bnp-results/report.html").read_text().count("data:image/png") == 4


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
