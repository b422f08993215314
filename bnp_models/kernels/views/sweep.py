"""The list of moves for views."""

from typing import NamedTuple

import numpy as np

from bnp_models.compiling import compiled
from bnp_models.families.blocks import Blocks
from bnp_models.kernels.features.state import Process
from bnp_models.kernels.mixture.hyperparameters import Learned, update_entry
from bnp_models.kernels.mixture.rows import reassign_rows
from bnp_models.kernels.mixture.split_merge import split_merge
from bnp_models.kernels.mixture.state import draw_atoms, tally
from bnp_models.kernels.views.columns import reassign_columns
from bnp_models.kernels.views.prior import update_gamma
from bnp_models.kernels.views.split_merge import (
    FROM_BACKGROUND,
    KEEP_HOST,
    REFIT_HOST,
    Proposer,
    split_or_merge_views,
)
from bnp_models.kernels.views.state import BACKGROUND, Views, clusters_of, only, seat

REFIT_SHARE = 0.3


class Moves(NamedTuple):
    """How many proposals a sweep makes."""

    clusters: int  # To split or merge clusters, in each view.
    openings: int  # To open a view from the background, or close one into it.
    views: int  # To split or merge views.


@compiled
def update_partitions(
    rng: np.random.Generator, blocks: Blocks, views: Views, process: Process, n_proposals: int
) -> None:
    """Run the mixture's moves inside each view. Needs current atoms, and leaves them stale."""
    concentration, discount = process.gamma / process.size - process.shape, process.shape
    for slot, n_columns in enumerate(views.n_columns[:BACKGROUND]):
        if n_columns:
            own, clusters = only(blocks, views.slot_of, slot), clusters_of(views, slot)
            reassign_rows(rng, own, clusters, concentration, discount)
            if n_proposals:
                tally(own, clusters)
                split_merge(rng, own, clusters, concentration, discount, n_proposals)
            seat(blocks, views, slot, clusters.z)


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
) -> float:
    """Run every move `n_sweeps` times, from current statistics and atoms. Return gamma."""
    for _ in range(n_sweeps):
        update_partitions(rng, blocks, views, process, moves.clusters)
        reassign_columns(rng, blocks, views)
        for _ in range(moves.openings):
            split_or_merge_views(rng, blocks, views, process, proposer, FROM_BACKGROUND)
        for _ in range(moves.views):
            kind = REFIT_HOST if rng.random() < REFIT_SHARE else KEEP_HOST
            split_or_merge_views(rng, blocks, views, process, proposer, kind)
        for h, column in enumerate(learned.block):
            update_entry(rng, blocks, clusters_of(views, views.slot_of[column]), learned, h)
        for prior in gamma_prior:  # It has no rows when gamma is not ours.
            process = update_gamma(rng, views, process, prior)
        draw_view_atoms(rng, blocks, views)
    return process.gamma


@compiled
def collect_atoms(blocks: Blocks, views: Views) -> np.ndarray:
    """Return every column's atoms, tables by parameters, with zeros for tables not in use."""
    atoms = np.zeros_like(views.atoms[0])
    for column, slot in enumerate(views.slot_of):
        for k, size in enumerate(views.sizes[slot]):
            for a in range(blocks.layout[column].atom_from, blocks.layout[column].atom_to):
                atoms[k, a] = views.atoms[slot, k, a] if size else 0.0
    return atoms
