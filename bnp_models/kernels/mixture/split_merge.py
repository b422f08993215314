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

from bnp_models.compiling import compiled, lean
from bnp_models.families.blocks import Blocks, add_rows, gather, log_marginal, log_predictive
from bnp_models.kernels.draws import draw_pair, log_uniform, shuffle
from bnp_models.kernels.mixture.state import Clusters, clear, count_occupied, first_empty

LARGEST_BATCH = 256


@lean
def log_split_prior(n_first: int, n_second: int, new_weight: float, discount: float) -> float:
    """Log ratio of the EPPF with a table split to the EPPF with it whole."""
    return (
        math.log(new_weight)
        + math.lgamma(n_first - discount)
        + math.lgamma(n_second - discount)
        - math.lgamma(1 - discount)
        - math.lgamma(n_first + n_second - discount)
    )


@lean
def _log_split_likelihood(
    blocks: Blocks, first: np.ndarray, second: np.ndarray, merged: np.ndarray
) -> float:
    """Log ratio of the likelihood of two clusters to that of their union, kept in `merged`."""
    for s in range(len(merged)):
        merged[s] = first[s] + second[s]
    return log_marginal(blocks, first) + log_marginal(blocks, second) - log_marginal(blocks, merged)


@lean
def _list_members(
    rng: np.random.Generator, z: np.ndarray, i: int, j: int, members: np.ndarray, side: np.ndarray
) -> int:
    """List the rows that share a cluster with i or j, these two first, and note their sides."""
    members[0], members[1], n = i, j, 2
    first, second = z[i], z[j]
    for row in range(len(z)):
        if z[row] in (first, second) and row != i and row != j:
            members[n], side[row] = row, z[row] == second
            n += 1
    side[i], side[j] = 0, 1
    shuffle(rng, members[2:n])
    return n


@lean
def allocate(
    rng: np.random.Generator,
    blocks: Blocks,
    members: np.ndarray,
    side: np.ndarray,
    replay: bool,
    discount: float,
    parts: np.ndarray,
    scratch: tuple[np.ndarray, np.ndarray],
) -> tuple[float, int]:
    """Draw each member's `side`, or `replay` it. Return log q and the second part's size."""
    batch, log_p = scratch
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
            # Bounded odds keep every allocation possible, so q is never zero.
            odds = math.exp(min(max(log_p[1, b] - log_p[0, b], -300.0), 300.0))
            odds *= (n_second - discount) / (done - n_second - discount)
            if not replay:
                side[row] = rng.random() * (1 + odds) < odds
            log_q += math.log((odds if side[row] else 1.0) / (1 + odds))
            n_second += side[row]
            done += 1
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
    concentration: float,
    discount: float,
    n_proposals: int,
) -> None:
    """Make several proposals. Needs current statistics, keeps them so, and leaves atoms stale."""
    z, sizes, stats = clusters.z, clusters.sizes, clusters.stats
    members, side = np.empty(len(z), np.int64), np.empty(len(z), np.int64)
    parts = np.empty((3, stats.shape[1]))
    scratch = np.empty((len(blocks.x), LARGEST_BATCH)), np.empty((2, LARGEST_BATCH))
    for _ in range(n_proposals if len(z) > 1 else 0):
        i, j = draw_pair(rng, len(z))
        first, second, n_clusters = z[i], z[j], count_occupied(sizes)
        threshold = log_uniform(rng)
        if first == second and n_clusters < len(sizes):
            n = _list_members(rng, z, i, j, members, side)
            log_q, moved = allocate(rng, blocks, members[:n], side, False, discount, parts, scratch)
            gain = log_split_prior(
                n - moved, moved, concentration + n_clusters * discount, discount
            )
            gain += _log_split_likelihood(blocks, parts[0], parts[1], parts[2])
            if threshold < gain - log_q:
                second = first_empty(sizes)
                for row in members[:n]:
                    z[row] = second if side[row] else first
                _store(clusters, first, n - moved, parts[0])
                _store(clusters, second, moved, parts[1])
        elif first != second and n_clusters > clusters.fewest:
            new_weight = concentration + (n_clusters - 1) * discount
            gain = log_split_prior(sizes[first], sizes[second], new_weight, discount)
            gain += _log_split_likelihood(blocks, stats[first], stats[second], parts[2])
            if threshold >= -gain:  # q <= 1 cannot rescue it, so skip the work.
                continue
            n = _list_members(rng, z, i, j, members, side)
            log_q, _ = allocate(rng, blocks, members[:n], side, True, discount, parts, scratch)
            if threshold < log_q - gain:
                for row in members[:n]:
                    z[row] = first
                _store(clusters, first, n, parts[2])
                sizes[second] = 0
