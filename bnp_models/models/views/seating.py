"""Propose a whole partition for some columns, by seating the rows one after another.

Each row takes a table in proportion to the urn's weight times its predictive there. While there is
one table, the second opens with the hazard that it has given that it opens at all, so the result
is never degenerate. As in the mixture's split-merge, predictives are refreshed in batches.
"""

import math

import numpy as np

from bnp_models._jit import compiled, lean
from bnp_models._jit.vector_math import exp
from bnp_models.moves.blocks import Blocks, add_rows, gather, log_predictive
from bnp_models.moves.draws import draw_weighted
from bnp_models.moves.features.process import Process, discount, opening
from bnp_models.moves.partitions.split_merge import LARGEST_BATCH
from bnp_models.moves.partitions.state import Clusters, clear
from bnp_models.processes.series import soft_harmonic


@lean
def _weigh_urn(
    process: Process, sizes: np.ndarray, n_tables: int, hazard: float, weights: np.ndarray
) -> None:
    """Set the prior weights of the tables, and after them that of a new one."""
    for k in range(n_tables):
        weights[k] = sizes[k] - discount(process)
    weights[n_tables] = opening(process, n_tables)
    if n_tables == 0:
        weights[0] = 1.0
    elif n_tables == 1:
        weights[0], weights[1] = 1 - hazard, hazard
    elif n_tables == len(sizes):
        weights[n_tables] = 0.0


@lean
def _weigh_row(log_p: np.ndarray, i: int, n_tables: int, weights: np.ndarray) -> float:
    """Multiply the weights by row i's predictives, and return their total."""
    log_p[n_tables, i] = largest = log_p[-1, i]
    for k in range(n_tables):
        largest = max(largest, log_p[k, i])
    total = 0.0
    for k in range(n_tables + 1):
        # The floor keeps every partition possible.
        weights[k] *= exp(max(log_p[k, i] - largest, -300.0))
        total += weights[k]
    return total


@compiled
def seat_in_turn(
    rng: np.random.Generator,
    blocks: Blocks,
    process: Process,
    order: np.ndarray,
    replayed: np.ndarray,
    into: Clusters,
) -> float:
    """Draw a partition, or follow `replayed` if it is not empty. Return its log probability q.

    The partition is left in `into`, with the statistics of the columns of `blocks`.
    """
    sizes, n_rows, most = into.sizes, len(order), len(into.sizes)
    cells, log_p = np.empty((len(blocks.x), LARGEST_BATCH)), np.empty((most + 2, LARGEST_BATCH))
    weights, number = np.empty(most + 1), np.full(most, -1)
    no_rows, waiting = np.zeros(into.stats.shape[1]), np.empty(LARGEST_BATCH, np.int64)
    exposure = soft_harmonic(process.start, n_rows - 1, 0.0)  # Of the steps still to come.
    log_q, n_tables, done = 0.0, np.int64(0), 0
    clear(sizes)
    while done < n_rows:
        rows, n_waiting = order[done : done + min(max(1, done // 4), LARGEST_BATCH)], 0
        gather(blocks, blocks.x, rows, cells)
        log_predictive(blocks, no_rows, cells, log_p[-1, : len(rows)])
        for k in range(n_tables):
            log_predictive(blocks, into.stats[k], cells, log_p[k, : len(rows)])
        for i, row in enumerate(rows):
            rate = 1 / (done - discount(process)) if done else 0.0
            hazard = rate / exposure if done < n_rows - 1 else 1.0
            _weigh_urn(process, sizes, n_tables, hazard, weights)
            total = _weigh_row(log_p, i, n_tables, weights)
            if len(replayed):
                if number[replayed[row]] < 0:
                    number[replayed[row]] = n_tables
                k = number[replayed[row]]
            else:
                k = draw_weighted(rng, weights, n_tables + 1)
            log_q += math.log(weights[k] / total)
            into.z[row], exposure, done = k, exposure - rate, done + 1
            sizes[k] += 1
            if k == n_tables:
                n_tables += 1
                clear(into.stats[k])
                add_rows(blocks, rows[i : i + 1], into.z, into.stats)
                log_predictive(blocks, into.stats[k], cells, log_p[k, : len(rows)])
            else:
                waiting[n_waiting], n_waiting = row, n_waiting + 1
        add_rows(blocks, waiting[:n_waiting], into.z, into.stats)
    return log_q
