"""The collapsed joint J: the likelihood times the prior density of the *set* of features."""

from typing import NamedTuple

import numpy as np

from bnp_models.compiling import compiled
from bnp_models.models.linear.design import Data, Scales, build, factorise, log_likelihood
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
def log_joint(posterior: Posterior) -> float:
    """Return log J, or minus infinity if the structure does not fit in storage."""
    data, structure, process, scales = posterior
    if count_effects(structure.n_values, structure.n_blank) > process.most_effects:
        return -np.inf
    design = build(data, structure, np.int64(0))
    likelihood = log_likelihood(design, data, scales, sum_of_squares(data.x))
    return log_prior(process, value_sizes(structure)) + likelihood


@compiled
def mean_effects(posterior: Posterior) -> np.ndarray:
    """Return the posterior mean W: the intercept's line if there is one, then in slot order."""
    design = build(posterior.data, posterior.structure, np.int64(0))
    _, factor, mean, _ = factorise(design, posterior.data.intercept, posterior.scales)
    solve_upper(factor, mean)
    return mean
