"""Split a view or merge two, and open a view from the background or close one into it.

Pick a *host*, which is the background or a random column's view, and a second column. If that
column is in the host, it leaves with some others (`affinity`) for a view with a fresh partition
(`seating`). Otherwise its whole view joins the host.

With REFIT_HOST the host gets a fresh partition too. That is what parts two independent
views that have become one, with a table for each combination: while the host keeps all those
tables, the columns that leave gain nothing.

With the atoms integrated out, call e(partition) times the likelihood of some columns their
*evidence*. The ratio of a split is

    prior ratio / q(columns) * prod over new (evidence / q) / prod over old (evidence / q)

and that of a merge is alike. An old partition's q is found by replaying it.
"""

import math
from typing import NamedTuple

import numba
import numpy as np

from bnp_models._jit import NO, RNG, compiled, indirect
from bnp_models.models.views.affinity import ELSEWHERE, LEAVES, STAYS, share_columns
from bnp_models.models.views.prior import log_count
from bnp_models.models.views.seating import seat_in_turn
from bnp_models.models.views.state import (
    BACKGROUND,
    VIEWS,
    Views,
    clusters_of,
    move_column,
    only,
    seat,
)
from bnp_models.moves.blocks import BLOCKS, Blocks, log_marginal
from bnp_models.moves.draws import draw_index, log_uniform, shuffle
from bnp_models.moves.features.process import Process, log_feature
from bnp_models.moves.partitions.state import Clusters, count_occupied, first_empty
from bnp_models.moves.tally import record

FROM_BACKGROUND, KEEP_HOST, REFIT_HOST = map(np.int64, range(3))  # The kinds of proposal.


class Proposer(NamedTuple):
    """How proposals are made. Nothing here affects the posterior."""

    affinity: np.ndarray
    # Typical hyperparameters. Those learned in the background are too wide to find clusters with.
    guide: np.ndarray
    address: int  # Of `split_or_merge_views`, which is then compiled beside the other moves.


class _Seating(NamedTuple):
    """What all the partitions of one proposal share."""

    process: Process
    order: np.ndarray
    guide: np.ndarray


@compiled
def _log_likelihood(blocks: Blocks, clusters: Clusters) -> float:
    total = 0.0
    for k, size in enumerate(clusters.sizes):
        if size:
            total += log_marginal(blocks, clusters.stats[k])
    return total


@compiled
def _log_evidence(blocks: Blocks, process: Process, clusters: Clusters) -> float:
    return log_feature(process, clusters.sizes) + _log_likelihood(blocks, clusters)


@compiled
def _log_q(
    rng: np.random.Generator, blocks: Blocks, how: _Seating, replayed: np.ndarray, into: Clusters
) -> float:
    guided = Blocks(blocks.layout, how.guide, blocks.x, blocks.filled, blocks.incomplete)
    return seat_in_turn(rng, guided, how.process, how.order, replayed, into)


@compiled
def _draw(rng: np.random.Generator, blocks: Blocks, how: _Seating, into: Clusters) -> float:
    """Draw a partition for some columns, and return log(evidence / q)."""
    log_q = _log_q(rng, blocks, how, how.order[:0], into)
    return _log_evidence(blocks, how.process, into) - log_q


@compiled
def _spare(views: Views) -> Clusters:
    z, sizes = np.empty_like(views.rows), np.empty_like(views.sizes[0])
    return Clusters(z, sizes, np.empty_like(views.stats[0]), views.atoms[0], z)


@compiled
def _log_split_prior(process: Process, side: np.ndarray, n_merged: int) -> float:
    """Log ratio of W(V) prod m! with the columns apart, to that with them together."""
    staying = leaving = 0
    for own in side:
        staying, leaving = staying + (own == STAYS), leaving + (own == LEAVES)
    total = math.lgamma(staying + 1) + math.lgamma(leaving + 1) - math.lgamma(staying + leaving + 1)
    total += log_count(process, n_merged + 1, len(side))
    return total - log_count(process, n_merged, len(side))


@compiled
def split_or_merge_views(
    rng: np.random.Generator,
    blocks: Blocks,
    views: Views,
    process: Process,
    proposer: Proposer,
    kind: int,
    counts: np.ndarray,
) -> None:
    """Make one proposal. Needs current statistics, keeps them so, and leaves atoms stale."""
    view, used = views.slot_of, views.n_columns[:BACKGROUND]
    stayer, leaver = draw_index(rng, len(view)), draw_index(rng, len(view))
    host, guest, refit = view[stayer], view[leaver], kind == REFIT_HOST
    if kind == FROM_BACKGROUND:
        stayer = host = np.int64(BACKGROUND)
    elif stayer == leaver or BACKGROUND in (host, guest):
        return
    merging, side = guest != host, np.full(len(view), ELSEWHERE)
    guest = guest if merging else first_empty(used)
    if guest == len(used):
        return
    for column, slot in enumerate(view):
        if slot in (host, guest):
            side[column] = STAYS if slot == host else LEAVES
    at_host, at_guest = clusters_of(views, host), clusters_of(views, guest)
    bar, n_merged = log_uniform(rng), count_occupied(used) - merging
    if merging and not refit:
        # All that is still to come is q <= 1, so most merges are refused before it is paid for.
        leavers = only(blocks, side, np.int64(LEAVES))
        most = _log_likelihood(leavers, at_host) - _log_evidence(leavers, process, at_guest)
        if most <= bar + _log_split_prior(process, side, n_merged):
            record(counts, NO)
            return
    log_q = share_columns(rng, proposer.affinity, side, stayer, leaver, merging)
    log_split = _log_split_prior(process, side, n_merged) - log_q
    bar += log_split if merging else -log_split
    if bar == math.inf:  # There are no more than M restaurants.
        return

    leavers, stayers = only(blocks, side, np.int64(LEAVES)), only(blocks, side, np.int64(STAYS))
    both = only(blocks, side // ELSEWHERE, np.int64(0))
    host_before, host_after = (stayers, both) if merging else (both, stayers)
    gain = -_log_evidence(leavers, process, at_guest) if merging else 0.0
    if refit:
        gain -= _log_evidence(host_before, process, at_host)
    else:
        gain += _log_likelihood(leavers, at_host) * (1 if merging else -1)
    new_host, new_guest, spare = _spare(views), _spare(views), _spare(views)
    guide = proposer.guide if rng.random() < 0.5 else blocks.prior
    how = _Seating(process, views.rows.copy(), guide)
    shuffle(rng, how.order)
    if refit:
        gain += _draw(rng, host_after, how, new_host)
    if not merging:
        gain += _draw(rng, leavers, how, new_guest)
    if merging and gain > bar:
        gain += _log_q(rng, leavers, how, at_guest.z, spare)
    if refit and gain > bar:
        gain += _log_q(rng, host_before, how, at_host.z, spare)
    if record(counts, gain > bar):
        for column, own in enumerate(side):
            if own == LEAVES:
                move_column(views, column, host if merging else guest)
        if refit:
            seat(blocks, views, host, new_host.z)
        if not merging:
            seat(blocks, views, guest, new_guest.z)


PROPOSAL = numba.none(
    RNG,
    BLOCKS,
    VIEWS,
    numba.typeof(Process(0.0, 0.0, 0.0, 0.0, 0.0, 0, 0, 0.0, 0)),
    numba.typeof(Proposer(np.empty((0, 0)), np.empty(0), 0)),
    numba.int64,
    numba.int64[::1],
)
propose_at = indirect(PROPOSAL)
