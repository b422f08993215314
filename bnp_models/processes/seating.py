"""Compiled seating in one Chinese restaurant."""

from typing import TYPE_CHECKING

import numpy as np

from bnp_models._jit import compiled, formula

if TYPE_CHECKING:
    from pytensor.tensor import TensorVariable

type Real = float | np.ndarray | TensorVariable


@formula
def new_table_weight(second: Real, discount: Real, n_tables: Real) -> "TensorVariable":
    """Return c + K d, the weight of a new table beside K others.

    It takes `second`, the weight c + d of the second table, which keeps its digits when c is near
    -d. In a sparse restaurant that is gamma / M.
    """
    return second + (n_tables - 1) * discount


@compiled
def seat(
    rng: np.random.Generator, n: int, opening: float, discount: float, second_table_at: int
) -> np.ndarray:
    """Seat `n` customers one by one. `opening` is c + d, the weight of the second table.

    Unless `second_table_at` is 0, the customer with that index is the first to open another table.
    """
    z, followers, n_tables = np.zeros(n, np.int64), np.zeros(n, np.int64), 1
    if second_table_at:
        z[second_table_at], n_tables = 1, 2
    for i in range(second_table_at + 1, n):
        if rng.random() * (i - discount + opening) < new_table_weight(opening, discount, n_tables):
            z[i] = n_tables
            n_tables += 1
        else:
            z[i] = followers[i - n_tables] = _join(rng, followers, i, n_tables, discount)
    return z


@compiled
def _join(
    rng: np.random.Generator, followers: np.ndarray, seated: int, n_tables: int, discount: float
) -> int:
    """Draw a table with weight n_k - d in constant time, as (n_k - 1) + (1 - d).

    `followers` holds the table of each customer who did not open one.
    """
    u = rng.random() * (seated - n_tables * discount) - (seated - n_tables)
    if u < 0:
        return followers[min(int(u + seated - n_tables), seated - n_tables - 1)]
    return min(int(u / (1 - discount)), n_tables - 1)


@compiled
def seat_within(
    rng: np.random.Generator, n: int, opening: float, discount: float, most: int
) -> np.ndarray:
    """Seat `n` customers, conditional on their using at most `most` tables."""
    # fits[i, k]: log probability that i customers at k tables end within the limit, up to a
    # term in i alone.
    fits = np.zeros((n + 1, most + 2))
    fits[:, most + 1] = -np.inf
    for i in range(n - 1, 0, -1):
        for k in range(1, min(i, most) + 1):
            new = np.log(new_table_weight(opening, discount, k)) + fits[i + 1, k + 1]
            fits[i, k] = np.logaddexp(new, np.log(i - k * discount) + fits[i + 1, k])
    z, followers, k = np.zeros(n, np.int64), np.empty(n, np.int64), 1
    for i in range(1, n):
        weight = new_table_weight(opening, discount, k)
        if rng.random() < weight * np.exp(fits[i + 1, k + 1] - fits[i, k]):
            z[i] = k
            k += 1
        else:
            z[i] = followers[i - k] = _join(rng, followers, i, k, discount)
    return z


@compiled
def seat_restaurants(
    rng: np.random.Generator, n: int, n_restaurants: int, opening: float, discount: float
) -> np.ndarray:
    """Seat `n` customers in each restaurant, and return those that have several tables."""
    kept = []
    for _ in range(n_restaurants):
        # The rule of `seat`, while there is one table. Most restaurants never get further.
        for i in range(1, n):
            if rng.random() * (i - discount + opening) < opening:
                kept.append(seat(rng, n, opening, discount, i))
                break
    z = np.empty((n, len(kept)), np.int64)
    for m in range(len(kept)):
        for i in range(n):
            z[i, m] = kept[m][i]
    return z
