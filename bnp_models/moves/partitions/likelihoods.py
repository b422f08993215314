"""The table of likelihoods that ``rows.py`` seats from, and the tricks that make it fast.

Atoms do not change when rows move, so the likelihoods of many rows are computed at once, in loops
that vectorise. Each row's are divided by a number near their largest, so that they stay in range.

A family may give each row a latent weight. Then p(x_i | atom_k) sums it out, and p(x_i) is given
one. As in Neal's Algorithm 8, that one is from the prior, or given the row's atom if it was alone.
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

CHUNK = 480  # Rows in a table, which then stays in the processor's cache.
NEW = -1  # Stands for a new cluster, whose likelihoods come after those of the slots.
# No slot from `top` on is in use. `spare` is the empty one on offer, if empty slots differ.
# `rescaled` is the last row whose likelihoods were brought back into range.
SLOTS = np.dtype((np.record, [("top", np.int64), ("spare", np.int64), ("rescaled", np.int64)]))


class Table(NamedTuple):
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
def new_table(blocks: Blocks, clusters: Clusters) -> Table:
    """Allocate one."""
    n_choices, width = len(clusters.sizes) + 1, min(CHUNK, len(clusters.z))
    return Table(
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
def _exponentiate(table: Table, k: int, start: int, stop: int) -> None:
    p, log_p, shift = table.p[k, start:stop], table.log_p[k, start:stop], table.shift[start:stop]
    for i in range(len(p)):
        p[i] = exp(log_p[i] - shift[i])
    if k != NEW:
        add_multiple(table.p_sum[start:stop], 1.0, p)


@lean
def _rescale(table: Table, sizes: np.ndarray, can_open: bool, start: int, stop: int) -> None:
    """Shift some rows by the largest likelihood that they can choose, and exponentiate them."""
    shift = table.shift[start:stop]
    for i in range(len(shift)):
        shift[i] = -np.inf
    clear(table.p_sum[start:stop])
    for k in range(NEW, len(sizes)):
        if can_open if k == NEW else sizes[k] > 0:
            log_p = table.log_p[k, start:stop]
            for i in range(len(shift)):
                shift[i] = max(shift[i], log_p[i])
    for k in range(NEW, len(sizes)):
        if k == NEW or sizes[k]:
            _exponentiate(table, k, start, stop)


@inlined
def rescaled(table: Table, sizes: np.ndarray, can_open: bool, i: int, total: float) -> bool:
    """Rescale row i once if its `total` weight is out of range, and tell whether it was.

    Its best cluster may have opened or closed since the table was filled.
    """
    if 1e-100 < total < 1e100 or table.slots[0].rescaled == i:
        return False
    _rescale(table, sizes, can_open, i, i + 1)
    table.slots[0].rescaled = i
    return True


@lean
def _fill_slot(blocks: Blocks, table: Table, clusters: Clusters, urn: Urn, k: int) -> None:
    log_likelihood(blocks, clusters.atoms[k], table.cells, table.log_p[k, : len(table.rows)])
    add_outcome(urn, k, table.rows, table.log_p[k])
    table.slots[0].top = max(table.slots[0].top, k + 1)


@lean
def tabulate(blocks: Blocks, table: Table, clusters: Clusters, urn: Urn) -> None:
    """Fill the table, for consecutive rows."""
    sizes, n = clusters.sizes, len(table.rows)
    table.slots[0].top, table.slots[0].rescaled = 0, -1
    copy_rows(blocks, table.rows[0], table.rows[0] + n, table.cells)
    log_predictive(blocks, table.no_rows, table.cells, table.log_p[NEW, :n])
    for k in range(len(sizes)):
        if sizes[k]:
            _fill_slot(blocks, table, clusters, urn, k)
    _rescale(table, sizes, count_occupied(sizes) < len(sizes), np.int64(0), n)


@lean
def add_cluster(blocks: Blocks, table: Table, clusters: Clusters, urn: Urn, k: int, i: int) -> None:
    """Add the cluster that row i has just opened in slot `k`."""
    _fill_slot(blocks, table, clusters, urn, k)
    _exponentiate(table, k, i, len(table.rows))


@inlined
def next_in_doubt(
    rng: np.random.Generator, table: Table, clusters: Clusters, urn: Urn, n_clusters: int, i: int
) -> tuple[int, float]:
    """Draw a uniform for each row from `i` on, until one might move. Return it and its uniform.

    This is a short cut to the same choice, which most rows of a large table can take: the uniform
    falls in the share of the row's own cluster even if all others are as heavy as they can be.
    """
    z, sizes, most = clusters.z, clusters.sizes, heaviest(urn, len(clusters.z))
    rows, p, p_sum, p_new = table.rows, table.p, table.p_sum, table.p[NEW]
    new_weight = opening(urn, sizes, n_clusters)
    for at in range(np.uint64(i), np.uint64(len(rows))):  # Numba tests signed indices.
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
    rng: np.random.Generator, blocks: Blocks, table: Table, clusters: Clusters, i: int
) -> None:
    """Give a row that was alone the latent weight that its atom implies."""
    row = table.rows[i]
    if reweigh(rng, blocks, clusters.atoms, clusters.z, clusters.rows[row : row + 1]):
        copy_rows(blocks, row, row + 1, table.one)
        log_predictive(blocks, table.no_rows, table.one, table.log_p[NEW, i : i + 1])
        _exponentiate(table, np.int64(NEW), i, i + 1)


@inlined
def offer_new_cluster(
    rng: np.random.Generator,
    blocks: Blocks,
    table: Table,
    clusters: Clusters,
    urn: Urn,
    n_clusters: int,
    i: int,
) -> None:
    """Bring p(x_i) up to date, for a row that has just been taken out."""
    row, sizes = table.rows[i], clusters.sizes
    own = table.slots[0].spare = clusters.z[row]
    if sizes[own] == 0:
        _reweigh_alone(rng, blocks, table, clusters, i)
    if has_outcome(urn) and opening(urn, sizes, n_clusters):
        if sizes[own]:  # A row that was alone is offered its own slot.
            table.slots[0].spare = spare_slot(rng, urn, sizes)
        table.log_p[NEW, i] += urn.outcome[table.slots[0].spare, row]
        _exponentiate(table, np.int64(NEW), i, i + 1)


@inlined
def new_slot(table: Table, sizes: np.ndarray, urn: Urn) -> int:
    """Return the slot of the cluster that was offered."""
    return table.slots[0].spare if has_outcome(urn) else first_empty(sizes)
