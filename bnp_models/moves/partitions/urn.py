"""What a move knows of a prior over partitions.

A partition with K tables of sizes n_k has probability V(K) prod_k (1 - d)_{n_k - 1}. So a row that
has been taken out, and leaves K tables,

    joins table k       with weight n_k - d
    opens a new table   with weight V(K + 1) / V(K).
"""

import math
from typing import NamedTuple

import numba
import numpy as np

from bnp_models.compiling import indirect, lean
from bnp_models.families.family import RNG
from bnp_models.families.hyperpriors import ENCODED


class Urn(NamedTuple):
    """The weights, at the present values of the prior's parameters."""

    discount: float  # d
    opening: np.ndarray  # V(K + 1) / V(K), for K from 0 to the number of slots.
    fewest: int = 1  # Tables. The prior is conditioned on having that many.


class Learner(NamedTuple):
    """The prior's update of its own parameters, which keeps `Urn.opening` current."""

    address: int  # Of a kernel with the signature UPDATE.
    values: np.ndarray  # The parameters, which it changes in place.
    hyperpriors: np.ndarray  # Of the first few. With none, nothing is updated.


_VECTOR, _RECORDS = numba.float64[::1], numba.from_dtype(ENCODED)[::1]
# (rng, values, hyperpriors, the number of rows, the number of tables, opening)
UPDATE = numba.none(RNG, _VECTOR, _RECORDS, numba.int64, numba.int64, _VECTOR)
_update = indirect(UPDATE)


@lean
def learn(rng: np.random.Generator, learner: Learner, urn: Urn, n_rows: int, n_tables: int) -> None:
    """Update the prior's parameters, given the number of tables."""
    if len(learner.hyperpriors):
        given = (rng, learner.values, learner.hyperpriors, n_rows, n_tables, urn.opening)
        _update(learner.address, given)


@lean
def log_split_prior(urn: Urn, n_tables: int, n_first: int, n_second: int) -> float:
    """Log ratio of the prior with one of `n_tables` split in two to the prior with it whole."""
    return (
        math.log(urn.opening[n_tables])
        + math.lgamma(n_first - urn.discount)
        + math.lgamma(n_second - urn.discount)
        - math.lgamma(1 - urn.discount)
        - math.lgamma(n_first + n_second - urn.discount)
    )
