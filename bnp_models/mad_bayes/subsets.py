"""The subset of a few features that explains each row best, by trying them all.

The rows of a tile lie side by side, so that the loops over them vectorise. A subset z costs
z'AA'z - 2 z'Ax. Its second term is a sum of two tables: one for the first four features, and one
for the others.
"""

import numpy as np

from bnp_models._jit import compiled, inlined, lean
from bnp_models._jit.vector_math import add_multiple

TILE = 144  # Rows.
FIRST = 4
N_FIRST = 1 << FIRST  # The subsets of those features.


@lean
def _energies(overlap: np.ndarray, energy: np.ndarray) -> None:
    """Fill in z'AA'z for each subset, whose number has the bits z."""
    energy[0] = 0.0
    for k in range(len(overlap)):
        for subset in range(1 << k):
            total = energy[subset] + overlap[k, k]
            for j in range(k):
                total += 2 * overlap[j, k] * (subset >> j & 1)
            energy[subset + (1 << k)] = total


@lean
def _tabulate(tile: np.ndarray, features: np.ndarray, table: np.ndarray) -> None:
    """Fill in -2 z'Ax for each subset of these features. That of the empty one stays zero."""
    for k in range(len(features)):
        alone = table[1 << k]
        for i in range(TILE):
            alone[i] = 0.0
        for j in range(len(tile)):
            add_multiple(alone, -2 * features[k, j], tile[j])
        for subset in range(1, 1 << k):
            without, holding = table[subset], table[subset + (1 << k)]
            for i in range(TILE):
                holding[i] = without[i] + alone[i]


@inlined
def _least_of_four(first: np.ndarray, energy: np.ndarray, at: int, least: np.ndarray) -> None:
    p, q, r, s = first[at], first[at + 1], first[at + 2], first[at + 3]
    a, b, c, d = energy[at], energy[at + 1], energy[at + 2], energy[at + 3]
    for i in range(len(least)):
        least[i] = min(least[i], min(min(p[i] + a, q[i] + b), min(r[i] + c, s[i] + d)))


@lean
def _search(first: np.ndarray, others: np.ndarray, energy: np.ndarray, work: np.ndarray) -> None:
    """Put in ``work[0]`` the others' part of each row's best subset. Ties go to the lowest."""
    best, lowest, least = work[0], work[1], work[2]
    for i in range(TILE):
        best[i], lowest[i], least[i] = 0.0, np.inf, np.inf
    for subset in range(len(others)):
        for at in range(0, N_FIRST, 4):
            _least_of_four(first, energy[subset], at, least)
        own = others[subset]
        for i in range(len(least)):
            cost = least[i] + own[i]
            best[i] = float(subset) if cost < lowest[i] else best[i]
            lowest[i], least[i] = min(cost, lowest[i]), np.inf


@compiled
def best_subsets(x: np.ndarray, features: np.ndarray, overlap: np.ndarray, z: np.ndarray) -> None:
    """Fill in `z`, given the features and their inner products."""
    others = np.zeros((1 << max(len(features) - FIRST, 0), TILE))
    first, tile, work = np.zeros((N_FIRST, TILE)), np.zeros((x.shape[1], TILE)), np.empty((3, TILE))
    flat = np.full(len(others) * N_FIRST, np.inf)
    _energies(overlap, flat)
    energy = flat.reshape(-1, N_FIRST)
    for start in range(0, len(x), TILE):
        rows = x[start : start + TILE]
        for i in range(len(rows)):
            for j in range(len(tile)):
                tile[j, i] = rows[i, j]
        _tabulate(tile, features[:FIRST], first)
        _tabulate(tile, features[FIRST:], others)
        _search(first, others, energy, work)
        for i in range(len(rows)):
            high, low, least = int(work[0, i]), 0, np.inf
            for subset in range(N_FIRST):
                cost = first[subset, i] + energy[high, subset]
                low, least = max(low, subset * (cost < least)), min(cost, least)
            for k in range(len(features)):
                z[start + i, k] = (high * N_FIRST + low) >> k & 1
