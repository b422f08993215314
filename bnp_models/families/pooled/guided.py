"""Allocate some rows to one part or two, with new weights, guided by a launch (Jain and Neal 2004).

A *launch* is a rough fit: two-means from the anchors, and then a few Gibbs scans. It reads nothing
of the rows' present sides or weights. A last scan then draws them, or replays the present ones,
with a probability q. The result is their *importance*,

    prod_parts p(its rows | weights) prod_rows p(weight) / q.

A scan takes the rows in a few batches, and judges each batch by the rows of the others.
"""

import math
from typing import NamedTuple

import numpy as np

from bnp_models._jit import compiled, lean
from bnp_models._jit.vector_math import add_multiple, log
from bnp_models.families.pooled import kernels as pooled
from bnp_models.families.student import measure
from bnp_models.moves.algebra import cholesky, solve_lower
from bnp_models.moves.allocation import choose_side
from bnp_models.moves.blocks import Blocks, add_rows, gather, log_marginal, log_predictive, n_cells
from bnp_models.moves.partitions.state import clear
from bnp_models.moves.partitions.urn import Urn, outcome_gain

N_BATCHES = 7  # Beside the first, which is the two anchors.
MEANS_STEPS = 6
MOST_SCANS = 12  # In the launch of two parts. It makes about half as many as there are columns.
_LAUNCH, _DRAW, _REPLAY = range(3)


class Parting(NamedTuple):
    """The rows, in batches, as they are allocated. The anchors keep their sides and weights."""

    rows: np.ndarray
    ends: np.ndarray  # Of the batches, after a zero.
    cells: np.ndarray  # Batches by columns by rows, with the weights.
    side: np.ndarray
    stats: np.ndarray  # Batches by parts, and last their sum over some batches.
    sizes: np.ndarray  # Likewise.
    places: np.ndarray  # 0, 1, ...
    log_p: np.ndarray  # Of a batch in each part.
    distance: np.ndarray  # Likewise, in a covariance that stands for the part's.


@compiled
def new_parting(blocks: Blocks, rows: np.ndarray, n_stats: int) -> Parting:
    """Take in the `rows`, which begin with the anchors."""
    n_batches = 1 + min(N_BATCHES, len(rows) - 2)
    ends, most = np.zeros(n_batches + 1, np.int64), (len(rows) - 2) // N_BATCHES + 2
    cells = np.empty((n_batches, len(blocks.x), most))
    for t in range(n_batches):
        ends[t + 1] = 2 + t * (len(rows) - 2) // max(n_batches - 1, 1)
        gather(blocks, blocks.filled, rows[ends[t] : ends[t + 1]], cells[t])
    tallies = np.empty((n_batches + 1, 2, n_stats)), np.empty((n_batches + 1, 2), np.int64)
    room = np.arange(most), np.empty((2, most)), np.empty((2, most))
    return Parting(rows, ends, cells, np.empty(len(rows), np.int64), *tallies, *room)


@lean
def _tally(blocks: Blocks, p: Parting, t: int) -> None:
    side = p.side[p.ends[t] : p.ends[t + 1]]
    for part in range(2):
        clear(p.stats[t, part])
        p.sizes[t, part] = 0
    for part in side:
        p.sizes[t, part] += 1
    batch = Blocks(blocks.layout, blocks.prior, p.cells[t], p.cells[t], blocks.incomplete)
    add_rows(batch, p.places[: len(side)], side, p.stats[t])


@lean
def _sum_without(p: Parting, left_out: int) -> None:
    for part in range(2):
        clear(p.stats[-1, part])
        p.sizes[-1, part] = 0
        for t in range(len(p.cells)):
            if t != left_out:
                add_multiple(p.stats[-1, part], 1.0, p.stats[t, part])
                p.sizes[-1, part] += p.sizes[t, part]


@compiled
def _judge(
    prior: np.ndarray, stats: np.ndarray, x: np.ndarray, df: float, p: Parting, part: int, n: int
) -> None:
    """Add a batch's predictive in a part, with each weight roughly summed out."""
    mean, kappa, dof, factor = pooled.posterior(prior, stats, stats[-2])
    size, half_log_det = len(mean), cholesky(factor)
    squares, shrunk = measure(mean, factor, x, n)[0], kappa / (kappa + 1)
    constant = math.lgamma((dof + 1) / 2) - math.lgamma((dof + 1 - size) / 2) - half_log_det
    constant += size / 2 * log(shrunk)
    log_p, distances, weights = p.log_p[part], p.distance[part], x[size]
    if math.isinf(df):
        for i in range(n):
            log_p[i] += constant - (dof + 1) / 2 * log(1 + weights[i] * shrunk * squares[i])
        return
    for i in range(n):
        # The predictive is near exp(-weight * distance / 2) about the weight's likeliest value.
        square, weight = shrunk * squares[i], 1.0
        for _ in range(2):
            weight = (df + size) / (df + dof * square / (1 + weight * square))
        distances[i] = (dof + 1) * square / (1 + weight * square)
        log_p[i] += constant - (dof + 1) / 2 * log(1 + weight * square) + weight * distances[i] / 2
        log_p[i] -= (df + size) / 2 * log(df + distances[i])


class Setting(NamedTuple):
    """What stays the same while some rows are allocated."""

    blocks: Blocks
    others: Blocks  # Without the pooled block.
    block: int
    urn: Urn
    slots: tuple[int, int]  # Of the parts.


@compiled
def _scan(
    rng: np.random.Generator, s: Setting, p: Parting, z: np.ndarray, n_parts: int, task: int
) -> float:
    """Allocate every batch anew. Return the log of the weights' prior over q."""
    blocks, b, total = s.blocks, s.blocks.layout[s.block], 0.0
    prior, size = blocks.prior[b.prior_from : b.prior_to], n_cells(b)
    df = pooled.hypers_of(prior).df
    for t in range(1, len(p.cells)):
        first, n, cells = p.ends[t], p.ends[t + 1] - p.ends[t], p.cells[t]
        _sum_without(p, t)
        for part in range(n_parts):
            stats = p.stats[-1, part]
            log_predictive(s.others, stats, cells, p.log_p[part, :n])
            _judge(
                prior, stats[b.stats_from : b.stats_to], cells[b.x_from : b.x_to], df, p, part, n
            )
        odds = (p.sizes[-1, 1] - s.urn.discount) / (p.sizes[-1, 0] - s.urn.discount)
        for i in range(n):
            row, side = p.rows[first + i], 0
            if n_parts == 2:
                evidence = p.log_p[1, i] - p.log_p[0, i] + outcome_gain(s.urn, row, *s.slots)
                side, log_q = choose_side(
                    rng, odds, evidence, task == _REPLAY, z[row] == s.slots[1]
                )
                total -= log_q
            p.side[first + i] = side
            if not math.isinf(df):
                distance, shape = p.distance[side, i], (df + size) / 2
                if task == _REPLAY:
                    weight = blocks.filled[b.x_to - 1, row]
                else:
                    drawn = shape if task == _LAUNCH else rng.standard_gamma(shape)
                    weight = max(2 * drawn / (df + distance), 1e-250)
                cells[b.x_to - 1, i] = weight
                if task != _LAUNCH:
                    total += (
                        weight * distance / 2 - size / 2 * log(weight) - shape * log(df + distance)
                    )
        _tally(blocks, p, t)
    return total


@compiled
def _two_means(s: Setting, p: Parting, is_shared: bool) -> None:
    """Give the rows their first sides. Distance is by the shared covariance, or the spreads."""
    b, n = s.blocks.layout[s.block], len(p.rows)
    h, size = pooled.hypers_of(s.blocks.prior[b.prior_from : b.prior_to]), n_cells(b)
    x, along, factor = np.empty((size, n)), np.empty(n), np.zeros((size, size))
    for j in range(size):
        for i, row in enumerate(p.rows):
            x[j, i] = s.blocks.filled[b.x_from + j, row] - h.origin[j]
        factor[j, j] = h.spread[j] ** 2
        for k in range(j + 1 if is_shared else 0):
            factor[j, k] = h.covariance[j * size + k]
    cholesky(factor)
    solve_lower(factor, x)
    for step in range(MEANS_STEPS):
        seen, n_second, middle = n if step else 2, 0, 0.0
        for i in range(seen):
            n_second += p.side[i]
        clear(along)
        for j in range(size):
            both = second = 0.0
            for i in range(seen):
                both, second = both + x[j, i], second + x[j, i] * p.side[i]
            first, second = (both - second) / (seen - n_second), second / n_second
            add_multiple(along, second - first, x[j])
            middle += (second - first) * (second + first) / 2
        for i in range(2, n):
            p.side[i] = along[i] > middle


@compiled
def allocate(
    rng: np.random.Generator, s: Setting, p: Parting, z: np.ndarray, n_parts: int, replay: bool
) -> float:
    """Launch, and then draw or `replay`. Return the log importance, and leave the totals last."""
    b = s.blocks.layout[s.block]
    has_weights = not math.isinf(pooled.hypers_of(s.blocks.prior[b.prior_from : b.prior_to]).df)
    for t in range(1, len(p.cells) if has_weights else 0):
        for i in range(p.cells.shape[2]):
            p.cells[t, b.x_to - 1, i] = 1.0
    for i in range(len(p.side)):
        p.side[i] = i == 1 and n_parts == 2
    if n_parts == 2:
        _two_means(s, p, rng.random() < 0.6)
    for t in range(len(p.cells)):
        _tally(s.blocks, p, t)
    for _ in range(min(1 + n_cells(b) // 2, MOST_SCANS) if n_parts == 2 else 1):
        _scan(rng, s, p, z, n_parts, np.int64(_LAUNCH))
    total = _scan(rng, s, p, z, n_parts, _REPLAY if replay else _DRAW)
    _sum_without(p, len(p.cells))
    for part in range(n_parts):
        total += log_marginal(s.blocks, p.stats[-1, part])
    return total
