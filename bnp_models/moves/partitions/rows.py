"""Gibbs update of every row's cluster: Algorithm 2 of Neal (2000).

With the atoms held fixed and row i taken out, K clusters remain, and row i goes to

    cluster k       with weight (n_k - d) p(x_i | atom_k)
    a new cluster   with weight opening[K] p(x_i)

A new cluster's atom is drawn given x_i alone. Atoms do not change when rows move, so the
likelihoods of many rows can be computed at once, in loops that vectorise.

If rows have weights, p(x_i | atom_k) sums the weight out, and p(x_i) is given one. As in Neal's
Algorithm 8, that one is drawn from the prior, or given the row's atom if the row was alone.
"""

from typing import NamedTuple

import numpy as np

from bnp_models.compiling import compiled, inlined, lean
from bnp_models.families.blocks import (
    Blocks,
    add_rows,
    copy_rows,
    draw_atom,
    fill,
    log_likelihood,
    log_predictive,
    reweigh,
)
from bnp_models.families.vector_math import add_multiple, exp
from bnp_models.moves.draws import pick_cumulative
from bnp_models.moves.partitions.groups import break_off, join, leave
from bnp_models.moves.partitions.state import Clusters, clear, count_occupied, first_empty
from bnp_models.moves.partitions.urn import (
    Urn,
    add_outcome,
    heaviest,
    joining,
    opening,
    spare_slot,
    staying,
)

CHUNK = 480  # Rows whose likelihoods are computed together; their tables stay in cache.


class Chunk(NamedTuple):
    """Likelihoods of some rows: one line for each slot, and a last line for a new cluster."""

    cells: np.ndarray
    log_p: np.ndarray
    shift: np.ndarray  # For each row, a log likelihood near its largest.
    p: np.ndarray  # exp(log_p - shift)
    p_sum: np.ndarray  # For each row, at least the sum of p over the clusters.
    cumulative: np.ndarray  # Weights of one row's choices.
    one: np.ndarray  # The cells of one row.
    no_rows: np.ndarray  # The statistics of an empty cluster.


@lean
def _exponentiate(chunk: Chunk, k: int, start: int, stop: int) -> None:
    p, log_p, shift = chunk.p[k, start:stop], chunk.log_p[k, start:stop], chunk.shift[start:stop]
    for i in range(len(p)):
        p[i] = exp(log_p[i] - shift[i])
    if k < len(chunk.p) - 1:
        add_multiple(chunk.p_sum[start:stop], 1.0, p)


@lean
def _rescale(chunk: Chunk, sizes: np.ndarray, can_open: bool, start: int, stop: int) -> None:
    """Shift some rows by the largest likelihood that they can choose, and exponentiate them."""
    new, shift = len(sizes), chunk.shift[start:stop]
    for i in range(len(shift)):
        shift[i] = -np.inf
    clear(chunk.p_sum[start:stop])
    for k in range(new + can_open):
        if k == new or sizes[k]:
            log_p = chunk.log_p[k, start:stop]
            for i in range(len(shift)):
                shift[i] = max(shift[i], log_p[i])
    for k in range(new + 1):
        if k == new or sizes[k]:
            _exponentiate(chunk, k, start, stop)


@inlined
def _weigh(
    chunk: Chunk, i: int, row: int, sizes: np.ndarray, top: int, urn: Urn, new_weight: float
) -> float:
    """Weigh row i's choices, the slots below `top` and then a new cluster. Return the total."""
    total = 0.0
    for k in range(top):
        weight = joining(urn, sizes, row, k) * chunk.p[k, i]
        total += weight if sizes[k] else 0.0
        chunk.cumulative[k] = total
    return total + new_weight * chunk.p[-1, i]


@inlined
def _next_doubtful(
    rng: np.random.Generator,
    chunk: Chunk,
    clusters: Clusters,
    urn: Urn,
    rows: np.ndarray,
    i: int,
    new_weight: float,
) -> tuple[int, float]:
    """Draw a uniform for each row from `i` on, until one might move. Return it and its uniform.

    This is a short cut to the same choice, which most rows of a large table can take: the uniform
    falls in the share of the row's own cluster even if all others are as heavy as they can be.
    """
    z, sizes, most = clusters.z, clusters.sizes, heaviest(urn, len(clusters.z))
    p, p_sum, p_new = chunk.p, chunk.p_sum, chunk.p[-1]
    for at in range(np.uint64(i), np.uint64(len(rows))):  # Numba tests signed indices.
        u, row = rng.random(), np.uint64(rows[at])
        k = np.uint64(z[row])
        own = staying(urn, sizes, row, k) * p[k, at]
        others = most * (p_sum[at] * (1 + 1e-14) - p[k, at])
        sure = others < u * own and u * (own + others + new_weight * p_new[at]) < own
        if not (sure and 1e-100 < own < 1e100 and sizes[k] > 1) or len(urn.outcome):
            return np.int64(at), u  # type: ignore[return-value]
    return len(rows), 0.0


@lean
def _open_cluster(rng: np.random.Generator, blocks: Blocks, clusters: Clusters, row: int) -> None:
    """Draw the atom of a cluster that holds only `row`."""
    k = clusters.z[row]
    if blocks.incomplete[row]:
        fill(rng, blocks, clusters.atoms[k, :0], row)
    clear(clusters.stats[k])
    add_rows(blocks, clusters.rows[row : row + 1], clusters.z, clusters.stats)
    draw_atom(rng, blocks, clusters.stats[k], clusters.atoms[k])


@lean
def _reweigh_alone(
    rng: np.random.Generator, blocks: Blocks, clusters: Clusters, row: int, chunk: Chunk, i: int
) -> None:
    """Give a row that was alone the weight that its atom implies, for a new cluster."""
    own = clusters.rows[row : row + 1]
    if reweigh(rng, blocks, clusters.atoms, clusters.z, own):
        copy_rows(blocks, row, row + 1, chunk.one)
        log_predictive(blocks, chunk.no_rows, chunk.one, chunk.log_p[-1, i : i + 1])
        _exponentiate(chunk, len(clusters.sizes), i, i + 1)


@lean
def _reassign_chunk(
    rng: np.random.Generator,
    blocks: Blocks,
    clusters: Clusters,
    urn: Urn,
    rows: np.ndarray,
    chunk: Chunk,
) -> None:
    z, sizes, n = clusters.z, clusters.sizes, len(rows)
    n_clusters, top, i = count_occupied(sizes), 0, -1
    for k in range(len(sizes)):
        if sizes[k]:
            log_likelihood(blocks, clusters.atoms[k], chunk.cells, chunk.log_p[k, :n])
            add_outcome(urn, k, rows, chunk.log_p[k])
            top = k + 1
    _rescale(chunk, sizes, n_clusters < len(sizes), np.int64(0), n)
    while True:
        new_weight = opening(urn, n_clusters) if n_clusters < len(sizes) else 0.0
        i, u = _next_doubtful(rng, chunk, clusters, urn, rows, i + 1, new_weight)
        if i == n:
            return
        row = rows[i]
        sizes[z[row]] -= 1
        leave(urn.groups, row, z[row], sizes[z[row]] == 0)
        if sizes[z[row]] == 0:
            n_clusters -= 1
            _reweigh_alone(rng, blocks, clusters, row, chunk, i)
        new_weight = opening(urn, n_clusters) if n_clusters < len(sizes) else 0.0
        k, spare = top, z[row]  # With an outcome, a row that was alone is offered its own slot.
        if len(urn.outcome) and new_weight:
            spare = spare_slot(rng, urn, sizes) if sizes[spare] else spare
            chunk.log_p[-1, i] += urn.outcome[spare, row]
            _exponentiate(chunk, len(sizes), i, i + 1)
        if n_clusters >= urn.fewest:
            total = _weigh(chunk, i, row, sizes, top, urn, new_weight)
            # The row's best cluster may have opened or closed since its shift was chosen.
            if not 1e-100 < total < 1e100:
                _rescale(chunk, sizes, new_weight > 0, i, i + 1)
                total = _weigh(chunk, i, row, sizes, top, urn, new_weight)
            k = pick_cumulative(u, chunk.cumulative, top, total)
        if k == top:
            k = z[row] = spare if len(urn.outcome) else first_empty(sizes)
            if len(urn.groups.of_row):
                break_off(rng, urn.groups.shares, k, urn.opening[n_clusters])
            n_clusters, top = n_clusters + 1, max(top, k + 1)
            _open_cluster(rng, blocks, clusters, row)
            log_likelihood(blocks, clusters.atoms[k], chunk.cells, chunk.log_p[k, :n])
            add_outcome(urn, k, rows, chunk.log_p[k])
            _exponentiate(chunk, k, i, n)
        z[row] = k
        sizes[k] += 1
        join(urn.groups, row, k)


@compiled
def reassign_rows(rng: np.random.Generator, blocks: Blocks, clusters: Clusters, urn: Urn) -> None:
    """Redraw every row's cluster. Needs current atoms, and leaves the statistics stale."""
    n_lines, no_rows = len(clusters.sizes) + 1, np.zeros(clusters.stats.shape[1])
    width = min(CHUNK, len(clusters.z))
    cells, table = np.empty((len(blocks.x), width)), (n_lines, width)
    log_p, p, one = np.empty(table), np.empty(table), np.empty((len(cells), 1))
    chunk = Chunk(
        cells, log_p, np.empty(width), p, np.empty(width), np.empty(n_lines), one, no_rows
    )
    reweigh(rng, blocks, clusters.atoms[:0], clusters.z, clusters.rows)
    for start in range(0, len(clusters.z), CHUNK):
        rows = clusters.rows[start : start + CHUNK]
        copy_rows(blocks, start, start + CHUNK, cells)
        log_predictive(blocks, no_rows, cells, chunk.log_p[-1, : len(rows)])
        _reassign_chunk(rng, blocks, clusters, urn, rows, chunk)
