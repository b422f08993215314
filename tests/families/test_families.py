"""The compiled densities against SciPy, against each other, and against the PyMC graph."""

import numpy as np
import pymc as pm
import pytest
from cases import CASES, X4, likelihood_of
from reference import pooled
from reference.compare import assert_mean
from scipy import integrate, stats

import bnp_models as bnp
from bnp_models._jit import vector_math
from bnp_models._jit.lanes import WIDTH
from bnp_models.families import student, wishart
from bnp_models.moves import blocks as table

EXACT = [name for name in CASES if name != "full, missing cells"]


def tallied(likelihood, rows):
    totals = np.zeros((1, likelihood.n_stats))
    z = np.zeros(likelihood.blocks.x.shape[1], np.int64)
    table.add_rows(likelihood.blocks, np.array(rows, np.int64), z, totals)
    return totals[0]


def carrier(blocks, rows):
    return sum(table.block_log_carrier(blocks, b, np.array(rows)) for b in blocks.layout)


def predictive(likelihood, given, rows):
    out, blocks = np.empty(len(rows)), likelihood.blocks
    table.log_predictive(blocks, tallied(likelihood, given), blocks.x[:, rows].copy(), out)
    return out


@pytest.mark.parametrize("name", EXACT)
def test_marginal_and_predictive_match_scipy(name):
    case = CASES[name]
    likelihood, _ = likelihood_of(case.x, case.base)
    rows = [0, 1, 2, 3]
    exact = np.log(case.reference()(case.x)) - carrier(likelihood.blocks, rows)
    assert table.log_marginal(likelihood.blocks, tallied(likelihood, rows)) == pytest.approx(exact)
    assert sum(predictive(likelihood, rows[:i], [i])[0] for i in rows) == pytest.approx(exact)


def test_large_counts_match_scipy():
    x = np.array([[63.0], [64], [200], [63]])
    case = CASES["negative binomial"]
    likelihood, _ = likelihood_of(x, case.base)
    ours = predictive(likelihood, [], [0, 1, 2, 3])
    ours += [carrier(likelihood.blocks, [i]) for i in range(4)]
    np.testing.assert_allclose(ours, np.log([case.reference()(row[None]) for row in x]), 1e-5)


@pytest.mark.parametrize("size", [1, 2, 5])
def test_one_row_has_a_multivariate_t_density(size):
    rng = np.random.default_rng(size)
    x, root = rng.normal(size=(3, size)), rng.normal(size=(size, size))
    x[2, 1:2] = np.nan
    scale = root @ root.T + np.eye(size)
    likelihood, _ = likelihood_of(x, bnp.NormalInverseWishart(0.3, 0.5, size + 1.5, scale))
    for i, row in enumerate(x):
        seen = ~np.isnan(row)
        law = stats.multivariate_t(np.full(seen.sum(), 0.3), scale[seen][:, seen] * 3 / 2.5, df=2.5)
        assert predictive(likelihood, [], [i])[0] == pytest.approx(law.logpdf(row[seen]))


def test_the_predictive_integrates_to_one():
    grid = np.sinh(np.linspace(-9, 9, 4001))
    likelihood, _ = likelihood_of(grid, CASES["diagonal"].base)
    density = np.exp(predictive(likelihood, [2000, 2100], list(range(len(grid)))))
    assert integrate.simpson(density, x=grid) == pytest.approx(1, abs=1e-6)


@pytest.mark.parametrize("name", CASES)
def test_atoms_average_to_the_predictive(name):
    likelihood, _ = likelihood_of(CASES[name].x, CASES[name].base)
    rng, totals, rows = np.random.default_rng(0), tallied(likelihood, [1, 3]), np.array([0, 2])
    atom, draws = np.empty(likelihood.n_atom), np.empty((30_000, 2))
    for out in draws:
        table.draw_atom(rng, likelihood.blocks, totals, atom)
        table.log_likelihood(likelihood.blocks, atom, likelihood.blocks.x[:, rows].copy(), out)
    assert_mean(np.exp(draws - predictive(likelihood, [1, 3], rows)), 1.0, 0.1)


def compare_evidence(name, n_draws, precision, mode="FAST_COMPILE", **wrong):
    """Forward draws of the atoms, weighted by the model's likelihood, give the evidence.

    That is checked for each row and for two pairs, since the weights of more rows are too uneven.
    Many copies of the table, each with clusters of its own, give many weights from one draw.
    """
    case, copies = CASES[name], 500
    x, z = np.tile(case.x, (copies, 1)), np.arange(4 * copies, dtype="int16") // 2
    model = bnp.dp_mixture(x, concentration=1, base=case.base, max_clusters=2 * copies, missing=[])
    log_p = pm.logp(pm.do(model, {"z": z})["y"], x, warn_rvs=False)
    rows = np.exp(pm.draw(log_p, n_draws, random_seed=1, mode=mode)).reshape(-1, 4)
    weights = np.column_stack([rows, rows[:, ::2] * rows[:, 1::2]])
    # That one reference is an average too, whose own error must be much the smaller.
    marginal = case.reference(**wrong, **{"draws": 400_000} if name not in EXACT else {})
    exact = [marginal(case.x[part]) for part in ([0], [1], [2], [3], [0, 1], [2, 3])]
    assert_mean(weights / exact, 1.0, precision)


@pytest.mark.parametrize("name", EXACT)
def test_the_models_logp_integrates_to_the_marginal(name):
    # Uncompiled, a draw of covariance matrices is twenty times as slow.
    compare_evidence(name, *((120, 0.017) if CASES[name].base.joint else (480, 0.008)))


@pytest.mark.long
@pytest.mark.parametrize("name", CASES)
def test_so_does_the_compiled_logp(name):
    compare_evidence(name, 1200, 0.005 if name in EXACT else 0.013, "NUMBA")


def test_a_slightly_wrong_base_measure_is_caught():
    with pytest.raises(AssertionError, match="!="):
        compare_evidence("diagonal", 480, 0.008, kappa=1.1 * CASES["diagonal"].base.kappa)


def test_a_row_with_missing_cells_has_the_normal_density_of_the_others():
    case, z = CASES["full, missing cells"], np.array([2, 2, 0, 1], "int8")
    model = bnp.dp_mixture(case.x, concentration=1, base=case.base)
    means = np.random.default_rng(0).normal(size=(4, 3))
    covariances = stats.invwishart(5, np.eye(3)).rvs(4, random_state=0)
    fixed = pm.do(model, {"z": z, "cluster_mean": means, "cluster_covariance": covariances})
    ours = pm.logp(fixed["y"], case.x).eval(mode="FAST_COMPILE")
    for row, k, log_p in zip(case.x, z, ours, strict=True):
        seen = ~np.isnan(row)
        law = stats.multivariate_normal(means[k, seen], covariances[k][np.ix_(seen, seen)])
        assert log_p == pytest.approx(law.logpdf(row[seen]))


def atom_density(name, point):
    k, case = 1, CASES[name].base
    if name == "full":
        covariance = point["cluster_covariance"][k]
        centre = stats.multivariate_normal([0, 0], covariance / 0.5)
        return stats.invwishart(4, np.eye(2)).logpdf(covariance) + centre.logpdf(
            point["cluster_mean"][k]
        )
    if name == "diagonal":
        variance = point["cluster_variance"][k]
        centre = stats.norm.logpdf(point["cluster_mean"][k], 0.2, np.sqrt(variance / 0.5))
        return (stats.invgamma.logpdf(variance, 2, scale=0.4) + centre).sum()
    if name == "categorical":
        columns = point["cluster_frequencies"][k].reshape(2, 3)
        return sum(stats.dirichlet.logpdf(p, [0.3] * 3) for p in columns)
    if name == "ordinal":
        chances, weights = pooled.leaning(4, 1.3, [1, 3, 2])
        columns = point["cluster_shares"][k].reshape(2, 3)
        return np.log(
            [chances @ [stats.dirichlet.pdf(p, w) for w in weights] for p in columns]
        ).sum()
    law = {
        "known variance": lambda: stats.norm(case.mean, case.sd),
        "binary": lambda: stats.beta(case.a, case.b),
        "poisson": lambda: stats.gamma(case.shape, scale=1 / case.rate),
        "negative binomial": lambda: stats.betaprime(2, 1 + 2.5 * 0.4, scale=2.5),
    }[name]()
    return law.logpdf(point[next(iter(case.atoms))][k]).sum()


@pytest.mark.parametrize("name", EXACT)
def test_the_atoms_logp_is_the_base_measure(name):
    model = bnp.dp_mixture(CASES[name].x, concentration=1, base=CASES[name].base)
    atoms = [model[atom] for atom in CASES[name].base.atoms]
    z = np.ones(4, "int8")
    fixed = pm.do(model, {"z": z})
    drawn = pm.draw([fixed[atom.name] for atom in atoms], random_seed=2, mode="FAST_COMPILE")
    point = dict(zip(CASES[name].base.atoms, drawn, strict=True)) | {"z": z}
    ours = model.compile_logp(atoms, mode="FAST_COMPILE")(point)
    assert ours == pytest.approx(atom_density(name, point))


@pytest.mark.parametrize("name", ["full", "diagonal", "known variance"])
def test_a_distant_origin_costs_no_accuracy(name):
    base = CASES[name].base
    shifted = type(base)(**vars(base) | {"mean": base.mean + 1e9})
    near, far = likelihood_of(X4, base)[0], likelihood_of(X4 + 1e9, shifted)[0]
    values = [table.log_marginal(each.blocks, tallied(each, range(4))) for each in (near, far)]
    assert values[0] == pytest.approx(values[1], abs=1e-5)


def test_exp_and_log_are_accurate_to_rounding():
    x = np.random.default_rng(0).uniform(-599, 599, 5000) * np.logspace(-12, 0, 5000)
    np.testing.assert_allclose([vector_math.exp(v) for v in x], np.exp(x), rtol=5e-16)
    np.testing.assert_allclose([vector_math.log(v) for v in np.exp(x)], np.log(np.exp(x)), 1e-15)
    assert vector_math.exp(-np.inf) == 0


@pytest.mark.parametrize("size", [1, 3, 40])
def test_distances_are_right_for_any_number_of_rows(size):
    rng = np.random.default_rng(size)
    centre, root = rng.normal(size=size), rng.normal(size=(size, size))
    scale, x = root @ root.T + np.eye(size), rng.normal(size=(size, 3 * WIDTH))
    x[0, WIDTH] = np.nan
    gaps, seen = x - centre[:, None], slice(1, None)
    exact = np.sum(gaps * np.linalg.solve(scale, gaps), axis=0)
    exact[WIDTH] = gaps[seen, WIDTH] @ np.linalg.solve(scale[seen, seen], gaps[seen, WIDTH])
    for n in (0, 1, WIDTH - 1, WIDTH, WIDTH + 1, 3 * WIDTH):
        found = student.measure(centre, np.linalg.cholesky(scale), x[:, :n].copy(), n)
        np.testing.assert_allclose(found[0, :n], exact[:n], 1e-10)
        np.testing.assert_array_equal(found[1, :n], np.isfinite(x[:, :n]).sum(0))


@pytest.mark.parametrize("weighted", [False, True])
def test_rows_of_several_batches_are_summed_in_their_own_clusters(weighted):
    rng, n = np.random.default_rng(1), 3 * wishart.BATCH
    x, origin, z = rng.normal(size=(3, n)), rng.normal(size=3), rng.choice([0, 2, 3], n)
    weights, rows = rng.gamma(2, size=n) if weighted else np.ones(n), rng.permutation(n)[:-9]
    found = np.ones((5, 10 + 2 * weighted))
    wishart.add_sorted(origin, np.vstack([x, weights]) if weighted else x, rows, z, found)
    for k, line in enumerate(found - 1):
        own = rows[z[rows] == k]
        gaps, w = x[:, own] - origin[:, None], weights[own]
        products = ((gaps * w) @ gaps.T)[np.tril_indices(3)]
        exact = [w.sum(), *gaps @ w, *products, *[len(own), np.log(w).sum()] * weighted]
        np.testing.assert_allclose(line, exact, 1e-11)
