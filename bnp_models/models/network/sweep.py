"""The network model's list of moves."""

import numpy as np

from bnp_models.models.network.nodes import sweep_nodes
from bnp_models.models.network.parameters import update_hypers, update_weights
from bnp_models.models.network.restaurant_moves import restructure
from bnp_models.models.network.state import Network
from bnp_models.moves.features import restaurants

MOVES = (*restaurants.MOVES, "own_restaurants")
ROUND = np.array(
    [restaurants.SPLIT_OR_MERGE_TABLES, restaurants.MERGE_OR_FACTORISE, restaurants.REFACTOR]
)


def sweep(
    rng: np.random.Generator,
    net: Network,
    priors: np.ndarray,
    learned: np.ndarray,
    tally: np.ndarray,
) -> np.ndarray:
    """Make every move once, and return what `update_hypers` does.

    This is not compiled: the moves outlast the calls, and Numba would optimise them all again.
    """
    sweep_nodes(rng, net, True, True, tally[-1])
    restructure(rng, net, tally, ROUND)
    update_weights(rng, net)
    return update_hypers(rng, net, priors, learned)
