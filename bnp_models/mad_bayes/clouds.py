"""The default of DP-means: the clouds of a sample that stand apart, and a penalty that keeps them.

No penalty alone can tell one cloud from two, since enough rows repay any cut. Their shape can. Take
the plane midway between two centres. If the rows form one cloud, then on one side their density
only falls away from the plane. The mean of a falling density is at most sqrt(3) standard deviations
from its start, as for a flat one. So two clusters stand apart if both centres are *deeper* than
that. The sample is cut into small pieces, which are merged until every pair stands apart.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

from bnp_models.mad_bayes.cluster_steps import merge_costs
from bnp_models.mad_bayes.nearest import search
from bnp_models.mad_bayes.rows import Rows, thread_map

SAMPLE_ROWS = 2_000
MOST_SEARCHES, MOST_PIECES = 5, 250
FLAT = np.sqrt(3)  # The depth of a flat density. A bell's half has 1.32.
BELL = 1.45  # The most for the halves of a bell, even a skewed one, by their harmonic mean.
TOUCHING = 3.5  # Shallower pieces share a border.
CLEAR = 6.0  # This depth sets even a single row apart.
TREND_COLUMNS, TREND_SHARE = 5, 0.2
FEW_ROWS = 20
STRAY = 2  # The most rows of a cloud that is only outliers, unless the table has few.
TAIL_ROWS, TAIL_ODDS = 20, 50


class Clouds(NamedTuple):
    """Centres, a penalty at which DP-means keeps them, and the least cost of merging two."""

    centres: np.ndarray
    penalty: float
    merge_cost: float


class _Pieces(NamedTuple):
    centres: np.ndarray
    labels: np.ndarray
    sizes: np.ndarray
    members: sparse.csr_array  # Pieces by rows, so that a product sums over each piece.


def find_clouds(
    rng: np.random.Generator, sample: np.ndarray, n_rows: int, n_init: int, n_threads: int | None
) -> Clouds:
    """Search a random sample of a table's `n_rows`. Of several searches, the middle count wins."""

    def once(rng: np.random.Generator) -> Clouds:
        return _search_once(rng, Rows(sample).sample(rng, SAMPLE_ROWS), n_rows)

    found = thread_map(once, rng.spawn(min(n_init, MOST_SEARCHES)), n_threads)
    return sorted(found, key=lambda each: len(each.centres))[len(found) // 2]


def _search_once(rng: np.random.Generator, sample: np.ndarray, n_rows: int) -> Clouds:
    origin = np.median(sample, axis=0)
    x = np.ascontiguousarray(sample - origin, float)
    if not (unit := np.abs(x).max()):
        return Clouds(sample[:1].copy(), 1.0, np.inf)
    x /= unit  # Fourth powers must neither overflow nor vanish.
    steps, pieces = _steps(x), _settled(x, _seeds(rng, x))
    while len(pieces.sizes) > 1 and not (apart := _apart(x, pieces, steps)).all():
        pieces = _settled(x, _merged(pieces, apart))
    kept = pieces.sizes > (STRAY if len(x) > FEW_ROWS else 0)
    kept |= not kept.any()
    centres, sizes = pieces.centres[kept], pieces.sizes[kept]
    squares = search(x, centres)[1]
    between = cdist(centres, centres, "sqeuclidean") + np.diag(np.full(len(centres), np.inf))
    merge_cost = merge_costs(centres, sizes).min() * n_rows / len(x)
    # Where there is only one cloud, a table's few outliers are no clusters.
    usual = squares if len(centres) == 1 and len(x) == n_rows else squares[kept[pieces.labels]]
    reach = _reach(usual, n_rows / len(x)) or min(between.min(), 1.0) / 16
    # Between a cloud's radius and the way to the next, a fit from any start finds the same.
    penalty = min(reach * np.clip(np.sqrt(between.min() / reach), 1.1, 2), 0.8 * merge_cost)
    centres = (origin + unit * centres).astype(sample.dtype)
    return Clouds(centres, float(penalty * unit**2), float(merge_cost * unit**2))


def _steps(x: np.ndarray) -> np.ndarray:
    """Return the step to which each column was rounded, so that its gaps are not taken for real."""
    gaps = np.diff(np.sort(x, axis=0), axis=0)
    steps = np.where(gaps > 0, gaps, gaps.max(0)).min(0)
    if len({row.tobytes() for row in x}) <= FEW_ROWS:  # Two values among so few show no grid.
        steps[np.count_nonzero(gaps, axis=0) < 2] = 0
    if len(steps) > 1:  # Nor does a gap that dwarfs the spread of every other column.
        second, first = np.sort(spread := x.std(0))[-2:]
        steps = np.minimum(steps, 3 * np.where(spread == first, second or np.inf, first))
    return steps


def _seeds(rng: np.random.Generator, x: np.ndarray) -> np.ndarray:
    """Choose the centres of pieces of about four rows, as k-means++ does."""
    wanted = min(max(len(x) // 4, min((len(x) + 1) // 2, 20), 2), MOST_PIECES)
    chosen = [int(rng.integers(len(x)))]
    squares = search(x, x[chosen])[1]
    while len(chosen) < wanted and squares.any():
        cumulative = np.cumsum(squares)
        chosen.append(int(np.searchsorted(cumulative, rng.random() * cumulative[-1])))
        squares = np.minimum(squares, search(x, x[chosen[-1:]])[1])
    return x[chosen]


def _settled(x: np.ndarray, centres: np.ndarray) -> _Pieces:
    """Run K-means. Many pieces need few passes, since most will be merged anyway."""
    labels = np.full(len(x), -1)
    for _ in range(3 if len(centres) > 12 else 30):
        before, labels = labels, np.unique(search(x, centres)[0], return_inverse=True)[1]
        members = sparse.csr_array((np.ones(len(x)), (labels, np.arange(len(x)))))
        sizes = np.bincount(labels)
        centres = members @ x / sizes[:, None]
        if np.array_equal(before, labels):
            break
    return _Pieces(centres, labels, sizes, members)


def _depths(x: np.ndarray, pieces: _Pieces, steps: np.ndarray) -> np.ndarray:
    """Return how far centre a is from the plane midway to centre b, in a's standard deviations."""
    centres, labels, sizes, members = pieces
    residuals, freedom = x - centres[labels], np.maximum(sizes[:, None] + sizes - 2, 1)
    along = residuals @ centres.T
    squares = members @ (along - along[np.arange(len(x)), labels, None]) ** 2
    # A piece borrows one row's worth of spread from the pair, so that a single row has some.
    variances = (squares + (squares + squares.T) / freedom) / sizes[:, None]
    variances += cdist(centres * steps, centres * steps, "sqeuclidean") / 12
    # In many columns, noise alone puts the means of a few rows far apart.
    scatter = members @ (residuals**2).sum(1)
    noise = (scatter[:, None] + scatter) / freedom * (1 / sizes[:, None] + 1 / sizes)
    with np.errstate(divide="ignore", invalid="ignore"):
        return (cdist(centres, centres, "sqeuclidean") - noise) / (2 * np.sqrt(variances))


def _apart(x: np.ndarray, pieces: _Pieces, steps: np.ndarray) -> np.ndarray:
    """Tell which pairs of pieces stand apart."""
    depths, sizes, k = _depths(x, pieces, steps), pieces.sizes, len(pieces.sizes)
    own, both = sizes[:, None], sizes[:, None] + sizes
    capped = depths.clip(0, CLEAR)
    touching = ~(capped * capped.T > TOUCHING**2)
    others = np.maximum(np.maximum.outer(touching.sum(1), touching.sum(1)) - 1, 1)
    # These margins keep simulated single clouds whole. Chance seldom deepens several borders at
    # once, and to part two pieces by a wide gap it would have had to cut all the others too.
    chance = 1 / np.sqrt(own) / np.where(touching, others, k - 1) ** 1.5 + 3 / both
    tail = 6 / own**1.5 * np.maximum(1 - 4 * own / sizes, 0)  # A cloud's outliers may clump.
    rounder = 0.03 * np.log(np.maximum(others - 2, 1))  # A piece among many is round, so deeper.
    margin = np.maximum(chance, 0.06) + tail + rounder  # Even a disc's thirds are not quite flat.
    deep = (depths > np.minimum(FLAT * np.exp(margin), CLEAR)) & (both > 2)
    if k == 2 and _differ_by_a_trend(x, pieces) and min(pair := depths[[0, 1], [1, 0]]) > 0:
        chance = 1.3 / np.sqrt(sizes.min()) + 6 / sizes.min() ** 1.5
        deep |= 2 / np.sum(1 / pair) > BELL * np.exp(chance)
    return (deep & deep.T) | np.eye(k, dtype=bool)


def _differ_by_a_trend(x: np.ndarray, pieces: _Pieces) -> bool:
    """Tell whether two pieces differ in many columns at once, by much of the table's variance.

    In one cloud, a sum of so many columns would be a bell. So less depth than `FLAT` shows two.
    """
    gaps = (pieces.centres[0] - pieces.centres[1]) ** 2
    explained = gaps.sum() / np.sum(1 / pieces.sizes) / (len(x) * x.var(0).sum())
    return bool(gaps.sum() ** 2 > TREND_COLUMNS * np.sum(gaps**2) and explained > TREND_SHARE)


def _merged(pieces: _Pieces, apart: np.ndarray) -> np.ndarray:
    """Return the centres after the cheapest merges, of pairs that are each other's best partner."""
    centres, sizes, every = pieces.centres.copy(), pieces.sizes, np.arange(len(apart))
    costs = np.where(apart, np.inf, merge_costs(centres, sizes))
    partner = costs.argmin(1)
    a = every[(partner[partner] == every) & (every < partner) & ~apart[every, partner]]
    a = a[np.argsort(costs[a, partner[a]], kind="stable")][: max(len(every) // 8, 1)]
    b = partner[a]
    centres[a] += (centres[b] - centres[a]) * (sizes[b] / (sizes[a] + sizes[b]))[:, None]
    return np.delete(centres, b, axis=0)


def _reach(squares: np.ndarray, ratio: float) -> float:
    """Return a squared radius that should hold all of `ratio` times as many rows as these."""
    top = np.sort(squares)[-TAIL_ROWS - 1 :]
    if ratio == 1 or not top[0]:
        return float(top[-1])
    power = np.log(top[1:] / top[0]).mean()  # Hill's estimate of how heavy the tail is.
    return float(max(top[-1], top[0] * (TAIL_ROWS * TAIL_ODDS * ratio) ** power))
