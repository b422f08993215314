"""A hand-written outcome on a factory's labels: against enumeration, and as a user meets it."""

import functools

import numpy as np
import pymc as pm
import pytest
import xarray as xr
from cases import quick
from reference import groups as grouped
from reference import mixtures
from reference.compare import assert_frequencies, assert_mean, normalise
from reference.partitions import blocks, canonical
from scipy.special import gammaln

import bnp_models as bnp

pytestmark = [
    pytest.mark.thorough,
    pytest.mark.filterwarnings(
        "ignore::bnp_models.ConvergenceWarning", "ignore::bnp_models.CapWarning"
    ),
]
X, GROUPS = np.array([[-1], [0.7], [-0.6], [np.nan]]), (0, 0, 1, 1)
TIME, DIED = np.array([0.1, 0.3, 4.0, 5.0]), np.array([1, 1, 1, 0])
BASE = bnp.NormalKnownVariance(0, 1, 0.5)
MARGINAL = mixtures.by_column(mixtures.known_variance(0, 1, 0.5))


def with_survival(model, prior_rate=1.0, name=""):
    """A censored exponential time, whose rate is Gamma(2, prior_rate) in each cluster."""
    with model:
        rate = pm.Gamma("rate", 2, prior_rate, dims=f"{name}_cluster".lstrip("_"))
        time = pm.Exponential.dist(rate[model[f"{name}::z".lstrip(":")]])
        pm.Censored("time", time, None, np.where(DIED, np.inf, TIME), observed=TIME)
    return model


def and_times(law, prior_rate=1.0):
    def marginal(rows):
        shape, rate = 2 + DIED[list(rows)].sum(), prior_rate + TIME[list(rows)].sum()
        return prior_rate**2 * np.exp(gammaln(shape)) / rate**shape

    return {z: p * np.prod([marginal(rows) for rows in blocks(z)]) for z, p in law.items()}


def table_law(x=X, c=1.5):
    return mixtures.joint(x, MARGINAL, c, 0)


@functools.cache
def fitted():
    model = with_survival(bnp.dp_mixture(X, concentration=1.5, base=BASE, name="m"), name="m")
    return model, quick(model, 4800, 50, 1)


def assert_partitions(z, law):
    assert_frequencies(list(map(canonical, z.values[0])), normalise(law))


def test_labels_and_atoms_match_enumeration():
    posterior, law = fitted()[1].posterior, normalise(and_times(table_law()))
    assert_partitions(posterior["m::z"], law)
    with pytest.raises(AssertionError, match="!="):  # So the outcome informs the clustering.
        assert_partitions(posterior["m::z"], table_law())
    own = np.take_along_axis(posterior["rate"].values[0], posterior["m::z"].values[0], 1)
    same = {z: np.equal.outer(z, z) for z in law}
    assert_mean(
        own, sum(p * (2 + same[z] @ DIED) / (1 + same[z] @ TIME) for z, p in law.items()), 0.03
    )


@pytest.mark.long
def test_with_groups():
    model = bnp.hdp_mixture(X, list(GROUPS), concentration=2, group_concentration=1, base=BASE)
    z = quick(with_survival(model), 4800, 50, 1).posterior["z"]
    assert_partitions(z, and_times(grouped.joint(X, GROUPS, MARGINAL, 2, 1)))


@pytest.mark.long
def test_the_factorys_hyperparameter_and_the_users_are_both_learned():
    with bnp.dp_mixture(X, base=BASE) as model:
        with_survival(model, pm.Gamma("b", 2, 2))
    posterior, pairs = quick(model, 6000, 100, 1).posterior, mixtures.gamma_grid(2, 2)
    tables = mixtures.integrate(mixtures.gamma_grid(1, 1), lambda c: table_law(c=c))[0]
    law, mean_log = mixtures.integrate(pairs, lambda b: and_times(tables, b))
    assert_partitions(posterior["z"], law)
    assert_mean(np.log(posterior["b"].values[0]), mean_log, 0.03)


def test_a_fitted_rows_missing_cell_knows_its_outcome():
    law = normalise(and_times(table_law()))
    others = {z: X[:3, 0][np.equal(z[:3], z[3])] for z in law}
    exact = sum(p * others[z].sum() / (len(others[z]) + 0.25) for z, p in law.items())
    assert bnp.impute(fitted()[1], random_seed=1).iloc[3, 0] == pytest.approx(exact, abs=0.06)


def test_a_new_rows_outcome_is_predicted_from_its_cells():
    (_, idata), total, mean = fitted(), 0, 0
    for z, p in table_law(np.vstack([X, [[0.9]]])).items():
        p *= and_times({canonical(z[:4]): 1})[canonical(z[:4])]
        same = np.equal(z[:4], z[4])
        total, mean = total + p, mean + p * (2 + same @ DIED) / (1 + same @ TIME)
    w = bnp.weights(idata, given=[[0.9]])
    np.testing.assert_allclose(w.sum("m_cluster"), 1)
    rates = (w * idata.posterior["rate"]).sum("m_cluster") * w["draw_weight"]
    # With every slot taken the model has no room for a new cluster, which the enumeration has.
    assert rates.mean() == pytest.approx(mean / total, rel=0.05)


def test_summaries_atoms_and_resuming():
    model, idata = fitted()
    idata = idata.isel(draw=slice(100))
    assert {"rate", "rate_lower", "x0"} <= set(bnp.describe_clusters(idata))
    assert not bnp.summary(idata).index.str.startswith("rate").any()
    w, atoms = bnp.weights(idata, return_atoms=True, model=model)
    assert (w * atoms["rate"] * atoms["m::cluster_mean"]).dims[:3] == ("chain", "draw", "m_cluster")
    with pytest.raises(ValueError, match="outcome"):
        bnp.weights(idata, return_atoms=True)
    assert bnp.resume(idata, 5, model=model, quiet=True).posterior.sizes["draw"] == 105


@pytest.mark.parametrize(
    "factory", [pytest.param(bnp.dp_mixture, marks=pytest.mark.long), bnp.mfm_mixture]
)
def test_the_outcome_alone_can_separate_clusters(factory):
    rng = np.random.default_rng(0)
    truth = rng.integers(2, size=120)
    with factory(rng.normal(size=(120, 1)), base=BASE.__class__(0, 1, 1), max_clusters=20) as model:
        level = pm.Normal("level", 0, 10, dims="cluster")
        pm.Normal("outcome", level[model["z"]], 1, observed=rng.normal(9 * truth))
    assert bnp.check_recovery(quick(model, 100, 100, 2), truth)


def test_ordered_atoms_are_described_too():
    with bnp.dp_mixture(X, base=BASE) as model:
        options = {"transform": pm.distributions.transforms.ordered, "initval": np.arange(4.0)}
        level = pm.Normal("level", 0, 3, dims="cluster", **options)
        pm.Normal("outcome", level[model["z"]], 0.1, observed=[-3, -3, 3, 3])
    found = bnp.describe_clusters(quick(model, 100, 200, 1), [0, 0, 1, 1])
    np.testing.assert_allclose(found["level"], [-3, 3], atol=0.2)


def test_other_models_still_refuse_one():
    with bnp.ibp_linear_gaussian(X[:3]) as model:
        pm.Normal("extra", model["z"].sum(1), observed=np.ones(3))
        with pytest.raises(ValueError, match=r"'extra' depends on 'z'.*Only a mixture"):
            bnp.sample()


def test_a_seed_gives_the_same_draws_on_any_number_of_cores():
    model = with_survival(bnp.dp_mixture(X, base=BASE))
    step = bnp.Gibbs(model=model)
    one, two = (quick(model, 10, 30, chains=3, cores=n, step=step).posterior for n in (1, 2))
    xr.testing.assert_equal(one.to_dataset(), two.to_dataset())
