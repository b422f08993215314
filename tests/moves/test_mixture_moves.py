"""Each of the mixture's moves, alone, against enumeration."""

import numpy as np
import pytest
from cases import CASES, NEAL, WITH_LEARNED, X4, exact_joint, learned_case, likelihood_of
from reference import finite
from reference import mixtures as ref
from reference.compare import assert_frequencies, assert_mean, normalise
from reference.partitions import blocks as blocks_of
from reference.partitions import canonical, seating_probability

import bnp_models as bnp
from bnp_models.families.learned import learned_entries
from bnp_models.models.mixture.search import disperse
from bnp_models.models.mixture.sweep import settle
from bnp_models.moves.hyperpriors import GammaPrior, encode
from bnp_models.moves.partitions import rows, state
from bnp_models.moves.partitions.base_measure import update_base
from bnp_models.moves.partitions.split_merge import split_merge
from bnp_models.moves.tally import new_tally
from bnp_models.priors.crp import CRPRV
from bnp_models.priors.mfm import MFMRV

C, D = 0.8, 0.25
(COUNTS,) = new_tally()


def start(x, base, slots=None, z=0):
    likelihood, priors = likelihood_of(x, base)
    clusters = state.new_clusters(len(x), slots or len(x), likelihood.n_stats, likelihood.n_atom)
    clusters.z[:] = z
    rng = np.random.default_rng(7)
    settle(rng, likelihood.blocks, clusters)
    return rng, likelihood, clusters, priors


def row_move(rng, blocks, clusters, urn):
    rows.reassign_rows(rng, blocks, clusters, urn)
    state.fill_missing(rng, blocks, clusters)
    state.sum_rows(blocks, clusters)
    state.draw_atoms(rng, blocks, clusters)


def split_merge_move(rng, blocks, clusters, urn):
    split_merge(rng, blocks, clusters, urn, 6, COUNTS)
    if blocks.incomplete.any():
        state.draw_atoms(rng, blocks, clusters)
        state.fill_missing(rng, blocks, clusters)
        state.sum_rows(blocks, clusters)


def visit(move, x, base, c=C, d=D, slots=None, draws=24_000, urn=None):
    rng, likelihood, clusters, _ = start(x, base, slots)
    visited, urn = [], urn or CRPRV.urn(len(x), len(clusters.sizes), float(c), float(d))
    for _ in range(draws):
        move(rng, likelihood.blocks, clusters, urn)
        visited.append(canonical(clusters.z))
    return visited


MOVES = pytest.mark.parametrize("move", [row_move, split_merge_move])


@MOVES
@pytest.mark.parametrize("name", CASES)
def test_move_matches_enumeration(move, name):
    visited = visit(move, CASES[name].x, CASES[name].base)
    assert_frequencies(visited, normalise(exact_joint(name, C, D)))


@MOVES
def test_a_cap_conditions_the_posterior(move):
    visited = visit(move, X4, CASES["full"].base, slots=2)
    assert_frequencies(visited, normalise(exact_joint("full", C, D, 2)))


@MOVES
@pytest.mark.parametrize(("c", "d"), [(-0.3, 0.6), (1e-3, 0.99), (30.0, 0.0)])
def test_unusual_priors(move, c, d):
    visited = visit(move, X4, CASES["full"].base, c, d)
    assert_frequencies(visited, normalise(exact_joint("full", c, d)))


@MOVES
@pytest.mark.parametrize(("p", "g"), [([0.2, 0.1, 0.3, 0.0, 0.4], 0.6), ([0.0, 0.3, 0.7], 2.0)])
def test_the_same_moves_serve_a_mixture_of_finite_mixtures(move, p, g):
    with np.errstate(divide="ignore"):
        urn = MFMRV.urn(4, 4, np.log(p), g)
    exact = finite.partitions(finite.joint(X4, CASES["full"].reference(), p, g))
    assert_frequencies(visit(move, X4, CASES["full"].base, urn=urn), exact)


@MOVES
def test_a_wrong_weight_of_a_new_component_is_caught(move):
    p, g = [0.2, 0.1, 0.3, 0.1, 0.3], 0.6
    urn = MFMRV.urn(4, 4, np.log(p), g)
    wrong = urn._replace(opening=urn.opening / g)  # The ratio of the V's alone.
    exact = finite.partitions(finite.joint(X4, CASES["full"].reference(), p, g))
    with pytest.raises(AssertionError, match="!="):
        assert_frequencies(visit(move, X4, CASES["full"].base, urn=wrong), exact)


@MOVES
def test_a_wrong_weight_is_caught(move):
    visited = visit(move, X4, CASES["full"].base, c=C + D)  # New tables get c + (K + 1) d.
    with pytest.raises(AssertionError, match="!="):
        assert_frequencies(visited, normalise(exact_joint("full", C, D)))


def test_split_merge_is_exact_when_it_allocates_in_batches():
    # Batches of more than one row begin at the seventh row of a cluster.
    exact = normalise(ref.joint(NEAL[:, None], ref.by_column(ref.known_variance(0, 1, 1)), 0.3, 0))
    visited = visit(
        split_merge_move, NEAL, bnp.NormalKnownVariance(0, 1, 1), 0.3, 0.0, draws=60_000
    )
    assert_frequencies(visited, exact)


def test_rows_are_exact_across_chunks():
    # Rows with no cells leave the prior, under which the number of clusters has a known mean.
    x = np.full((rows.CHUNK + 44, 1), np.nan)
    x[0] = 0.0
    visited = visit(row_move, x, bnp.NormalKnownVariance(0, 1, 1), 4.0, 0.0, draws=12_000)
    assert_mean([max(z) + 1 for z in visited[600:]], np.sum(4 / (4 + np.arange(len(x)))), 0.25)


@pytest.mark.parametrize("d", [0.0, 0.4])
def test_concentration_update_matches_quadrature(d):
    z = (0, 0, 1, 2)
    rng, prior, draws = np.random.default_rng(7), encode(GammaPrior(2.0, 1.5)), []
    values, opening = np.array([1.0, d]), np.empty(5)
    for _ in range(20_000):
        CRPRV.own_update(rng, values, prior, 4, 3, opening)
        draws.append(values[0])
    np.testing.assert_allclose(opening, values[0] + d * np.arange(5))
    _, exact = ref.integrate(ref.gamma_grid(2, 1.5), lambda c: {z: seating_probability(z, c, d)})
    assert_mean(np.log(draws), exact, 0.01)


def base_draws(x, base, z):
    rng, likelihood, clusters, priors = start(x, base, slots=6, z=z)
    entries, draws = learned_entries(likelihood, priors), []
    for _ in range(12_000):
        update_base(rng, likelihood.blocks, clusters, entries)
        draws.append(np.log(likelihood.blocks.prior[entries.numbers["position"]]))
    return np.array(draws)


@pytest.mark.parametrize("name", WITH_LEARNED)
def test_base_update_matches_quadrature(name):
    case, (x, base), z = CASES[name], learned_case(name), (0, 0, 1, 1)
    field, median, sigma = case.learned

    def evidence(value):
        marginal = case.reference(**{field: value})
        return {z: np.prod([marginal(x[list(block)]) for block in blocks_of(z)])}

    _, exact = ref.integrate(ref.log_normal_grid(median, sigma), evidence)
    assert_mean(base_draws(x, base, z)[:, 0], exact, 0.02)


def test_full_covariance_scales_match_quadrature():
    first, second = (np.array(ref.log_normal_grid(0.2 * v, 1.5, 21)) for v in X4.var(0))
    weights = np.outer(first[:, 1], second[:, 1])
    for i, j in np.ndindex(weights.shape):
        marginal = ref.inverse_wishart(0, 0.5, 4, np.diag([first[i, 0], second[j, 0]]))
        weights[i, j] *= marginal(X4[:3]) * marginal(X4[3:])
    weights /= weights.sum()
    exact = weights.sum(1) @ np.log(first[:, 0]), weights.sum(0) @ np.log(second[:, 0])
    assert_mean(base_draws(X4, bnp.NormalInverseWishart(0, 0.5, 4), (0, 0, 0, 1)), exact, 0.02)


def test_starts_are_dispersed():
    rng, likelihood, clusters, _ = start(bnp.datasets.faithful(), None, slots=50)
    counts = []
    for _ in range(40):
        disperse(rng, likelihood.blocks, clusters, 50)
        counts.append(len(set(clusters.z)))
    assert min(counts) == 1
    assert max(counts) > 10
