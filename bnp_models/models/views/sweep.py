"""The list of moves for views."""

from typing import NamedTuple

import numpy as np

from bnp_models._jit import compiled
from bnp_models.models.views.columns import reassign_columns
from bnp_models.models.views.prior import update_gamma, urn_of
from bnp_models.models.views.split_merge import (
    FROM_BACKGROUND,
    KEEP_HOST,
    REFIT_HOST,
    Proposer,
    propose_at,
)
from bnp_models.models.views.state import BACKGROUND, Views, clusters_of, only, seat
from bnp_models.moves.blocks import Blocks, retally
from bnp_models.moves.features.process import Process
from bnp_models.moves.intervals import Intervals
from bnp_models.moves.partitions.base_measure import Learned, make_update
from bnp_models.moves.partitions.latent_cells import move_at, redraw_at
from bnp_models.moves.partitions.rows import reassign_rows
from bnp_models.moves.partitions.split_merge import split_merge
from bnp_models.moves.partitions.state import draw_atoms, sum_rows

REFIT_SHARE = 0.3
# In the order of the kinds of proposal on views.
MOVES = ("open_or_close_view", "split_merge_views", "split_merge_views_refit", "split_merge")


class Moves(NamedTuple):
    """How many proposals a sweep makes."""

    clusters: int  # To split or merge clusters, in each view.
    openings: int  # To open a view from the background, or close one into it.
    views: int  # To split or merge views.
    redraw: int = 0  # The addresses of the two moves of ``latent_cells.py``, or 0.
    move: int = 0


@compiled
def update_cells(
    rng: np.random.Generator,
    blocks: Blocks,
    views: Views,
    process: Process,
    cells: Intervals,
    moves: Moves,
) -> None:
    """Move the latent cells. Needs current atoms, and leaves the views' statistics stale."""
    urn = urn_of(process, views.sizes.shape[1])
    for slot in range(BACKGROUND, len(views.n_columns) + BACKGROUND):
        if views.n_columns[slot]:
            own, clusters = only(blocks, views.slot_of, slot), clusters_of(views, slot)
            redraw_at(moves.redraw, (rng, own, clusters, cells))
            if moves.move and slot != BACKGROUND:
                move_at(moves.move, (rng, own, clusters, urn, cells))
    sum_rows(blocks, clusters_of(views, np.int64(BACKGROUND)))


@compiled
def update_partitions(
    rng: np.random.Generator,
    blocks: Blocks,
    views: Views,
    process: Process,
    n_proposals: int,
    counts: np.ndarray,
) -> None:
    """Run the mixture's moves inside each view. Needs current atoms, and leaves them stale."""
    urn = urn_of(process, views.sizes.shape[1])
    for slot, n_columns in enumerate(views.n_columns[:BACKGROUND]):
        if n_columns:
            own, clusters = only(blocks, views.slot_of, slot), clusters_of(views, slot)
            reassign_rows(rng, own, clusters, urn)
            if n_proposals:
                sum_rows(own, clusters)
                split_merge(rng, own, clusters, urn, n_proposals, counts)
            seat(blocks, views, slot, clusters.z)


@compiled
def update_bases(rng: np.random.Generator, blocks: Blocks, views: Views, learned: Learned) -> None:
    """Update each column's hyperparameters under its own view. Leaves atoms stale."""
    for update in learned.updates:
        number = learned.numbers[learned.members[update.first]]
        block = blocks.layout[number.block]
        clusters = clusters_of(views, views.slot_of[block.column])
        if make_update(rng, blocks, clusters, learned, update) and number.transform:
            for slot in range(BACKGROUND, len(views.n_columns) + BACKGROUND):
                if slot == BACKGROUND or views.n_columns[slot]:
                    retally(blocks, block, number.column, views.z[slot], views.stats[slot])


@compiled
def draw_view_atoms(rng: np.random.Generator, blocks: Blocks, views: Views) -> None:
    """Gibbs: draw each column's parameters for the tables of its view."""
    for slot in range(BACKGROUND, len(views.n_columns) + BACKGROUND):
        if views.n_columns[slot]:
            draw_atoms(rng, only(blocks, views.slot_of, slot), clusters_of(views, slot))


@compiled
def sweep(
    rng: np.random.Generator,
    blocks: Blocks,
    views: Views,
    process: Process,
    gamma_prior: np.ndarray,
    learned: Learned,
    proposer: Proposer,
    moves: Moves,
    n_sweeps: int,
    tally: np.ndarray,
) -> float:
    """Run every move `n_sweeps` times, from current statistics and atoms. Return gamma."""
    for _ in range(n_sweeps):
        if moves.redraw:
            update_cells(rng, blocks, views, process, learned.cells, moves)
        update_partitions(rng, blocks, views, process, moves.clusters, tally[-1])
        reassign_columns(rng, blocks, views)
        for turn in range(moves.openings + moves.views):
            kind = FROM_BACKGROUND
            if turn >= moves.openings:
                kind = REFIT_HOST if rng.random() < REFIT_SHARE else KEEP_HOST
            propose_at(proposer.address, (rng, blocks, views, process, proposer, kind, tally[kind]))
        update_bases(rng, blocks, views, learned)
        for prior in gamma_prior:  # It has no rows when gamma is not ours.
            process = update_gamma(rng, views, process, prior)
        draw_view_atoms(rng, blocks, views)
    return process.gamma


@compiled
def collect_atoms(blocks: Blocks, views: Views) -> np.ndarray:
    """Return every column's atoms, tables by parameters, with zeros for tables not in use."""
    atoms = np.zeros_like(views.atoms[0])
    for b in blocks.layout:
        slot = views.slot_of[b.column]
        for k, size in enumerate(views.sizes[slot]):
            for a in range(b.atom_from, b.atom_to):
                atoms[k, a] = views.atoms[slot, k, a] if size else 0.0
    return atoms
