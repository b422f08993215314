"""The steps of DP-means, which minimises  sum ||x - centre||^2 + penalty * K."""

from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from bnp_models.mad_bayes.nearest import nearest, open_centres, safe_distances, search, totals
from bnp_models.mad_bayes.occ import descend, too_small
from bnp_models.mad_bayes.rows import Rows

ROWS_TO_CENTRE = 10  # A seed with this many rows around it moves to their mean.


class ClusterPass:
    """One pass: a row farther than sqrt(penalty) from every centre opens a cluster.

    `hints` keeps each block's last labels. They speed the search and never change its result.
    Without them every centre is searched, which also gives each one's `removal_costs`.
    """

    def __init__(
        self,
        centres: np.ndarray,
        penalty: float,
        most: int,
        may_open: bool = True,
        hints: Any = None,
        weights: list[np.ndarray] | None = None,
    ) -> None:
        self.weights = weights  # Of each block's rows.
        self.components, self.penalty, self.most, self.hints = centres, penalty, most, hints
        self.reach, self.opened = penalty if may_open else np.inf, 0
        self.sums = np.zeros((len(centres), centres.shape[1] + 2))
        self._safe, self._costs = safe_distances(centres), list[np.ndarray]()

    def work(self, block: int) -> tuple[Any, ...]:
        own = self.hints and self.hints[block], self.weights and self.weights[block]
        return self.components, self._safe, self.reach, *own

    @staticmethod
    def assign(x: np.ndarray, *arguments: Any) -> tuple[Any, ...]:
        centres, safe, reach, labels, weights = arguments
        hinted = labels is not None
        labels = labels if hinted else np.full(len(x), -1, np.int32)
        best, second = nearest(x, centres, safe, labels)
        # A light row must repay a cluster too.
        far = (best if weights is None else best * np.minimum(weights, 1)) > np.float64(reach)
        costs = None if hinted else _losses(labels, second - best, len(centres), weights)
        at, sums = np.flatnonzero(far), _totals(x, centres, labels, far, weights)
        return sums, costs, np.ones(len(at)) if weights is None else weights[at], x[at]

    def accept(self, results: list[tuple[Any, ...]]) -> None:
        for sums, costs, *_ in results:
            self.sums += sums
            self._costs.append(costs)
        proposals = np.concatenate([proposed for *_, proposed in results])
        if len(proposals):
            room = self.most - len(self.components)
            openers, labels = open_centres(proposals, self.penalty, room)
            if len(openers) > room:
                raise too_small(self.penalty, self.most, "clusters")
            weights = np.concatenate([each for *_, each, _ in results]) if self.weights else None
            new = _totals(proposals, proposals[openers], labels, labels < 0, weights)
            self.components = np.concatenate([self.components, proposals[openers]])
            self.sums, self.opened = np.concatenate([self.sums, new]), self.opened + len(openers)
            self._safe = safe_distances(self.components)

    @property
    def sizes(self) -> np.ndarray:
        """The number of rows at each centre."""
        return self.sums[:, -1]

    def removal_costs(self, rows: Rows) -> np.ndarray:
        """Return what the rows of each cluster in use would lose by going to their next centres."""
        if self.hints is None and not self.opened and self.sizes.all():
            return np.sum(self._costs, axis=0)
        centres, blocks = self.components[self.sizes > 0], range(len(rows.sizes))
        calls = ((block, centres, self.weights and self.weights[block]) for block in blocks)
        return np.sum(rows.map(_removal_costs, calls), axis=0)

    def objective(self) -> float:
        return float(self.sums[:, -2].sum() + self.penalty * np.count_nonzero(self.sizes))

    def improved(self) -> np.ndarray:
        """Move each centre to its rows' mean, then merge pairs for as long as that pays."""
        used = self.sizes > 0
        sizes = self.sizes[used]
        means = self.components[used] + self.sums[used, :-2] / sizes[:, None]
        return merge_cheap_pairs(means, sizes, self.penalty)[0].astype(self.components.dtype)


def merge_costs(means: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return what merging each pair of clusters adds to the sum of squares."""
    costs = cdist(means, means, "sqeuclidean") / (1 / sizes[:, None] + 1 / sizes)
    np.fill_diagonal(costs, np.inf)
    return costs


def merge_cheap_pairs(
    means: np.ndarray, sizes: np.ndarray, saving: Any
) -> tuple[np.ndarray, np.ndarray]:
    """Merge disjoint pairs whose union adds less than `saving` to the sum of squares.

    Return the means, and each old cluster's new number.
    """
    cost = merge_costs(means, sizes) - saving
    pairs, target = np.argwhere(np.triu(cost < 0, 1)), np.arange(len(means))
    means, touched = means.copy(), np.zeros(len(means), bool)
    for a, b in pairs[np.argsort(cost[pairs[:, 0], pairs[:, 1]], kind="stable")]:
        if not (touched[a] or touched[b]):
            means[a] += (means[b] - means[a]) * sizes[b] / (sizes[a] + sizes[b])
            touched[[a, b]], target[b] = True, a
    kept, numbers = np.unique(target, return_inverse=True)
    return means[kept], numbers


def seed_centres(rng: np.random.Generator, x: np.ndarray, penalty: float, most: int) -> np.ndarray:
    """Choose centres as k-means++ does, among the rows that would still open a cluster."""
    centres: list[np.ndarray] = []
    left, distances = x, np.ones(len(x))
    while len(left):
        if len(centres) == most:
            raise too_small(penalty, most, "clusters")
        cumulative = np.cumsum(distances, dtype=float)
        seed = int(np.searchsorted(cumulative, rng.random() * cumulative[-1]))
        centre = left[seed]
        for last in (False, False, True):
            own = search(left, centre[None])[1]
            near = own <= penalty
            if last or np.count_nonzero(near) < ROWS_TO_CENTRE:
                break
            centre = left[near].mean(0, dtype=float).astype(x.dtype)
        left, distances = left[~near], (np.minimum(own, distances) if centres else own)[~near]
        centres.append(centre)
    return np.array(centres)


def _totals(
    x: np.ndarray,
    centres: np.ndarray,
    labels: np.ndarray,
    skip: np.ndarray,
    weights: np.ndarray | None,
) -> np.ndarray:
    """Return `totals`, with each row counted by its weight."""
    if weights is None:
        return totals(x, centres, labels, skip)
    offsets, weights = x - centres[labels].astype(float), weights * ~skip
    terms = *offsets.T, (offsets**2).sum(1), 1.0
    return np.column_stack([np.bincount(labels, weights * each, len(centres)) for each in terms])


def _losses(labels: np.ndarray, gaps: np.ndarray, n: int, weights: np.ndarray | None) -> np.ndarray:
    return np.bincount(labels, gaps if weights is None else np.where(weights, gaps, 0) * weights, n)


def _removal_costs(x: np.ndarray, centres: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    labels, best, second = search(x, centres)
    return _losses(labels, second - best, len(centres), weights)


def converge(
    rows: Rows,
    centres: np.ndarray,
    penalty: float,
    most: int,
    max_iter: int = 100,
    tol: float = 0.0,
    verbose: bool | None = False,
    weights: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray, list[float]]:
    """Descend from `centres`. Return the centres, their sizes and the objective after each pass."""
    hints = None if rows.lazy else [np.full(size, -1, np.int32) for size in rows.sizes]
    by_block = None if weights is None else np.split(weights, rows.starts[1:])

    def begin(centres: np.ndarray, may_open: bool) -> ClusterPass:
        return ClusterPass(centres, penalty, most, may_open, hints, by_block)

    history: list[float] = []
    state: Any = None
    while len(history) < max_iter:
        found, more = descend(rows, begin, centres, max_iter - len(history), tol, verbose)
        if history and more[0] >= history[-1]:
            break
        state, history = found, history + more
        # Delete the cluster whose rows would lose least by going to their next centres.
        centres = state.components[state.sizes > 0]
        costs = state.removal_costs(rows) if len(centres) > 1 else [np.inf]
        if np.min(costs) >= penalty:
            break
        centres = np.delete(centres, np.argmin(costs), axis=0)
    return state.components[state.sizes > 0], state.sizes[state.sizes > 0], history


def penalty_for(rng: np.random.Generator, x: np.ndarray, n_clusters: int) -> float:
    """Return the middle one of the penalties that come closest to giving `n_clusters`."""
    top = float(search(x, x.mean(0, dtype=float)[None])[1].max())
    if top == 0 or (x == x[0]).all():
        return 1.0

    def count(penalty: float) -> int:
        seeds = seed_centres(rng, x, penalty, len(x))
        found = len(converge(Rows(x), seeds, penalty, len(x), max_iter=6)[1])
        return len(x) if found > 2 * n_clusters + 2 else found

    counts = {4.5 * top: 1}
    while (penalty := min(counts) / 1.15) > 1e-9 * top:
        counts[penalty] = count(penalty)
        if counts[penalty] >= len(x) or counts[penalty] > 1.2 * n_clusters + 1:
            break
    for _ in range(8):  # The grid may have stepped over the number that was asked for.
        closest = min(counts, key=lambda p: abs(counts[p] - n_clusters))
        if counts[closest] != n_clusters:
            trial = closest * 1.15 ** rng.uniform(-1, 1)
            counts[trial] = count(trial)
    penalties, found = map(np.array, zip(*sorted(counts.items()), strict=True))
    candidates = penalties[found == found[np.argmin(np.abs(found - n_clusters))]]
    return float(candidates[len(candidates) // 2])
