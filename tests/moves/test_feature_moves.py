"""Each move of the two linear-Gaussian models, alone, against enumeration.

A structural move cannot reach every state by itself. So each run starts from an exact draw of the
posterior and applies the move a few times: the result must still be exact, and must have moved.
"""

import math

import numpy as np
import pytest
from linear_cases import (
    GAMMA,
    IBPS,
    INTERCEPT_SD,
    MODELS,
    PRODUCTS,
    SCALES,
    SLOTS,
    STATES,
    TABLES,
    assert_states,
    joint,
    posterior_of,
    put,
    repeated,
    state_in,
)
from reference import features as ref
from reference import mixtures
from reference.compare import assert_mean, normalise
from scipy import stats

from bnp_models.models.linear import binary_moves
from bnp_models.models.linear.design import Scales
from bnp_models.models.linear.joint import log_joint
from bnp_models.models.linear.parameters import fitted, update_parameters
from bnp_models.models.linear.rows import Moves, sweep_rows
from bnp_models.moves.features import restaurants
from bnp_models.moves.hyperpriors import GammaPrior, LogNormalPrior, encode


def check_invariance(move, name, posterior=None, runs=20_000):
    exact, rng = normalise(joint(name)), np.random.default_rng(1)
    posterior, states = posterior or posterior_of(name), list(exact)
    starts, ends = [states[i] for i in rng.choice(len(states), runs, p=list(exact.values()))], []
    for state in starts:
        put(posterior, state, rng.permutation(SLOTS))
        move(rng, posterior)
        ends.append(state_in(posterior))
    assert np.mean([a != b for a, b in zip(starts, ends, strict=True)]) > 0.15
    assert_states(ends, exact)


@pytest.mark.parametrize("name", MODELS)
def test_the_collapsed_joint(name):
    posterior = posterior_of(name)
    for state, p in list(joint(name).items())[::7]:
        put(posterior, state)
        repeats = math.prod(math.factorial(state.count(column)) for column in set(state))
        assert log_joint(posterior) == pytest.approx(math.log(p * repeats))


def visit_rows(posterior, moves, draws=25_000):
    rng, states = np.random.default_rng(2), []
    for _ in range(draws):
        sweep_rows(rng, *posterior, moves)
        states.append(state_in(posterior))
    return states


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize("name", MODELS)
def test_single_updates(name, table):
    states = visit_rows(posterior_of(name, table), Moves(pair_share=0.0))
    assert_states(states, normalise(joint(name, table)))


def test_a_cap_on_tables_conditions_the_posterior():
    exact = {s: p for s, p in joint(PRODUCTS[1]).items() if sum(max(c) + 1 for c in s) <= 5}
    assert_states(visit_rows(posterior_of(PRODUCTS[1], most_effects=5), Moves()), normalise(exact))


@pytest.mark.parametrize("name", MODELS)
def test_pair_updates(name):
    check_invariance(lambda rng, posterior: sweep_rows(rng, *posterior, Moves(False)), name)


@pytest.mark.parametrize("name", IBPS)
@pytest.mark.parametrize("proposal", binary_moves.MOVES)
def test_ibp_moves(proposal, name):
    check_invariance(repeated(proposal), name)


@pytest.mark.parametrize("name", PRODUCTS)
@pytest.mark.parametrize("proposal", restaurants.MOVES)
def test_restaurant_moves(proposal, name):
    check_invariance(repeated(proposal), name)


@pytest.mark.parametrize(
    ("name", "proposal"),
    [(IBPS[1], "merge_or_split"), (PRODUCTS[1], "merge_or_factorise")],
)
def test_a_wrong_ratio_is_caught(name, proposal):
    wrong = posterior_of(name, gamma=GAMMA * 4 / 3)  # As large as a slip of R for R + 1.
    with pytest.raises(AssertionError, match="!="):
        check_invariance(repeated(proposal), name, wrong)


PRIORS = GammaPrior(2, 1.5), LogNormalPrior(0.5, 0.7), LogNormalPrior(1.0, 0.6)


@pytest.mark.parametrize("h", range(3))
@pytest.mark.parametrize("name", [IBPS[1], PRODUCTS[0]])
def test_hyperparameter_updates(name, h):
    posterior, rng, draws = posterior_of(name), np.random.default_rng(3), []
    state, values = STATES[not posterior.process.n_blank], np.array([GAMMA, *SCALES])
    put(posterior, state)
    priors = np.concatenate(list(map(encode, PRIORS)))
    for _ in range(9000):
        process, scales = posterior.process._replace(gamma=values[0]), Scales(*values[1:])
        posterior = posterior._replace(process=process, scales=scales)
        values = update_parameters(rng, posterior, priors, np.array([h]))[0]
        draws.append(np.log(values[h]))

    def joint_at(value):
        at = [GAMMA, *SCALES]
        at[h] = value
        return {state: joint(name, "whole", at[0], Scales(*at[1:]))[state]}

    grid = (mixtures.log_normal_grid if h else mixtures.gamma_grid)(*PRIORS[h])
    assert_mean(draws, mixtures.integrate(grid, joint_at)[1], 0.015)


@pytest.mark.parametrize("name", [IBPS[1], IBPS[2], PRODUCTS[0]])
def test_effects_and_intercept_have_their_conditional_law(name):
    posterior, rng, draws = posterior_of(name), np.random.default_rng(4), []
    (data, structure, process, _), state = posterior, STATES[not posterior.process.n_blank]
    put(posterior, state)
    for _ in range(9000):
        _, effects, mean = update_parameters(
            rng, posterior, np.concatenate(list(map(encode, PRIORS))), np.arange(0)
        )
        draws.append(fitted(structure, effects, mean, data.intercept)[:, 0])
    prior = SCALES.effect_sd**2 * ref.overlaps([state], 4, not process.n_blank)[0]
    if data.intercept:
        prior = (np.eye(4) - 0.25) @ prior @ (np.eye(4) - 0.25) + INTERCEPT_SD**2
    gain = prior @ np.linalg.inv(prior + SCALES.noise_sd**2 * np.eye(4))
    law = stats.norm(gain @ data.x[:, 0], np.sqrt(np.diag(prior - gain @ prior)))
    assert_mean(draws, law.mean(), 0.01)
    assert_mean((draws - law.mean()) ** 2, law.var(), 0.01)
