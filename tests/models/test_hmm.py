"""The hidden Markov model as a whole: its law, its sampler, and what it finds."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from cases import quick
from reference import sequences
from reference.compare import assert_frequencies, assert_mean, normalise
from reference.partitions import all_partitions, canonical
from scipy import stats
from sequence_cases import CHAIN, KNOWN, LOOSE, MARGINAL, TWO, Y4, Y6, exact, plain_model, starts_of

import bnp_models as bnp


def paths_of(idata):
    return [canonical(z) for z in idata.posterior["z"].values[0]]


def test_the_reference_values():
    prior = {
        z: sequences.path_probability(z, starts_of([0] * 4), 2, 1, 3) for z in all_partitions(4)
    }
    for law, mean in ((prior, 1.40236), (normalise(exact(Y4, chain=CHAIN)), 2.02514)):
        assert sum(p * (max(z) + 1) for z, p in law.items()) == pytest.approx(mean, abs=1e-5)
    idata = quick(plain_model(Y4, None, CHAIN), 8000, 50, 1)
    assert_mean(idata.posterior["n_clusters"].values[0], 2.02514, 0.02)
    assert_frequencies(paths_of(idata), normalise(exact(Y4, chain=CHAIN)))


def test_interleaved_sequences_match_enumeration():
    order = [4, 0, 1, 5, 2, 3]
    z = quick(plain_model(Y6[order], TWO[order]), 5000, 50, 1).posterior["z"].values[0]
    assert_frequencies(
        [canonical(each[np.argsort(order)]) for each in z], normalise(exact(Y6, TWO))
    )


@pytest.mark.thorough
def test_the_priors_density_and_draws_are_the_enumerated_law():
    model, rng = plain_model(Y6[1:], TWO[1:]), np.random.default_rng(0)
    law = {
        z: sequences.path_probability(z, starts_of(TWO[1:]), *LOOSE.values())
        for z in all_partitions(5)
    }
    logp = model.compile_logp(model["z"])
    names = {v.name: model.initial_point()[v.name] for v in model.value_vars}
    for z in [(0, 0, 0, 0, 0), (0, 1, 0, 2, 2), (0, 1, 1, 0, 1)]:
        points = (
            names | {"z": np.array(z, "int8"), "sticks": rng.exponential(size=5)}
            for _ in range(6000)
        )
        assert_mean(np.exp([logp(each) for each in points]), law[z], 0.03 * law[z])
    assert logp(names | {"z": np.array([1, 0, 0, 0, 0], "int8")}) == -np.inf
    assert_frequencies(list(map(tuple, pm.draw(model["z"], 6000, random_seed=1).tolist())), law)


@pytest.mark.long
def test_a_users_priors_are_sampled_exactly_by_plain_pymc():
    with pm.Model():
        gamma, s = pm.Gamma("gamma", 4, 2), pm.Exponential("s", 0.5)
        bnp.hdp_hmm(
            Y4,
            concentration=gamma,
            transition_concentration=1,
            stickiness=s,
            base=KNOWN,
            types="real",
        )
        idata = pm.sample(
            6000, chains=1, random_seed=1, progressbar=False, compute_convergence_checks=False
        )
    rng = np.random.default_rng(0)
    drawn = rng.gamma(4, 0.5, 200_000), 1.0, rng.exponential(2, 200_000)
    joint = sequences.joint(Y4, starts_of([0] * 4), MARGINAL, *drawn)
    assert_frequencies(paths_of(idata), normalise({z: p.mean() for z, p in joint.items()}), 0.02)
    assert_mean(
        idata.posterior["gamma"].values[0], np.average(drawn[0], weights=sum(joint.values())), 0.04
    )


def short_sequences():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"a": rng.normal(size=10), "b": rng.normal(size=10)})
    table.iloc[3], table.iloc[7, 0] = np.nan, np.nan
    return table, np.arange(10) // 6


def calibrate(model, draws):
    return bnp.check_calibration(model, 80, draws=draws, tune=50, random_seed=1, progressbar=False)


@pytest.mark.long
def test_calibration_passes_with_every_default():
    table, codes = short_sequences()
    result = calibrate(bnp.hdp_hmm(table.round(1).assign(kind=list("xyzxyzxyzx")), codes), 750)
    assert result, result


@pytest.mark.long
@pytest.mark.parametrize("lags", [1, 2])
def test_calibration_passes_with_lags(lags):
    """The prior's series drift so far that a transform would mix too slowly to be judged."""
    result = calibrate(
        bnp.hdp_hmm(*short_sequences(), lags=lags, base=bnp.PooledStudentT(transform=False)), 100
    )
    assert result, result


def regimes(seed, n=1200, stay=0.98):
    rng = np.random.default_rng(seed)
    z = np.cumsum(rng.random(n) > stay) % 2
    return rng.normal(1.2 * z), z


@pytest.mark.long
def test_regimes_that_a_mixture_cannot_part_are_found():
    x, z = regimes(0)
    assert np.mean((x > 0.6) == z) < 0.75  # The best that ignores the order.
    idata = quick(bnp.hdp_hmm(x), 100, 100)
    labels = bnp.partition(idata).values
    assert max(np.mean(labels == z), np.mean(labels == 1 - z)) > 0.9
    found = bnp.transitions(idata, ci_prob=0.99)
    stays = np.bincount(z) / np.bincount(z[:-1][np.diff(z) != 0])
    assert np.all((found["stay_lower"] < stays) & (stays < found["stay_upper"]))
    assert found["probability"].sum("next_state").values == pytest.approx(1)
    # So few visits say far less of the shares than 1,200 independent rows would.
    described = bnp.describe_clusters(idata)
    assert (described["share_upper"] - described["share_lower"]).min() > 0.15


@pytest.mark.thorough
def test_independent_rows_do_not_persist():
    rng = np.random.default_rng(0)
    z = rng.random(1000) < 0.3
    found = bnp.transitions(quick(bnp.hdp_hmm(rng.normal(6 * z)), 100, 100), ci_prob=0.99)
    seen = pd.crosstab(z[:-1], z[1:], normalize="index").to_numpy()
    assert found["probability"].values == pytest.approx(seen, abs=0.02)
    assert np.all(found["probability_lower"].values.diagonal() < [0.7, 0.3])


@pytest.mark.parametrize("lags", [0, 1])
@pytest.mark.thorough
def test_one_regime_gives_one_state(lags):
    x = np.zeros(500)
    for t, noise in enumerate(np.random.default_rng(0).normal(size=500)):
        x[t] = 0.9 * lags * x[t - 1] + noise
    idata = quick(bnp.hdp_hmm(x, lags=lags), 100, 100)
    assert bnp.partition(idata).max() == 0
    assert (idata.posterior["n_clusters"] == 1).mean() > 0.7
    described = bnp.describe_clusters(idata).loc[0]
    error = (described["x0_upper"] - described["x0_lower"]) / 2 / stats.norm.ppf(0.95)
    assert error == pytest.approx(1 / (1 - 0.9 * lags) / 500**0.5, rel=0.35)


def test_the_nile_changes_once():
    idata = quick(bnp.hdp_hmm(nile := bnp.datasets.nile()), 200, 100)
    assert nile["year"][1:][np.diff(bnp.partition(idata)) != 0].tolist() in ([1898], [1899])
    assert bnp.transitions(idata)["change"].max() > 0.6


@pytest.mark.long
def test_states_that_alternate_are_joined_first():
    """The two nearest states are never neighbours."""
    rng, centres = np.random.default_rng(0), np.array([0, 30, 8, 50])
    z = np.concatenate(
        [2 * (block % 2) + np.cumsum(rng.random(60) < 0.3) % 2 for block in range(6)]
    )
    idata = quick(bnp.hdp_hmm(rng.normal(centres[z])), 50, 100)
    assert canonical(bnp.partition(idata).values) == canonical(z)
    assert canonical(bnp.partition(idata, n_clusters=2).values) == canonical(z // 2)
    assert bnp.transitions(idata, z // 2)["change"].sum() == pytest.approx(5, abs=0.1)


@pytest.mark.thorough
def test_a_forecast_follows_a_trend_beyond_the_fitted_range():
    x = np.cumsum(np.random.default_rng(1).normal(1, 0.3, 400)).round(1)
    idata = quick(bnp.hdp_hmm(x[:100], lags=1, types="real"), 50, 100)
    drawn = bnp.simulate(idata, 1, given=x, paths=100, random_seed=1)["x0"]
    assert drawn.median() == pytest.approx(x[-1], rel=0.05)


@pytest.mark.thorough
def test_the_mean_of_a_long_gap_follows_a_trend_beyond_the_fitted_range():
    x = np.cumsum(np.random.default_rng(1).normal(1, 0.3, 100)).round(1)
    idata = quick(bnp.hdp_hmm(x, lags=1, types="real"), 100, 200)
    filled = bnp.impute(idata, np.r_[x[-20:], np.full(300, np.nan)])["x0"]
    drawn = bnp.simulate(idata, 300, paths=400, random_seed=1)["x0"].xs(300, level="step")
    assert filled.iloc[-1] > 2.5 * x[-1]
    assert drawn.quantile(0.25) < filled.iloc[-1] < drawn.quantile(0.75)


@pytest.mark.thorough
def test_the_mean_of_a_gap_heeds_neither_later_blanks_nor_other_sequences():
    t = np.arange(84)
    x = np.exp(t / 25 + 0.15 * (t % 4 == 2) + np.random.default_rng(0).normal(0, 0.07, 84))
    idata = quick(bnp.hdp_hmm(x, lags=4), 300, 300)
    short, long = (pd.DataFrame({"x0": x[-20:]}).reindex(range(n)) for n in (60, 400))
    beside = pd.concat([short.assign(sequence="a"), short[:1].assign(x0=900.0, sequence="b")])
    first, *others = (
        bnp.impute(idata, new, return_uncertainty=True, tolerance=0)[1].iloc[39]
        for new in (short, long, beside.reset_index(drop=True))
    )
    assert first["value"] > 2 * x.max()
    for other in others:
        assert abs(other["value"] - first["value"]) < 4 * np.hypot(other["mcse"], first["mcse"])
        assert other["sd"] == pytest.approx(first["sd"], rel=0.5)


@pytest.mark.thorough
@pytest.mark.parametrize("seed", range(3))
def test_a_rare_state_that_explodes_does_not_decide_the_mean_of_a_gap(seed):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(rng.normal(size=(40, 2)), columns=["a", "b"])
    idata = quick(bnp.hdp_hmm(rows, lags=1), 400, 200)
    new = rows.reindex(range(70))
    found = bnp.impute(idata, new, return_uncertainty=True, tolerance=0)[1]
    assert found["value"].between(rows.min(axis=None), rows.max(axis=None)).all()
    assert found["value"].between(found["lower"], found["upper"]).all()
    assert found["sd"].max() < 2 * np.ptp(rows.values)


@pytest.mark.thorough
def test_a_panel_keeps_its_sequences_in_an_index_and_learns_how_they_begin():
    rng, keys = (
        np.random.default_rng(0),
        pd.MultiIndex.from_product([range(30), range(6)], names=["who", "step"]),
    )
    panel = pd.DataFrame({"x": (10 + rng.normal(3, 0.5, (30, 6)).cumsum(1)).ravel()}, keys)
    idata = quick(bnp.hdp_hmm(panel, "who", lags=1), 20, 50, 1)
    assert bnp.score(idata, panel).values == pytest.approx(
        bnp.score(idata, panel.reset_index()).values
    )
    with pytest.warns(bnp.DataWarning, match="one sequence of 180 rows"):
        bnp.score(idata, panel.to_numpy())
    firsts = bnp.sample_posterior_predictive(idata, random_seed=1).posterior_predictive["y"][
        0, :, ::6
    ]
    assert np.quantile(firsts, [0.1, 0.9]) == pytest.approx(13, abs=2.5)


@pytest.mark.long
def test_a_slow_drift_that_is_rounded_is_one_autoregression():
    x = np.cumsum(np.random.default_rng(1).normal(0, 0.4, 400)).round()
    assert bnp.partition(quick(bnp.hdp_hmm(x, lags=1), 100, 200)).max() == 0


@pytest.mark.parametrize("lags", [0, 1])
def test_a_result_with_shuffled_rows_gives_the_same_answers(lags):
    table = pd.DataFrame({"x": regimes(1, 60, 0.9)[0] * 3, "who": np.arange(60) % 2})
    table.iloc[7, 0] = np.nan
    idata = quick(bnp.hdp_hmm(table, "who", lags=lags), 10, 30, 1)
    shuffled = idata.isel(row=np.random.default_rng(0).permutation(60))
    labels = bnp.partition(idata)
    xr.testing.assert_allclose(
        bnp.transitions(shuffled, labels).sortby("row"), bnp.transitions(idata, labels)
    )
    assert bnp.impute(shuffled).loc[7, "x"] == pytest.approx(bnp.impute(idata).loc[7, "x"])
    assert (
        bnp.resume(shuffled, 2, quiet=True, compute_convergence_checks=False).posterior.sizes[
            "draw"
        ]
        == 12
    )


def test_what_would_ignore_the_order_is_refused():
    idata = quick(model := plain_model(), 5, 5, 1)
    for call in (bnp.compute_log_likelihood, bnp.weights):
        with pytest.raises(ValueError, match="exchangeable"):
            call(idata)
    with pytest.raises(ValueError, match="exchangeable"):
        bnp.sample(model, idata_kwargs={"log_likelihood": True})
    with pytest.raises(ValueError, match="left out one at a time"):
        bnp.score(idata)
    with pytest.raises(ValueError, match="dp_mixture"):
        bnp.density(idata)
    with model:
        pm.Normal("outcome", model["z"], observed=np.zeros(6))
    with pytest.raises(ValueError, match="'outcome' depends on 'z'"):
        quick(model)


@pytest.mark.thorough
@pytest.mark.filterwarnings("ignore::bnp_models.ConvergenceWarning")
@pytest.mark.parametrize("lags", [0, 1])
def test_the_report_checks_autocorrelation(lags, tmp_path):
    rng, x = np.random.default_rng(0), np.zeros(400)
    for t in range(400):
        x[t] = -0.7 * x[t - 1] + rng.normal()
    with pytest.warns(bnp.CapWarning):
        idata = quick(bnp.hdp_hmm(x, lags=lags, max_clusters=1), 50, 50)
    page = bnp.write_report(idata, tmp_path / "report.html").read_text("utf-8")
    assert ("More lags may help" in page) == (lags == 0)
    assert ("No misfit was found" in page) == (lags == 1)


@pytest.mark.long
def test_a_million_steps_neither_underflow_nor_blur():
    x, z = regimes(2, 1_000_000, 0.999)
    labels = quick(bnp.hdp_hmm(x), 2, 20, 1).posterior["z"].values[0, -1]
    assert pd.crosstab(labels, z).max().sum() > 0.98 * len(z)
