"""Each move of the network model, alone, against enumeration.

Each run starts from an exact draw of the labels, weights, bias and sociabilities, and applies one
move a few times. The result must still be exact, and must have moved.
"""

import collections
import functools
import math

import numpy as np
import pytest
from reference import mixtures
from reference import networks as ref
from reference.compare import assert_frequencies, assert_mean, normalise
from reference.features import state_of
from scipy import stats
from weights import process_of

from bnp_models.models.network.folding import fold, unfold
from bnp_models.models.network.nodes import sweep_nodes
from bnp_models.models.network.parameters import update_hypers, update_weights
from bnp_models.models.network.regression import log_density, read_coefficients, regression_on
from bnp_models.models.network.restaurant_moves import refit, restructure, tables
from bnp_models.models.network.sociabilities import rescale, trade_with_bias
from bnp_models.models.network.state import Network, as_signs, information_in, new_weights
from bnp_models.moves.features import restaurants
from bnp_models.moves.features.state import new_structure, save, store
from bnp_models.moves.hyperpriors import GammaPrior, RootInverseGammaPrior, encode
from bnp_models.moves.tally import new_tally

SLOTS, GAMMA, DISCOUNT, WEIGHT_SD, RUNS = 3, 0.8, 0.3, 1.6, 6000
SOCIABILITY_SD, FOLDING = 1.2, 1.5
STATE = ((0, 0, 1, 1), (0, 1, 0, 2))
# Directed, M, and the cap on tables. The tests of the whole step cross these the other way.
MODELS = {"undirected, M = 3": (False, 3.0, 12), "directed, infinite, capped": (True, math.inf, 7)}
TALLY = new_tally(3)


def repeated(move, times):
    return lambda rng, net: restructure(rng, net, TALLY, np.full(times, move))


def of_nodes(*updates):
    return lambda rng, net: sweep_nodes(rng, net, *updates, TALLY[0])


MOVES = {
    "reseat": of_nodes(True, False, False),
    "own restaurants": of_nodes(False, True, False),
    "sociability": of_nodes(False, False, True),
    "a node's three updates": of_nodes(True, True, True),  # They hand on its log odds.
    "tables": repeated(restaurants.SPLIT_OR_MERGE_TABLES, 3),
    "merge or factorise": repeated(restaurants.MERGE_OR_FACTORISE, 8),
    "refactor": repeated(restaurants.REFACTOR, 2),
    "weights": update_weights,
    "trade with the bias": trade_with_bias,
}


@functools.cache
def exact_draws(name):
    (directed, size, most), rng = MODELS[name], np.random.default_rng(1)
    law, links = ref.prior(4, GAMMA, DISCOUNT, size, SLOTS), ref.GRAPHS[directed]
    law = {state: p for state, p in law.items() if sum(max(z) + 1 for z in state) <= most}
    exact = normalise(ref.joint(links, directed, law, WEIGHT_SD, SOCIABILITY_SD))
    counts = collections.Counter(rng.choice(len(exact), RUNS, p=list(exact.values())))
    states = list(exact)
    draws = [
        (states[s], *each)
        for s, count in counts.items()
        for each in ref.draw_parameters(
            rng, links, directed, states[s], WEIGHT_SD, SOCIABILITY_SD, count
        )
    ]
    return exact, [draws[i] for i in rng.permutation(RUNS)]


def network(name, **changes):
    directed, size, most = MODELS[name]
    process = process_of(True, changes.pop("gamma", GAMMA), DISCOUNT, size, most)
    state = new_structure(4, SLOTS, 0), new_weights(4, SLOTS, most), np.zeros(1)
    signs = as_signs(ref.GRAPHS[directed], directed)
    priors = process, WEIGHT_SD, SOCIABILITY_SD, *ref.BIAS, FOLDING
    net = Network(signs, information_in(signs), *state, np.zeros((1 + directed, 4)), *priors)
    return net._replace(**changes)


def put(net, state, bias, weights, sociability, slots):
    net.structure.z[:] = net.structure.n_values[:] = 0
    net.bias[0], net.sociability[:] = bias, sociability
    for slot, z, w in zip(slots, state, weights, strict=False):
        net.structure.z[slot], net.structure.n_values[slot] = z, len(w)
        net.weights[slot, : len(w), : len(w)] = w


def at_one_state(name, rng, **changes):
    """Return a network that holds STATE in its last and first slots, and its parameters."""
    directed, net = MODELS[name][0], network(name, **changes)
    (drawn,) = ref.draw_parameters(rng, ref.GRAPHS[directed], directed, STATE, 2.0, 1.0, 1)
    put(net, STATE, *drawn, [2, 0])
    return net, drawn


def copy_of(net):
    return net.structure.z.copy(), net.bias[0], net.weights.copy(), net.sociability.copy()


def continuous_summaries(name, z, bias, weights, sociability):
    """Return functions of the parameters that relabelling cannot change."""
    directed, active = MODELS[name][0], z.any(2)
    run, slot = np.indices(active.shape)[..., None, None]
    added = weights[run, slot, z[..., None], z[..., None, :]] * active[..., None, None]
    nodes = sociability[:, 0, :, None] + sociability[:, -1, None, :]
    log_odds, signs = bias[:, None, None] + added.sum(1) + nodes, 2 * ref.GRAPHS[directed] - 1
    fit = np.nansum(signs * log_odds, axis=(1, 2)) / 8
    squares = (added**2).mean((1, 2, 3)), (sociability**2).mean((1, 2)), nodes.mean((1, 2)) ** 2 / 2
    together = (added.sum(1) * nodes).mean((1, 2)) / 2, bias * nodes.mean((1, 2))
    each = sociability.reshape(len(z), -1)
    return np.column_stack([bias, bias**2, fit, log_odds[:, 0, 3] / 2, *squares, *together, each])


def check_invariance(name, move, **changes):
    (exact, draws), update = exact_draws(name), MOVES[move]
    net, rng, starts, ends = network(name, **changes), np.random.default_rng(2), [], []
    for draw in draws:
        put(net, *draw, rng.permutation(SLOTS))
        starts.append(copy_of(net))
        update(rng, net)
        ends.append(copy_of(net))
    before, after = (
        continuous_summaries(name, *map(np.array, zip(*each, strict=True)))
        for each in (starts, ends)
    )
    assert np.mean(~np.isclose(before, after).all(1)) > 0.15  # Folding alone changes last digits.
    states = [state_of(z.T, True) for z, *_ in ends]
    assert_frequencies(states, exact)
    assert_mean(after - before, 0.0, 0.04)
    # Paired differences show a small bias that many states share.
    for count in (len, lambda state: sum(map(max, state))):
        assert_mean([count(a) - count(b[0]) for a, b in zip(states, draws, strict=True)], 0, 0.03)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("move", MOVES)
def test_each_move(move, name):
    check_invariance(name, move)


@pytest.mark.parametrize("name", MODELS)
def test_a_split_that_holds_the_sociabilities_still(name):
    check_invariance(name, "tables", folding=0.0)


@pytest.mark.parametrize(
    ("move", "wrong"),
    [
        ("merge or factorise", {"gamma": GAMMA * 4 / 3}),  # As large as a slip of R for R + 1.
        ("weights", {"weight_sd": WEIGHT_SD * 1.1}),
        ("sociability", {"sociability_sd": SOCIABILITY_SD * 1.1}),
        ("trade with the bias", {"sociability_sd": SOCIABILITY_SD * 1.3}),
    ],
)
def test_a_wrong_weight_is_caught(move, wrong):
    with pytest.raises(AssertionError, match="!="):
        check_invariance("undirected, M = 3", move, **wrong)


def test_one_odd_node_does_not_hide_two_attributes():
    """Four tables hold their combinations, and node 0, whose links are not additive, sits alone."""
    rng, z = np.random.default_rng(0), np.arange(120)[:, None] // [1, 2] % 2
    log_odds = -3 + (z[:, None] == z) @ [2.0, 3.0]
    log_odds[0] = 4 * (z[:, 0] == z[:, 1]) - 2
    links = np.triu(rng.logistic(size=log_odds.shape) < log_odds, 1)
    signs = as_signs(np.where(np.eye(120), np.nan, links | links.T), False)
    state = new_structure(120, 2, 0), new_weights(120, 2, 12), np.zeros(1), np.zeros((1, 120))
    priors = process_of(True, GAMMA, DISCOUNT, math.inf, 12), WEIGHT_SD, 0.0, 0.0, 5.0, 0.0
    net, right = Network(signs, information_in(signs), *state, *priors), 0
    net.structure.z[0, 1:], net.structure.n_values[0] = 1 + np.arange(119) % 4, 5
    two = save(net.structure, 0, 1)
    merged = tables(net, refit(net, two), 0)
    for _ in range(400):
        restaurants.factorise(rng, net.structure, merged, two, False, True)
        right += state_of(net.structure.z.T[1:], True) == state_of(z[1:], True)
        store(net.structure, two)
    assert right > 10


@pytest.mark.parametrize("name", MODELS)
def test_the_folded_density_is_the_true_one_times_the_jacobian(name):
    directed, (net, drawn) = MODELS[name][0], at_one_state(name, np.random.default_rng(4))
    exact = np.log(ref.likelihood(ref.GRAPHS[directed], directed, STATE, *drawn))
    exact += ref.log_prior(directed, *drawn, WEIGHT_SD, SOCIABILITY_SD)

    def flat():
        weights = ref.free_weights(directed, [net.weights[2, :2, :2], net.weights[0, :3, :3]])
        return np.concatenate([weights, net.sociability.ravel()])

    true, rng, inputs, outputs = flat(), np.random.default_rng(5), [], []
    fold(net)
    regression = regression_on(net, np.array([0, 2]))
    found = log_density(regression, read_coefficients(net, regression))
    unfold(net)
    np.testing.assert_allclose(flat(), true)
    for _ in true:  # Unfolding is linear, so as many points as dimensions give its matrix.
        net, _ = at_one_state(name, rng)
        inputs.append(flat())
        unfold(net)
        outputs.append(flat())
    exact += np.linalg.slogdet(outputs)[1] - np.linalg.slogdet(inputs)[1]
    left_out = (1 + len(true)) * np.log(2 * np.pi) / 2 + np.log(ref.BIAS[1])
    assert found - left_out - net.sociability.size * np.log(SOCIABILITY_SD) == pytest.approx(exact)


@pytest.mark.parametrize("name", MODELS)
def test_hyperparameter_updates(name):
    (directed, size, _), rng, draws = MODELS[name], np.random.default_rng(3), []
    net, (_, weights, sociability) = at_one_state(name, rng)
    laws = GammaPrior(2, 1.5), RootInverseGammaPrior(3, 6), GammaPrior(1, 1)
    priors = np.concatenate([encode(law) for law in laws])
    for _ in range(4000):
        gamma, weight_sd, sociability_sd = drawn = update_hypers(rng, net, priors, np.arange(3))
        process = net.process._replace(gamma=gamma)
        net = net._replace(process=process, weight_sd=weight_sd, sociability_sd=sociability_sd)
        draws.append(np.log(drawn))
    free = ref.free_weights(directed, weights)
    sds = [((6 / g) ** 0.5, w) for g, w in mixtures.gamma_grid(3, 1, 201)]
    exact = [
        mixtures.integrate(
            mixtures.gamma_grid(2, 1.5), lambda g: {0: ref.prior(4, g, DISCOUNT, size, 2)[STATE]}
        ),
        mixtures.integrate(sds, lambda sd: {0: stats.norm.pdf(free, 0, sd).prod()}),
        mixtures.integrate(
            mixtures.gamma_grid(1, 1, 201),
            lambda sd: {0: stats.norm.pdf(sociability, 0, sd).prod()},
        ),
    ]
    assert_mean(draws, [log_mean for _, log_mean in exact], 0.015)


def check_rescaling(name, rate):
    directed, rng, sd, draws = MODELS[name][0], np.random.default_rng(6), 1.0, []
    net, (bias, weights, standard) = at_one_state(name, rng)
    (prior,) = encode(GammaPrior(2, rate))
    for _ in range(8000):
        draws.append(sd := rescale(rng, net, prior, sd))
    np.testing.assert_allclose(net.sociability, sd * standard)
    grid = np.arange(0.005, 20, 0.01)
    scaled = grid[:, None, None] * standard
    density = ref.likelihood(ref.GRAPHS[directed], directed, STATE, bias, weights, scaled)
    density *= stats.gamma.pdf(grid, 2, scale=1 / 1.5)
    assert_mean(np.log(draws), np.average(np.log(grid), weights=density), 0.02)


@pytest.mark.parametrize("name", MODELS)
def test_rescaling(name):
    check_rescaling(name, 1.5)
    with pytest.raises(AssertionError, match="!="):
        check_rescaling(name, 1.8)
