"""Split one state or merge two, with the atoms and the transition matrix integrated out.

A split picks one of K states and two of its n rows as anchors. ``parting.py`` allocates the others
with probability q, and the second part takes a fraction f of the state's weight in b, with density
g. A merge picks an ordered pair of K + 1 states, and an anchor in each. A split's ratio is

    p(rows | split) p(split path | b)        gamma           n (n - 1)
    -----------------------------------   --------------   ---------------------------
    p(rows | merged) p(merged path | b)   f (1 - f) q g    (K + 1) n_first n_second

and a merge's is its inverse.
"""

import math

import numpy as np

from bnp_models._jit import NO, YES, compiled, lean
from bnp_models.families.moments import log_beta
from bnp_models.models.hmm.chain import FIRST, Chain, log_path
from bnp_models.models.hmm.parting import last_scan, launch, launch_from_present, new_parting
from bnp_models.moves.blocks import Blocks, log_marginal
from bnp_models.moves.draws import draw_index, draw_pair, log_uniform
from bnp_models.moves.partitions.state import Clusters, count_occupied, first_empty
from bnp_models.moves.tally import record

MOST_SCANS = np.int64(4)  # In a launch.


@lean
def _shape(counts: np.ndarray, k: int, share: float, s: float) -> float:
    """Return a state's parameter in g: somewhat fewer than its likely number of fresh steps."""
    n_fresh = float(counts[FIRST, k])
    for j in range(counts.shape[1]):
        if counts[j, k]:
            rest = share + s * (j == k)
            n_fresh += share / rest + share * math.log((rest + counts[j, k] - 0.5) / (rest + 0.5))
    return 0.3 + 0.7 * max(n_fresh, 1.0)


@lean
def _shapes(chain: Chain, counts: np.ndarray, first: int, second: int) -> tuple[float, float]:
    both, s = chain.hypers[1] * (chain.b[first] + chain.b[second]), chain.hypers[2]
    one, other = _shape(counts, first, both / 2, s), _shape(counts, second, both / 2, s)
    each = both / (one + other)
    return _shape(counts, first, each * one, s), _shape(counts, second, each * other, s)


@compiled
def _merged(counts: np.ndarray, b: np.ndarray, first: int, second: int) -> tuple[np.ndarray, ...]:
    counts, b = counts.copy(), b.copy()
    for k in range(len(b)):
        counts[first, k], counts[second, k] = counts[first, k] + counts[second, k], 0
    for line in counts:
        line[first], line[second] = line[first] + line[second], 0
    b[first], b[second] = b[first] + b[second], 0.0
    return counts, b


@compiled
def _log_ratio(
    blocks: Blocks,
    chain: Chain,
    counts: np.ndarray,
    b: np.ndarray,
    slots: tuple[int, int],
    stats: tuple[np.ndarray, np.ndarray],
    sizes: tuple[int, int],
) -> float:
    """Return the log of a split's ratio without q, from the state in which it is split."""
    (first, second), (n_first, n_second), a, s = slots, sizes, chain.hypers[1], chain.hypers[2]
    total = log_marginal(blocks, stats[0]) + log_marginal(blocks, stats[1])
    total -= log_marginal(blocks, stats[0] + stats[1])
    total += log_path(counts, b, a, s) - log_path(*_merged(counts, b, first, second), a, s)
    (one, other), both = _shapes(chain, counts, first, second), b[first] + b[second]
    total += math.log(chain.hypers[0]) + log_beta(one, other)
    total -= one * math.log(b[first] / both) + other * math.log(b[second] / both)
    n, n_states = n_first + n_second, len(np.flatnonzero(b))
    return total + math.log((n / n_first) * ((n - 1) / n_second) / n_states)


@compiled
def try_split(
    rng: np.random.Generator,
    blocks: Blocks,
    clusters: Clusters,
    chain: Chain,
    first: int,
    most: int,
) -> bool:
    """Propose to split a state, after a launch of up to `most` scans. Tell if it was accepted."""
    z, second = clusters.z, first_empty(clusters.sizes)
    rows, slots = np.flatnonzero(z == first), (first, second)
    p = new_parting(blocks, chain, rows, slots, draw_pair(rng, len(rows)), clusters.stats.shape[1])
    launch(rng, blocks, chain, z, p, most)
    log_q, b, moved = last_scan(rng, blocks, chain, z, p, NO), chain.b.copy(), p.side.sum()
    one, other = _shapes(chain, p.counts, first, second)
    one, other = rng.standard_gamma(one), rng.standard_gamma(other)
    b[first], b[second] = b[first] * one / (one + other), b[first] * other / (one + other)
    stats, sizes = (p.stats[-1, 0], p.stats[-1, 1]), (len(rows) - moved, moved)
    if not log_uniform(rng) < _log_ratio(blocks, chain, p.counts, b, slots, stats, sizes) - log_q:
        return False
    for i, row in enumerate(rows):
        z[row] = slots[p.side[i]]
    _keep(chain, p.counts, b)
    for part, k in enumerate(slots):
        _store(clusters, k, sizes[part], stats[part])
    return True


@compiled
def try_merge(
    rng: np.random.Generator,
    blocks: Blocks,
    clusters: Clusters,
    chain: Chain,
    slots: tuple[int, int],
    searching: bool,
) -> bool:
    """Propose to merge two states. Tell if it was accepted."""
    z, (first, second), log_u = clusters.z, slots, log_uniform(rng)
    stats = clusters.stats[first], clusters.stats[second]
    sizes = clusters.sizes[first], clusters.sizes[second]
    gain = _log_ratio(blocks, chain, chain.counts, chain.b, slots, stats, sizes)
    if not log_u < -gain:  # q <= 1 cannot rescue it.
        return False
    rows = np.flatnonzero((z == first) | (z == second))
    in_second = z[rows] == second
    anchors = (
        np.flatnonzero(~in_second)[draw_index(rng, sizes[0])],
        np.flatnonzero(in_second)[draw_index(rng, sizes[1])],
    )
    p = new_parting(blocks, chain, rows, slots, anchors, len(stats[0]))
    if searching:
        launch_from_present(blocks, z, p)
    else:
        launch(rng, blocks, chain, z, p, MOST_SCANS)
    if not log_u < last_scan(rng, blocks, chain, z, p, YES) - gain:
        return False
    for row in rows:
        z[row] = first
    _keep(chain, *_merged(chain.counts, chain.b, first, second))
    _store(clusters, first, len(rows), stats[0] + stats[1])
    clusters.sizes[second] = 0
    return True


@lean
def _keep(chain: Chain, counts: np.ndarray, b: np.ndarray) -> None:
    for k in range(len(b)):
        chain.b[k] = b[k]
        for j in range(len(counts)):
            chain.counts[j, k] = counts[j, k]


@lean
def _store(clusters: Clusters, k: int, size: int, stats: np.ndarray) -> None:
    clusters.sizes[k] = size
    for at in range(len(stats)):
        clusters.stats[k, at] = stats[at]


@lean
def can_split(sizes: np.ndarray, k: int) -> bool:
    """Tell whether a state has two rows, and a slot is empty."""
    return sizes[k] > 1 and count_occupied(sizes) < len(sizes)


@compiled
def split_merge(
    rng: np.random.Generator,
    blocks: Blocks,
    clusters: Clusters,
    chain: Chain,
    n_proposals: int,
    tally: np.ndarray,
) -> None:
    """Make several proposals. Needs current statistics, keeps them so, and leaves atoms stale."""
    for _ in range(n_proposals):
        used = np.flatnonzero(clusters.sizes)
        if rng.random() < 0.5:
            k = used[draw_index(rng, len(used))]
            if can_split(clusters.sizes, k):
                record(tally, try_split(rng, blocks, clusters, chain, k, MOST_SCANS))
        elif len(used) > 1:
            i, j = draw_pair(rng, len(used))
            record(tally, try_merge(rng, blocks, clusters, chain, (used[i], used[j]), NO))
