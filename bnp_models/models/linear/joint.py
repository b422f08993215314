"""The collapsed joint J: the likelihood times the prior density of the *set* of features."""

import math
from typing import NamedTuple

import numpy as np

from bnp_models._jit import compiled
from bnp_models._jit.vector_math import dot
from bnp_models.models.linear.design import Data, Design, Scales, build, factorise, log_likelihood
from bnp_models.moves.algebra import solve_upper, sum_of_squares
from bnp_models.moves.features.process import Process, log_prior
from bnp_models.moves.features.state import Structure, count_effects, value_sizes


class Posterior(NamedTuple):
    """A structure and all that its probability depends on."""

    data: Data
    structure: Structure
    process: Process
    scales: Scales


@compiled
def _log_shrinkage(design: Design, data: Data, scales: Scales) -> float:
    """Return what the likelihood gains as the effects' prior is shrunk along with the cells."""
    along, total = np.empty((len(design.cross), 1)), 0.0
    column = Design(*design[:5], along, design.n_blank)
    for direction in data.shrunk:
        shrink = math.sqrt(dot(direction, direction))
        for t in range(len(along)):
            along[t, 0] = dot(direction, design.cross[t]) / shrink
        for sign, sd in ((1, shrink * scales.effect_sd), (-1, scales.effect_sd)):
            used, _, white, half_log_det = factorise(
                column, data.intercept, Scales(scales.noise_sd, sd)
            )
            explained = sum_of_squares(white) / (2 * scales.noise_sd**2)
            total += sign * (explained - half_log_det - (len(used) - data.intercept) * math.log(sd))
    return total


@compiled
def log_joint(posterior: Posterior) -> float:
    """Return log J, or minus infinity if the structure does not fit in storage."""
    data, structure, process, scales = posterior
    if count_effects(structure.n_values, structure.n_blank) > process.most_effects:
        return -np.inf
    design = build(data, structure, np.int64(0))
    likelihood = log_likelihood(design, data, scales, sum_of_squares(data.x))
    if len(data.shrunk):
        likelihood += _log_shrinkage(design, data, scales)
    return log_prior(process, value_sizes(structure)) + likelihood


@compiled
def mean_effects(posterior: Posterior) -> np.ndarray:
    """Return the posterior mean W: the intercept's row if there is one, then in slot order."""
    design = build(posterior.data, posterior.structure, np.int64(0))
    _, factor, mean, _ = factorise(design, posterior.data.intercept, posterior.scales)
    solve_upper(factor, mean)
    return mean
