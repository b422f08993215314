"""What the step reads from a hand-written model, and how it behaves around the moves."""

import cloudpickle
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
import xarray as xr
from cases import quick
from sklearn.metrics import adjusted_rand_score

import bnp_models as bnp
from bnp_models.models.own.graph.claims import claimed
from bnp_models.models.own.graph.roles import Roles

N, K = 6, 3
Y, ROWS = np.linspace(0.1, 0.9, N), np.arange(N)


def roles_of(likelihood, atoms=lambda: pm.Normal("mu", shape=K)):
    with pm.Model() as model:
        likelihood(bnp.CRP("z", 1.0, n=N, max_clusters=K), atoms())
    return Roles(model, model["z"], model.free_RVs)


def normal(mean):
    return pm.Normal("y", mean, observed=Y)


FACTORISING = {
    "one-hot": lambda z, mu: normal(pt.eq(z[:, None], np.arange(K)) @ mu),
    "every slot, then one": lambda z, mu: normal((Y[:, None] * mu)[ROWS, z]),
    "an indicator matrix": lambda z, mu: normal(np.eye(N)[::-1] @ mu[z]),
    "a parameter check": lambda z, mu: pm.NegativeBinomial("y", mu[z] + 3, 2, observed=ROWS),
    "a mixture": lambda z, mu: pm.ZeroInflatedPoisson("y", 0.5, pt.exp(mu[z]), observed=ROWS),
    "latent children": lambda z, mu: normal(pm.Gamma("u", 2, pt.exp(mu[z]))),
    "a discrete child": lambda z, mu: normal(
        pm.Categorical("u", pt.sigmoid(mu[z][:, None] * [1, -1]))
    ),
    "a sum": lambda z, mu: pm.Potential("y", 2 - ((Y - mu[z]) ** 2).sum() / pt.exp(pm.Normal("s"))),
    "vectors": lambda z, mu: pm.MvNormal(
        "y", pt.stack([mu[z], -mu[z]], 1), [[2, 1], [1, 2]], observed=np.outer(Y, [1, 2])
    ),
}
COUPLED = {
    "centred": lambda z, mu: normal(mu[z] - mu[z].mean()),
    "lagged": lambda z, mu: normal(mu[z] + pt.roll(mu[z], 1)),
    "correlated": lambda z, mu: pm.MvNormal("y", mu[z], np.eye(N) + 1, observed=Y),
    "sizes": lambda z, mu: normal(mu[z] / pt.zeros(K)[z].inc(1)[z]),
    "a rare event": lambda z, mu: pm.Potential("y", pt.switch(pt.all(pt.eq(z, 1)), 9.0, 0.0)),
    "one pair": lambda z, mu: pm.Potential("y", 1e-9 * pt.eq(z[0], z[5])),
    "hidden at the start": lambda z, mu: normal(mu[z] + pm.Normal("b") * mu[z][::-1]),
    "a square of a sum": lambda z, mu: pm.Potential("y", mu[z].sum() ** 2),
    "a label as a row": lambda z, mu: normal(mu[z[z]]),
    "a mask": lambda z, mu: pm.Potential("y", pt.as_tensor(Y)[pt.eq(z, 0)].shape[0] ** 2.0),
}


@pytest.mark.parametrize("name", FACTORISING)
def test_likelihoods_that_factorise(name):
    assert [rv.name for rv in roles_of(FACTORISING[name]).atoms] == ["mu"]


@pytest.mark.parametrize("name", COUPLED)
def test_likelihoods_that_do_not(name):
    assert roles_of(COUPLED[name]).owners is None


def test_the_terms_add_up_to_the_models_density():
    roles = roles_of(lambda z, mu: pm.Potential("y", 1 - 100 * z.sum() - pt.eq(z, 2).sum() / 4))
    values = roles.likelihood.values({"z": np.full(N, 2, "int8")})
    assert sum(values[term].sum() for term in roles.likelihood.terms) == 1 - 1200 - 1.5


def with_potential():
    mu = pm.Normal("mu", shape=K)
    pm.Potential("apart", pt.abs(mu[0] - mu[1]))
    return mu


NOT_ATOMS = {
    "ordered": lambda: pm.Normal("mu", np.arange(K), transform=pm.distributions.transforms.ordered),
    "narrowed": lambda: pm.Uniform(
        "mu", -5, 5, shape=K, default_transform=pm.distributions.transforms.Interval(-1, 1)
    ),
    "correlated": lambda: pm.MvNormal("mu", np.zeros(K), np.eye(K) + 1),
    "circular": lambda: pm.VonMises("mu", 0, 0.1, shape=K),
    "underflowing": lambda: pm.Gamma("mu", 0.001, 0.001, shape=K),
    "custom": lambda: pm.CustomDist("mu", dist=lambda size: pm.Normal.dist(size=size), shape=K),
    "improper": lambda: pm.Flat("mu", shape=K),
    "accumulated": lambda: pm.Normal("mu", shape=K).cumsum(),
    "reversed": lambda: pm.Normal("mu", shape=K)[::-1],
    "a potential": with_potential,
}


@pytest.mark.parametrize("name", NOT_ATOMS)
def test_parameters_that_slots_do_not_hold_independently(name):
    roles = roles_of(lambda z, mu: normal(mu[z]), NOT_ATOMS[name])
    assert roles.owners is not None
    assert not roles.atoms


def test_vectors_are_found_on_either_axis_and_large_variables_go_to_nuts():
    with pm.Model() as model:
        z = bnp.CRP("z", 1.0, n=N, max_clusters=K)
        shares = pm.Dirichlet("shares", np.ones(4), shape=(K, 4))
        beta = pm.Normal("beta", shape=(K, K))
        pm.Categorical("kind", shares[z], observed=ROWS % 4)
        normal(beta[:, z].sum(0) + pm.Normal("large", shape=9).sum() + pm.Normal("small"))
        pm.Normal("unrelated")
    atoms = Roles(model, z, model.free_RVs).layout.atoms
    assert {part.name: part.axes for part in atoms} == {"beta": (1,), "shares_simplex__": (0,)}
    assert {rv.name for rv in claimed(model)} == {"shares", "beta", "small"}
    assert not claimed(model, [model.rvs_to_values[z]])


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (lambda: bnp.CRP("z", 1.0, n=N), "go up to 5.* set max_clusters"),
        (lambda: bnp.SparseCRPProduct("z", 1.0, 0.3, n=N, M=1)[:, 0], "set max_values"),
        (lambda: bnp.CRP("z", 1.0, shape=(2, N), max_clusters=K)[0], "is a batch"),
    ],
)
def test_bad_models(labels, message):
    with pm.Model():
        normal(pm.Normal("mu", shape=K)[labels()])
        with pytest.raises(ValueError, match=message):
            pm.sample(quiet=True)


@pytest.fixture(scope="module")
def lines():
    """Three lines in 60 groups of two points, with data that can be replaced."""
    rng = np.random.default_rng(0)
    truth, x = np.arange(60) % 3, rng.uniform(-1, 1, 120)
    y = 1e4 * (3 * np.tile(truth, 2) + (np.tile(truth, 2) - 1) * x + rng.normal(0, 0.2, 120))
    with pm.Model() as model:
        z = bnp.CRP("z", 0.3, n=60, max_clusters=9)[pm.Data("group", np.arange(120) % 60)]
        beta = pm.Normal("beta", 0, 1e5, shape=(9, 2))
        mean, observed = beta[z, 0] + beta[z, 1] * x, pm.Data("values", y)
        pm.Normal("y", mean, pm.HalfNormal("sigma", 1e4), observed=observed)
    return model, bnp.Gibbs(model=model), truth


def run(step, point, draws=30, tune=0):
    step.setup_chain(np.random.default_rng(5), tune, draws)
    for _ in range(tune + draws):
        point, _ = step.step(point)
    return point


@pytest.mark.thorough
def test_a_cold_start_finds_the_lines_and_atoms_are_not_diagnosed(lines):
    model, step, truth = lines
    idata = quick(model, 150, tune=200, chains=1, step=step)
    assert adjusted_rand_score(truth, bnp.partition(idata)) == 1
    assert bnp.similarity(idata)[0, 3] > 0.9
    assert [name for name in bnp.summary(idata).index if name[:4] in ("beta", "sigm")] == ["sigma"]


@pytest.mark.thorough
def test_a_step_can_be_pickled_and_reused(lines):
    model, step, _ = lines
    start = model.initial_point()
    first, copy = run(step, start), cloudpickle.loads(cloudpickle.dumps(step))
    np.testing.assert_equal(run(step, start), first)
    np.testing.assert_equal(run(copy, start), first)
    np.testing.assert_equal(start, model.initial_point())


@pytest.mark.thorough
def test_a_new_chain_uses_new_data(lines, monkeypatch):
    model, step, _ = lines
    start, old = (
        model.initial_point(),
        {name: model[name].get_value() for name in model.named_vars if name in ("group", "values")},
    )
    monkeypatch.setattr(pytensor, "function", None)
    group = np.arange(120) // 2
    values = np.where(group < 20, -5e4, 5e4) + np.random.default_rng(0).normal(0, 1e3, 120)
    pm.set_data({"group": group, "values": values}, model=model)
    z = run(step, start, tune=200)["z"]
    pm.set_data(old, model=model)
    assert adjusted_rand_score(np.arange(60) < 20, z) > 0.9


@pytest.mark.parametrize(
    ("change", "message"),
    [({"z": np.full(60, 9, "int8")}, "impossible labels"), ({"sigma_log__": -1e3}, "not finite")],
)
@pytest.mark.thorough
def test_bad_starts(lines, change, message):
    model, step, _ = lines
    with pytest.raises(ValueError, match=message):
        run(step, model.initial_point() | change)


def test_two_valued_factors_are_not_taken_for_an_ibps_features_after_a_plain_sample(tmp_path):
    truth = np.array([[1, 0], [1, 1], [0, 0], [0, 1]] * 5)
    with pm.Model() as model:
        z = bnp.SparseCRPProduct("z", 1.0, 0.1, n=20, max_features=2, max_values=5)
        effects = pm.Normal("effects", shape=(2, 5))
        pm.Normal("y", effects[np.arange(2), z].sum(1), observed=truth @ [1.0, 2.0])
    options = {"quiet": True, "compute_convergence_checks": False, "random_seed": 1}
    idata = pm.sample(4, tune=0, chains=1, model=model, **options)
    idata.posterior["z"].values[:] = truth ^ truth[0]  # As numbered by first appearance.
    idata.to_netcdf(tmp_path / "plain.nc")
    assert bnp.check_recovery(xr.load_datatree(tmp_path / "plain.nc"), truth)


def test_features_are_found_and_a_full_cap_warns():
    rng = np.random.default_rng(0)
    truth = rng.integers(2, size=(60, 2))
    y = truth @ np.kron(np.eye(2), np.ones(4)) + rng.normal(0, 0.2, (60, 8))
    with pm.Model() as model:
        z = bnp.IBP("z", 1.0, n=60, max_features=2)
        pm.Normal("y", z @ pm.HalfNormal("w", 1, shape=(2, 8)), 0.2, observed=y)
    with pytest.warns(bnp.CapWarning, match="max_features=2"):
        idata = quick(model, 100, tune=300, chains=1)
    assert sorted(bnp.features(idata).values.T.tolist()) == sorted(truth.T.tolist())


@pytest.mark.parametrize(
    ("mean", "picked"),
    [
        (lambda z, flags: flags[z], True),
        (lambda z, flags: pt.eq(z[:, None], ROWS) @ flags, True),
        (lambda z, flags: flags * pm.Normal("mu", shape=N)[z], False),
    ],
    ids=["by index", "one-hot", "by row"],
)
def test_discrete_variables_of_slots_are_told_from_those_of_rows(mean, picked):
    with pm.Model() as model:
        z = bnp.CRP("z", 1.0, n=N)
        normal(mean(z, pm.Bernoulli("flags", 0.5, shape=N)))
    assert Roles(model, z, model.free_RVs).picks_discrete() == picked
