"""The linear models' moves in turn on a table with missing cells, against enumeration.

Only the row updates sum those cells out. The other moves take them as drawn.
"""

import itertools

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
    TABLES,
    assert_states,
    posterior_of,
    restructured,
    state_in,
)
from reference import features as ref
from reference import mixtures
from reference.compare import assert_mean

from bnp_models.models.linear.design import Scales
from bnp_models.models.linear.parameters import fitted, update_parameters
from bnp_models.models.linear.rows import Moves, sweep_rows
from bnp_models.moves.hyperpriors import GammaPrior, LogNormalPrior, encode

X = TABLES["gaps"]
PRIORS = GammaPrior(2, 1.5), LogNormalPrior(0.5, 0.4), LogNormalPrior(1.0, 0.4)


def visit(name, priors=PRIORS, learned=(), redrawn_noise=None):
    """Return the states, the missing cells and the log hyperparameters of a chain.

    If `redrawn_noise` is given, the cells are also drawn from the effects, with so many times the
    noise. That is how a chain gets them back from a stored draw.
    """
    posterior, rng, found = posterior_of(name, "gaps"), np.random.default_rng(1), []
    data, encoded = posterior.data, np.concatenate(list(map(encode, priors)))
    for _ in range(12_000):
        sweep_rows(rng, *posterior, Moves(pair_share=0.25))
        restructured(rng, posterior)
        hypers, *effects = update_parameters(rng, posterior, encoded, np.array(learned, int))
        process = posterior.process._replace(gamma=hypers[0])
        posterior = posterior._replace(process=process, scales=Scales(*hypers[1:]))
        if redrawn_noise:
            means = fitted(posterior.structure, *effects, data.intercept)[data.missing]
            data.x[data.missing] = means + redrawn_noise * hypers[1] * rng.standard_normal(2)
        found.append((state_in(posterior), data.x[data.missing], np.log(hypers)))
    np.testing.assert_array_equal(np.where(data.missing, np.nan, data.x), X)
    return zip(*found, strict=True)


def compare_cells(name, redrawn_noise):
    sparse, shape, size, intercept = MODELS[name]
    law = ref.prior(4, GAMMA, shape, size, sparse, SLOTS)
    shared, centre = ref.overlaps(list(law), 4, sparse), INTERCEPT_SD if intercept else None
    covariances = ref.cell_covariances(shared, *SCALES, np.empty((0, 2)), centre)
    p = ref.cell_densities(X, covariances) * list(law.values())
    p, (means, squares) = p / p.sum(), ref.missing_cell_moments(X, covariances)
    states, cells, _ = visit(name, redrawn_noise=redrawn_noise)
    assert_states(states, dict(zip(law, p, strict=True)))
    assert_mean(cells, p @ means, 0.025)
    assert_mean(np.square(cells), p @ squares, 0.05)


@pytest.mark.parametrize("redrawn_noise", [None, 1], ids=["by rows", "from effects"])
@pytest.mark.parametrize("name", [IBPS[1], IBPS[2], PRODUCTS[1]])
def test_states_and_cells_match_enumeration(name, redrawn_noise):
    compare_cells(name, redrawn_noise)


def test_cells_with_too_little_noise_are_caught():
    with pytest.raises(AssertionError, match="!="):
        compare_cells(PRODUCTS[1], 0.75)


def compare_hyperparameters(name, priors=PRIORS):
    sparse, shape, size, intercept = MODELS[name]
    gammas, weights = np.transpose(mixtures.gamma_grid(*PRIORS[0], 31))
    laws = [ref.prior(4, gamma, shape, size, sparse, SLOTS) for gamma in gammas]
    by_gamma = weights[:, None] * [list(law.values()) for law in laws]
    shared, centre = (
        ref.overlaps(list(laws[0]), 4, sparse),
        (0, INTERCEPT_SD) if intercept else None,
    )
    grid = list(itertools.product(*(mixtures.log_normal_grid(*each, 13) for each in PRIORS[1:])))
    by_scales = np.array(
        [u * v * ref.likelihoods(X, shared, a, b, centre) for (a, u), (b, v) in grid]
    )
    p, pairs = by_gamma.sum(0) * by_scales.sum(0), by_gamma @ by_scales.T
    scales = np.log([(a, b) for (a, _), (b, _) in grid])
    exact = np.append(pairs.sum(1) @ np.log(gammas), pairs.sum(0) @ scales) / p.sum()
    states, _, logs = visit(name, priors, range(3))
    assert_mean(logs, exact, [0.02, 0.01, 0.01])
    assert_states(states, dict(zip(laws[0], p / p.sum(), strict=True)))


@pytest.mark.parametrize("name", [IBPS[1], PRODUCTS[1]])
def test_all_three_hyperparameters_match_quadrature(name):
    compare_hyperparameters(name)


def test_a_wrong_prior_on_the_noise_is_caught():
    with pytest.raises(AssertionError, match="!="):
        compare_hyperparameters(IBPS[1], (PRIORS[0], PRIORS[1]._replace(median=0.55), PRIORS[2]))
