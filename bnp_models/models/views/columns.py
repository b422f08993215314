"""Gibbs update of every column's view, with its atoms integrated out.

A column joins a view, or the background, that has m other columns with weight (m + 1) times its
marginal likelihood under that partition. A column that is alone in its view stays, since closing
views is the work of `split_merge`.
"""

import numpy as np

from bnp_models._jit import NO, compiled
from bnp_models.models.views.state import BACKGROUND, Views, move_column
from bnp_models.moves.blocks import Blocks, block_log_marginals
from bnp_models.moves.draws import draw_posterior
from bnp_models.moves.intervals import spike_block


@compiled
def reassign_columns(rng: np.random.Generator, blocks: Blocks, views: Views) -> None:
    """Redraw every column's view. Needs current statistics, and leaves atoms stale."""
    n_slots = len(views.n_columns)
    weights, log_p = np.empty(n_slots), np.empty(n_slots)
    for column, old in enumerate(views.slot_of):
        if old != BACKGROUND and views.n_columns[old] == 1:
            continue
        spikes = spike_block(blocks, column)
        for choice in range(n_slots):
            slot = choice + BACKGROUND
            weights[choice] = log_p[choice] = 0.0
            if slot == BACKGROUND or views.n_columns[slot]:
                weights[choice] = views.n_columns[slot] + (slot != old)
                block, sizes = blocks.layout[column], views.sizes[slot]
                log_p[choice] = block_log_marginals(blocks, block, sizes, views.stats[slot])
                if spikes >= 0:
                    block = blocks.layout[spikes]
                    log_p[choice] += block_log_marginals(blocks, block, sizes, views.stats[slot])
        choice = draw_posterior(rng, weights, log_p, n_slots, NO)
        move_column(views, column, choice + BACKGROUND)
