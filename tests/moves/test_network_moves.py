"""Each move of the network model, alone, against enumeration.

Each run starts from an exact draw of the labels, weights and bias, and applies one move a few
times. The result must still be exact, and must have moved.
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

from bnp_models.models.network.nodes import sweep_nodes
from bnp_models.models.network.parameters import update_hypers, update_weights
from bnp_models.models.network.restaurant_moves import restructure
from bnp_models.models.network.state import Network, as_signs, new_weights
from bnp_models.moves.features import restaurants
from bnp_models.moves.features.state import new_structure
from bnp_models.moves.hyperpriors import GammaPrior, RootInverseGammaPrior, encode
from bnp_models.moves.tally import new_tally

SLOTS, GAMMA, DISCOUNT, WEIGHT_SD, RUNS = 3, 0.8, 0.3, 1.6, 6000
# Directed, M, and the cap on tables. The tests of the whole step cross these the other way.
MODELS = {"undirected, M = 3": (False, 3.0, 12), "directed, infinite, capped": (True, math.inf, 7)}
TALLY = new_tally(3)


def repeated(move, times):
    return lambda rng, net: restructure(rng, net, TALLY, np.full(times, move))


MOVES = {
    "reseat": (lambda rng, net: sweep_nodes(rng, net, True, False, TALLY[0]), 1),
    "own restaurants": (lambda rng, net: sweep_nodes(rng, net, False, True, TALLY[0]), 1),
    "tables": (repeated(restaurants.SPLIT_OR_MERGE_TABLES, 3), 1),
    "merge or factorise": (repeated(restaurants.MERGE_OR_FACTORISE, 8), 1),
    "refactor": (repeated(restaurants.REFACTOR, 2), 1),
    "weights": (update_weights, 1),
}


@functools.cache
def exact_draws(name):
    (directed, size, most), rng = MODELS[name], np.random.default_rng(1)
    law, links = ref.prior(4, GAMMA, DISCOUNT, size, SLOTS), ref.GRAPHS[directed]
    law = {state: p for state, p in law.items() if sum(max(z) + 1 for z in state) <= most}
    exact = normalise(ref.joint(links, directed, law, WEIGHT_SD))
    counts = collections.Counter(rng.choice(len(exact), RUNS, p=list(exact.values())))
    states = list(exact)
    draws = [
        (states[s], *each)
        for s, count in counts.items()
        for each in ref.draw_weights(rng, links, directed, states[s], WEIGHT_SD, count)
    ]
    return exact, [draws[i] for i in rng.permutation(RUNS)]


def network(name, **changes):
    directed, size, most = MODELS[name]
    process = process_of(True, changes.pop("gamma", GAMMA), DISCOUNT, size, most)
    state = new_structure(4, SLOTS, 0), new_weights(4, SLOTS, most), np.zeros(1)
    signs = as_signs(ref.GRAPHS[directed], directed)
    return Network(signs, *state, process, WEIGHT_SD, *ref.BIAS)._replace(**changes)


def put(net, state, bias, weights, slots):
    net.structure.z[:] = net.structure.n_values[:] = 0
    net.bias[0] = bias
    for slot, z, w in zip(slots, state, weights, strict=False):
        net.structure.z[slot], net.structure.n_values[slot] = z, len(w)
        net.weights[slot, : len(w), : len(w)] = w


def continuous_summaries(name, z, bias, weights):
    """Return functions of the weights and bias that relabelling cannot change."""
    directed, active = MODELS[name][0], z.any(2)
    run, slot = np.indices(active.shape)[..., None, None]
    added = weights[run, slot, z[..., None], z[..., None, :]] * active[..., None, None]
    log_odds, signs = bias[:, None, None] + added.sum(1), 2 * ref.GRAPHS[directed] - 1
    fit = np.nansum(signs * log_odds, axis=(1, 2)) / 8
    return np.column_stack([bias, bias**2, fit, log_odds[:, 0, 3], (added**2).mean((1, 2, 3))])


def check_invariance(name, move, **changes):
    (exact, draws), (update, times) = exact_draws(name), MOVES[move]
    net, rng, starts, ends = network(name, **changes), np.random.default_rng(2), [], []
    for draw in draws:
        put(net, *draw, rng.permutation(SLOTS))
        starts.append((net.structure.z.copy(), net.bias[0], net.weights.copy()))
        for _ in range(times):
            update(rng, net)
        ends.append((net.structure.z.copy(), net.bias[0], net.weights.copy()))
    before, after = (
        continuous_summaries(name, *map(np.array, zip(*each, strict=True)))
        for each in (starts, ends)
    )
    assert np.mean((before != after).any(1)) > 0.15
    states = [state_of(z.T, True) for z, _, _ in ends]
    assert_frequencies(states, exact)
    assert_mean(after - before, 0.0, 0.04)
    # Paired differences show a small bias that many states share.
    for count in (len, lambda state: sum(map(max, state))):
        assert_mean([count(a) - count(b[0]) for a, b in zip(states, draws, strict=True)], 0, 0.03)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("move", MOVES)
def test_each_move(move, name):
    check_invariance(name, move)


@pytest.mark.parametrize(
    ("move", "wrong"),
    [
        ("merge or factorise", {"gamma": GAMMA * 4 / 3}),  # As large as a slip of R for R + 1.
        ("weights", {"weight_sd": WEIGHT_SD * 1.1}),
    ],
)
def test_a_wrong_weight_is_caught(move, wrong):
    with pytest.raises(AssertionError, match="!="):
        check_invariance("undirected, M = 3", move, **wrong)


@pytest.mark.parametrize("name", MODELS)
def test_hyperparameter_updates(name):
    (directed, size, _), net, rng = MODELS[name], network(name), np.random.default_rng(3)
    state, draws = ((0, 0, 1, 1), (0, 1, 0, 2)), []
    ((bias, weights),) = ref.draw_weights(rng, ref.GRAPHS[directed], directed, state, 2.0, 1)
    put(net, state, bias, weights, [2, 0])
    priors = np.concatenate([encode(GammaPrior(2, 1.5)), encode(RootInverseGammaPrior(3, 6))])
    for _ in range(4000):
        gamma, weight_sd = update_hypers(rng, net, priors, np.arange(2))
        net = net._replace(process=net.process._replace(gamma=gamma), weight_sd=weight_sd)
        draws.append(np.log([gamma, weight_sd]))
    free = np.concatenate([w.ravel() if directed else w[np.triu_indices(len(w))] for w in weights])
    sds = [((6 / g) ** 0.5, w) for g, w in mixtures.gamma_grid(3, 1, 201)]
    exact = [
        mixtures.integrate(
            mixtures.gamma_grid(2, 1.5), lambda g: {0: ref.prior(4, g, DISCOUNT, size, 2)[state]}
        ),
        mixtures.integrate(sds, lambda sd: {0: stats.norm.pdf(free, 0, sd).prod()}),
    ]
    assert_mean(draws, [log_mean for _, log_mean in exact], 0.015)
