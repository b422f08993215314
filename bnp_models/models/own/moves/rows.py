"""Gibbs updates of one feature's label in every row, for a likelihood that factorises over rows.

The atoms stay fixed, so all the likelihoods that a pass needs can be tabulated before it. Empty
slots hold draws from the prior and act as the auxiliary atoms of Neal's (2000) Algorithm 8.
"""

import math

import numpy as np

from bnp_models.compiling import compiled
from bnp_models.models.own.moves.target import Prior, State, Target
from bnp_models.moves.draws import draw_weighted

EMPTY_SLOTS = 4  # About this many are tried in a pass, so that storage costs little time.


def offer_probability(n_slots: int) -> float:
    """Return the probability with which each empty slot is tried."""
    return min(EMPTY_SLOTS / n_slots, 1.0)


def reseat_rows(
    rng: np.random.Generator,
    target: Target,
    state: State,
    prior: Prior,
    f: int,
    visit: float,
    passes: int = 1,
) -> None:
    """Redraw every row's table in restaurant `f`, `passes` times over.

    Rows choose among the occupied slots and a random subset of the empty ones. Given that subset,
    a slot that is empty had a chance of being left out, and filling it weighs that much more.
    """
    n_slots, offer = prior.n_labels, offer_probability(prior.n_labels)
    offered = rng.random(n_slots) < offer
    offered[state.z[:, f]] = True
    slots, n_empty = np.flatnonzero(offered), np.maximum(n_slots - np.arange(n_slots + 1), 1)
    opening = prior.weights(state.z, f, visit) / (n_empty * offer)
    seats = (np.cumsum(offered) - 1)[state.z[:, f]]
    table = target.table(state, f, slots)
    for _ in range(passes):
        _reseat(rng, table, seats, opening, prior.discount)
    state.z[:, f] = slots[seats]


@compiled
def _reseat(
    rng: np.random.Generator,
    table: np.ndarray,
    seats: np.ndarray,
    opening: np.ndarray,
    discount: float,
) -> None:
    n_slots = len(table)
    sizes, weights, n_tables = np.zeros(n_slots, np.int64), np.empty(n_slots), 0
    for seat in seats:
        n_tables += sizes[seat] == 0
        sizes[seat] += 1
    for row in range(len(seats)):
        sizes[seats[row]] -= 1
        n_tables -= sizes[seats[row]] == 0
        largest = -math.inf
        for k in range(n_slots):
            weights[k] = sizes[k] - discount if sizes[k] else opening[n_tables]
            if weights[k] > 0:
                largest = max(largest, table[k, row])
        for k in range(n_slots):
            weights[k] *= math.exp(min(table[k, row] - largest, 0.0))
        seats[row] = draw_weighted(rng, weights, n_slots)
        n_tables += sizes[seats[row]] == 0
        sizes[seats[row]] += 1


def redraw_holders(
    rng: np.random.Generator, target: Target, state: State, prior: Prior, f: int, visit: float
) -> None:
    """Redraw whether each row holds an IBP's feature `f`."""
    without, having = target.table(state, f, np.arange(2))
    # A row takes the feature if its log odds exceed a logistic draw.
    evidence = having - without - rng.logistic(size=len(having))
    holds = state.z[:, f].copy()
    _redraw(evidence, holds, np.log(prior.weights(state.z, f, visit)))
    state.z[:, f] = holds


@compiled
def _redraw(evidence: np.ndarray, holds: np.ndarray, log_odds: np.ndarray) -> None:
    holders = holds.sum()
    for row in range(len(holds)):
        holders -= holds[row]
        holds[row] = log_odds[holders] + evidence[row] > 0
        holders += holds[row]


def compile_kernels() -> None:
    """Compile the loops over rows, by running them on no rows."""
    none = np.empty(0, np.int64)
    _reseat(np.random.default_rng(0), np.empty((1, 0)), none, np.ones(2), 0.0)
    _redraw(np.empty(0), none, np.empty(0))
