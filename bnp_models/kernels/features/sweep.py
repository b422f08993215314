"""The linear models' list of moves."""

import numpy as np

from bnp_models.kernels.features.binary_moves import restructure_features
from bnp_models.kernels.features.parameters import update_parameters
from bnp_models.kernels.features.proposals import Posterior
from bnp_models.kernels.features.restaurant_moves import restructure_restaurants
from bnp_models.kernels.features.rows import Moves, sweep_rows

Parameters = tuple[np.ndarray, np.ndarray, np.ndarray]


def sweep(
    rng: np.random.Generator,
    posterior: Posterior,
    moves: Moves,
    rounds: int,
    priors: np.ndarray,
    learned: np.ndarray,
) -> Parameters:
    """Update the rows, whole features `rounds` times, and then the parameters.

    This is not compiled, so that a model compiles only its own moves, and those once.
    """
    restructure = restructure_restaurants if posterior.process.sparse else restructure_features
    sweep_rows(rng, *posterior, moves)
    restructure(rng, posterior, rounds)
    return update_parameters(rng, posterior, priors, learned)
