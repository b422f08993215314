"""The laws of seated rows' missing cells: a part for each table that a row may join."""

import math
from typing import NamedTuple

import numpy as np

from bnp_models._jit import compiled
from bnp_models.models.mixture.seating import NEW_ROW, Restaurant, stats_without
from bnp_models.moves.blocks import Blocks, block_laws, block_log_density, n_cells
from bnp_models.results.queries.laws import NEGLIGIBLE, Laws


class Places(NamedTuple):
    """Where the answers go."""

    column: np.ndarray  # Of each line of a batch, or -1 for the rows' weights.
    level_starts: np.ndarray  # Of each column.


@compiled
def add_laws(
    blocks: Blocks,
    restaurant: Restaurant,
    atoms: np.ndarray,
    batch: np.ndarray,
    own: np.ndarray,
    shares: np.ndarray,
    places: Places,
    out: Laws,
) -> int:
    """Write the parts to the start of `out`, and return their number.

    A table that has no line in `atoms` gives its predictive.
    """
    n, zeros, rows = 0, np.zeros_like(restaurant.z), np.empty(len(own), np.int64)
    for k in range(shares.shape[1]):
        atom, n_rows, share = atoms[k] if k < len(atoms) else np.empty(0), 0, shares[:, k]
        for i, row in enumerate(own):
            if share[i] > NEGLIGIBLE:
                rows[n_rows] = i
                if row != NEW_ROW and restaurant.z[row] == k:
                    rest, one = stats_without(blocks, restaurant, k, row, zeros), rows[n_rows:][:1]
                    n = _add_table(blocks, rest, atom, batch, one, share, places, out, n)
                else:
                    n_rows += 1
        stats = restaurant.stats[k]
        n = _add_table(blocks, stats, atom, batch, rows[:n_rows], share, places, out, n)
    return n


@compiled
def _add_table(
    blocks: Blocks,
    stats: np.ndarray,
    atom: np.ndarray,
    batch: np.ndarray,
    rows: np.ndarray,
    share: np.ndarray,
    places: Places,
    out: Laws,
    n: int,
) -> int:
    gappy, n_columns = np.empty(len(rows), np.int64), len(places.level_starts) - 1
    for b in blocks.layout:
        columns, n_gappy = places.column[b.x_from : b.x_from + n_cells(b)], 0
        for i in rows:
            gappy[n_gappy], missing = i, False
            for j in range(len(columns)):
                missing |= math.isnan(batch[b.x_from + j, i])
            n_gappy += missing
        if n_gappy and b.cell_laws:
            x = np.empty((b.x_to - b.x_from, n_gappy))
            for j in range(len(x)):
                for g in range(n_gappy):
                    x[j, g] = batch[b.x_from + j, gappy[g]]
            laws = np.zeros((3, len(columns), n_gappy))
            block_laws(blocks, b, stats, atom, x, laws)
            for g, i in enumerate(gappy[:n_gappy]):
                for j, column in enumerate(columns):
                    if math.isnan(x[j, g]):
                        part, n = out.parts[n], n + 1
                        part.cell, part.share = i * n_columns + column, share[i]
                        part.centre, part.scale, part.dof = (
                            laws[0, j, g],
                            laws[1, j, g],
                            laws[2, j, g],
                        )
        elif n_gappy:
            start = places.level_starts[columns[0]]
            levels = np.empty((1, places.level_starts[columns[0] + 1] - start))
            log_p = np.zeros(levels.shape[1])
            for level in range(len(log_p)):
                levels[0, level] = level
            block_log_density(blocks, b, stats, atom, levels, log_p)
            for level in range(len(log_p)):
                p = math.exp(log_p[level])
                for i in gappy[:n_gappy]:
                    out.levels[i, start + level] += share[i] * p
    return n
