"""The mixture's list of moves."""

from typing import NamedTuple

import numba
import numpy as np

from bnp_models._jit import RNG, indirect, lean
from bnp_models.moves.blocks import BLOCKS, Blocks
from bnp_models.moves.partitions.base_measure import Learned, update_base
from bnp_models.moves.partitions.latent_cells import move_at, redraw_at
from bnp_models.moves.partitions.rows import reassign_rows
from bnp_models.moves.partitions.split_merge import split_merge
from bnp_models.moves.partitions.state import (
    CLUSTERS,
    Clusters,
    count_occupied,
    count_sizes,
    draw_atoms,
    fill_missing,
    sum_rows,
)
from bnp_models.moves.partitions.urn import JUMP, ROW_MOVE, URN, Learner, Urn, learn

SWEEPS_PER_SLOW_MOVE = 4  # On small tables some of the moves cost more than the rest do.
SEARCH = numba.none(RNG, BLOCKS, CLUSTERS, URN)
_row_move, _jump, _search = indirect(ROW_MOVE), indirect(JUMP), indirect(SEARCH)


class Effort(NamedTuple):
    """How much of each move a sweep makes. It is fixed after tuning."""

    proposals: int  # To split or merge.
    row_move: int  # The address of a family's own move of the rows, or 0.
    block: int  # The block of columns that `row_move` and `jump` belong to.
    search: int  # The address of a move from ``search.py``, or 0 once the search is over.
    redraw: int = 0  # The addresses of the two moves of ``latent_cells.py``, or 0.
    move: int = 0
    thrifty: bool = False  # Whether the slow moves are made only half as often.
    jump: int = 0  # The address of a family's own splits and merges, or 0.
    jumps: int = 0  # How many it proposes.


@lean
def sweep(
    rng: np.random.Generator,
    blocks: Blocks,
    clusters: Clusters,
    urn: Urn,
    learner: Learner,
    learned: Learned,
    turns: tuple[int, int],
    effort: Effort,
    counts: np.ndarray,
) -> None:
    """Make the sweeps that are numbered `range(*turns)`, from labels and atoms.

    The moves between `sum_rows` and `draw_atoms` have the atoms integrated out. That is exact
    because the atoms are redrawn before anything reads them again.
    """
    count_sizes(clusters)
    for done in range(turns[0], turns[1]):
        slow = done % SWEEPS_PER_SLOW_MOVE == 0 and not (effort.thrifty and rng.random() < 0.5)
        reassign_rows(rng, blocks, clusters, urn)
        fill_missing(rng, blocks, clusters)
        if effort.move and slow:
            move_at(effort.move, (rng, blocks, clusters, urn, learned.cells))
        if effort.move or (effort.redraw and slow):
            redraw_at(effort.redraw, (rng, blocks, clusters, learned.cells))
        sum_rows(blocks, clusters)
        if effort.row_move and slow:
            _row_move(effort.row_move, (rng, blocks, clusters, urn, effort.block))
        split_merge(rng, blocks, clusters, urn, effort.proposals, counts)
        if effort.jump and slow:
            _jump(effort.jump, (rng, blocks, clusters, urn, effort.block, effort.jumps, counts))
        if effort.search and done == 0:
            _search(effort.search, (rng, blocks, clusters, urn))
        learn(rng, learner, urn, len(clusters.z), count_occupied(clusters.sizes))
        if slow:
            update_base(rng, blocks, clusters, learned)
        draw_atoms(rng, blocks, clusters)


def settle(rng: np.random.Generator, blocks: Blocks, clusters: Clusters) -> None:
    """Draw atoms, and missing cells, that suit the starting labels."""
    count_sizes(clusters)
    has_latent_values = blocks.incomplete.any() or blocks.layout["reweigh"].any()
    rounds = 10 if has_latent_values else 1
    for _ in range(rounds):
        sum_rows(blocks, clusters)
        draw_atoms(rng, blocks, clusters)
        fill_missing(rng, blocks, clusters)
