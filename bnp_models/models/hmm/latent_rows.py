"""Move a row to another state together with the latent values behind its cells.

Values that were drawn in one state suit that one best, and so hold the row there. This is
`move_with_cells` of ``moves/partitions/latent_cells.py``, with the state proposed from its prior
given the two neighbours. So only the probabilities of the cells are left in the ratio.
"""

import numpy as np

from bnp_models._jit import NO, YES, compiled
from bnp_models.models.hmm.chain import FIRST, Chain, count_steps, draw_matrix
from bnp_models.moves.blocks import Blocks, copy_rows
from bnp_models.moves.draws import draw_weighted, log_uniform
from bnp_models.moves.intervals import Intervals
from bnp_models.moves.partitions.latent_cells import keep_cells, log_cells, new_work
from bnp_models.moves.partitions.state import Clusters


@compiled
def move_with_cells(
    rng: np.random.Generator, blocks: Blocks, clusters: Clusters, chain: Chain, cells: Intervals
) -> None:
    """Metropolis. Needs current atoms, weights and missing cells. A row that is alone stays."""
    z, sizes, work = clusters.z, clusters.sizes, new_work(blocks, clusters)
    states, places = np.flatnonzero(sizes), np.cumsum(sizes > 0) - 1
    matrix, weights = draw_matrix(rng, chain, states), np.empty(len(states))
    for row, old in enumerate(z):
        is_last = row + 1 == len(z) or chain.starts[row + 1]
        for i in range(len(states)):
            weights[i] = matrix[FIRST if chain.starts[row] else places[z[row - 1]], i]
            weights[i] *= 1.0 if is_last else matrix[i, places[z[row + 1]]]
        new = states[draw_weighted(rng, weights, len(states))]
        if new == old or sizes[old] == 1:
            continue
        copy_rows(blocks, row, row + 1, work.one)
        gain = -log_cells(rng, blocks, clusters, cells, row, old, YES, work)
        gain += log_cells(rng, blocks, clusters, cells, row, new, NO, work)
        if log_uniform(rng) < gain:
            z[row], sizes[old], sizes[new] = new, sizes[old] - 1, sizes[new] + 1
            keep_cells(blocks, cells, row, work.drawn)
    count_steps(chain, z)
