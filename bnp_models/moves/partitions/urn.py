"""What a move knows of a prior over partitions.

A partition with K tables of sizes n_k has probability V(K) prod_k (1 - d)_{n_k - 1}. So a row that
has been taken out, and leaves K tables,

    joins table k       with weight n_k - d
    opens a new table   with weight V(K + 1) / V(K).

If the rows come in groups, the weights also depend on the row: see ``groups.py``.

An *outcome* is one more factor for each row, which depends on the slot that it is in. Empty slots
then differ. So a move that may open a table picks one of them at random, and offers only that.
"""

import math
from typing import NamedTuple

import numba
import numpy as np

from bnp_models._jit import RNG, indirect, inlined, lean
from bnp_models.moves.blocks import BLOCKS
from bnp_models.moves.draws import draw_index
from bnp_models.moves.hyperpriors import ENCODED
from bnp_models.moves.partitions.groups import (
    Groups,
    break_off,
    draw_fraction,
    give_back,
    log_split,
    new_groups,
)
from bnp_models.moves.partitions.state import CLUSTERS, count_occupied


class Urn(NamedTuple):
    """The weights, at the present values of the prior's parameters."""

    discount: float  # d
    opening: np.ndarray  # V(K + 1) / V(K), for K from 0 to the number of slots.
    fewest: int = 1  # Tables. The prior is conditioned on having that many.
    groups: Groups = new_groups(np.empty(0), 0, np.zeros(1))  # `opening` is then the top level's.
    outcome: np.ndarray = np.empty((0, 0))  # Its log, as slots by rows. Empty if there is none.


class Learner(NamedTuple):
    """The prior's update of its own parameters, which keeps `Urn.opening` current."""

    address: int  # Of a kernel with the signature UPDATE.
    values: np.ndarray  # The parameters, which it changes in place.
    hyperpriors: np.ndarray  # Of the first few. With none, nothing is updated.


_VECTOR, _RECORDS = numba.float64[::1], numba.from_dtype(ENCODED)[::1]
# (rng, values, hyperpriors, the number of rows, the number of tables, opening)
UPDATE = numba.none(RNG, _VECTOR, _RECORDS, numba.int64, numba.int64, _VECTOR)
_update = indirect(UPDATE)
URN = numba.typeof(Urn(0.0, np.empty(0)))
ROW_MOVE = numba.none(RNG, BLOCKS, CLUSTERS, URN, numba.int64)  # A family's own, for its block.
# A family's own splits and merges. It also takes their number, and a row of the tally.
JUMP = numba.none(*ROW_MOVE.args, numba.int64, numba.int64[::1])


@inlined
def has_groups(urn: Urn) -> bool:
    """Tell whether the rows come in groups."""
    return len(urn.groups.of_row) > 0


@inlined
def has_outcome(urn: Urn) -> bool:
    """Tell whether the rows have an outcome."""
    return len(urn.outcome) > 0


@lean
def learn(rng: np.random.Generator, learner: Learner, urn: Urn, n_rows: int, n_tables: int) -> None:
    """Update the prior's parameters, given the number of tables."""
    if len(learner.hyperpriors):
        given = (rng, learner.values, learner.hyperpriors, n_rows, n_tables, urn.opening)
        _update(learner.address, given)


@inlined
def joining(urn: Urn, sizes: np.ndarray, row: int, k: int) -> float:
    """Return the weight of an occupied table, for a row that has been taken out."""
    groups = urn.groups
    if has_groups(urn):
        return float(groups.counts[k, groups.of_row[row]] + groups.shares[k])
    return float(sizes[k] - urn.discount)


@inlined
def staying(urn: Urn, sizes: np.ndarray, row: int, k: int) -> float:
    """Return `joining` for a row's own table, while it still sits there with some other row."""
    groups = urn.groups
    if has_groups(urn):
        return float(groups.counts[k, groups.of_row[row]] - 1 + groups.shares[k])
    return float(sizes[k] - 1 - urn.discount)


@inlined
def heaviest(urn: Urn, n_rows: int) -> float:
    """Return a number that `joining` cannot pass while rows move."""
    total = n_rows + abs(urn.discount)
    for share in urn.groups.shares:
        total += share
    return total


@inlined
def opening(urn: Urn, sizes: np.ndarray, n_tables: int) -> float:
    """Return the weight of a new table, which is 0 if every slot is taken."""
    if n_tables == len(sizes):
        return 0.0
    return float(urn.groups.shares[-1] if has_groups(urn) else urn.opening[n_tables])


@inlined
def leave(urn: Urn, sizes: np.ndarray, row: int, k: int) -> bool:
    """Take a row from table `k`, and tell whether that closes it."""
    sizes[k] -= 1
    if has_groups(urn):
        urn.groups.counts[k, urn.groups.of_row[row]] -= 1
        if sizes[k] == 0:
            give_back(urn.groups.shares, k)
    return sizes[k] == 0


@inlined
def open_table(rng: np.random.Generator, urn: Urn, k: int, n_tables: int) -> None:
    """Open a table in slot `k`, beside some others. A row must then `join` it."""
    if has_groups(urn):
        break_off(rng, urn.groups.shares, k, urn.opening[n_tables])


@inlined
def join(urn: Urn, sizes: np.ndarray, row: int, k: int) -> None:
    """Put a row at table `k`."""
    sizes[k] += 1
    if has_groups(urn):
        urn.groups.counts[k, urn.groups.of_row[row]] += 1


@lean
def spare_slot(rng: np.random.Generator, urn: Urn, sizes: np.ndarray) -> int:
    """Return the slot in which a table would open, or the number of slots if all are taken."""
    n_empty = len(sizes) - count_occupied(sizes) if has_outcome(urn) else 0
    skipped = draw_index(rng, n_empty) if n_empty else 0
    for k in range(len(sizes)):
        skipped -= sizes[k] == 0
        if skipped < 0:
            return k
    return len(sizes)


@lean
def add_outcome(urn: Urn, k: int, rows: np.ndarray, log_p: np.ndarray) -> None:
    """Add the log factor of some rows in slot `k`."""
    if has_outcome(urn):
        for i in range(len(rows)):
            log_p[i] += urn.outcome[k, rows[i]]


@inlined
def outcome_gain(urn: Urn, row: int, first: int, second: int) -> float:
    """Return how much a row's log factor rises from one slot to another."""
    return float(urn.outcome[second, row] - urn.outcome[first, row]) if has_outcome(urn) else 0.0


@lean
def outcome_of_moving(
    urn: Urn, rows: np.ndarray, labels: np.ndarray, label: int, first: int, second: int
) -> float:
    """Sum `outcome_gain` over those of some `rows` that have this label."""
    total = 0.0
    if has_outcome(urn):
        for row in rows:
            total += outcome_gain(urn, row, first, second) if labels[row] == label else 0.0
    return total


@inlined
def begin_split(urn: Urn, i: int, j: int, first: int, second: int) -> float:
    """Start two parts with rows i and j. Return their slots' share, which `side_odds` needs."""
    if not has_groups(urn):
        return 0.0
    urn.groups.parts[:, :] = 0
    note_side(urn, i, 0)
    note_side(urn, j, 1)
    return float(urn.groups.shares[first] + urn.groups.shares[second])


@inlined
def note_side(urn: Urn, row: int, side: int) -> None:
    """Count a row in one part of a split."""
    if has_groups(urn):
        urn.groups.parts[side, urn.groups.of_row[row]] += 1


@inlined
def side_odds(urn: Urn, row: int, n_first: int, n_second: int, share: float) -> float:
    """Return the odds with which a split should give a row to its second part."""
    if not has_groups(urn):
        return (n_second - urn.discount) / (n_first - urn.discount)
    parts, j, each = urn.groups.parts, urn.groups.of_row[row], share / (n_first + n_second)
    return float((parts[1, j] + each * n_second) / (parts[0, j] + each * n_first))


@lean
def _log_flat_split(urn: Urn, n_first: int, n_second: int) -> float:
    return (
        math.lgamma(n_first - urn.discount)
        + math.lgamma(n_second - urn.discount)
        - math.lgamma(1 - urn.discount)
        - math.lgamma(n_first + n_second - urn.discount)
    )


@lean
def weigh_split(
    rng: np.random.Generator, urn: Urn, n_tables: int, k: int, n_first: int, n_second: int
) -> tuple[float, float]:
    """Return the prior's part of the log ratio for splitting table `k`, as was just allocated.

    With groups the share is split too, and the second result is the new table's fraction of it.
    """
    total, groups = math.log(urn.opening[n_tables]), urn.groups
    if not has_groups(urn):
        return total + _log_flat_split(urn, n_first, n_second), 0.0
    fraction = draw_fraction(rng, groups, groups.shares[k])
    return total + log_split(groups.parts[0], groups.parts[1], groups.shares[k], fraction), fraction


@lean
def weigh_merge(urn: Urn, sizes: np.ndarray, n_tables: int, first: int, second: int) -> float:
    """Return `weigh_split` for the split that would undo a merge of two of `n_tables`."""
    total, groups = math.log(urn.opening[n_tables - 1]), urn.groups
    if not has_groups(urn):
        return total + _log_flat_split(urn, sizes[first], sizes[second])
    share = groups.shares[first] + groups.shares[second]
    fraction = groups.shares[second] / share
    return total + log_split(groups.counts[first], groups.counts[second], share, fraction)
