"""Updates of all that is continuous: gamma and the scales, then effects and missing cells."""

import math
from typing import NamedTuple

import numpy as np

from bnp_models._jit import compiled, lean
from bnp_models._jit.vector_math import add_multiple
from bnp_models.models.linear.design import (
    ONES,
    Data,
    Design,
    Scales,
    build,
    factorise,
    log_likelihood,
)
from bnp_models.models.linear.joint import Posterior
from bnp_models.moves.algebra import solve_upper, sum_of_squares
from bnp_models.moves.draws import slice_sampler
from bnp_models.moves.features.gamma import update_gamma
from bnp_models.moves.features.state import Structure, active_slots
from bnp_models.moves.hyperpriors import log_hyperprior

HYPERS = ("gamma", "noise_sd", "effect_sd")
GAMMA, NOISE_SD, EFFECT_SD = range(3)


class Parameters(NamedTuple):
    """What `update_parameters` draws."""

    hypers: np.ndarray  # HYPERS.
    effects: np.ndarray  # In slot order.
    intercept: np.ndarray


@lean
def _log_scale(
    log_value: float,
    h: int,
    prior: np.record,
    values: np.ndarray,
    design: Design,
    data: Data,
    squares: float,
) -> float:
    total = log_hyperprior(prior, log_value)
    if total == -math.inf:
        return total
    values[h] = math.exp(log_value)
    scales = Scales(values[NOISE_SD], values[EFFECT_SD])
    return total + log_likelihood(design, data, scales, squares)


_slice = slice_sampler(_log_scale)


@compiled
def update_parameters(
    rng: np.random.Generator, posterior: Posterior, priors: np.ndarray, learned: np.ndarray
) -> Parameters:
    """Slice-sample the `learned` ones of HYPERS without the effects, and then draw those."""
    data, structure, process, scales = posterior
    design, squares = build(data, structure, np.int64(0)), sum_of_squares(data.x)
    values = np.array([process.gamma, scales.noise_sd, scales.effect_sd])
    for h in learned:
        if h == GAMMA:
            values[h] = update_gamma(rng, structure, process, priors[h])
            continue
        width = 8 / math.sqrt(data.x.size) if h == NOISE_SD else 2.0
        given = (h, priors[h], values, design, data, squares)
        values[h] = math.exp(_slice(rng, math.log(values[h]), width, given))
    noise_sd, (n_rows, n_columns) = values[NOISE_SD], data.x.shape
    _, factor, effects, _ = factorise(design, data.intercept, Scales(noise_sd, values[EFFECT_SD]))
    for i in range(len(effects)):
        for j in range(n_columns):
            effects[i, j] += noise_sd * rng.standard_normal()
    solve_upper(factor, effects)
    intercept = np.zeros(n_columns)
    if data.intercept:
        for j in range(n_columns):
            variance = 1 / (n_rows / noise_sd**2 + 1 / data.intercept_sd**2)
            intercept[j] = variance * design.cross[ONES, j] / noise_sd**2
            intercept[j] += math.sqrt(variance) * rng.standard_normal()
    return Parameters(values, effects[int(data.intercept) :], intercept)


@compiled
def fitted(
    structure: Structure, effects: np.ndarray, intercept: np.ndarray, centred: bool
) -> np.ndarray:
    """Return every cell's mean, given effects in slot order."""
    n_rows, n_blank = structure.z.shape[1], structure.n_blank
    means, shift, start = np.zeros((n_rows, len(intercept))), intercept.copy(), 0
    for slot in active_slots(structure):
        for row, value in enumerate(structure.z[slot]):
            if value >= n_blank:
                effect = effects[start + value - n_blank]
                add_multiple(means[row], 1.0, effect)
                add_multiple(shift, -1 / n_rows if centred else 0.0, effect)
        start += structure.n_values[slot] - n_blank
    for row in range(n_rows):
        add_multiple(means[row], 1.0, shift)
    return means
