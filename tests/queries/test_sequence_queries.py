"""Queries of sequences, against enumeration with the new rows among the old."""

import functools

import numpy as np
import pandas as pd
import pytest
from cases import quick
from reference.compare import assert_mean, normalise
from reference.partitions import blocks
from scipy import stats
from sequence_cases import (
    AR,
    LAGGED,
    NAN,
    TWO,
    Y6,
    exact,
    fitted_plain,
    lagged_model,
    lagged_terms,
    started,
)

import bnp_models as bnp
from bnp_models.models.hmm.lags.family import LaggedStudent

pytestmark = pytest.mark.thorough


def with_new(new, label=2):
    """Return the joint of the data and some more rows. Label 1 continues the last sequence."""
    return exact(np.vstack([Y6, np.c_[new]]), np.append(TWO, [label] * len(new)))


def evidence(new, label=2):
    return sum(with_new(new, label).values())


def state_mean(joint, y, row):
    """Return the posterior mean of the centre of a row's state."""
    total = 0.0
    for z, p in normalise(joint).items():
        cells = y[list(blocks(z)[z[row]])]
        total += p * np.nansum(cells) / (np.sum(~np.isnan(cells)) + 0.25)
    return total


def test_the_score_of_a_sequence_sums_its_path_out():
    found = bnp.score(fitted_plain(), [[0.8], [-1.1]], tolerance=0)
    expected = np.diff(np.log([evidence([]), evidence([0.8]), evidence([0.8, -1.1])]))
    assert found["mcse"].max() < 0.02
    assert np.all(abs(found - expected) < 4.5 * found["mcse"])


@pytest.mark.long
def test_sequences_are_scored_apart_and_in_the_order_given():
    idata, rows = (
        fitted_plain().isel(draw=slice(40)),
        {"x0": [0.8, 0.1, -1.1], "sequence": list("bab")},
    )
    together = bnp.score(idata, rows, tolerance=0).values
    assert together[[0, 2]] == pytest.approx(bnp.score(idata, [[0.8], [-1.1]], tolerance=0).values)
    assert together[1] == pytest.approx(bnp.score(idata, [[0.1]], tolerance=0).item())


def test_a_gap_is_filled_from_both_sides():
    filled, doubt = bnp.impute(fitted_plain(), return_uncertainty=True, tolerance=0)
    assert doubt["mcse"].item() < 0.01
    expected = state_mean(exact(Y6, TWO), Y6[:, 0], 2)
    assert abs(filled.iloc[2, 0] - expected) < 4.5 * doubt["mcse"].item()


@pytest.mark.long
def test_a_gap_in_a_new_sequence_is_filled_from_the_row_after_it():
    found = bnp.predict(fitted_plain(), [[NAN], [1.2]], tolerance=0)
    expected = state_mean(with_new([NAN, 1.2]), np.append(Y6, [NAN, 1.2]), 6)
    assert abs(found["mean"][0, 0] - expected) < 4.5 * found["mcse"][0, 0] < 0.08
    is_new = sum(p for z, p in normalise(with_new([NAN, 1.2])).items() if z[6] not in z[:6])
    assert abs(found["novelty"][0] - is_new) < 4.5 * found["probability_mcse"][0] < 0.05


def test_a_forecast_continues_the_last_sequence(monkeypatch):
    monkeypatch.setattr("bnp_models.models.hmm.forecast.MOST_DRAWS", 3000)
    drawn = bnp.simulate(fitted_plain(), 2, paths=3000, random_seed=1)["x0"].unstack().to_numpy()
    joint, y = with_new([NAN, NAN], 1), np.append(Y6, [NAN, NAN])
    assert_mean(drawn, [state_mean(joint, y, row) for row in (6, 7)], 0.03)


@pytest.mark.long
def test_a_forecast_continues_each_given_sequence():
    given = pd.DataFrame({"x0": [1.0, 0.9, -1.0, -0.9], "sequence": ["up", "up", "down", "down"]})
    drawn = bnp.simulate(fitted_plain(), 2, given=given, paths=900, random_seed=1)["x0"]
    assert drawn.index.names == ["sequence", "path", "step"]
    for label, rows in given.groupby("sequence"):
        new = [*rows["x0"], NAN]
        expected = state_mean(with_new(new), np.append(Y6, new), 8)
        assert drawn[label][:, 1].mean() == pytest.approx(expected, abs=0.15)


def test_change_points_match_enumeration():
    posterior = normalise(exact(Y6, TWO))
    expected = sum(p * (np.diff(z, prepend=0) != 0) for z, p in posterior.items())
    expected[4] = 0
    assert bnp.transitions(fitted_plain())["change"].values == pytest.approx(expected, abs=0.04)


@functools.cache
def fitted_lagged():
    return quick(lagged_model(LAGGED[:4], 2, 5.0), 3000, 50, 1)


def test_gaps_in_an_autoregression_match_enumeration():
    (x, weights), gaps = lagged_terms(LAGGED[:4], 2, 5.0), np.isnan(LAGGED[:4])
    _, found = bnp.impute(fitted_lagged(), return_uncertainty=True, tolerance=0, ci_prob=0.6)
    weights = np.repeat(sum(weights.values())[:, None], gaps.sum(), axis=1)
    ends = np.quantile(x[:, gaps], [0.2, 0.8], axis=0, weights=weights, method="inverted_cdf")
    assert pytest.approx(ends, abs=0.07) == found[["lower", "upper"]].to_numpy().T


def censored_run(level, n=40, slope=0.9):
    """Return a model, a fit whose states share a known law, and the mean of a run above 3."""
    base = LaggedStudent(
        df=np.inf,
        mean=0.0,
        spread=1.0,
        start=0.0,
        start_sd=3.0,
        bend=1.0,
        transform=False,
        intervals=True,
    )
    frame = pd.DataFrame({"y": [-0.31, 1.17, 2.5, *[">3"] * n, 2.5, 0.93, -1.22]})
    idata = quick(model := bnp.hdp_hmm(frame, lags=1, base=[base], types="real"), 200, 5, 1)
    for key, value in {"location": level * (1 - slope), "lags": slope, "factor": 1}.items():
        idata.posterior[f"cluster_{key}"].values[:] = value

    def step(old, new):
        return stats.norm.pdf(new, level + slope * (old - level))

    grid = np.arange(3.01, 30, 0.02)
    ahead, behind, matrix = [step(2.5, grid)], [step(grid, 2.5)], step(grid[:, None], grid)
    for _ in range(n - 1):
        ahead.append(ahead[-1] @ matrix)
        behind.append(matrix @ behind[-1])
    weights = np.multiply(ahead, behind[::-1])
    return model, idata, np.mean(weights @ grid / weights.sum(1))


@pytest.mark.parametrize("level", [2, 12])
def test_a_run_of_censored_cells_is_filled_as_far_out_as_it_lies(level):
    _, idata, expected = censored_run(level)
    found = bnp.impute(idata, tolerance=0)["y"].iloc[3:-3]
    assert found.mean() == pytest.approx(expected, abs=0.3)  # Three standard errors.


def test_a_resumed_chain_starts_such_a_run_as_far_out_as_it_lies():
    model, idata, expected = censored_run(20)
    sampler, found = started(model), []
    for draw in range(200):
        sampler.done = 0
        sampler.load({key: each.values[0, draw] for key, each in idata.posterior.items()})
        found.append(sampler.likelihood.blocks.x[-2, 3:-3].mean())
    assert np.mean(found) == pytest.approx(expected, abs=0.3)


@pytest.mark.long
def test_the_score_of_an_autoregression_sums_out_a_missing_lag():
    new, codes = np.array([[0.4, NAN], [0.2, 0.3]]), [0, 0, 0, 0, 1, 1]
    totals = [
        sum(lagged_terms(np.vstack([LAGGED[:4], new])[:n], 2, 5.0, codes[:n])[1].values()).mean()
        for n in (4, 6)
    ]
    found = bnp.score(fitted_lagged(), new, tolerance=0)
    assert found.sum() == pytest.approx(np.log(totals[1] / totals[0]), abs=0.07)


def test_the_models_density_is_that_of_the_autoregression():
    x = np.array([[0.1, 0.4], [0.5, -0.3], [0.2, 0.8], [-0.9, 0.1]])
    model = lagged_model(x, 2, 5.0)
    point = {k: v.values for k, v in quick(model, 1, 5, 1).posterior.isel(chain=0, draw=0).items()}
    given = {v.name: point[v.name] for v in model.value_vars}
    found = model.compile_logp(model["y"], sum=False, mode="FAST_COMPILE")(given)[0]
    mean, spread = AR["mean"], AR["spread"]
    expected = [stats.norm.logpdf(x[0], mean, spread).sum()]
    for t, k in list(enumerate(point["z"]))[1:]:
        factor = np.zeros((2, 2))
        factor[np.tril_indices(2)] = point["cluster_factor"][k]
        factor *= spread[:, None]
        lags = (x[[t - 1, max(t - 2, 0)]] - mean).ravel()
        centre = point["cluster_location"][k] + point["cluster_lags"][k] @ lags
        expected.append(stats.multivariate_t.logpdf(x[t], centre, factor @ factor.T, 5.0))
    assert found == pytest.approx(expected)
