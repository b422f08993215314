"""The likelihoods that ``rows.py`` seats from, and the tricks that make it fast.

Atoms do not change when rows move, so the likelihoods of many rows are computed at once, in loops
that vectorise. Each row's are divided by a number near their largest, so that they stay in range.

A family may give each row a latent weight. Then p(x_i | atom_k) sums it out, but p(x_i) is
conditional on one sampled weight. As in Neal's Algorithm 8, that is drawn from the prior, or given
the row's atom if the row was alone.
"""

from typing import NamedTuple

import numpy as np

from bnp_models._jit import compiled, inlined, lean
from bnp_models._jit.vector_math import add_multiple, exp
from bnp_models.moves.blocks import Blocks, copy_rows, log_likelihood, log_predictive, reweigh
from bnp_models.moves.partitions.state import Clusters, clear, count_occupied, first_empty
from bnp_models.moves.partitions.urn import (
    Urn,
    add_outcome,
    has_outcome,
    heaviest,
    opening,
    spare_slot,
    staying,
)

CHUNK = 480  # Rows in a chunk, which then stays in the processor's cache.
NEW = -1  # Stands for a new cluster, whose likelihoods come after those of the slots.
# No slot from `top` on is in use. `spare` is the empty one on offer, if empty slots differ.
# `rescaled` is the last row whose likelihoods were brought back into range.
SLOTS = np.dtype((np.record, [("top", np.int64), ("spare", np.int64), ("rescaled", np.int64)]))


class Chunk(NamedTuple):
    """The likelihoods of some `rows`: ``p[k, i]`` is that of the i-th in slot k."""

    rows: np.ndarray
    p: np.ndarray  # exp(log_p - shift)
    log_p: np.ndarray
    shift: np.ndarray  # For each row, a log likelihood near its largest.
    p_sum: np.ndarray  # For each row, at least the sum of p over the clusters.
    cells: np.ndarray  # Those of the rows.
    one: np.ndarray  # Room for the cells of one row.
    no_rows: np.ndarray  # The statistics of an empty cluster.
    cumulative: np.ndarray  # Room for the weights of one row's choices.
    slots: np.ndarray  # One SLOTS record.


@compiled
def new_chunk(blocks: Blocks, clusters: Clusters) -> Chunk:
    """Allocate one."""
    n_choices, width = len(clusters.sizes) + 1, min(CHUNK, len(clusters.z))
    return Chunk(
        clusters.rows[:width],
        np.empty((n_choices, width)),
        np.empty((n_choices, width)),
        np.empty(width),
        np.empty(width),
        np.empty((len(blocks.x), width)),
        np.empty((len(blocks.x), 1)),
        np.zeros(clusters.stats.shape[1]),
        np.empty(n_choices),
        np.empty(1, SLOTS),
    )


@lean
def _exponentiate(chunk: Chunk, k: int, start: int, stop: int) -> None:
    p, log_p, shift = chunk.p[k, start:stop], chunk.log_p[k, start:stop], chunk.shift[start:stop]
    for i in range(len(p)):
        p[i] = exp(log_p[i] - shift[i])
    if k != NEW:
        add_multiple(chunk.p_sum[start:stop], 1.0, p)


@lean
def _rescale(chunk: Chunk, sizes: np.ndarray, can_open: bool, start: int, stop: int) -> None:
    """Shift some rows by the largest likelihood that they can choose, and exponentiate them."""
    shift = chunk.shift[start:stop]
    for i in range(len(shift)):
        shift[i] = -np.inf
    clear(chunk.p_sum[start:stop])
    for k in range(NEW, len(sizes)):
        if can_open if k == NEW else sizes[k] > 0:
            log_p = chunk.log_p[k, start:stop]
            for i in range(len(shift)):
                shift[i] = max(shift[i], log_p[i])
    for k in range(NEW, len(sizes)):
        if k == NEW or sizes[k]:
            _exponentiate(chunk, k, start, stop)


@inlined
def rescaled(chunk: Chunk, sizes: np.ndarray, can_open: bool, i: int, total: float) -> bool:
    """Rescale row i once if its `total` weight is out of range, and tell whether it was.

    Its best cluster may have opened or closed since the chunk was filled.
    """
    if 1e-100 < total < 1e100 or chunk.slots[0].rescaled == i:
        return False
    _rescale(chunk, sizes, can_open, i, i + 1)
    chunk.slots[0].rescaled = i
    return True


@lean
def _fill_slot(blocks: Blocks, chunk: Chunk, clusters: Clusters, urn: Urn, k: int) -> None:
    log_likelihood(blocks, clusters.atoms[k], chunk.cells, chunk.log_p[k, : len(chunk.rows)])
    add_outcome(urn, k, chunk.rows, chunk.log_p[k])
    chunk.slots[0].top = max(chunk.slots[0].top, k + 1)


@lean
def tabulate(blocks: Blocks, chunk: Chunk, clusters: Clusters, urn: Urn) -> None:
    """Fill the chunk, for consecutive rows."""
    sizes, n = clusters.sizes, len(chunk.rows)
    chunk.slots[0].top, chunk.slots[0].rescaled = 0, -1
    copy_rows(blocks, chunk.rows[0], chunk.rows[0] + n, chunk.cells)
    log_predictive(blocks, chunk.no_rows, chunk.cells, chunk.log_p[NEW, :n])
    for k in range(len(sizes)):
        if sizes[k]:
            _fill_slot(blocks, chunk, clusters, urn, k)
    _rescale(chunk, sizes, count_occupied(sizes) < len(sizes), np.int64(0), n)


@lean
def add_cluster(blocks: Blocks, chunk: Chunk, clusters: Clusters, urn: Urn, k: int, i: int) -> None:
    """Add the cluster that row i has just opened in slot `k`."""
    _fill_slot(blocks, chunk, clusters, urn, k)
    _exponentiate(chunk, k, i, len(chunk.rows))


@inlined
def next_in_doubt(
    rng: np.random.Generator, chunk: Chunk, clusters: Clusters, urn: Urn, n_clusters: int, i: int
) -> tuple[int, float]:
    """Draw a uniform for each row from `i` on, until one might move. Return it and its uniform.

    This is a short cut to the same choice, which most rows of a large table can take: the uniform
    falls in the share of the row's own cluster even if all others are as heavy as they can be.
    """
    z, sizes, most = clusters.z, clusters.sizes, heaviest(urn, len(clusters.z))
    rows, p, p_sum, p_new = chunk.rows, chunk.p, chunk.p_sum, chunk.p[NEW]
    new_weight = opening(urn, sizes, n_clusters)
    # Unsigned indices skip Numba's check for negative ones.
    for at in range(np.uint64(i), np.uint64(len(rows))):
        u, row = rng.random(), np.uint64(rows[at])
        k = np.uint64(z[row])
        own = staying(urn, sizes, row, k) * p[k, at]
        others = most * (p_sum[at] * (1 + 1e-14) - p[k, at])
        sure = others < u * own and u * (own + others + new_weight * p_new[at]) < own
        if not (sure and 1e-100 < own < 1e100 and sizes[k] > 1) or has_outcome(urn):
            return np.int64(at), u  # type: ignore[return-value]
    return len(rows), 0.0


@lean
def _reweigh_alone(
    rng: np.random.Generator, blocks: Blocks, chunk: Chunk, clusters: Clusters, i: int
) -> None:
    """Give a row that was alone the latent weight that its atom implies."""
    row = chunk.rows[i]
    if reweigh(rng, blocks, clusters.atoms, clusters.z, clusters.rows[row : row + 1]):
        copy_rows(blocks, row, row + 1, chunk.one)
        log_predictive(blocks, chunk.no_rows, chunk.one, chunk.log_p[NEW, i : i + 1])
        _exponentiate(chunk, np.int64(NEW), i, i + 1)


@inlined
def offer_new_cluster(
    rng: np.random.Generator,
    blocks: Blocks,
    chunk: Chunk,
    clusters: Clusters,
    urn: Urn,
    n_clusters: int,
    i: int,
) -> None:
    """Bring p(x_i) up to date, for a row that has just been taken out."""
    row, sizes = chunk.rows[i], clusters.sizes
    own = chunk.slots[0].spare = clusters.z[row]
    if sizes[own] == 0:
        _reweigh_alone(rng, blocks, chunk, clusters, i)
    if has_outcome(urn) and opening(urn, sizes, n_clusters):
        if sizes[own]:  # A row that was alone is offered its own slot.
            chunk.slots[0].spare = spare_slot(rng, urn, sizes)
        chunk.log_p[NEW, i] += urn.outcome[chunk.slots[0].spare, row]
        _exponentiate(chunk, np.int64(NEW), i, i + 1)


@inlined
def new_slot(chunk: Chunk, sizes: np.ndarray, urn: Urn) -> int:
    """Return the slot of the cluster that was offered."""
    return chunk.slots[0].spare if has_outcome(urn) else first_empty(sizes)
