"""Metropolis-Hastings on whole restaurants and tables, for any likelihood.

Row updates happily explain two crossed factors by one restaurant with a table for each
combination, and never get out. These moves can. Each changes one or two restaurants and compares
J, the likelihood times the prior density of the *set* of restaurants. With R of them, a move that
merges a random ordered pair, against one that splits a random one with probability q, has

    merge ratio  (J' / J) q R          split ratio  (J' / J) / (q (R + 1)).

The proposal q is always computed from the merged state.
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from bnp_models._jit import NO, YES, Kernel, closure, compiled
from bnp_models.moves.draws import draw_index, draw_pair, log_uniform, shuffle
from bnp_models.moves.features.factorisation import Tables, factorise_tables
from bnp_models.moves.features.state import Structure, Two, active_slots, save, store
from bnp_models.moves.partitions.state import first_empty
from bnp_models.moves.tally import record

MOVES = ("merge_or_factorise", "refactor", "split_or_merge_tables")
MERGE_OR_FACTORISE, REFACTOR, SPLIT_OR_MERGE_TABLES = range(3)


class State(Protocol):
    """A model's state."""

    @property
    def structure(self) -> Structure:
        """Its restaurants."""


class Likelihood(NamedTuple):
    """The kernels that a model supplies. A *fit* is whatever it makes of the present labels."""

    refit: Kernel  # (state, two) -> the fit of two slots
    log_current: Kernel  # (state, fit, what the last move returned) -> log J before a change
    log_proposed: Kernel  # (rng, state, fit) -> log J after one, with any new parameters drawn
    adopt: Kernel  # (state, fit): keep those parameters
    allocate: Kernel  # (rng, state, fit, slot, anchors, labels, replay) -> log q of a table's split
    tables: Kernel  # (state, fit, slot) -> Tables
    most_tables: int  # In a refinement. Larger ones are refused in both directions, which is exact.


@compiled
def _save_pair(rng: np.random.Generator, structure: Structure, slots: np.ndarray) -> Two:
    i, j = draw_pair(rng, len(slots))
    return save(structure, slots[i], slots[j])


@compiled
def _refine(structure: Structure, two: Two) -> int:
    """Replace two restaurants by their common refinement, and return its number of tables."""
    refined, width = two.labels.copy(), structure.n_values[two.other]
    for row in range(len(refined)):
        refined[row] = two.labels[row] * width + two.other_labels[row]
    store(structure, Two(two.slot, refined, two.other, np.zeros_like(refined)))
    return structure.n_values[two.slot]


@compiled
def factorise(
    rng: np.random.Generator,
    structure: Structure,
    tables: Tables,
    two: Two,
    replay: bool,
    draw: bool,
) -> float:
    """Work on the restaurant in ``two.slot``, with one order of its tables.

    Return log q of the labels in `two` if `replay` is set. If `draw` is set, put a new
    factorisation in the two slots, and subtract its log q.
    """
    z, k, log_q = structure.z[two.slot], structure.n_values[two.slot], 0.0
    order, pairs = np.arange(k), np.empty((k, 2), np.int64)
    shuffle(rng, order)
    for row, table in enumerate(z):
        pairs[table, 0], pairs[table, 1] = two.labels[row], two.other_labels[row]
    if replay:
        log_q += factorise_tables(rng, tables, order, pairs, replay)
    if draw:
        log_q -= factorise_tables(rng, tables, order, pairs, not draw)
        first, second = np.empty_like(z), np.empty_like(z)
        for row, table in enumerate(z):
            first[row], second[row] = pairs[table, 0], pairs[table, 1]
        store(structure, Two(two.slot, first, two.other, second))
    return log_q


def restaurant_moves(likelihood: Likelihood) -> Kernel:
    """Return ``restructure(rng, state, log J, tally, chosen)``, which makes the `chosen` MOVES."""
    refit, log_current, log_proposed, adopt, allocate, tables, most_tables = likelihood
    kernel: Callable[..., Kernel] = functools.partial(closure, allocates=True)

    @kernel
    def settle(
        state: State,
        before: Two,
        fit: object,
        current: float,
        proposed: float,
        bar: float,
        counts: np.ndarray,
    ) -> float:
        """Keep a change if it raises log J by more than `bar`, or else undo it. Return log J."""
        if record(counts, proposed - current > bar):
            adopt(state, fit)
            return proposed
        store(state.structure, before)
        return current

    @kernel
    def settle_factors(
        rng: np.random.Generator,
        state: State,
        before: Two,
        current: float,
        log_ratio: float,
        counts: np.ndarray,
    ) -> float:
        n_values, fit, proposed = state.structure.n_values, refit(state, before), -math.inf
        if n_values[before.slot] and n_values[before.other]:
            proposed = log_proposed(rng, state, fit)
        return settle(state, before, fit, current, proposed, log_uniform(rng) - log_ratio, counts)

    @kernel
    def merge_or_factorise(
        rng: np.random.Generator, state: State, known: float, counts: np.ndarray
    ) -> float:
        """Replace two restaurants by their common refinement, or one by two that refine to it."""
        structure, slots = state.structure, active_slots(state.structure)
        n, empty = len(slots), first_empty(structure.n_values)
        if rng.random() < 0.5:
            if n < 2:
                return known
            before, bar = _save_pair(rng, structure, slots), log_uniform(rng) - math.log(n)
            fit = refit(state, before)
            current, proposed = log_current(state, fit, known), -math.inf
            if _refine(structure, before) <= most_tables:
                fit = refit(state, before)
                proposed = log_proposed(rng, state, fit)
            if proposed - current > bar:  # Otherwise q <= 1 cannot rescue it.
                bar -= factorise(rng, structure, tables(state, fit, before.slot), before, YES, NO)
            return settle(state, before, fit, current, proposed, bar, counts)
        if n == 0 or empty == len(structure.n_values):
            return known
        before = save(structure, slots[draw_index(rng, n)], empty)
        if structure.n_values[before.slot] > most_tables:
            return known
        fit = refit(state, before)
        current, merged = log_current(state, fit, known), tables(state, fit, before.slot)
        log_ratio = factorise(rng, structure, merged, before, NO, YES) - math.log(n + 1)
        return settle_factors(rng, state, before, current, log_ratio, counts)

    @kernel
    def refactor(rng: np.random.Generator, state: State, known: float, counts: np.ndarray) -> float:
        """Factorise the refinement of two restaurants afresh: ratio (J' / J) q(old) / q(new)."""
        structure, slots = state.structure, active_slots(state.structure)
        if len(slots) < 2:
            return known
        before = _save_pair(rng, structure, slots)
        fit = refit(state, before)
        current = log_current(state, fit, known)
        if _refine(structure, before) > most_tables:
            return settle(state, before, fit, current, -math.inf, 0.0, counts)
        merged = tables(state, refit(state, before), before.slot)
        log_ratio = factorise(rng, structure, merged, before, YES, YES)
        return settle_factors(rng, state, before, current, log_ratio, counts)

    @kernel
    def split_or_merge_tables(
        rng: np.random.Generator, state: State, known: float, counts: np.ndarray
    ) -> float:
        """Split the table of two random rows, or merge their two, by sequential allocation.

        The restaurant is one of the R or a degenerate one, so the move can also open and close
        restaurants. The chance of that pick, 1 / (R + 1), then differs on the way back.
        """
        structure, slots = state.structure, active_slots(state.structure)
        n, pick = len(slots), draw_index(rng, len(slots) + 1)
        slot = slots[pick] if pick < n else first_empty(structure.n_values)
        if slot == len(structure.n_values):
            return known
        before, labels = save(structure, slot, slot), structure.z[slot].copy()
        (i, j), bar, fit = draw_pair(rng, len(labels)), log_uniform(rng), refit(state, before)
        current, merging = log_current(state, fit, known), labels[i] != labels[j]
        if merging:
            for row in range(len(labels)):
                if before.labels[row] == before.labels[j]:
                    labels[row] = before.labels[i]
        else:
            labels[j] = max(structure.n_values[slot], 1)
            bar += allocate(rng, state, fit, slot, (i, j), labels, merging)
        store(structure, Two(slot, labels, slot, labels))
        bar += math.log((len(active_slots(structure)) + 1) / (n + 1))
        fit = refit(state, before)
        proposed = log_proposed(rng, state, fit)
        if merging and proposed - current > bar:  # Otherwise q <= 1 cannot rescue it.
            bar -= allocate(rng, state, fit, slot, (i, j), before.labels, merging)
        return settle(state, before, fit, current, proposed, bar, counts)

    def restructure(
        rng: np.random.Generator, state: State, known: float, tally: np.ndarray, chosen: np.ndarray
    ) -> None:
        for move in chosen:
            if move == MERGE_OR_FACTORISE:
                known = merge_or_factorise(rng, state, known, tally[move])
            elif move == REFACTOR:
                known = refactor(rng, state, known, tally[move])
            else:
                known = split_or_merge_tables(rng, state, known, tally[move])

    return kernel(restructure)
