"""How many proposals each Metropolis move has made, and how many it accepted."""

import numpy as np

from bnp_models._jit import formula

PROPOSED, ACCEPTED = range(2)


def new_tally(n_moves: int = 1) -> np.ndarray:
    """Return a row of counts for each move."""
    return np.zeros((n_moves, 2), np.int64)


@formula
def record(counts: np.ndarray, accepted: bool | np.bool_) -> bool | np.bool_:
    """Count one proposal in a move's row, and return whether it was `accepted`."""
    counts[PROPOSED] += 1
    counts[ACCEPTED] += accepted
    return accepted
