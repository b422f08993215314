"""The network model's list of moves."""

import numpy as np

from bnp_models.kernels.network.nodes import sweep_nodes
from bnp_models.kernels.network.parameters import update_hypers, update_weights
from bnp_models.kernels.network.restaurant_moves import merge_or_factorise, refactor
from bnp_models.kernels.network.state import Network
from bnp_models.kernels.network.table_moves import split_or_merge_tables


def sweep(
    rng: np.random.Generator, net: Network, priors: np.ndarray, learned: np.ndarray
) -> np.ndarray:
    """Make every move once, and return what `update_hypers` does.

    This is not compiled: the moves outlast the calls, and Numba would optimise them all again.
    """
    sweep_nodes(rng, net, True, True)
    split_or_merge_tables(rng, net)
    merge_or_factorise(rng, net)
    refactor(rng, net)
    update_weights(rng, net)
    return update_hypers(rng, net, priors, learned)
