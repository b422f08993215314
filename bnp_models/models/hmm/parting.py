"""Allocate some rows to two states, as a path that is guided by a launch (Jain and Neal 2004).

A *launch* is a rough fit that reads nothing of the rows' present sides. It begins with a stretch of
rows around each of two anchors, and makes a few scans. A scan judges each row by the rows of other
folds, and then draws a path through the two states. The last scan has a known probability q.
"""

import math
from typing import NamedTuple

import numpy as np

from bnp_models._jit import NO, compiled, lean
from bnp_models._jit.vector_math import add_multiple
from bnp_models.models.hmm.chain import FIRST, Chain
from bnp_models.moves.blocks import Blocks, add_rows, gather, log_predictive
from bnp_models.moves.partitions.state import clear

FOLDS = 4
NEITHER = 2  # The side of a row that is not counted.
SURE = 1e60  # The longest odds, so that q is never zero.


class Parting(NamedTuple):
    """The rows of one or two states, in order. The i-th is in fold ``i % FOLDS``."""

    rows: np.ndarray
    slots: tuple[int, int]  # Of the two sides.
    anchors: tuple[int, int]  # The places of two rows that keep their sides.
    side: np.ndarray
    odds: np.ndarray  # Of each row's second side.
    cells: np.ndarray  # Folds by columns by rows.
    stats: np.ndarray  # By sides: of each fold, then of the anchors, and last of some together.
    counts: np.ndarray  # The chain's, were the rows on these sides.


@compiled
def new_parting(
    blocks: Blocks,
    chain: Chain,
    rows: np.ndarray,
    slots: tuple[int, int],
    anchors: tuple[int, int],
    n_stats: int,
) -> Parting:
    """Take in the `rows`."""
    cells = np.empty((FOLDS, len(blocks.x), len(rows) // FOLDS + 1))
    for fold in range(FOLDS):
        gather(blocks, blocks.filled, rows[fold::FOLDS].copy(), cells[fold])
    stats, side = np.zeros((FOLDS + 2, NEITHER + 1, n_stats)), np.zeros(len(rows), np.int64)
    for part in range(2):
        at, row = anchors[part] // FOLDS, np.full(1, anchors[part] // FOLDS)
        own = _as_blocks(blocks, cells[anchors[part] % FOLDS])
        add_rows(own, row, side[: at + 1], stats[FOLDS, part:])
    room = np.empty(len(rows)), cells, stats, chain.counts.copy()
    return Parting(rows, slots, anchors, side, *room)


@compiled
def _as_blocks(blocks: Blocks, cells: np.ndarray) -> Blocks:
    return Blocks(blocks.layout, blocks.prior, cells, cells, blocks.incomplete)


@lean
def _sum_without(p: Parting, left_out: int) -> None:
    for part in range(2):
        clear(p.stats[-1, part])
        for fold in range(FOLDS + 1):
            if fold != left_out:
                add_multiple(p.stats[-1, part], 1.0, p.stats[fold, part])


@compiled
def _tally(blocks: Blocks, p: Parting) -> None:
    """Bring the statistics up to date with the sides, and leave the totals last."""
    for fold in range(FOLDS):
        side = p.side[fold::FOLDS].copy()
        for anchor in p.anchors:
            if anchor % FOLDS == fold:
                side[anchor // FOLDS] = NEITHER
        for own in p.stats[fold]:
            clear(own)
        rows = np.flatnonzero(side != NEITHER)
        add_rows(_as_blocks(blocks, p.cells[fold]), rows, side, p.stats[fold])
    _sum_without(p, FIRST)


@lean
def _follows(chain: Chain, rows: np.ndarray, i: int) -> bool:
    """Tell whether the i-th row comes straight after the one before it, in one sequence."""
    return 0 < i < len(rows) and rows[i] == rows[i - 1] + 1 and not chain.starts[rows[i]]


@lean
def _is_left(chain: Chain, rows: np.ndarray, i: int) -> bool:
    """Tell whether the i-th row is followed by a row of another state."""
    is_last = rows[i] + 1 == len(chain.starts) or chain.starts[rows[i] + 1]
    return not (is_last or _follows(chain, rows, i + 1))


@lean
def _recount(chain: Chain, z: np.ndarray, p: Parting) -> None:
    for k in p.slots:
        clear(p.counts[k])
        for j in range(len(p.counts)):
            p.counts[j, k] = 0
    k = 0
    for i, row in enumerate(p.rows):
        j = k if _follows(chain, p.rows, i) else FIRST if chain.starts[row] else z[row - 1]
        k = p.slots[p.side[i]]
        p.counts[j, k] += 1
        if _is_left(chain, p.rows, i):
            p.counts[k, z[row + 1]] += 1


@compiled
def _chances(chain: Chain, p: Parting) -> np.ndarray:
    """Return the transition probabilities that the counts suggest, at least to and from a side."""
    a, s, b, (first, second) = chain.hypers[1], chain.hypers[2], chain.b.copy(), p.slots
    b[first] = b[second] = (b[first] + b[second]) / 2
    found = np.empty(p.counts.shape)
    for j in range(len(found)):
        if j == len(b) or b[j]:
            total = a + s + p.counts[j].sum()
            for k in range(len(b)):
                found[j, k] = max((a * b[k] + s * (j == k) + p.counts[j, k]) / total, 1 / SURE)
    return found


@compiled
def _scan(
    rng: np.random.Generator,
    blocks: Blocks,
    chain: Chain,
    z: np.ndarray,
    p: Parting,
    chances: np.ndarray,
    replay: bool,
) -> float:
    """Draw the sides, or `replay` the present states. Return log q."""
    log_p, rows, (first, second) = np.empty((2, p.cells.shape[2])), p.rows, p.slots
    for fold in range(min(FOLDS, len(rows))):
        n = len(range(fold, len(rows), FOLDS))
        _sum_without(p, fold)
        for part in range(2):
            log_predictive(blocks, p.stats[-1, part], p.cells[fold], log_p[part, :n])
        for i in range(n):
            p.odds[fold + i * FOLDS] = math.exp(min(max(log_p[1, i] - log_p[0, i], -130.0), 130.0))
    odds = 1.0
    for i, row in enumerate(rows):  # Filter forward.
        if _follows(chain, rows, i):
            to_first = chances[first, first] + odds * chances[second, first]
            odds = (chances[first, second] + odds * chances[second, second]) / to_first
        else:
            j = FIRST if chain.starts[row] else z[row - 1]
            odds = chances[j, second] / chances[j, first]
        if _is_left(chain, rows, i):
            odds *= chances[second, z[row + 1]] / chances[first, z[row + 1]]
        odds = 0.0 if i == p.anchors[0] else SURE if i == p.anchors[1] else odds * p.odds[i]
        odds = p.odds[i] = min(max(odds, 1 / SURE), SURE)
    log_q, q = 0.0, 1.0
    for i in range(len(rows) - 1, -1, -1):  # Sample backward.
        odds = p.odds[i]
        if _follows(chain, rows, i + 1):
            k = p.slots[p.side[i + 1]]
            odds *= chances[second, k] / chances[first, k]
        if i == p.anchors[0] or i == p.anchors[1]:
            p.side[i] = i == p.anchors[1]
            continue
        p.side[i] = z[rows[i]] == second if replay else rng.random() * (1 + odds) < odds
        q *= (odds if p.side[i] else 1.0) / (1 + odds)
        if q < 1e-100:
            log_q, q = log_q + math.log(q), 1.0
    _recount(chain, z, p)
    _tally(blocks, p)
    return log_q + math.log(q)


@compiled
def launch(
    rng: np.random.Generator, blocks: Blocks, chain: Chain, z: np.ndarray, p: Parting, most: int
) -> None:
    """Give the rows rough sides, in up to `most` scans."""
    n, n_scans = len(p.rows), int(rng.random() * (most + 1))
    reach = (n / 2) ** rng.random() - 1  # From an anchor, in rows.
    others = NEITHER if n_scans and rng.random() < 0.6 else 0
    for i in range(n):
        to_first, to_second = abs(i - p.anchors[0]), abs(i - p.anchors[1])
        p.side[i] = to_second < to_first if min(to_first, to_second) <= reach else others
    _tally(blocks, p)
    if not n_scans:
        _recount(chain, z, p)
        return
    chances, (first, second) = np.ones(p.counts.shape), p.slots
    chances[first, second] = chances[second, first] = 1 / (1 + 2 * reach)
    for _ in range(n_scans):
        _scan(rng, blocks, chain, z, p, chances, NO)
        chances = _chances(chain, p)


@compiled
def launch_from_present(blocks: Blocks, z: np.ndarray, p: Parting) -> None:
    """Stand in for `launch` in a search. It makes q fair to two states, and the move inexact."""
    for i, row in enumerate(p.rows):
        p.side[i] = z[row] == p.slots[1]
    _tally(blocks, p)


@compiled
def last_scan(
    rng: np.random.Generator, blocks: Blocks, chain: Chain, z: np.ndarray, p: Parting, replay: bool
) -> float:
    """Follow a launch, and return log q."""
    return _scan(rng, blocks, chain, z, p, _chances(chain, p), replay)
