"""Seat rows in a partition that is held fixed, with the atoms integrated out.

Each table has the urn's weight times the row's predictive given that table's rows. A row of the
data itself is first taken out of its table.
"""

import math
from typing import NamedTuple

import numpy as np

from bnp_models._jit import compiled
from bnp_models.moves.blocks import (
    Blocks,
    add_rows,
    block_log_carrier,
    draw_cells,
    gather,
    log_density,
)
from bnp_models.moves.partitions.state import count_occupied
from bnp_models.moves.partitions.urn import Urn

NEW_ROW = -1


class Restaurant(NamedTuple):
    """A partition of the data's rows, and its prior. The last table is empty."""

    z: np.ndarray
    sizes: np.ndarray
    stats: np.ndarray
    urn: Urn  # For as many rows as there are with the one to be seated.
    priors: np.ndarray  # If not empty, each row's probability of each table, in place of the urn's.


@compiled
def restaurant_of(blocks: Blocks, z: np.ndarray, urn: Urn) -> Restaurant:
    """Tally a partition."""
    sizes = np.zeros(z.max() + 2, np.int64)
    for k in z:
        sizes[k] += 1
    stats = np.zeros((len(sizes), blocks.layout[-1].stats_to if len(blocks.layout) else 0))
    add_rows(blocks, np.arange(len(z)), z, stats)
    return Restaurant(z, sizes, stats, urn, np.empty((0, 0)))


@compiled
def stats_without(
    blocks: Blocks, restaurant: Restaurant, table: int, row: int, zeros: np.ndarray
) -> np.ndarray:
    """Return a table's statistics, less those of the data's `row` if it sits there."""
    if row == NEW_ROW or restaurant.z[row] != table:
        return restaurant.stats[table]
    rest = np.zeros((1, restaurant.stats.shape[1]))
    add_rows(blocks, np.full(1, row), zeros, rest)
    for s in range(rest.shape[1]):
        rest[0, s] = restaurant.stats[table, s] - rest[0, s]
    return rest[0]


@compiled
def _set_urn(restaurant: Restaurant, row: int, weights: np.ndarray) -> None:
    """Set `weights` to each table's prior probability, given the other rows."""
    sizes = restaurant.sizes.copy()
    if row != NEW_ROW:
        sizes[restaurant.z[row]] -= 1
    n_tables, urn = count_occupied(sizes), restaurant.urn
    if n_tables < urn.fewest:  # A row that alone keeps a view from being degenerate stays alone.
        weights[:-1], weights[-1] = 0.0, 1.0
        return
    total = len(restaurant.z) - (row != NEW_ROW) - n_tables * urn.discount + urn.opening[n_tables]
    for k, size in enumerate(sizes):
        weights[k] = (size - urn.discount) / total if size else 0.0
    weights[-1] = urn.opening[n_tables] / total


@compiled
def seat_rows(
    blocks: Blocks, restaurant: Restaurant, batch: np.ndarray, own: np.ndarray, more: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's log density, and its probability of each table.

    `batch` is columns by rows, and `own` says which row of the data each one is, or NEW_ROW.
    `more` is tables by rows: the log probability of any cells that are not in these blocks.
    """
    n_tables, zeros = len(restaurant.sizes), np.zeros_like(restaurant.z)
    log_p, one = np.zeros((n_tables, len(own))), np.empty((len(batch), 1))
    for k in range(n_tables):
        if restaurant.sizes[k] or k == n_tables - 1:
            log_density(blocks, restaurant.stats[k], batch, log_p[k])
    scores, shares = np.empty(len(own)), np.empty((len(own), n_tables))
    for i, row in enumerate(own):
        if len(restaurant.priors):
            for k in range(n_tables):
                shares[i, k] = restaurant.priors[i, k]
        else:
            _set_urn(restaurant, row, shares[i])
        if row != NEW_ROW and shares[i, restaurant.z[row]]:
            k = restaurant.z[row]
            gather(blocks, batch, np.full(1, i), one)
            rest = stats_without(blocks, restaurant, k, row, zeros)
            log_density(blocks, rest, one, log_p[k, i : i + 1])
        largest, total = -math.inf, 0.0
        for k in range(n_tables):
            log_p[k, i] += more[k, i]
            largest = max(largest, log_p[k, i] if shares[i, k] else -math.inf)
        for k in range(n_tables):
            shares[i, k] *= math.exp(log_p[k, i] - largest) if shares[i, k] else 0.0
            total += shares[i, k]
        for k in range(n_tables):
            shares[i, k] /= total
        scores[i] = largest + math.log(total)
    return scores, shares


@compiled
def complete_rows(
    rng: np.random.Generator,
    blocks: Blocks,
    restaurant: Restaurant,
    batch: np.ndarray,
    own: np.ndarray,
    seats: np.ndarray,
) -> None:
    """Draw each row's missing cells, at its table."""
    zeros = np.zeros_like(restaurant.z)
    for i, row in enumerate(own):
        draw_cells(rng, blocks, stats_without(blocks, restaurant, seats[i], row, zeros), batch, i)


@compiled
def log_carriers(blocks: Blocks, batch: np.ndarray) -> np.ndarray:
    """Return the log factor of each row that the families' densities leave out."""
    other = Blocks(blocks.layout, blocks.prior, batch, batch, blocks.incomplete)
    total, rows = np.zeros(batch.shape[1]), np.arange(batch.shape[1])
    for b in blocks.layout:
        for i in range(len(rows) if b.log_carrier else 0):
            total[i] += block_log_carrier(other, b, rows[i : i + 1])
    return total
