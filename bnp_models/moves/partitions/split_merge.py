"""Split one cluster or merge two, by sequential allocation (Dahl, 2003).

Pick two rows. If they share a cluster, each starts a part, and the cluster's other rows join one
part or the other in random order, each in proportion to size times predictive. Call the
probability of that allocation q. With the atoms integrated out,

    accept a split with probability   min(1, p(split) / (p(merged) q))
    accept a merge with probability   min(1, p(merged) q / p(split))

where a merge computes q by replaying the allocation that would have given the current clusters.
The predictives are refreshed only after the parts have grown by a fraction. That changes q, which
any proposal may do, and lets the families work on many rows at once.
"""

import math
from typing import NamedTuple

import numpy as np

from bnp_models._jit import NO, YES, compiled, inlined, lean
from bnp_models.moves.allocation import choose_side, list_members
from bnp_models.moves.blocks import Blocks, add_rows, gather, log_marginal, log_predictive
from bnp_models.moves.draws import draw_pair, log_uniform
from bnp_models.moves.partitions.groups import share_out
from bnp_models.moves.partitions.state import Clusters, clear, count_occupied
from bnp_models.moves.partitions.urn import (
    Urn,
    begin_split,
    note_side,
    outcome_gain,
    outcome_of_moving,
    side_odds,
    spare_slot,
    weigh_merge,
    weigh_split,
)
from bnp_models.moves.tally import record

LARGEST_BATCH = 256


class Work(NamedTuple):
    """Room for the proposals."""

    members: np.ndarray  # The rows of the one or two clusters.
    side: np.ndarray  # Each row's part: 0 or 1.
    parts: np.ndarray  # The statistics of each part, and then of both together.
    log_marginals: np.ndarray  # Of each slot, or NaN since it last changed.
    batch: np.ndarray
    log_p: np.ndarray  # The batch's predictive in each part.


@compiled
def new_work(blocks: Blocks, clusters: Clusters) -> Work:
    """Allocate it."""
    n, (n_slots, n_stats) = len(clusters.z), clusters.stats.shape
    return Work(
        np.empty(n, np.int64),
        np.empty(n, np.int64),
        np.empty((3, n_stats)),
        np.full(n_slots, np.nan),
        np.empty((len(blocks.x), LARGEST_BATCH)),
        np.empty((2, LARGEST_BATCH)),
    )


@inlined
def _log_marginal_of(blocks: Blocks, clusters: Clusters, k: int, work: Work) -> float:
    if math.isnan(work.log_marginals[k]):
        work.log_marginals[k] = log_marginal(blocks, clusters.stats[k])
    return work.log_marginals[k]


@lean
def _allocate(
    rng: np.random.Generator,
    blocks: Blocks,
    urn: Urn,
    members: np.ndarray,
    slots: tuple[int, int],
    replay: bool,
    work: Work,
) -> tuple[float, int]:
    """Draw each member's side, or `replay` it. Return log q and the second part's size."""
    (first, second), side, parts, log_p = slots, work.side, work.parts, work.log_p
    share = begin_split(urn, members[0], members[1], first, second)
    clear(parts[0])
    clear(parts[1])
    add_rows(blocks, members[:2], side, parts)
    log_q, n_second, done = 0.0, 1, 2
    while done < len(members):
        rows = members[done : done + min(max(1, done // 3), LARGEST_BATCH)]
        gather(blocks, blocks.filled, rows, work.batch)
        log_predictive(blocks, parts[0], work.batch, log_p[0, : len(rows)])
        log_predictive(blocks, parts[1], work.batch, log_p[1, : len(rows)])
        for b, row in enumerate(rows):
            odds = side_odds(urn, row, done - n_second, n_second, share)
            evidence = log_p[1, b] - log_p[0, b] + outcome_gain(urn, row, first, second)
            side[row], log_chance = choose_side(rng, odds, evidence, replay, side[row] == 1)
            note_side(urn, row, side[row])
            log_q, n_second, done = log_q + log_chance, n_second + side[row], done + 1
        add_rows(blocks, rows, side, parts)
    return log_q, n_second


@inlined
def _store(clusters: Clusters, k: int, size: int, work: Work, part: int) -> None:
    clusters.sizes[k], work.log_marginals[k] = size, np.nan
    for s in range(work.parts.shape[1]):
        clusters.stats[k, s] = work.parts[part, s]


@lean
def can_split(clusters: Clusters, urn: Urn) -> bool:
    """Tell whether the prior and the slots allow one more cluster."""
    n_clusters = count_occupied(clusters.sizes)
    return n_clusters < len(clusters.sizes) and urn.opening[n_clusters] > 0


@lean
def try_split(
    rng: np.random.Generator,
    blocks: Blocks,
    clusters: Clusters,
    urn: Urn,
    i: int,
    j: int,
    log_u: float,
    work: Work,
) -> bool:
    """Propose to part rows i and j. Accept if the log ratio is above `log_u`, and tell if so."""
    z, side = clusters.z, work.side
    first, second = z[i], spare_slot(rng, urn, clusters.sizes)
    members, side[i], side[j] = work.members[: list_members(rng, z, i, j, work.members)], 0, 1
    log_q, moved = _allocate(rng, blocks, urn, members, (first, second), NO, work)
    kept, n_clusters = len(members) - moved, count_occupied(clusters.sizes)
    gain, fraction = weigh_split(rng, urn, n_clusters, first, kept, moved)  # log p(split / merged)
    gain += log_marginal(blocks, work.parts[0]) + log_marginal(blocks, work.parts[1])
    gain -= _log_marginal_of(blocks, clusters, first, work)
    gain += outcome_of_moving(urn, members, side, 1, first, second)
    if not log_u < gain - log_q:
        return False
    for row in members:
        z[row] = second if side[row] else first
    _store(clusters, first, kept, work, 0)
    _store(clusters, second, moved, work, 1)
    share_out(urn.groups, first, second, fraction, YES)
    return True


@lean
def try_merge(
    rng: np.random.Generator,
    blocks: Blocks,
    clusters: Clusters,
    urn: Urn,
    i: int,
    j: int,
    log_u: float,
    work: Work,
) -> bool:
    """Propose to join the clusters of rows i and j, as `try_split` proposes to part them."""
    z, sizes, first, second = clusters.z, clusters.sizes, clusters.z[i], clusters.z[j]
    for s in range(work.parts.shape[1]):
        work.parts[2, s] = clusters.stats[first, s] + clusters.stats[second, s]
    gain = weigh_merge(urn, sizes, count_occupied(sizes), first, second)  # log p(split / merged)
    gain += outcome_of_moving(urn, clusters.rows, z, second, first, second)
    gain += _log_marginal_of(blocks, clusters, first, work) - log_marginal(blocks, work.parts[2])
    gain += _log_marginal_of(blocks, clusters, second, work)
    if log_u >= -gain:  # q <= 1 cannot rescue it, so skip the work.
        return False
    members = work.members[: list_members(rng, z, i, j, work.members)]
    for row in members:
        work.side[row] = z[row] == second
    log_q, _ = _allocate(rng, blocks, urn, members, (first, second), YES, work)
    if not log_u < log_q - gain:
        return False
    for row in members:
        z[row] = first
    _store(clusters, first, len(members), work, 2)
    share_out(urn.groups, first, second, 0.0, NO)
    sizes[second] = 0
    return True


@compiled
def split_merge(
    rng: np.random.Generator,
    blocks: Blocks,
    clusters: Clusters,
    urn: Urn,
    n_proposals: int,
    counts: np.ndarray,
) -> None:
    """Make several proposals. Needs current statistics, keeps them so, and leaves atoms stale."""
    z, work = clusters.z, new_work(blocks, clusters)
    if len(z) < 2:
        return
    for _ in range(n_proposals):
        i, j = draw_pair(rng, len(z))
        log_u = log_uniform(rng)
        if z[i] == z[j] and can_split(clusters, urn):
            record(counts, try_split(rng, blocks, clusters, urn, i, j, log_u, work))
        elif z[i] != z[j] and count_occupied(clusters.sizes) > urn.fewest:
            record(counts, try_merge(rng, blocks, clusters, urn, i, j, log_u, work))
