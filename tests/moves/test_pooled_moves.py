"""Each move of the default base measure for real columns, alone, against quadrature."""

import functools
import itertools

import numpy as np
import pytest
from cases import likelihood_of
from reference import mixtures as ref
from reference import pooled
from reference.compare import assert_frequencies, assert_mean, normalise
from reference.partitions import canonical, in_slots, seating_probability
from scipy import special, stats

import bnp_models as bnp
from bnp_models.families.learned import learned_entries
from bnp_models.families.pooled.collapsed_rows import reseat_rows
from bnp_models.families.pooled.updates import draw_gamma_above
from bnp_models.models.mixture.sweep import settle
from bnp_models.moves.hyperpriors import WishartPrior
from bnp_models.moves.partitions import state
from bnp_models.moves.partitions.base_measure import update_base
from bnp_models.moves.partitions.groups import count_groups, new_groups
from bnp_models.moves.partitions.rows import reassign_rows
from bnp_models.moves.partitions.split_merge import split_merge
from bnp_models.moves.partitions.urn import Urn
from bnp_models.moves.tally import new_tally
from bnp_models.priors.crp import CRPRV

C, D, INF = 0.8, 0.25, np.inf
X = np.array([[-1, 0.2, 0.1], [-0.6, 0.5, 0.35], [0.7, 1.1, 0.9], [1.9, 3.2, 0.6]])
GAPS = np.where([[0, 1, 0], [0, 0, 0], [1, 0, 1], [0, 0, 0]], np.nan, X)
RATINGS = np.array([[0.0], [2], [1], [2]])
TYPES = {"x0": "real", "x1": "positive", "x2": "proportion", "x3": "ordinal"}
LIMITS = [(-INF, INF), (0, INF), (0, 1)]
COVARIANCE = np.array([[0.4, 0.1, 0.0], [0.1, 0.5, 0.03], [0.0, 0.03, 0.05]])
HYPERS = {"mean": [0, 1, 0.5], "kappa": 0.5, "pooling": 2.0, "df": 2.5, "covariance": COVARIANCE}
BENDS, ORDINAL = [2.0, 1.5, 3.0], {"concentration": 2, "tilt": 1.5, "shares": [1, 3, 2]}
TABLES = {"whole": X, "gaps": GAPS, "mixed": np.hstack([X, RATINGS])}


def start(x, z, slots=4, **changes):
    base = [bnp.PooledStudentT(**HYPERS | {"bend": BENDS} | changes, intervals=False)]
    base += [bnp.OrderedDirichlet(**ORDINAL)] * (x.shape[1] == 4)
    likelihood, priors = likelihood_of(x, base, dict(list(TYPES.items())[: x.shape[1]]))
    clusters = state.new_clusters(len(x), slots, likelihood.n_stats, likelihood.n_atom)
    clusters.z[:], rng = z, np.random.default_rng(7)
    settle(rng, likelihood.blocks, clusters)
    state.sum_rows(likelihood.blocks, clusters)
    return rng, likelihood, clusters, priors


@functools.cache
def exact_joint(name):
    x = TABLES[name].copy()
    x[:, :3] = pooled.transformed(x[:, :3], BENDS, LIMITS)[0]
    real = (pooled.student_with_missing if name == "gaps" else pooled.student)(**HYPERS)
    rating = pooled.ordinal(**ORDINAL) if name == "mixed" else lambda _: 1
    return ref.joint(x, lambda rows: real(rows[:, :3]) * rating(rows[:, -1]), C, D)


def redraw_the_rest(rng, blocks, clusters):
    state.draw_atoms(rng, blocks, clusters)
    state.fill_missing(rng, blocks, clusters)
    state.sum_rows(blocks, clusters)


def rows(rng, blocks, clusters, urn):
    reassign_rows(rng, blocks, clusters, urn)
    state.fill_missing(rng, blocks, clusters)
    state.sum_rows(blocks, clusters)
    state.draw_atoms(rng, blocks, clusters)


def jumps(rng, blocks, clusters, urn):
    split_merge(rng, blocks, clusters, urn, 6, new_tally()[0])
    redraw_the_rest(rng, blocks, clusters)


def collapsed(rng, blocks, clusters, urn):
    reseat_rows(rng, blocks, clusters, urn, 0)
    redraw_the_rest(rng, blocks, clusters)


def compare(move, name, c=C, d=D):
    rng, likelihood, clusters, _ = start(TABLES[name], [0, 0, 1, 1])
    visited, urn = [], CRPRV.urn(4, 4, c, d)
    for _ in range(24_000):
        move(rng, likelihood.blocks, clusters, urn)
        visited.append(canonical(clusters.z))
    reached = {z: p for z, p in exact_joint(name).items() if move is not collapsed or max(z) == 1}
    assert_frequencies(visited, normalise(reached))


@pytest.mark.parametrize("move", [rows, jumps, collapsed])
@pytest.mark.parametrize("name", TABLES)
def test_move_matches_enumeration(move, name):
    compare(move, name)


@pytest.mark.parametrize("move", [rows, jumps, collapsed])
def test_a_wrong_weight_is_caught(move):
    with pytest.raises(AssertionError, match="!="):
        compare(move, "whole", d=0.6)


def test_the_collapsed_move_with_groups():
    rng, likelihood, clusters, _ = start(TABLES["whole"], [0, 0, 1, 1])
    visited, groups = [], new_groups(np.array([0, 1, 1, 1]), 2, np.array([0.4, 0.4, 0, 0, 0]))
    count_groups(groups, clusters.z)
    for _ in range(24_000):
        collapsed(rng, likelihood.blocks, clusters, Urn(0.0, np.ones(5), 1, groups))
        visited.append(canonical(clusters.z))
    # Given equal shares, the second group's rows follow a Polya urn, and the first row is free.
    exact = {
        z: p / seating_probability(z, C, D) * np.prod(special.poch(0.4, np.bincount(z[1:])))
        for z, p in exact_joint("whole").items()
        if max(z) == 1
    }
    assert_frequencies(visited, normalise(exact))


@pytest.mark.parametrize("move", [rows, collapsed])
def test_with_an_outcome(move):
    rng, likelihood, clusters, _ = start(TABLES["whole"], [0, 0, 1, 1])
    outcome, visited = np.random.default_rng(3).normal(size=(4, 4)), []
    for _ in range(24_000):
        move(rng, likelihood.blocks, clusters, CRPRV.urn(4, 4, C, D)._replace(outcome=outcome))
        visited.append(tuple(clusters.z.tolist()))
    exact = in_slots(exact_joint("whole"), outcome)
    reached = {z: p for z, p in exact.items() if move is not collapsed or set(z) == {0, 1}}
    assert_frequencies(visited, normalise(reached))


def hyper_draws(x, priors=None, keep=slice(None), draws=12_000, **changes):
    """Run the base measure's updates with the labels held, and return its draws."""
    rng, likelihood, clusters, default = start(x, [0, 0, 1, 1], **changes)
    learned, found = learned_entries(likelihood, priors or default), []
    learned = learned._replace(updates=learned.updates[keep])
    learned.updates["chance"] = 1
    for _ in range(draws):
        update_base(rng, likelihood.blocks, clusters, learned)
        found.append([likelihood.get(name, 2) for name in default])
        if "df" not in changes:  # Its own move draws the weights.
            redraw_the_rest(rng, likelihood.blocks, clusters)
    return np.array(found)[:, 0]


def evidence(x, bends=BENDS, marginal=pooled.student, **changes):
    y, jacobian = pooled.transformed(x, bends, LIMITS[: x.shape[1]])
    marginal = marginal(**HYPERS | changes)
    return marginal(y[:2]) * marginal(y[2:]) * jacobian


def mean_log(grid, evidence_at):
    return ref.integrate(grid, lambda value: {(): evidence_at(value)})[1]


def test_pooling_matches_quadrature():
    exact = mean_log(ref.log_normal_grid(3, 1.5), lambda v: evidence(X, pooling=v))
    assert_mean(np.log(hyper_draws(X, pooling=None)), exact, 0.02)


def test_kappa_matches_quadrature():
    grid = [(0.05 * u**2, 1) for u in np.arange(0.005, 1, 0.01)]
    exact = mean_log(grid, lambda v: evidence(X, kappa=v))
    assert_mean(np.log(hyper_draws(X, kappa=None)), exact, 0.01)


def test_degrees_of_freedom_match_quadrature():
    tight = {"covariance": COVARIANCE / 30, "pooling": 50}  # So that the data ask for heavy tails.
    exact = mean_log(ref.log_normal_grid(10, 1), lambda v: evidence(X, df=v, **tight))
    assert exact < np.log(5)
    assert_mean(np.log(hyper_draws(X, df=None, **tight)), exact, 0.02)


@pytest.mark.thorough
def test_degrees_of_freedom_match_with_missing_cells():
    marginal = functools.partial(pooled.student_with_missing, draws=30_000)
    given = {"covariance": COVARIANCE / 5, "pooling": 20}
    grid = ref.log_normal_grid(10, 1, 21)
    exact = mean_log(grid, lambda v: evidence(GAPS, BENDS, marginal, df=v, **given))
    assert_mean(np.log(hyper_draws(GAPS, df=None, **given)), exact, 0.02)


PAIR = {"mean": [0, 1], "covariance": COVARIANCE[:2, :2] / 3}


def test_bends_match_quadrature():
    grids, x = (ref.log_normal_grid(1, 1, 21), ref.log_normal_grid(1, 2, 21)[2:]), X[:, :2]
    points = np.array(list(itertools.product(*grids)))
    weights = points[..., 1].prod(1) * [evidence(x, b, **PAIR) for b in points[..., 0]]
    exact = weights @ np.log(points[..., 0]) / weights.sum()
    assert_mean(np.log(hyper_draws(x, keep=slice(2), bend=None, **PAIR)), exact, 0.03)


def test_bends_that_move_together_match_quadrature():
    def along(value):
        return evidence(X[:, :2], value, **PAIR)

    exact = mean_log(ref.log_normal_grid(1, (1 + 1 / 4) ** -0.5), along)  # Both priors.
    found = hyper_draws(X[:, :2], keep=slice(2, 3), bend=None, **PAIR)
    assert_mean(np.log(found), exact, 0.02)


@pytest.mark.parametrize("floor", [[1e-9, 1e-9], [0.3, 0.15]])
def test_the_shared_covariance_matches_importance_sampling(floor):
    prior, given = WishartPrior(np.array([0.4, 0.3]), np.array(floor)), {"mean": [0, 1], "df": INF}
    w = pooled.floored_wishart(*prior, 400_000)
    weights = evidence(X[:, :2], BENDS[:2], covariance=w, **given)
    found = hyper_draws(
        X[:, :2], {"real_covariance": prior}, covariance=None, bend=BENDS[:2], **given
    )
    assert_mean(found, np.average(w, 0, weights), 0.006)


@pytest.mark.parametrize(("shape", "floor"), [(1.0, 0.5), (1.0, 4.0), (30.0, 33.0), (30.0, 60.0)])
def test_a_floored_gamma_has_its_law(shape, floor):
    rng, law = np.random.default_rng(0), stats.gamma(shape)
    drawn = [draw_gamma_above(rng, shape, floor) for _ in range(5000)]
    assert stats.kstest(law.sf(drawn) / law.sf(floor), "uniform").pvalue > 1e-4
