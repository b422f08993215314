"""Moves on whole IBP features. `bnp_models.moves.features.restaurants` gives the ratios.

Row updates cannot turn "A, and A or B" into "A, and B", because every row would have to change
at once. These moves can.
"""

import math

import numpy as np

from bnp_models._jit import compiled, lean
from bnp_models.models.linear.joint import Posterior, log_joint
from bnp_models.moves.draws import draw_index, draw_pair, log_uniform, shuffle
from bnp_models.moves.features.state import Two, active_slots, save, store
from bnp_models.moves.partitions.state import first_empty
from bnp_models.moves.tally import record

MOVES = ("birth_or_death", "recombine", "merge_or_split")
BIRTH_OR_DEATH, RECOMBINE, MERGE_OR_SPLIT = range(3)
EITHER = 3  # One of the last two, at random.


@compiled
def _settle(
    posterior: Posterior,
    before: Two,
    current: float,
    proposed: float,
    bar: float,
    counts: np.ndarray,
) -> float:
    """Keep a change if it raises log J by more than `bar`, or else undo it. Return log J."""
    if record(counts, proposed - current > bar):
        return proposed
    store(posterior.structure, before)
    return current


@compiled
def recombine(
    rng: np.random.Generator, posterior: Posterior, current: float, counts: np.ndarray
) -> float:
    """Replace a feature by its complement, or by its XOR with another. Both undo themselves."""
    structure, slots = posterior.structure, active_slots(posterior.structure)
    if len(slots) == 0:
        return current
    slot, other = slots[draw_index(rng, len(slots))], slots[draw_index(rng, len(slots))]
    before, labels = save(structure, slot, slot), structure.z[slot].copy()
    for row in range(len(labels)):
        labels[row] ^= 1 if other == slot else structure.z[other, row]
    store(structure, Two(slot, labels, slot, labels))
    proposed = log_joint(posterior) if structure.n_values[slot] else -np.inf
    return _settle(posterior, before, current, proposed, log_uniform(rng), counts)


@lean
def _share_out(
    rng: np.random.Generator, whole: np.ndarray, first: np.ndarray, second: np.ndarray, replay: bool
) -> float:
    """Give each holder of `whole` the first part, the second or both, by a Pólya urn.

    Return the log probability of that, drawing it unless `replay` is set.
    """
    only_first = only_second = both = 1.0
    for row in range(len(whole)):
        if whole[row]:
            if not replay:
                u = rng.random() * (only_first + only_second + both)
                first[row], second[row] = u >= only_second, u < only_second + both
            only_first += first[row] > second[row]
            only_second += first[row] < second[row]
            both += first[row] == second[row]
    ways = math.lgamma(only_first) + math.lgamma(only_second) + math.lgamma(both)
    return math.log(2) + ways - math.lgamma(only_first + only_second + both)


@compiled
def merge_or_split(
    rng: np.random.Generator, posterior: Posterior, current: float, counts: np.ndarray
) -> float:
    """Replace two features by their union, or one feature by two that cover it."""
    structure, slots = posterior.structure, active_slots(posterior.structure)
    n, empty = len(slots), first_empty(structure.n_values)
    first, second = np.zeros_like(structure.z[0]), np.zeros_like(structure.z[0])
    if rng.random() < 0.5:
        if n < 2:
            return current
        i, j = draw_pair(rng, n)
        before = save(structure, slots[i], slots[j])
        for row in range(len(first)):
            first[row] = before.labels[row] | before.other_labels[row]
        log_q = _share_out(rng, first, before.labels, before.other_labels, True)
        store(structure, Two(slots[i], first, slots[j], second))
        bar = log_uniform(rng) - log_q - math.log(n)
        return _settle(posterior, before, current, log_joint(posterior), bar, counts)
    if n == 0 or empty == len(structure.n_values):
        return current
    before = save(structure, slots[draw_index(rng, n)], empty)
    log_q = _share_out(rng, before.labels, first, second, False)
    store(structure, Two(before.slot, first, empty, second))
    both_used = structure.n_values[before.slot] and structure.n_values[empty]
    proposed = log_joint(posterior) if both_used else -np.inf
    return _settle(
        posterior, before, current, proposed, log_uniform(rng) + log_q + math.log(n + 1), counts
    )


@lean
def _log_newcomer(size: int, n_rows: int) -> float:
    """Log probability of proposing one particular feature: a log-uniform size, then its rows."""
    subsets = math.lgamma(n_rows + 1) - math.lgamma(size + 1) - math.lgamma(n_rows - size + 1)
    return math.log(math.log1p(1 / size) / math.log(n_rows + 1)) - subsets


@compiled
def birth_or_death(
    rng: np.random.Generator, posterior: Posterior, current: float, counts: np.ndarray
) -> float:
    """Add a random feature or remove one. An idle feature would take N sweeps to drift away."""
    structure, slots = posterior.structure, active_slots(posterior.structure)
    n, labels, size = len(slots), np.zeros_like(structure.z[0]), 0
    if rng.random() < 0.5:
        if n == 0:
            return current
        slot = slots[draw_index(rng, n)]
        for held in structure.z[slot]:
            size += held
        log_ratio = _log_newcomer(size, len(labels)) + math.log(n)
    else:
        slot = first_empty(structure.n_values)
        if slot == len(structure.n_values):
            return current
        size = min(int((len(labels) + 1) ** rng.random()), len(labels))
        labels[:size] = 1
        shuffle(rng, labels)
        log_ratio = -_log_newcomer(size, len(labels)) - math.log(n + 1)
    before = save(structure, slot, slot)
    store(structure, Two(slot, labels, slot, labels))
    return _settle(
        posterior, before, current, log_joint(posterior), log_uniform(rng) - log_ratio, counts
    )


@compiled
def restructure_features(
    rng: np.random.Generator, posterior: Posterior, tally: np.ndarray, chosen: np.ndarray
) -> None:
    """Make the `chosen` moves in turn."""
    current = log_joint(posterior)
    for move in chosen:
        if move == BIRTH_OR_DEATH:
            current = birth_or_death(rng, posterior, current, tally[BIRTH_OR_DEATH])
        elif move == RECOMBINE or (move == EITHER and rng.random() < 0.5):
            current = recombine(rng, posterior, current, tally[RECOMBINE])
        else:
            current = merge_or_split(rng, posterior, current, tally[MERGE_OR_SPLIT])
