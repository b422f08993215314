"""What has no data below it must not hold a label in place."""

import numpy as np
import pymc as pm
import pymc.dims as pmd
import pytensor.tensor as pt
import pytest
from cases import quick
from reference.compare import assert_mean
from reference.partitions import all_partitions, seating_probability
from scipy import stats

import bnp_models as bnp
from bnp_models._pymc.leaves import leaves
from bnp_models.models.own.forward import ForwardStep
from bnp_models.models.own.graph.dataless import reduced
from bnp_models.models.own.graph.prior_draws import PriorDraws
from bnp_models.models.own.graph.split_vectors import SplitVectors

pytestmark = pytest.mark.filterwarnings(
    "ignore::pymc.exceptions.ImputationWarning",
    "ignore:invalid value encountered in cast",  # PyMC's own, for NaN among whole numbers.
    "ignore::bnp_models.CapWarning",
)
NAN = np.nan
COV = np.array([[1, 0.6, -0.2], [0.6, 2, 0.3], [-0.2, 0.3, 0.5]])
CUT = np.array([[0.3, NAN, -1], [NAN, NAN, NAN], [1, 2, 0], [NAN, 3, NAN]])


def means(n=4, shape=()):
    z = bnp.CRP("z", 1.0, n=n, max_clusters=2)
    return pm.Normal("mu", shape=(2, *shape))[z]


def summed_elements(model):
    found = reduced(model, model.initial_point(0)).partly
    return {rv.name: np.argwhere(mask).tolist() for rv, mask in found.items()}


def test_leaves_are_below_a_label_or_feed_only_such():
    with pm.Model() as model:
        mean, noise = means(), pm.HalfNormal("noise")
        pm.Normal("y", mean, noise, observed=[0, NAN, 1, 2])
        pm.Normal("deep", pm.Normal("new", mean + pm.Normal("feeder"), noise))
        pm.Normal("unrelated", shared := pm.Normal("shared"))
        pm.Potential("pull", pm.Normal("pulled", mean + shared).sum())
    assert [rv.name for rv in leaves(model)] == ["y_unobserved", "feeder", "new", "deep"]


def test_elements_with_no_data_are_found_at_any_depth():
    with pm.Model() as model:
        inner = pm.Normal("inner", pm.Gamma("outer", 2, pt.exp(means())))
        pm.Normal("y", inner[:3], observed=[0, NAN, 1])
    assert summed_elements(model) == {"inner": [[1], [3]], "outer": [[1], [3]]}


@pytest.mark.parametrize("law", [pm.Normal, pm.Poisson])
def test_elements_are_found_where_a_term_sees_several(law):
    with pm.Model() as model:
        skill = law("skill", pt.exp(means(5)))
        lead = skill[[0, 1, 3]] - skill[[1, 2, 0]]
        pm.Bernoulli("won", logit_p=lead, observed=[1, 0, NAN])
    assert summed_elements(model) == {"skill": [[3], [4]]}


def vectors(nu):
    with pm.Model() as model:
        mean = means(shape=(3,))
        if nu:
            pm.MvStudentT("y", nu, mu=mean, scale=COV, observed=CUT)
        else:
            pm.MvNormal("y", mean, COV, observed=CUT)
    atoms = np.array([[0.5, -1, 0], [1, 1, 2]])
    point = model.initial_point(0) | {"z": np.array([0, 1, 1, 0], np.int8), "mu": atoms}
    return model, point, atoms[point["z"]]


@pytest.mark.parametrize("nu", [None, 7])
def test_a_partly_missing_vector_has_its_marginal_density(nu):
    model, point, mean = vectors(nu)
    term = reduced(model, point).densities[model["y_observed"]]
    found = model.compile_fn(term, mode="FAST_COMPILE")({key: point[key] for key in ("z", "mu")})
    for row, seen in enumerate(~np.isnan(CUT)):
        given = mean[row, seen], COV[np.ix_(seen, seen)]
        law = seen.any() and stats.multivariate_t(*given, df=nu or np.inf)
        assert found[row] == pytest.approx(law.logpdf(CUT[row, seen]) if law else 0)


@pytest.mark.parametrize("nu", [None, 7])
def test_its_missing_cells_have_their_conditional_law(nu):
    model, point, mean = vectors(nu)
    rv = model["y_unobserved"]
    draw = PriorDraws(model, [rv], [SplitVectors.of(model, rv).draw()])
    cell = np.array([draw(point)[rv.name][0] for _ in range(3000)])
    grid = np.linspace(-30, 30, 3001)
    joint = stats.multivariate_t(mean[0], COV, df=nu or np.inf)
    density = joint.pdf(np.where(np.isnan(CUT[0]), grid[:, None], CUT[0]))
    for power in (1, 2):
        assert_mean(cell**power, np.average(grid**power, weights=density), 0.04 * power**2)


@pytest.mark.thorough
def test_vectors_with_missing_cells_are_left_out_whole():
    model = vectors(None)[0]
    idata = bnp.compute_log_likelihood(quick(model, 5, 5, 1), model, prior_draws=2)
    assert idata.log_likelihood["z_dim_0"].values.tolist() == [0, 2, 3]


def test_a_positive_leaf_with_named_dimensions_is_drawn():
    with pm.Model(coords={"row": range(4)}) as model:
        pm.Normal("y", mean := means(), observed=np.arange(4))
        pmd.LogNormal("new", pmd.as_xtensor(mean, dims=("row",)), 1e-3)
    point = model.initial_point(0) | {"z": np.array([0, 1, 1, 0], "i1"), "mu": np.array([2.0, -1])}
    drawn = ForwardStep.of(model).step(point)[0]["new_log__"]
    np.testing.assert_allclose(drawn, [2, -1, -1, 2], atol=0.01)


def _ordered(mean):
    transform = pm.distributions.transforms.ordered
    pm.Normal("new", mean, transform=transform, initval=np.arange(4.0))


REFUSED = {
    "would ignore its transform": _ordered,
    "no way to draw": lambda mean: pm.CustomDist("new", mean, logp=lambda x, m: -((x - m) ** 2)),
    "'new' are partly missing": lambda mean: pm.Dirichlet(
        "new", pt.exp(mean), observed=[NAN, NAN, 0.2, 0.3]
    ),
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_cannot_be_drawn_is_refused_by_name(message):
    with pm.Model():
        pm.Normal("y", mean := means(), observed=np.arange(4))
        REFUSED[message](mean)
        with pytest.raises(ValueError, match=message):
            bnp.Gibbs()


def test_a_binary_leaf_is_ours_under_plain_sampling():
    with pm.Model() as model:
        pm.Bernoulli("y", logit_p=means(), observed=[0, 1, NAN, 1])
    assert list(pm.sampling.mcmc.assign_step_methods(model)[1]) == [bnp.Gibbs]


def test_nuts_moves_a_leaf_with_the_variables_of_its_own_above_it():
    with pm.Model() as model:
        mean = means() + np.ones((4, 12)) @ pm.Normal("beta", shape=12)
        pm.Normal("y", mean, observed=np.arange(4))
        pm.Normal("new", mean, 0.01)
    chosen = pm.sampling.mcmc.assign_step_methods(model)[1]
    assert [each.name for each in chosen[pm.NUTS]] == ["beta", "new"]


@pytest.mark.thorough
@pytest.mark.parametrize("kind", ["censored", "vector", "own step"])
def test_a_row_with_no_outcome_visits_both_groups(kind):
    y = np.append(np.random.default_rng(0).normal(np.repeat([-4, 4], 15), 0.3), NAN)
    with pm.Model() as model:
        z = bnp.CRP("z", 0.1, n=31, max_clusters=6)
        mu = pm.Normal("mu", 0, 4, shape=6)
        if kind == "censored":
            pm.Censored("y", pm.Normal.dist(mu[z], 0.3), None, 4, observed=np.minimum(y, 4))
        elif kind == "vector":
            mean = pt.stack([pt.zeros(31), mu[z]], axis=1)
            pm.MvNormal("y", mean, np.eye(2) / 10, observed=np.c_[np.zeros(31), y])
        else:
            pm.Normal("y", mu[z], 0.3, observed=y)
        step = bnp.Gibbs([z, mu]) if kind == "own step" else None
    high = quick(model, 600, 100, 1, step=step).posterior["y_unobserved"].values.ravel() > 0
    assert_mean(high, 0.5, 0.03)


@pytest.mark.thorough
def test_a_missing_outcome_follows_the_table_by_bayes_rule():
    x, y = np.array([-1, -1.1, 1, 1.1, 0.3]), np.array([-5, -5, 5, 5, NAN])
    base = bnp.NormalKnownVariance(0, 1, 0.7)
    with bnp.dp_mixture(x, concentration=1.0, base=base) as model:
        pm.Normal("out", pm.Normal("mu", 0, 5, dims="cluster")[model["z"]], 0.1, observed=y)
    z = quick(model, 3000, 100, 1).posterior["z"].values[0]

    def evidence(cells, spread, noise):
        cov = spread**2 + noise**2 * np.eye(len(cells))
        return stats.multivariate_normal(cov=cov).pdf(cells) if len(cells) else 1.0

    def weight(labels):
        blocks = [np.equal(labels, k) for k in set(labels)]
        fits = [evidence(x[b], 1, 0.7) * evidence(y[b & ~np.isnan(y)], 5, 0.1) for b in blocks]
        return seating_probability(labels, 1, 0) * np.prod(fits)

    every = list(all_partitions(5))
    exact = np.average([p[4] == p[2] for p in every], weights=list(map(weight, every)))
    assert_mean(z[:, 4] == z[:, 2], exact, 0.015)
