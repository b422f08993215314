"""Shift a cluster whose cells in one column all lie beyond the same end.

The data then say little of how far out it is, and its location and its latent values could only
creep after each other. Adding one amount to all of them changes no likelihood. So that amount is
drawn from the location's prior, cut to what keeps every value in its interval.

A family with a `bell` has a prior that begins with `mean` and `kappa`, and an atom that ends with
its location, which is Normal(mean, scale / kappa).
"""

import math

import numpy as np

from bnp_models._jit import compiled
from bnp_models.moves.blocks import Blocks, n_cells
from bnp_models.moves.intervals import Intervals, set_cell
from bnp_models.moves.normal import draw_between
from bnp_models.moves.partitions.state import Clusters


@compiled
def shift_open_clusters(
    rng: np.random.Generator,
    blocks: Blocks,
    b: np.record,
    clusters: Clusters,
    cells: Intervals,
    centres: np.ndarray,
    precisions: np.ndarray,
) -> None:
    """Gibbs, in each column of block `b`. `precisions` has the inverses of the clusters' scales."""
    size, z, n = n_cells(b), clusters.z, len(centres)
    prior = blocks.prior[b.prior_from + (b.reweigh != 0) : b.prior_to]  # After any size.
    least, most, shifts = np.empty(n), np.empty(n), np.empty(n)
    for j in range(size):
        column, n_open = b.x_from + j, 0
        if not cells.latent[column]:
            continue
        for k in range(n):
            least[k], most[k], shifts[k] = -math.inf, math.inf, 0.0
        for row, k in enumerate(z):
            value = blocks.x[column, row]
            if not math.isnan(value):
                least[k] = max(least[k], cells.low[column, row] - value)
                most[k] = min(most[k], cells.high[column, row] - value)
        for k in range(n):
            if clusters.sizes[k] and most[k] - least[k] == math.inf:
                precision, mean = precisions[k, column], 0.0
                for i in range(size):
                    mean -= precision[i] / precision[j] * (centres[k, b.x_from + i] - prior[i])
                sd = 1 / math.sqrt(prior[size] * precision[j])
                shifts[k] = mean + sd * draw_between(
                    rng, (least[k] - mean) / sd, (most[k] - mean) / sd
                )
                centres[k, column] += shifts[k]
                clusters.atoms[k, b.atom_to - size + j], n_open = centres[k, column], n_open + 1
        if n_open:
            for row, k in enumerate(z):
                if math.isnan(blocks.x[column, row]):
                    blocks.filled[column, row] += shifts[k]
                elif shifts[k]:
                    set_cell(blocks, cells, column, row, blocks.x[column, row] + shifts[k])
