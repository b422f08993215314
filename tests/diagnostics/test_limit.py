import math

import numpy as np
import pytest
import xarray as xr
from typer.testing import CliRunner

import bnp_models as bnp
from bnp_models.cli import app
from bnp_models.diagnostics import limit_verdict
from bnp_models.processes import harmonic, sparse_crp
from bnp_models.processes.seating import seat_restaurants


def check(n=12, **options):
    options = {"M": [20, 1000], "routes": ["seating", "urns"], "random_seed": 1} | options
    return bnp.check_sparse_crp_limit(n, 3.0, 0.4, **options)


def test_three_routes_confirm_the_law_and_the_gap():
    result = check(routes=None, draws=3000, M=[40, 1000])
    assert result.attrs["verdict"] == "confirmed"
    assert (result["verdict"] == "confirmed").sum() == 6
    assert result["verdict"].sel(route="urns", M=40) == "not run"
    assert (result["gap_verdict"].sel(M=40, route=["seating", "gibbs"]) == "confirmed").all()
    assert (result["r_hat"].sel(route="gibbs") < 1.01).all()
    assert result["limit"] == pytest.approx(3 * sum(1 / (i - 0.4) for i in range(1, 12)))
    xr.testing.assert_identical(check(), check())


def test_the_exact_gap_closes_with_the_stated_constant():
    constant, second = limit_verdict.gap_terms(100, 5, 0.4)
    for M in (10, 1e3, 1e5):
        gap = bnp.expected_restaurants(100, 5, 0.4) - bnp.expected_restaurants(100, 5, 0.4, M)
        assert 0 < constant - M * gap < second / M
    assert M * (constant - M * gap) == pytest.approx(second, rel=1e-3)


def test_it_rejects_a_concentration_without_the_discount(monkeypatch):
    def wrong(rng, n, M, opening, d):
        return seat_restaurants(rng, n, M, opening + d, d)  # c = gamma / M

    monkeypatch.setattr(sparse_crp, "seat_restaurants", wrong)
    result = check()
    assert result.attrs["verdict"] == "rejected"
    assert list(result["verdict"].sel(M=1000)) == ["rejected", "not run"]


@pytest.mark.parametrize(
    ("n", "wrong"),
    [(100, lambda n, d: harmonic(n, 0)), (4, lambda n, d: harmonic(n + 1, d))],
    ids=["the ordinary harmonic number", "one term too many"],
)
def test_it_rejects_a_wrong_limit(monkeypatch, n, wrong):
    assert check(n).attrs["verdict"] == "confirmed"
    monkeypatch.setattr(limit_verdict, "harmonic", wrong)
    assert check(n)["verdict"].sel(route="urns", M=math.inf) == "rejected"


def test_it_rejects_a_wrong_constant(monkeypatch):
    constant, second = limit_verdict.gap_terms(12, 3.0, 0.4)
    monkeypatch.setattr(limit_verdict, "gap_terms", lambda *_: (2 * constant, second))
    assert check(M=[40])["gap_verdict"].sel(route="seating", M=40) == "rejected"


def test_it_rejects_the_right_mean_with_the_wrong_law():
    mean, rng = bnp.expected_restaurants(12, 3.0, 0.4), np.random.default_rng(0)
    counts = {("urns", math.inf): rng.binomial(20, mean / 20, (1, 1000))}
    result = limit_verdict.judge(counts, 12, 3.0, 0.4, [math.inf]).squeeze()
    assert abs(result["mean_z"]) < 3
    assert result.attrs["verdict"] == "rejected"


def test_it_says_when_draws_are_too_few():
    result = check(draws=30)
    assert result.attrs["verdict"] == "undecided"
    assert "Too few draws" in result.attrs["message"]


def test_the_command(tmp_path):
    arguments = ["limit", "--n", "8", "--M", "10,100", "--seed", "1", "--out", str(tmp_path)]
    run = CliRunner().invoke(app, arguments)
    assert run.exit_code == 0, run.output
    assert "gibbs M=inf" in run.output
    assert xr.load_dataset(tmp_path / "limit.nc").attrs["verdict"] == "confirmed"
    assert (tmp_path / "limit.png").stat().st_size > 10_000
    assert "discount must be" in CliRunner().invoke(app, ["limit", "--discount", "1"]).output
