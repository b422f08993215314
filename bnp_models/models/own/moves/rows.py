"""Gibbs updates of one feature's label in every row, for a likelihood that factorises over rows.

The atoms stay fixed, so all the likelihoods that a pass needs can be tabulated before it. Empty
slots hold draws from the prior and act as the auxiliary atoms of Neal's (2000) Algorithm 8.
"""

import math

import numpy as np

from bnp_models._jit import compiled, lean
from bnp_models.models.own.moves.target import State, Target, sizes_of, tabulate
from bnp_models.moves.draws import draw_weighted
from bnp_models.moves.partitions.state import count_occupied

# Tables that overlap trade rows by a slow random walk, and more passes need no more likelihoods.
PASSES = 8


@compiled
def reseat_rows(
    rng: np.random.Generator,
    target: Target,
    state: State,
    f: int,
    opening: np.ndarray,
    discount: float,
    offer: float,
) -> None:
    """Redraw every row's table in restaurant `f`.

    Rows choose among the occupied slots and the empty ones that are offered, each with probability
    `offer`. So a slot that is empty had a chance of being left out, and filling it weighs that
    much more.
    """
    sizes, n_rows = sizes_of(target, state, f), len(state.z)
    slots, n_offered = np.empty(len(sizes), np.int64), 0
    for slot, size in enumerate(sizes):
        if size or rng.random() < offer:
            slots[n_offered], n_offered = slot, n_offered + 1
    table = tabulate(target, state, f, slots[:n_offered])
    odds, weights = np.empty((n_rows, n_offered)), np.empty(n_offered)
    for row in range(n_rows):
        for k in range(n_offered):
            odds[row, k] = 1.0
        _times_likelihoods(odds[row], table, row)
    n_tables = count_occupied(sizes)
    for _ in range(PASSES):
        for row in range(n_rows):
            sizes[state.z[row, f]] -= 1
            n_tables -= sizes[state.z[row, f]] == 0
            new, total = opening[n_tables] / ((len(sizes) - n_tables) * offer), 0.0
            for k in range(n_offered):
                weights[k] = (sizes[slots[k]] - discount if sizes[slots[k]] else new) * odds[row, k]
                total += weights[k]
            if total < 1e-200:  # The slot that set the scale may not open.
                for k in range(n_offered):
                    weights[k] = sizes[slots[k]] - discount if sizes[slots[k]] else new
                _times_likelihoods(weights, table, row)
            slot = state.z[row, f] = slots[draw_weighted(rng, weights, n_offered)]
            n_tables += sizes[slot] == 0
            sizes[slot] += 1


@lean
def _times_likelihoods(weights: np.ndarray, table: np.ndarray, row: int) -> None:
    largest = -math.inf
    for k, weight in enumerate(weights):
        largest = max(largest, table[k, row] if weight > 0 else -math.inf)
    for k in range(len(weights)):
        weights[k] *= math.exp(min(table[k, row] - largest, 0.0))


@compiled
def redraw_holders(
    rng: np.random.Generator, target: Target, state: State, f: int, odds: np.ndarray
) -> None:
    """Redraw whether each row holds an IBP's feature `f`."""
    labels, holders = np.zeros(2, np.int64), sizes_of(target, state, f)[1]
    labels[1] = 1
    table = tabulate(target, state, f, labels)
    for row in range(len(state.z)):
        holders -= state.z[row, f]
        against = math.exp(table[0, row] - table[1, row] - math.log(odds[holders]))
        state.z[row, f] = rng.random() < 1 / (1 + against)
        holders += state.z[row, f]
