"""Slice updates of the base measure's defaults, on the log scale, with the atoms integrated out.

Only occupied slots enter, so the number of slots cannot affect the mixing. A family may bring a
move of its own. It may also say that a number transforms a column, whose cells, statistics and
Jacobian then change with it.
"""

import math
from typing import NamedTuple

import numba
import numpy as np

from bnp_models._jit import RNG, indirect, lean
from bnp_models.moves.blocks import Blocks, block_log_carrier, block_log_marginals, retally
from bnp_models.moves.draws import slice_sampler
from bnp_models.moves.hyperpriors import ENCODED, log_hyperprior
from bnp_models.moves.intervals import INTERVALS, Intervals, exact_cells
from bnp_models.moves.partitions.state import Clusters

WIDTH = 3.0  # Of a slice's first bracket. It affects the cost, never the result.

_VECTOR, _CELLS, _ROWS = numba.float64[::1], numba.float64[:, ::1], numba.int64[::1]
# A family's own move: (rng, prior, hyperpriors, x, filled, z, sizes, stats), for one block.
OWN_MOVE = numba.none(
    RNG, _VECTOR, numba.from_dtype(ENCODED)[::1], _CELLS, _CELLS, _ROWS, _ROWS, numba.float64[:, :]
)
# (Blocks.prior, the number's position, its block's columns, cells, column, out) -> log Jacobian
TRANSFORM = numba.float64(_VECTOR, numba.int64, numba.int64, INTERVALS, numba.int64, _VECTOR)
_own_move, _transform = indirect(OWN_MOVE), indirect(TRANSFORM)


def _record(integers: str, floats: str) -> np.dtype:
    fields = [(name, np.int64) for name in integers.split()] + [(n, float) for n in floats.split()]
    return np.dtype((np.record, fields))


# One number: its position in Blocks.prior, its block, and whether the carrier depends on it. It may
# have the address of a transform, for one column of the block's. A slice notes where it started.
NUMBER = _record("position block in_carrier transform column n_columns", "start")
# One update: a range of Learned.members, the address of any move of its own, and its chance.
UPDATE = _record("first stop move", "chance")


class Learned(NamedTuple):
    """The base measure's hyperparameters that a sampler updates."""

    numbers: np.ndarray
    prior: np.ndarray  # Each one's encoded hyperprior.
    updates: np.ndarray
    members: np.ndarray  # The numbers that each update moves, end to end.
    cells: Intervals


_NONE = (np.empty(0, kind) for kind in (NUMBER, ENCODED, UPDATE, np.int64))
LEARNED = numba.typeof(Learned(*_NONE, exact_cells(np.empty((0, 0)))))  # type: ignore[call-arg, arg-type]


@lean
def _transform_column(
    blocks: Blocks, clusters: Clusters, cells: Intervals, number: np.record
) -> float:
    """Transform a column anew, and return its log Jacobian."""
    column = number.column
    source, target = blocks.filled[column], blocks.x[column]
    given = blocks.prior, number.position, number.n_columns, cells, column, source
    log_jacobian = _transform(number.transform, given)
    for i in range(len(source)):
        target[i] = math.nan if math.isnan(target[i]) else source[i]
    retally(blocks, blocks.layout[number.block], column, clusters.z, clusters.stats)
    return log_jacobian


@lean
def _log_shifted(
    shift: float, blocks: Blocks, clusters: Clusters, learned: Learned, members: np.ndarray
) -> float:
    """The log density, with the logs of some numbers of one block all moved by `shift`."""
    total, first = 0.0, learned.numbers[members[0]]
    for h in members:
        total += log_hyperprior(learned.prior[h], learned.numbers[h].start + shift)
    if total == -math.inf:
        return total
    for h in members:
        number = learned.numbers[h]
        blocks.prior[number.position] = math.exp(number.start + shift)
        if number.transform:
            total += _transform_column(blocks, clusters, learned.cells, number)
    block = blocks.layout[first.block]
    total += block_log_marginals(blocks, block, clusters.sizes, clusters.stats)
    if first.in_carrier:
        total += block_log_carrier(blocks, block, clusters.rows)
    return total


_slice_shift = slice_sampler(_log_shifted)


@lean
def make_update(
    rng: np.random.Generator,
    blocks: Blocks,
    clusters: Clusters,
    learned: Learned,
    update: np.record,
) -> bool:
    """Make one update by its chance, and tell if it was made. Keeps the statistics current."""
    if update.chance < 1 and rng.random() >= update.chance:
        return False
    members = learned.members[update.first : update.stop]
    if update.move:
        b, z, sizes = blocks.layout[learned.numbers[members[0]].block], clusters.z, clusters.sizes
        prior, priors = blocks.prior[b.prior_from : b.prior_to], learned.prior[members[0] :]
        x, filled = blocks.x[b.x_from : b.x_to], blocks.filled[b.x_from : b.x_to]
        stats = clusters.stats[:, b.stats_from : b.stats_to]
        _own_move(update.move, (rng, prior, priors[: len(members)], x, filled, z, sizes, stats))
        return True
    for h in members:
        learned.numbers[h].start = math.log(blocks.prior[learned.numbers[h].position])
    # The slice's last evaluation is at the value that it accepts, which therefore stays.
    _slice_shift(rng, 0.0, WIDTH, (blocks, clusters, learned, members))
    return True


@lean
def update_base(
    rng: np.random.Generator, blocks: Blocks, clusters: Clusters, learned: Learned
) -> None:
    """Update the whole base measure. Needs current statistics, and leaves atoms stale."""
    for update in learned.updates:
        make_update(rng, blocks, clusters, learned, update)
