"""Split a cluster or merge two near ones, with the rows' weights drawn anew.

In many columns, the plain move of ``moves/partitions/split_merge.py`` fails for two reasons. Its
first few rows cannot show where a gap lies, and the weights suit the clusters that there are. Here
``guided.py`` allocates the rows and their weights both ways, with importances I(two) and I(one).

A split picks one of K clusters, and two of its n rows as anchors. A merge picks one of K + 1
clusters, a partner with a chance c that favours alike ones, and an anchor in each. A split's ratio
is therefore

    prior(split) / prior(merged)  I(two) / I(one)  c K n (n - 1) / ((K + 1) n_first n_second),

and a merge's is its inverse.
"""

import math

import numpy as np

from bnp_models._jit import NO, YES, compiled, lean
from bnp_models.families.pooled.guided import Parting, Setting, allocate, new_parting
from bnp_models.moves.allocation import list_members
from bnp_models.moves.blocks import Blocks, log_marginal
from bnp_models.moves.draws import draw_index, draw_weighted, log_uniform
from bnp_models.moves.partitions.groups import share_out
from bnp_models.moves.partitions.split_merge import can_split
from bnp_models.moves.partitions.state import Clusters, count_occupied
from bnp_models.moves.partitions.urn import (
    Urn,
    begin_split,
    note_side,
    outcome_gain,
    outcome_of_moving,
    spare_slot,
    weigh_merge,
    weigh_split,
)
from bnp_models.moves.tally import record

# A partner is as likely as none if a merge at the present weights would lose this many nats, and
# this many for each row of the smaller cluster. The odds fall by e with every `FADE` more.
TOLERATED, TOLERATED_PER_ROW, FADE = 15.0, 0.5, 4.0
ONE, TWO = np.int64(1), np.int64(2)


@compiled
def _partners(
    blocks: Blocks, clusters: Clusters, stats: np.ndarray, sizes: np.ndarray, slots: tuple[int, int]
) -> np.ndarray:
    """Return the chance that each slot is the first one's partner, and last that none is.

    The two `slots` are taken to have these `stats` and `sizes`.
    """
    chances, both = np.zeros(len(clusters.sizes) + 1), np.empty(stats.shape[1])
    alone, n, total, chances[-1] = log_marginal(blocks, stats[0]), sizes[0], 1.0, 1.0
    for k in range(len(clusters.sizes)):
        own, m = (stats[1], sizes[1]) if k == slots[1] else (clusters.stats[k], clusters.sizes[k])
        if m and k != slots[0]:
            for s in range(len(both)):
                both[s] = stats[0, s] + own[s]
            loss = alone + log_marginal(blocks, own) - log_marginal(blocks, both)
            loss += math.lgamma(n) + math.lgamma(m) - math.lgamma(n + m)
            room = (TOLERATED + TOLERATED_PER_ROW * min(n, m) - loss) / FADE
            chances[k] = math.exp(min(max(room, -500.0), 500.0))
            total += chances[k]
    for k in range(len(chances)):
        chances[k] /= total
    return chances


@lean
def _log_picks(n_merged: int, n_first: int, n_second: int) -> float:
    """Return the log of the last factor of the ratio, without c."""
    n = n_first + n_second
    return math.log(n_merged * (n / n_first) * ((n - 1) / n_second) / (n_merged + 1))


@lean
def _nth(labels: np.ndarray, label: int, place: int) -> int:
    """Return where a label comes for the `place`-th time, from 0."""
    for i in range(len(labels)):
        place -= labels[i] == label
        if place < 0:
            return i
    return -1


@compiled
def _take_rows(
    rng: np.random.Generator, blocks: Blocks, clusters: Clusters, first: int, second: int
) -> Parting:
    """Pick an anchor in each of two clusters, or two in one, and take in all their rows."""
    z, sizes, is_one = clusters.z, clusters.sizes, first == second
    i, j = draw_index(rng, sizes[first]), draw_index(rng, sizes[second] - is_one)
    i, j = _nth(z, first, i), _nth(z, second, j + (is_one and j >= i))
    members = np.empty(sizes[first] + (0 if is_one else sizes[second]), np.int64)
    list_members(rng, z, i, j, members)
    return new_parting(blocks, members, clusters.stats.shape[1])


@compiled
def _setting(blocks: Blocks, urn: Urn, block: int, first: int, second: int) -> Setting:
    rest = blocks.layout[np.arange(len(blocks.layout)) != block]
    others = Blocks(rest, blocks.prior, blocks.x, blocks.filled, blocks.incomplete)
    return Setting(blocks, others, block, urn, (first, second))


@compiled
def propose_split(
    rng: np.random.Generator,
    blocks: Blocks,
    clusters: Clusters,
    urn: Urn,
    block: int,
    first: int,
    second: int,
) -> tuple[Parting, float, float]:
    """Return a division of slot `first`, its log ratio without the picks, and any new share."""
    s, z = _setting(blocks, urn, block, first, second), clusters.z
    p = _take_rows(rng, blocks, clusters, first, first)
    gain = -allocate(rng, s, p, z, ONE, YES)
    gain += allocate(rng, s, p, z, TWO, NO)
    begin_split(urn, p.rows[0], p.rows[1], first, second)
    for at in range(len(p.rows)):
        gain += outcome_gain(urn, p.rows[at], first, second) if p.side[at] else 0.0
        if at >= 2:
            note_side(urn, p.rows[at], p.side[at])
    n_clusters = count_occupied(clusters.sizes)
    prior, fraction = weigh_split(rng, urn, n_clusters, first, p.sizes[-1, 0], p.sizes[-1, 1])
    return p, gain + prior, fraction


@lean
def _keep(
    blocks: Blocks, clusters: Clusters, block: int, p: Parting, slots: tuple[int, int]
) -> None:
    weights = blocks.layout[block].x_to - 1
    for t in range(len(p.cells)):
        for at in range(p.ends[t], p.ends[t + 1]):
            row, weight = p.rows[at], p.cells[t, weights, at - p.ends[t]]
            clusters.z[row] = slots[p.side[at]]
            blocks.x[weights, row] = blocks.filled[weights, row] = weight
    for part, k in enumerate(slots):
        clusters.sizes[k] = p.sizes[-1, part]
        for s in range(clusters.stats.shape[1]):
            clusters.stats[k, s] = p.stats[-1, part, s]


@compiled
def _try_split(
    rng: np.random.Generator, blocks: Blocks, clusters: Clusters, urn: Urn, block: int, first: int
) -> bool:
    second, log_u = spare_slot(rng, urn, clusters.sizes), log_uniform(rng)
    p, gain, fraction = propose_split(rng, blocks, clusters, urn, block, first, second)
    gain += _log_picks(count_occupied(clusters.sizes), p.sizes[-1, 0], p.sizes[-1, 1])
    if not log_u < gain:  # c <= 1 cannot rescue it.
        return False
    chance = _partners(blocks, clusters, p.stats[-1], p.sizes[-1], (first, second))[second]
    if not math.exp(log_u - gain) < chance:
        return False
    _keep(blocks, clusters, block, p, (first, second))
    share_out(urn.groups, first, second, fraction, YES)
    return True


@compiled
def _try_merge(
    rng: np.random.Generator, blocks: Blocks, clusters: Clusters, urn: Urn, block: int, first: int
) -> bool:
    z, sizes, n_clusters = clusters.z, clusters.sizes, count_occupied(clusters.sizes)
    chances = _partners(
        blocks, clusters, clusters.stats[first:], sizes[first:], (first, len(sizes))
    )
    second = draw_weighted(rng, chances.copy(), len(chances))
    if second == len(sizes):
        return False
    s, p = (
        _setting(blocks, urn, block, first, second),
        _take_rows(rng, blocks, clusters, first, second),
    )
    gain = weigh_merge(urn, sizes, n_clusters, first, second) + math.log(chances[second])
    gain += _log_picks(n_clusters - 1, sizes[first], sizes[second])
    gain += outcome_of_moving(urn, p.rows, z, second, first, second)
    gain += allocate(rng, s, p, z, TWO, YES)
    gain -= allocate(rng, s, p, z, ONE, NO)
    if not log_uniform(rng) < -gain:
        return False
    _keep(blocks, clusters, block, p, (first, second))
    for j in range(urn.groups.counts.shape[1]):
        urn.groups.parts[0, j] = urn.groups.counts[first, j]
        urn.groups.parts[1, j] = urn.groups.counts[second, j]
    share_out(urn.groups, first, second, 0.0, NO)
    return True


@compiled
def regroup(
    rng: np.random.Generator,
    blocks: Blocks,
    clusters: Clusters,
    urn: Urn,
    block: int,
    n_proposals: int,
    counts: np.ndarray,
) -> None:
    """Make several proposals. Needs current statistics, keeps them so, and leaves atoms stale."""
    sizes = clusters.sizes
    for _ in range(n_proposals):
        used = np.flatnonzero(sizes)
        k = used[draw_index(rng, len(used))]
        if rng.random() < 0.5:
            if sizes[k] > 1 and can_split(clusters, urn):
                record(counts, _try_split(rng, blocks, clusters, urn, block, k))
        elif len(used) > urn.fewest:
            record(counts, _try_merge(rng, blocks, clusters, urn, block, k))
