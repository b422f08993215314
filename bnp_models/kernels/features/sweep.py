"""Each linear model's list of moves.

Both return what `update_parameters` does. They are separate so that a model compiles only its own.
"""

import numpy as np

from bnp_models.compiling import compiled
from bnp_models.kernels.features.binary_moves import restructure_features
from bnp_models.kernels.features.parameters import update_parameters
from bnp_models.kernels.features.proposals import Posterior
from bnp_models.kernels.features.restaurant_moves import restructure_restaurants
from bnp_models.kernels.features.rows import Moves, sweep_rows

Parameters = tuple[np.ndarray, np.ndarray, np.ndarray]


@compiled
def sweep_ibp(
    rng: np.random.Generator,
    posterior: Posterior,
    moves: Moves,
    rounds: int,
    priors: np.ndarray,
    learned: np.ndarray,
) -> Parameters:
    """Update the rows, whole features `rounds` times, and then the parameters."""
    data, structure, process, scales = posterior
    sweep_rows(rng, data, structure, process, scales, moves)
    restructure_features(rng, posterior, rounds)
    return update_parameters(rng, posterior, priors, learned)


@compiled
def sweep_product(
    rng: np.random.Generator,
    posterior: Posterior,
    moves: Moves,
    rounds: int,
    priors: np.ndarray,
    learned: np.ndarray,
) -> Parameters:
    """Update the rows, whole restaurants `rounds` times, and then the parameters."""
    data, structure, process, scales = posterior
    sweep_rows(rng, data, structure, process, scales, moves)
    restructure_restaurants(rng, posterior, rounds)
    return update_parameters(rng, posterior, priors, learned)
