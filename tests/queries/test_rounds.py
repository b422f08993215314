"""Queries take as many draws as their accuracy needs, and say what that accuracy is."""

import functools
import sys

import numpy as np
import pandas as pd
import pytest
from cases import quick

import bnp_models as bnp
from bnp_models.results import progress
from bnp_models.results.queries.averaging import weighted_quantiles
from bnp_models.results.queries.rounds import Average, Ratio, Rounds

ROWS = pd.DataFrame({"eruptions": np.linspace(1, 6, 41)})


@functools.cache
def faithful():
    return quick(bnp.dp_mixture(bnp.datasets.faithful()[:60]), 500, 100, 2)


def rounds_over(n_draws, tolerance):
    return Rounds(
        np.random.default_rng(0).permutation(n_draws),
        tolerance,
        progress.Bar(disable=True, total=0),
    )


def averaged(values, log_weights, tolerance):
    """Return the `Average` of draws by rows, and how many draws each row took."""
    rounds, used = rounds_over(len(values), tolerance), np.zeros(values.shape[1])
    average = Average(rounds, values.shape[1], 1)
    for turn in rounds.turns(values.shape[1], lambda: average.errors(np.ones(1))):
        at = turn.draw, turn.rows
        average.add(turn, log_weights[at] + turn.log_trust, values[at][:, None])
        used[turn.rows] += 1
    return average, used


def test_an_average_is_numpys_however_the_weights_range():
    rng = np.random.default_rng(1)
    values, log_weights = 1e6 + rng.normal(size=(90, 3)), rng.normal(-900, [0.1, 3, 50], (90, 3))
    values[::3, 0] = np.nan
    weights = np.exp(log_weights - log_weights.max(0)) * ~np.isnan(values)
    mean = np.average(np.nan_to_num(values), 0, weights)
    variance = np.average(np.nan_to_num(values - mean) ** 2, 0, weights)
    found = averaged(values, log_weights, 0)[0].moments()
    np.testing.assert_allclose(np.squeeze(found) - [mean, variance], 0, atol=1e-8)


def test_rows_take_the_draws_that_they_need():
    rng, spread = np.random.default_rng(1), np.repeat([0.01, 0.3, 5], 200)
    average, used = averaged(rng.normal(0, spread, (4000, 600)), np.zeros((4000, 600)), 0.02)
    assert set(used[:200]) == {50}
    assert 200 <= np.median(used[200:400]) <= 800
    assert set(used[400:]) == {4000}
    assert 0.012 < np.sqrt(np.mean(average.moments()[0][200:400] ** 2)) < 0.02


def test_a_row_that_rests_on_one_draw_gets_them_all_and_states_no_error():
    log_weights = np.random.default_rng(1).normal(0, 100, (1000, 5))
    average, used = averaged(np.ones((1000, 5)), log_weights, 0.02)
    assert set(used) == {1000}
    assert np.isnan(average.mcse()).all()


def test_no_round_begins_after_the_most_draws():
    turns = rounds_over(4000, 0.02)._replace(most=625).turns(3, lambda: np.ones(3))
    assert len({turn.draw for turn in turns}) == 800


def test_the_stated_error_allows_for_autocorrelation():
    values = np.repeat(np.random.default_rng(1).normal(size=(160, 400)), 10, axis=0)
    average = averaged(values, np.zeros(values.shape), 0)[0]
    ratio = Ratio(rounds_over(1600, 0), 400, lambda turn: (values[turn.draw] / 10, np.zeros(400)))
    for errors in (average.mcse(), 10 * ratio.logarithm()[1]):
        assert np.sqrt(np.mean(errors**2)) == pytest.approx(160**-0.5, rel=0.05)


@pytest.mark.thorough
def test_default_answers_are_within_the_tolerance_of_all_the_draws():
    found, best = (
        bnp.predict(faithful(), ROWS, tolerance=t).sel(column="waiting") for t in (0.02, 0)
    )
    assert 0 < abs((found["mean"] - best["mean"]) / best["sd"]).max() < 3 * 0.02
    assert abs((found["upper"] - best["upper"]) / best["sd"]).max() < 0.2
    assert abs(found["membership"] - best["membership"]).max() < 3 * 0.02
    assert (found["mcse"] > 0).all()
    for data in (None, bnp.datasets.faithful()[60:100]):
        scores = [bnp.score(faithful(), data, tolerance=t) for t in (0.02, 0)]
        assert 0 < abs(scores[0] - scores[1]).max() < 4 * 0.02


def test_a_row_has_the_same_answer_in_any_company_and_under_any_seed():
    whole = bnp.predict(faithful(), ROWS)
    alone = bnp.predict(faithful(), ROWS[17:18], random_seed=5)
    for key, values in alone.data_vars.items():
        np.testing.assert_allclose(values, whole[key][17:18], 1e-7, 1e-12, err_msg=key)


def test_a_regression_curve_has_no_jumps():
    """Between the clusters, rows need very different numbers of draws."""
    found = bnp.predict(faithful(), {"eruptions": np.linspace(2, 4, 801)}).sel(column="waiting")
    for key in ("mean", "lower", "upper", "mean_lower"):
        assert abs(np.diff(found[key], 2) / found["sd"].values[1:-1]).max() < 0.01, key


def test_weighted_quantiles_are_those_of_repeated_values():
    values, counts = np.random.default_rng(1).normal(size=4000), np.arange(4000) % 5
    found = weighted_quantiles(values, 1.0 * counts, [0.05, 0.9])
    np.testing.assert_allclose(
        found, np.quantile(np.repeat(values, counts), [0.05, 0.9]), atol=0.02
    )


@pytest.mark.parametrize("tolerance", [-0.1, np.nan, "fine"])
def test_a_bad_tolerance_is_named(tolerance):
    with pytest.raises((ValueError, TypeError), match="tolerance"):
        bnp.score(faithful(), tolerance=tolerance)


def test_progress_shows_in_a_notebook_and_not_in_a_log(monkeypatch, capsys):
    monkeypatch.setattr(progress, "DELAY", 0)
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    bnp.impute(faithful(), ROWS)
    assert not capsys.readouterr().err
    monkeypatch.setitem(sys.modules, "ipykernel", None)
    bnp.impute(faithful(), ROWS)
    assert "Predicting" in capsys.readouterr().err
