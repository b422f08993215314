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

import numpy as np

from bnp_models.compiling import NO, YES, compiled, lean
from bnp_models.families.blocks import Blocks, add_rows, gather, log_marginal, log_predictive
from bnp_models.moves.allocation import choose_side, list_members
from bnp_models.moves.draws import draw_pair, log_uniform
from bnp_models.moves.partitions.groups import share_out
from bnp_models.moves.partitions.state import Clusters, clear, count_occupied
from bnp_models.moves.partitions.urn import (
    Urn,
    merged_share,
    outcome_gain,
    side_odds,
    spare_slot,
    weigh_merge,
    weigh_split,
)
from bnp_models.moves.tally import record

LARGEST_BATCH = 256


@lean
def _log_marginal_of(blocks: Blocks, clusters: Clusters, k: int, known: np.ndarray) -> float:
    """Return a cluster's log marginal, which `known` keeps until the cluster changes."""
    if math.isnan(known[k]):
        known[k] = log_marginal(blocks, clusters.stats[k])
    return known[k]


@lean
def allocate(
    rng: np.random.Generator,
    blocks: Blocks,
    members: np.ndarray,
    side: np.ndarray,
    replay: bool,
    prior: tuple[Urn, int, int],
    parts: np.ndarray,
    scratch: tuple[np.ndarray, np.ndarray],
) -> tuple[float, int]:
    """Draw each member's `side`, or `replay` it. Return log q and the second part's size.

    `prior` is the urn, and the two parts' slots.
    """
    (batch, log_p), (urn, first, second) = scratch, prior
    counts, of_row, share = urn.groups.parts, urn.groups.of_row, merged_share(urn, first, second)
    for s in range(2 if len(of_row) else 0):
        counts[s, :] = 0
        counts[s, of_row[members[s]]] = 1
    clear(parts[0])
    clear(parts[1])
    add_rows(blocks, members[:2], side, parts)
    log_q, n_second, done = 0.0, 1, 2
    while done < len(members):
        rows = members[done : done + min(max(1, done // 3), LARGEST_BATCH)]
        gather(blocks, blocks.filled, rows, batch)
        log_predictive(blocks, parts[0], batch, log_p[0, : len(rows)])
        log_predictive(blocks, parts[1], batch, log_p[1, : len(rows)])
        for b, row in enumerate(rows):
            odds = side_odds(urn, row, done - n_second, n_second, share)
            evidence = log_p[1, b] - log_p[0, b] + outcome_gain(urn, row, first, second)
            side[row], log_chance = choose_side(rng, odds, evidence, replay, side[row] == 1)
            log_q += log_chance
            n_second += side[row]
            done += 1
            if len(of_row):
                counts[side[row], of_row[row]] += 1
        add_rows(blocks, rows, side, parts)
    return log_q, n_second


@lean
def _store(clusters: Clusters, k: int, size: int, stats: np.ndarray) -> None:
    clusters.sizes[k] = size
    for s in range(len(stats)):
        clusters.stats[k, s] = stats[s]


@compiled
def split_merge(
    rng: np.random.Generator,
    blocks: Blocks,
    clusters: Clusters,
    urn: Urn,
    n_proposals: int,
    counts: np.ndarray,
    merges: bool,
) -> None:
    """Make several proposals. Needs current statistics, keeps them so, and leaves atoms stale.

    Without `merges` it is a search, and not exact.
    """
    z, sizes, stats = clusters.z, clusters.sizes, clusters.stats
    members, side = np.empty(len(z), np.int64), np.empty(len(z), np.int64)
    parts, known = np.empty((3, stats.shape[1])), np.full(len(sizes), np.nan)
    scratch = np.empty((len(blocks.x), LARGEST_BATCH)), np.empty((2, LARGEST_BATCH))
    for _ in range(n_proposals if len(z) > 1 else 0):
        i, j = draw_pair(rng, len(z))
        if not merges and z[i] != z[j]:
            continue
        first, second, n_clusters = z[i], z[j], count_occupied(sizes)
        threshold = log_uniform(rng)
        if first == second and n_clusters < len(sizes) and urn.opening[n_clusters] > 0:
            second = spare_slot(rng, urn, sizes)
            prior = urn, first, second
            n, side[i], side[j] = list_members(rng, z, i, j, members), 0, 1
            log_q, moved = allocate(rng, blocks, members[:n], side, NO, prior, parts, scratch)
            gain, fraction = weigh_split(rng, urn, n_clusters, first, n - moved, moved)
            gain += log_marginal(blocks, parts[0]) + log_marginal(blocks, parts[1])
            gain -= _log_marginal_of(blocks, clusters, first, known)
            for row in members[: n if len(urn.outcome) else 0]:
                gain += outcome_gain(urn, row, first, second) if side[row] else 0.0
            if record(counts, threshold < gain - log_q):
                for row in members[:n]:
                    z[row] = second if side[row] else first
                _store(clusters, first, n - moved, parts[0])
                _store(clusters, second, moved, parts[1])
                share_out(urn.groups, first, second, fraction, YES)
                known[first] = known[second] = np.nan
        elif first != second and n_clusters > urn.fewest:
            gain, prior = weigh_merge(urn, sizes, n_clusters, first, second), (urn, first, second)
            for row in range(len(z) if len(urn.outcome) else 0):
                gain += outcome_gain(urn, row, first, second) if z[row] == second else 0.0
            for s in range(stats.shape[1]):
                parts[2, s] = stats[first, s] + stats[second, s]
            gain += _log_marginal_of(blocks, clusters, first, known) - log_marginal(
                blocks, parts[2]
            )
            gain += _log_marginal_of(blocks, clusters, second, known)
            if threshold >= -gain:  # q <= 1 cannot rescue it, so skip the work.
                record(counts, NO)
                continue
            n = list_members(rng, z, i, j, members)
            for row in members[:n]:
                side[row] = z[row] == second
            log_q, _ = allocate(rng, blocks, members[:n], side, YES, prior, parts, scratch)
            if record(counts, threshold < log_q - gain):
                for row in members[:n]:
                    z[row] = first
                _store(clusters, first, n, parts[2])
                share_out(urn.groups, first, second, 0.0, NO)
                sizes[second], known[first] = 0, np.nan
