"""A mixture as a regression."""

import functools

import numpy as np
import pandas as pd
import pytest
from cases import X4, quick
from reference import mixtures
from reference.compare import assert_mean
from scipy import stats
from typer.testing import CliRunner

import bnp_models as bnp
from bnp_models.cli import app
from bnp_models.models.mixture.predictive import MixturePredictive


def test_conditional_scores_match_enumeration():
    base = bnp.NormalKnownVariance(0, 1, 0.5)
    idata = quick(bnp.dp_mixture(X4, concentration=1, base=base), 3600, 20, 1)
    marginal = mixtures.by_column(*[mixtures.known_variance(0, 1, 0.5)] * 2)

    def conditional(x, row):
        hidden = x.copy()
        hidden[row, 1] = np.nan
        whole, given = (sum(mixtures.joint(each, marginal, 1, 0).values()) for each in (x, hidden))
        return whole / given

    parts, new = [idata.isel(draw=slice(at, at + 60)) for at in range(0, 3600, 60)], [0.8, 0.4]
    found = [np.exp(bnp.score(part, [new], columns="x1").item()) for part in parts]
    assert_mean(found, conditional(np.vstack([X4, new]), 4), 0.003)
    found = [np.exp(-bnp.score(part, columns="x1").values) for part in parts]
    assert_mean(found, [1 / conditional(X4, row) for row in range(4)], 0.05)


@functools.cache
def line():
    """One Gaussian cluster, for which least squares gives both bands."""
    x = np.random.default_rng(1).normal(size=(200, 2)) @ [[1, 2], [0, 1]]
    frame = pd.DataFrame(x, columns=["x", "y"])
    base = bnp.NormalInverseWishart(0, 0.01, 3, 0.01)
    return frame, quick(bnp.dp_mixture(frame, concentration=1e-9, base=base), 400, 20, 1)


def test_both_bands_and_the_quantiles_agree_with_least_squares():
    (frame, idata), at = line(), np.array([-2.5, 0, 1])
    found = bnp.predict(idata, {"x": at}, quantiles=[0.25, 0.5]).sel(column="y")
    fit = stats.linregress(frame["x"], frame["y"])
    mean, noise = fit.intercept + fit.slope * at, fit.stderr * frame["x"].std() * 199**0.5
    error = np.hypot(noise / 200**0.5, fit.stderr * (at - frame["x"].mean()))
    np.testing.assert_allclose(found["mean_upper"] - found["mean_lower"], 3.29 * error, rtol=0.15)
    np.testing.assert_allclose(found["upper"] - found["lower"], 3.29 * noise, rtol=0.08)
    np.testing.assert_allclose((found["mean_upper"] + found["mean_lower"]) / 2, mean, atol=0.08)
    np.testing.assert_allclose(found["quantiles"], mean[:, None] - [0.674 * noise, 0], atol=0.1)


def test_densities_of_several_rows_are_their_conditional_scores():
    idata = line()[1]
    found = bnp.density(idata, "y", {"x": [-1, 1]}, grid=[-2, 1])["mean"]
    rows = pd.DataFrame({"x": [-1, -1, 1, 1], "y": [-2, 1, -2, 1]})
    np.testing.assert_allclose(
        found.values.ravel(), np.exp(bnp.score(idata, rows, columns="y")), atol=0.005
    )


def test_the_figure_has_the_curve_and_both_bands():
    ax = bnp.plots.regression(line()[1].isel(draw=slice(50)), "y")
    wide, narrow = (np.ptp(each.get_paths()[0].vertices[:, 1]) for each in ax.collections[:2])
    assert wide > narrow > np.ptp(ax.lines[0].get_ydata()) > 5
    with pytest.raises(ValueError, match="predictor must be one of 'x'"):
        bnp.plots.regression(line()[1], "y", "y")
    with pytest.raises(ValueError, match="given must be one row"):
        bnp.plots.density(line()[1], "y", given={"x": [0, 1]}, grid=3)


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("options", "code", "text"),
    [
        ("--outcome body_mass_g --model hdp-mixture --groups island", 0, "root mean square error"),
        ("--outcome weight", 1, "--outcome must be one of"),
        ("--model hdp-mixture", 1, "needs --groups COLUMN"),
    ],
)
def test_the_command(options, code, text, tmp_path):
    short = "--draws 20 --tune 50 --chains 1 --seed 1"
    done = CliRunner().invoke(app, ["fit", "--out", str(tmp_path), *f"{options} {short}".split()])
    assert (done.exit_code > 0, text in done.output) == (bool(code), True), done.output


@pytest.mark.thorough
def test_one_wild_cluster_does_not_decide_the_mean(monkeypatch):
    def with_a_wild_one(*given):
        laws = usual_laws(*given)
        wild = laws.parts[np.unique(laws.parts["cell"], return_index=True)[1]]
        wild["share"], wild["centre"] = 1e-4, 1e9
        return laws._replace(parts=np.concatenate([laws.parts, wild], dtype=wild.dtype))

    model = bnp.dp_mixture(line()[0], base=bnp.PooledStudentT(intervals=False))  # No ceiling.
    idata, usual_laws = quick(model, 50, 50, 1), MixturePredictive._laws
    shown = ["mean", "mean_lower", "mean_upper"]
    usual = bnp.predict(idata, {"x": [-1, 1]})[shown].to_dataarray()
    monkeypatch.setattr(MixturePredictive, "_laws", with_a_wild_one)
    with pytest.warns(bnp.DataWarning, match="may have no mean"):
        found = bnp.predict(idata, {"x": [-1, 1]})[shown].to_dataarray()
    np.testing.assert_allclose(found, usual, atol=0.02)
