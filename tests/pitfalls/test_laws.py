"""Exact answers where the priors are extreme, sampled, or shared with another sampler."""

import math

import numpy as np
import pymc as pm
import pytest
from cases import CASES, MIXED, MIXED_BASES, MIXED_MARGINALS, X3, X4, quick
from reference import additive, features, mixtures, networks, views
from reference.compare import assert_frequencies, assert_mean, normalise
from reference.partitions import all_partitions, canonical, seating_probability
from scipy import stats

import bnp_models as bnp

pytestmark = [
    pytest.mark.thorough,
    pytest.mark.filterwarnings(
        "ignore:With tune=.* cut short:bnp_models.ConvergenceWarning",
        "ignore::bnp_models.CapWarning",
    ),
]
SCALES = {"noise_sd": 0.5, "effect_sd": 1.0}
# Gamma, discount and M. Two slots hold each model, which enumeration can follow.
EXTREMES = [(1e-3, 0.0, 1e15), (1e3, 0.3, 1), (0.02, 0.99, 1e15), (1.0, 0.0, 1)]


def draws_of(model, draws=3000, **options):
    posterior = quick(model, draws, 100, 1, **options).posterior
    return {key: value.values[0] for key, value in posterior.data_vars.items()}


def limit(size):
    """Enumeration would lose its precision at 1e15, where the limit is as good."""
    return math.inf if size > 1e9 else size


@pytest.mark.parametrize(("concentration", "discount"), [(1e-3, 0), (1e3, 0), (1e-3, 0.99)])
def test_an_extreme_mixture(concentration, discount):
    case = CASES["full"]
    model = bnp.dp_mixture(X4, concentration=concentration, discount=discount, base=case.base)
    exact = normalise(mixtures.joint(X4, case.reference(), concentration, discount))
    assert_frequencies(list(map(canonical, draws_of(model)["z"])), exact, 0.02)


@pytest.mark.long
@pytest.mark.parametrize(("gamma", "discount", "size"), EXTREMES)
@pytest.mark.parametrize("name", ["ibp", "product", "network"])
def test_an_extreme_feature_model(name, gamma, discount, size):
    sparse, options = name != "ibp", {"gamma": gamma, "max_features": 2}
    law = features.prior(3, gamma, discount if sparse else 1.0, limit(size), sparse, 2)
    options |= {"M": size, "discount": discount} if sparse else {"K": size}
    if name == "network":
        links, options = networks.DIRECTED[:3, :3], options | {"bias_prior": networks.BIAS}
        options |= {"weight_sd": 2.0, "sociability_sd": 1.0}
        model = bnp.sparse_crp_network(links, directed=True, **options)
        joint = networks.joint(links, True, law, 2.0, 1.0)
    else:
        centre = (0.2, 0.8) if sparse else None
        factory = bnp.sparse_crp_product if sparse else bnp.ibp_linear_gaussian
        model = factory(X3, intercept_prior=centre, **SCALES, **options)
        joint = features.joint(X3, law, sparse, *SCALES.values(), centre)
    thin = 10 if name == "network" and discount > 0.9 else 1  # It mixes slowly there.
    states = [features.state_of(z, sparse) for z in draws_of(model, thin=thin)["z"]]
    assert_frequencies(states, normalise(joint), 0.02)


@pytest.mark.parametrize(("gamma", "discount", "size"), EXTREMES)
def test_extreme_views(gamma, discount, size):
    x, options = MIXED[:, :2], {"M": size, "gamma": gamma, "discount": discount}
    types = {"x0": "real", "x1": "binary"}
    draws = draws_of(bnp.sparse_crp_views(x, base=MIXED_BASES[:2], types=types, **options))
    joint = views.joint(x, MIXED_MARGINALS, views.prior(4, 2, gamma, discount, limit(size)))
    assert_frequencies(list(map(views.state_of, draws["z"], draws["view"])), normalise(joint), 0.02)


@pytest.mark.parametrize(
    ("factory", "options"),
    [
        (bnp.ibp_linear_gaussian, {"gamma": 6 * math.log(2)}),
        (bnp.sparse_crp_product, {"gamma": 5, "discount": 0, "M": 1}),
    ],
)
def test_a_new_row_with_no_cells_opens_something_as_the_prior_says(factory, options):
    # With one feature stored, the sum over a row's values is exact.
    idata = quick(factory(np.arange(5) / 7, max_features=1, **options), 10, 10, 1)
    assert bnp.predict(idata, [np.nan])["novelty"].item() == pytest.approx(0.5, abs=1e-4)


@pytest.mark.long
def test_a_hand_written_ibp_beside_nuts_on_its_prior():
    with pm.Model() as model:
        z = bnp.IBP("z", pm.Gamma("gamma", 2, 2), n=3, K=2)
        w = pm.Normal("w", shape=(2, 2))
        pm.Normal("y", z @ w, additive.NOISE, observed=X3)
        step = bnp.Gibbs([z, w])

    def joint_at(gamma):
        law = features.prior(3, gamma, 1.0, 2, False, 2)
        return features.joint(X3, law, False, additive.NOISE, 1.0)

    exact, log_mean = mixtures.integrate(mixtures.gamma_grid(2, 2), joint_at)
    draws = draws_of(model, step=step)
    assert_frequencies([features.state_of(z, False) for z in draws["z"]], exact, 0.025)
    assert_mean(np.log(draws["gamma"]), log_mean, 0.04)


@pytest.mark.long
def test_clusters_numbered_by_appearance_can_pick_from_a_discrete_variable(caplog):
    y = np.array([0.2, 0.9, 0.6])
    with pm.Model() as model:
        z = bnp.CRP("z", 1.0, n=3)
        pm.Normal("y", pm.Bernoulli("on", 0.3, shape=3)[z], 0.5, observed=y)
    each = stats.norm.pdf(y[:, None], [0, 1], 0.5)
    joint = {
        labels: seating_probability(labels, 1.0, 0.0)
        * math.prod(each[np.equal(labels, k)].prod(0) @ [0.7, 0.3] for k in set(labels))
        for labels in all_partitions(3)
    }
    assert_frequencies(list(map(tuple, draws_of(model)["z"].tolist())), normalise(joint), 0.025)
    assert "Give it max_clusters" in caplog.text
