"""The mixture of finite mixtures, against enumeration."""

import numpy as np
import pymc as pm
import pytest
from cases import plain_sample, quick
from reference import finite, mixtures
from reference.compare import assert_frequencies, assert_mean
from reference.partitions import all_partitions, canonical
from scipy import stats

import bnp_models as bnp

Y = np.array([-1, -0.6, 0.7, 0.9])
BASE = bnp.NormalKnownVariance(0, 1, 0.5)
MARGINAL = mixtures.by_column(mixtures.known_variance(0, 1, 0.5))
DEFAULT = stats.poisson(1).pmf(np.arange(11))  # The rest has probability 1e-8.
OWN = [0.1, 0.2, 0.0, 0.7]


def joint(p, g=1.0, y=Y):
    return finite.joint(y[:, None], MARGINAL, p, g)


def check(draws, weights, precision=0.012):
    assert_frequencies(list(map(canonical, draws["z"])), finite.partitions(weights), precision)
    assert_frequencies(list(draws["n_components"]), finite.components(weights), precision)


def test_the_reference_value():
    weights, draws = joint(DEFAULT), plain_sample(bnp.mfm_mixture(Y, base=BASE))
    mean = sum(p * (max(z) + 1) for z, p in finite.partitions(weights).items())
    assert mean == pytest.approx(2.03716, abs=1e-5)
    assert_mean(draws["n_clusters"], 2.03716, 0.012)
    check(draws, weights)


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("components", "p"),
    [
        (OWN, OWN),
        (3, [0, 0, 1]),
        (stats.randint(2, 5), [0, 1 / 3, 1 / 3, 1 / 3]),
        (pm.Binomial.dist(2, 0.5), [2 / 3, 1 / 3]),
        (pm.Binomial.dist(2, 0.5) + 1, [0.25, 0.5, 0.25]),
    ],
)
def test_the_density_under_each_way_to_give_a_prior(components, p):
    labels, exact = all_partitions(4), finite.partitions(finite.prior(4, p, 0.4))
    logp = pm.logp(bnp.MFM.dist(components, 0.4, n=4), np.array(labels))
    np.testing.assert_allclose(np.exp(logp.eval(mode="FAST_COMPILE")), [exact[z] for z in labels])


@pytest.mark.thorough
def test_forward_draws_and_the_step_on_the_prior_alone():
    with pm.Model() as model:
        z = bnp.MFM("z", OWN, 0.5, n=4, max_clusters=4)
        k = bnp.MFM.n_components("n_components", z)
    drawn = dict(zip(["z", "n_components"], pm.draw([z, k], 6000, random_seed=1), strict=True))
    for draws in (drawn, plain_sample(model, 3000)):
        check(draws, finite.prior(4, OWN, 0.5))


@pytest.mark.long
def test_priors_on_the_concentration_and_on_the_priors_own_parameter():
    with pm.Model() as model:
        components = pm.Binomial.dist(3, pm.Beta("q", 2, 2)) + 1
        bnp.mfm_mixture(Y, components=components, concentration=pm.Gamma.dist(3, 2), base=BASE)
    p, grid = stats.betabinom(3, 2, 2).pmf(range(4)), mixtures.gamma_grid(3, 2, 31)
    parts = [(joint(p, g), w) for g, w in grid]
    weights = {state: sum(w * each[state] for each, w in parts) for state in parts[0][0]}
    idata, draws = plain_sample(model, 2000, whole=True)
    check(draws, weights, 0.02)
    assert_mean(
        draws["q"], sum(w * (k + 1) / 7 for k, w in finite.components(weights).items()), 0.01
    )
    assert len(bnp.summary(idata)) == 7
    assert np.isfinite(bnp.score(idata.isel(draw=slice(5)), [[0.0]])).all()


@pytest.mark.thorough
def test_below_a_hand_written_likelihood():
    with pm.Model() as model:
        z = bnp.MFM("z", OWN, 0.5, n=4, max_clusters=6)
        bnp.MFM.n_components("n_components", z)
        pm.Normal("y", pm.Normal("mu", shape=6)[z], 0.5, observed=Y)
    idata, draws = plain_sample(model, 1000, whole=True)
    check(draws, joint(OWN, 0.5), 0.025)
    assert "n_components" in bnp.summary(idata).index


@pytest.mark.thorough
def test_a_variable_for_the_number_of_components_moves():
    with pm.Model() as model:
        bnp.mfm_mixture(Y, components=pm.Categorical("k", [0.2, 0.3, 0.5]) + 1, base=BASE)
    check(plain_sample(model, 3000), joint([0.2, 0.3, 0.5]), 0.025)


def test_other_variables_of_the_model_are_checked():
    with pm.Model():
        with pytest.raises(ValueError, match="between 0 and 1"):
            bnp.mfm_mixture(Y, components=pm.Data("listed", [2, 3, 4]))
        assert "a::n_components" in bnp.mfm_mixture(Y, components=pm.Data("three", 3), name="a")
        with pytest.raises(ValueError, match="discrete variable 'k'"):
            bnp.MFM.n_components("count", bnp.MFM("labels", pm.Poisson("k", 3), n=4))
    with pytest.raises(TypeError, match="list of probabilities"):
        bnp.mfm_mixture(Y, components=stats.poisson)


def test_new_rows_and_rows_left_out():
    def evidence(y):
        return sum(joint(OWN, 0.5, np.array(y)).values())

    idata = quick(bnp.mfm_mixture(Y, components=OWN, concentration=0.5, base=BASE), 1200, chains=1)
    parts = [idata.isel(draw=part) for part in np.split(np.arange(1200), 60)]
    exact = evidence([*Y, 2.5]) / evidence(Y)
    assert_mean([np.exp(bnp.score(part, [[2.5]]).values) / exact for part in parts], 1, 0.03)
    exact = [evidence(Y) / evidence(np.delete(Y, i)) for i in range(4)]
    assert_mean([exact / np.exp(bnp.score(part).values) for part in parts], 1, 0.03)
    grid, mean = bnp.plots.density(idata).lines[0].get_data()
    np.testing.assert_allclose(mean[::60], np.exp(bnp.score(idata, grid[::60, None])), rtol=0.1)


def test_it_counts_three_gaussians_where_the_dp_adds_small_clusters():
    rng = np.random.default_rng(3)
    y = rng.normal(np.array([[0, 0], [5, 0], [0, 5]])[rng.integers(3, size=2000)])
    models = (
        make(y, base=bnp.NormalInverseWishart()) for make in (bnp.mfm_mixture, bnp.dp_mixture)
    )
    mfm, dp = (quick(model, 500, 300).posterior for model in models)
    assert (mfm["n_components"] == 3).mean() > 0.75
    assert (dp["n_clusters"] > 3).mean() > 0.5


def test_a_cap_warns_only_if_the_prior_could_go_beyond_it():
    y = np.repeat([-20.0, 0.0, 20.0], 5) + np.linspace(0, 1, 15)
    assert quick(bnp.mfm_mixture(y, components=2), 20, 20).posterior["n_components"].max() == 2
    with pytest.warns(bnp.CapWarning, match="max_clusters=2"):
        quick(bnp.mfm_mixture(y, max_clusters=2), 20, 20)
    with pytest.warns(bnp.CapWarning, match="outside 0 to 1000"):
        bnp.mfm_mixture(y, components=stats.geom(0.001))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"components": [2, 3, 4]}, "between 0 and 1"),
        ({"components": [0.2, 0.3]}, "sums to 0.5"),
        ({"components": 0}, "at least 1"),
        ({"components": pm.Gamma.dist(1, 1)}, "one whole number"),
        ({"components": stats.randint(-3, 1)}, "must allow some number"),
        ({"concentration": 0}, "positive"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        bnp.mfm_mixture(Y, **options)


def test_nothing_may_depend_on_the_number_of_components():
    with bnp.mfm_mixture(Y) as model:
        pm.Potential("few", -model["n_components"])
        with pytest.raises(ValueError, match="'n_components' is summed out"):
            bnp.sample()
