"""For queries: rows whose numeric cells are intervals, at each table of a restaurant.

``families/boxes.py`` does the arithmetic. The other blocks' cells are left to ``seating.py``.
"""

import math
from typing import NamedTuple

import numpy as np

from bnp_models._jit import NO, YES, compiled, lean
from bnp_models._jit.vector_math import dot
from bnp_models.families.boxes import (
    Bells,
    Boxes,
    Paths,
    new_bells,
    new_paths,
    set_dof,
    value_on,
    weigh_box,
)
from bnp_models.families.warps import unwarp, warp_at
from bnp_models.models.mixture.cell_laws import Places
from bnp_models.models.mixture.seating import NEW_ROW, Restaurant, stats_without
from bnp_models.moves.blocks import Blocks, block_bell, n_cells
from bnp_models.moves.draws import draw_weighted
from bnp_models.moves.intervals import NO_SPIKE, pick_spike, spike_block, spike_share
from bnp_models.results.queries.laws import Laws

LEAST_SHARE, SOME_SHARE, LARGE_SHARE = 1e-5, 1e-3, 0.1  # For one path, for two, and for all.
_NOT_SET = -2


class Tables(NamedTuple):
    """A restaurant's tables, and the rows that come to them."""

    blocks: Blocks
    restaurant: Restaurant
    atoms: np.ndarray  # Of its first tables, if they are given. The others give their predictive.
    boxes: Boxes
    own: np.ndarray  # Which row of the data each one is, or NEW_ROW.
    choices: np.ndarray


class _Work(NamedTuple):
    bells: Bells
    paths: Paths
    held: np.ndarray  # The table that `bells` is of, and the row that was left out of it.
    zeros: np.ndarray


@compiled
def _new_work(tables: Tables) -> _Work:
    widest = 1
    for b in tables.blocks.layout:
        widest = max(widest, n_cells(b))
    bells, paths = (
        new_bells(len(tables.blocks.x), widest),
        new_paths(len(tables.choices) + 1, widest),
    )
    return _Work(bells, paths, np.full(2, _NOT_SET), np.zeros_like(tables.restaurant.z))


@compiled
def _hold(tables: Tables, k: int, row: int, work: _Work) -> None:
    """Work out table k's laws, without the data's `row` if it sits there."""
    blocks, bells = tables.blocks, work.bells
    atom = tables.atoms[k] if k < len(tables.atoms) else np.empty(0)
    stats = stats_without(blocks, tables.restaurant, k, row, work.zeros)
    for b in blocks.layout:
        if b.bell:
            own = slice(b.x_from, b.x_from + n_cells(b))
            dof = block_bell(blocks, b, stats, atom, bells.centre[own], bells.scale[own])
            set_dof(bells, work.paths, b.x_from, n_cells(b), dof)
        elif b.column != b.x_from:  # A block of spikes, whose predictive is a Dirichlet's mean.
            counts, total = stats[b.stats_from : b.stats_to], 0.0
            for level in range(len(counts)):
                weight = (
                    atom[b.atom_from + level]
                    if len(atom)
                    else counts[level] + blocks.prior[b.prior_from]
                )
                bells.shares[b.column, level], total = weight, total + weight
            for level in range(len(counts)):
                bells.shares[b.column, level] /= total
    work.held[0], work.held[1] = k, row


@lean
def _weigh(
    tables: Tables, b: np.record, k: int, i: int, share: float, whole: bool, work: _Work
) -> float:
    """Row i gets more paths at table k, the larger its `share` of it is."""
    n_paths = len(tables.choices) if share > LARGE_SHARE else 2 if share > SOME_SHARE else 0
    row = tables.own[i]
    row = row if row != NEW_ROW and tables.restaurant.z[row] == k else NEW_ROW
    if work.held[0] != k or work.held[1] != row:
        _hold(tables, k, row, work)
    return weigh_box(
        work.bells,
        tables.boxes,
        b.x_from,
        n_cells(b),
        i,
        tables.choices[:n_paths],
        whole,
        work.paths,
    )


@compiled
def weigh_rows(tables: Tables, shares: np.ndarray, log_p: np.ndarray) -> None:
    """Set ``log_p[k, i]`` to the log probability of row i's box, if ``shares[i, k]`` is not 0."""
    work = _new_work(tables)
    for k in range(len(log_p)):
        for i in np.flatnonzero(shares[:, k]):
            log_p[k, i] = 0.0
            for b in tables.blocks.layout:
                if b.bell:
                    log_p[k, i] += _weigh(tables, b, k, i, shares[i, k], NO, work)


@lean
def _is_missing(boxes: Boxes, column: int, i: int) -> bool:
    return math.isnan(boxes.low[column, i]) and boxes.spikes[column, i] == 0


@lean
def _has_unknown(boxes: Boxes, b: np.record, i: int) -> bool:
    found = False
    for column in range(b.x_from, b.x_from + n_cells(b)):
        found |= boxes.censored[column, i] or _is_missing(boxes, column, i)
    return found


@lean
def _add_part(
    out: Laws, n: int, cell: int, share: float, centre: float, scale: float, dof: float
) -> int:
    part = out.parts[n]
    part.cell, part.share, part.centre, part.scale, part.dof = cell, share, centre, scale, dof
    return n + 1


@lean
def _missing_law(work: _Work, first: int, at: int) -> tuple[float, float, float]:
    """Return one t that has the mean and the variance of the paths' own."""
    bells, paths = work.bells, work.paths
    n_paths, n_seen, dof = paths.counts[0], paths.counts[1], bells.dof[first]
    origin, mean, square, stretch = value_on(bells, first, paths, np.int64(0), at), 0.0, 0.0, 0.0
    for m in range(n_paths):
        gap, white = value_on(bells, first, paths, m, at) - origin, paths.white[m, :n_seen]
        mean, square = mean + paths.weights[m] * gap, square + paths.weights[m] * gap * gap
        stretch += paths.weights[m] * (dof + dot(white, white)) / (dof + n_seen)
    free, between = paths.factor[at, n_seen : at + 1], max(square - mean * mean, 0.0)
    variance = stretch * dot(free, free) + between * max(1 - 2 / (dof + n_seen), 0.0)
    return origin + mean, math.sqrt(variance), dof + n_seen


@lean
def _add_block(
    boxes: Boxes, b: np.record, i: int, share: float, places: Places, work: _Work, out: Laws, n: int
) -> int:
    bells, paths = work.bells, work.paths
    for at, j in enumerate(paths.order[: n_cells(b)]):
        place, shares = b.x_from + j, bells.shares[b.x_from + j]
        column = places.column[place]
        cell, bits, spiked = i * len(out.warps) + column, np.int64(boxes.spikes[place, i]), 0.0
        if _is_missing(boxes, place, i):
            centre, scale, dof = _missing_law(work, b.x_from, at)
            n = _add_part(out, n, cell, share * shares[NO_SPIKE], centre, scale, dof)
            bits, spiked = np.int64(-1), 1 - shares[NO_SPIKE]
        elif boxes.censored[place, i]:
            for m in range(paths.counts[0]):
                if paths.spiked[m, at]:
                    spiked += paths.weights[m]
                else:
                    latent = value_on(bells, b.x_from, paths, m, at) + boxes.shift[place, i]
                    value = unwarp(warp_at(out.warps[column], 0, 1), latent)
                    n = _add_part(out, n, cell, share * paths.weights[m], value, 0.0, 0.0)
        for level in range(1, len(shares)):
            if spiked > 0 and shares[level] and (bits >> (level - 1)) & 1:
                own = share * spiked * shares[level] / spike_share(shares, bits)
                n = _add_part(out, n, cell, own, boxes.spike_values[place, level], 0.0, 0.0)
    return n


@compiled
def add_interval_laws(tables: Tables, shares: np.ndarray, places: Places, out: Laws) -> int:
    """Write the parts of the missing and the censored cells to `out`, and return their number."""
    work, n = _new_work(tables), np.int64(0)
    for k in range(shares.shape[1]):
        for i in range(len(shares)):
            for b in tables.blocks.layout:
                if shares[i, k] > LEAST_SHARE and b.bell and _has_unknown(tables.boxes, b, i):
                    _weigh(tables, b, k, i, shares[i, k], YES, work)
                    n = _add_block(tables.boxes, b, i, shares[i, k], places, work, out, n)
    return int(n)


@compiled
def choose_latent_values(
    rng: np.random.Generator, tables: Tables, seats: np.ndarray, batch: np.ndarray, every: bool
) -> None:
    """Write a latent value and a source for each seen cell, from one of its row's paths.

    A row with no unknown cell gets them only if `every` row should.
    """
    work, blocks, boxes, choices = _new_work(tables), tables.blocks, tables.boxes, tables.choices
    for i, k in enumerate(seats):
        for column in range(choices.shape[1]):  # Copies of one row need paths of their own.
            shift = rng.random()
            for m in range(len(choices)):
                choices[m, column] = (choices[m, column] + shift) % 1
        for b in blocks.layout:
            if b.bell and (every or _has_unknown(boxes, b, i)):
                _weigh(tables, b, k, i, 1.0, YES, work)
                m = draw_weighted(rng, work.paths.weights, work.paths.counts[0])
                for at, j in enumerate(work.paths.order[: n_cells(b)]):
                    place, level = b.x_from + j, NO_SPIKE
                    bits = np.int64(boxes.spikes[place, i])
                    if at < work.paths.counts[1] and not work.paths.spiked[m, at]:
                        batch[place, i] = value_on(work.bells, b.x_from, work.paths, m, at)
                    elif bits:
                        shares = work.bells.shares[place]
                        level = pick_spike(shares, bits, rng.random() * spike_share(shares, bits))
                    source = spike_block(blocks, place)
                    if source >= 0 and not _is_missing(boxes, place, i):
                        batch[blocks.layout[source].x_from, i] = level
