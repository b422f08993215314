"""The update of a feature prior's own parameter."""

import math

import numpy as np

from bnp_models._jit import compiled, lean
from bnp_models.moves.draws import slice_sampler
from bnp_models.moves.features.process import Process, log_prior, with_gamma
from bnp_models.moves.features.state import Structure, value_sizes
from bnp_models.moves.hyperpriors import log_hyperprior


@lean
def _log_gamma(log_value: float, prior: np.record, process: Process, sizes: np.ndarray) -> float:
    total = log_hyperprior(prior, log_value)
    return total + log_prior(with_gamma(process, math.exp(log_value)), sizes)


_slice = slice_sampler(_log_gamma)


@compiled
def update_gamma(
    rng: np.random.Generator, structure: Structure, process: Process, prior: np.record
) -> float:
    """Return a new gamma, by a slice update."""
    given = (prior, process, value_sizes(structure))
    return math.exp(_slice(rng, math.log(process.gamma), 2.0, given))
