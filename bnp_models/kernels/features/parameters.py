"""Updates of all that is continuous: gamma and the scales, then effects and missing cells."""

import math

import numpy as np

from bnp_models.compiling import compiled, lean
from bnp_models.families.hyperpriors import log_hyperprior
from bnp_models.families.vector_math import add_multiple
from bnp_models.kernels.draws import slice_sampler
from bnp_models.kernels.features.design import (
    ONES,
    Design,
    build,
    factorise,
    log_likelihood,
    solve_upper,
    sum_of_squares,
)
from bnp_models.kernels.features.prior import log_prior
from bnp_models.kernels.features.proposals import Posterior, active_slots
from bnp_models.kernels.features.state import Data, Process, Scales, Structure

HYPERS = ("gamma", "noise_sd", "effect_sd")


@lean
def _log_hyper(
    log_value: float,
    h: int,
    prior: np.ndarray,
    values: np.ndarray,
    given: tuple[Design, Data, Process, float],
) -> float:
    (design, data, process, squares), total = given, log_hyperprior(prior, log_value)
    if total == -math.inf:
        return total
    values[h] = math.exp(log_value)
    if h == 0:
        process = Process(
            process.sparse, values[0], process.shape, process.size, process.most_effects
        )
        return total + log_prior(design, process)
    return total + log_likelihood(design, data, Scales(values[1], values[2]), squares)


_slice = slice_sampler(_log_hyper)


@compiled
def update_parameters(
    rng: np.random.Generator, posterior: Posterior, priors: np.ndarray, learned: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Slice-sample the `learned` ones of HYPERS with the effects integrated out, then draw those.

    Return the three hyperparameters, the effects in slot order, and the intercept.
    """
    data, structure, process, scales = posterior
    design = build(data, structure, process.sparse, np.int64(0))
    values = np.array([process.gamma, scales.noise_sd, scales.effect_sd])
    given = (design, data, process, sum_of_squares(data.x))
    for h in learned:
        width = 2.0 if h != 1 else 8 / math.sqrt(data.x.size)
        values[h] = math.exp(_slice(rng, math.log(values[h]), width, (h, priors[h], values, given)))
    noise_sd, (n_rows, n_columns) = values[1], data.x.shape
    _, factor, effects, _ = factorise(design, data.intercept, Scales(noise_sd, values[2]))
    for i in range(len(effects)):
        for j in range(n_columns):
            effects[i, j] += noise_sd * rng.standard_normal()
    solve_upper(factor, effects)
    intercept = np.zeros(n_columns)
    for j in range(n_columns if data.intercept else 0):
        variance = 1 / (n_rows / noise_sd**2 + 1 / data.intercept_sd**2)
        intercept[j] = variance * design.cross[ONES, j] / noise_sd**2
        intercept[j] += math.sqrt(variance) * rng.standard_normal()
    return values, effects[int(data.intercept) :], intercept


@compiled
def fitted(
    structure: Structure, sparse: bool, effects: np.ndarray, intercept: np.ndarray, centred: bool
) -> np.ndarray:
    """Return every cell's mean, given effects in slot order."""
    n_rows = structure.z.shape[1]
    means, shift, start = np.zeros((n_rows, len(intercept))), intercept.copy(), 0
    for slot in active_slots(structure):
        for row, value in enumerate(structure.z[slot]):
            if sparse or value:
                effect = effects[start + value * sparse]
                add_multiple(means[row], 1.0, effect)
                add_multiple(shift, -1 / n_rows if centred else 0.0, effect)
        start += structure.n_values[slot] if sparse else 1
    for row in range(n_rows):
        add_multiple(means[row], 1.0, shift)
    return means
