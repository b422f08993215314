"""The hard hierarchical Dirichlet process (Kulis and Jordan, 2012).

A *local* cluster is a global one as used by one group. Two local clusters of one group never gain
by sharing a centre, so each row needs only its global label.
"""

from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils.validation import check_is_fitted

from bnp_models._jit import compiled
from bnp_models.data.arguments import MissingCodes, Seed, TableLike, check_count
from bnp_models.data.frames import in_memory
from bnp_models.mad_bayes.clouds import find_clouds
from bnp_models.mad_bayes.cluster_steps import merge_cheap_pairs, seed_centres
from bnp_models.mad_bayes.columns import check_columns
from bnp_models.mad_bayes.dp_means import START_ROWS
from bnp_models.mad_bayes.gaps import beyond_gap
from bnp_models.mad_bayes.nearest import label_rows, squared_distance, totals
from bnp_models.mad_bayes.occ import too_small
from bnp_models.mad_bayes.rows import Rows, as_rows, thread_map
from bnp_models.mad_bayes.settings import check_descent, check_penalty, component_limit, generator
from bnp_models.processes.labels import cross_table, largest_first

LOCAL_SHARE = 0.2  # Of the default penalty, which the two penalties then add up to.


@compiled
def _move(
    points: np.ndarray,
    weights: np.ndarray,
    groups: np.ndarray,
    labels: np.ndarray,
    centres: np.ndarray,
    uses: np.ndarray,
    penalties: tuple[float, float],
    n_centres: int,
) -> bool:
    """Give each weighted point its cheapest centre, or a new one. Return False if room runs out.

    `uses` counts the points of each group at each centre.
    """
    local_penalty, global_penalty = penalties
    for i in range(len(points)):
        group, best, least = groups[i], n_centres, local_penalty + global_penalty
        uses[group, labels[i]] -= 1
        for k in range(n_centres):
            cost = weights[i] * squared_distance(points[i], centres[k])
            cost += local_penalty * (uses[group, k] == 0)
            if cost <= least:
                best, least = k, cost
        if best == n_centres:
            if n_centres == len(centres):
                return False
            for j in range(points.shape[1]):
                centres[best, j] = points[i, j]
            n_centres += 1
        labels[i] = best
        uses[group, best] += 1
    return True


def _means(x: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """Return the means of labels 0 .. K - 1, their sizes, and the sum of squares about them."""
    anchors = np.empty((labels.max() + 1, x.shape[1]), x.dtype)
    anchors[labels] = x
    sums = totals(x, anchors, labels, np.zeros(len(x), bool))
    shifts = sums[:, :-2] / sums[:, -1:]
    squares = sums[:, -2].sum() - np.sum(shifts * sums[:, :-2])
    return (anchors + shifts).astype(x.dtype), sums[:, -1], max(float(squares), 0.0)


def _compact(labels: np.ndarray) -> np.ndarray:
    return (np.cumsum(np.bincount(labels) > 0) - 1)[labels].astype(np.int32)


def _uses(groups: np.ndarray, labels: np.ndarray, width: int) -> np.ndarray:
    return cross_table(groups, labels, groups.max() + 1, width)


def _slight_shifts(x: np.ndarray, groups: np.ndarray, labels: np.ndarray) -> float:
    """Return the most that a group's share of a cluster would gain by a centre of its own.

    Only shifts that are small, or within chance, count. Such a centre would cut the cloud in two.
    """
    centres, _, squares = _means(x, labels)
    pairs, local = np.unique(groups * len(centres) + labels, return_inverse=True)
    means, sizes, _ = _means(x, local.astype(np.int32))
    gains = sizes * np.sum((means - centres[pairs % len(centres)]) ** 2, axis=1, dtype=float)
    return float(gains[gains <= (25 + 0.1 * sizes) * squares / len(x)].max(initial=0))


class _Problem:
    def __init__(
        self, x: np.ndarray, groups: np.ndarray, penalties: tuple[float, float], most: int
    ) -> None:
        self.x, self.groups, self.penalties, self.most = x, groups, penalties, most

    def objective(self, labels: np.ndarray) -> float:
        n_global = labels.max() + 1
        n_local = np.count_nonzero(_uses(self.groups, labels, n_global))
        return _means(self.x, labels)[2] + float(np.dot(self.penalties, (n_local, n_global)))

    def _moved(
        self,
        points: np.ndarray,
        weights: np.ndarray,
        groups: np.ndarray,
        labels: np.ndarray,
        centres: np.ndarray,
    ) -> Any:
        width = max(min(self.most, len(centres) + len(points)), len(centres))
        room, labels = np.resize(centres, (width, centres.shape[1])), labels.astype(np.int32)
        uses = _uses(groups, labels, width)
        if not _move(points, weights, groups, labels, room, uses, self.penalties, len(centres)):
            raise too_small(sum(self.penalties), self.most, "clusters")
        return _compact(labels)

    def improve(self, labels: np.ndarray) -> np.ndarray:
        """Move rows, then whole local clusters, then merge global ones."""
        x, groups = self.x, self.groups
        labels = self._moved(x, np.ones(len(x)), groups, labels, _means(x, labels)[0])
        width = labels.max() + 1
        pairs, local = np.unique(groups * width + labels, return_inverse=True)
        means, sizes, _ = _means(x, local.astype(np.int32))
        labels = self._moved(means, sizes, *np.divmod(pairs, width), _means(x, labels)[0])[local]
        means, sizes, _ = _means(x, labels)
        used = (_uses(groups, labels, len(means)) > 0).astype(float)
        saving = self.penalties[0] * used.T @ used + self.penalties[1]
        return merge_cheap_pairs(means, sizes, saving)[1][labels].astype(np.int32)

    def split(self, labels: np.ndarray) -> np.ndarray:
        """Cut in two each global cluster that has a gap, where that pays."""
        labels, new = labels.copy(), labels.max() + 1
        for members in np.split(np.argsort(labels), np.cumsum(np.bincount(labels))[:-1]):
            x, groups = self.x[members], self.groups[members]
            if new == self.most or not (far := beyond_gap(x)).any():
                continue
            (first, second), sizes, _ = _means(x, far.astype(np.int32))
            gain = np.sum((first - second) ** 2) / np.sum(1 / sizes)
            in_both = len(np.intersect1d(groups[far], groups[~far]))
            if gain > self.penalties[0] * in_both + self.penalties[1]:
                labels[members[far]], new = new, new + 1
        return labels

    def descend(
        self, labels: np.ndarray, max_iter: int, tol: float, may_split: bool = True
    ) -> tuple[np.ndarray, list[float]]:
        """Improve, and split when that stalls. Return labels and the objective after each pass."""
        history = [self.objective(labels)]
        while len(history) < max_iter:
            for move in (self.improve, self.split) if may_split else (self.improve,):
                if (objective := self.objective(moved := move(labels))) < (1 - tol) * history[-1]:
                    labels, history = moved, [*history, objective]
                    break
            else:
                break
        return labels, history


class HardHDP(ClusterMixin, BaseEstimator):
    """DP-means for several groups of rows that share their clusters.

    It lowers the sum of squared distances, plus `local_penalty` for each cluster that each group
    uses, plus `global_penalty` for each cluster: the small-variance limit of the hierarchical
    Dirichlet process.

    Parameters
    ----------
    local_penalty, global_penalty : float, optional
        In squared data units. Default: a fifth and four fifths of what `DPMeans` would choose.
        Many groups can lower the first and raise the second, so that its clouds are kept.
    n_init : int, default 10
        Restarts, which share the threads. With neither penalty, they are searches for clouds, as in
        `DPMeans`.
    max_iter, tol, max_clusters, missing, n_threads, random_state
        As in `DPMeans`.

    Attributes
    ----------
    cluster_centers_ : numpy.ndarray
        Largest cluster first. ``components_`` is the same array.
    labels_ : numpy.ndarray
        Each row's global cluster.
    group_counts_ : pandas.DataFrame
        Rows by group and cluster.
    n_clusters_, n_local_clusters_, n_iter_ : int
    local_penalty_, global_penalty_, objective_ : float
    objective_history_ : numpy.ndarray
        The objective after each pass. It never rises.

    References
    ----------
    Kulis and Jordan (2012). Revisiting k-means: new algorithms via Bayesian nonparametrics.

    Examples
    --------
    >>> import bnp_models as bnp
    >>> x, truth = bnp.datasets.make_blobs(300, 3, separation=12, random_seed=1)
    >>> fit = bnp.HardHDP(random_state=0).fit(x, groups=["a", "b"] * 150)
    >>> fit.group_counts_.shape
    (2, 3)
    """

    missing: MissingCodes = None  # For a pickle that was saved without it.

    def __init__(
        self,
        local_penalty: float | None = None,
        global_penalty: float | None = None,
        *,
        n_init: int = 10,
        max_iter: int = 100,
        tol: float = 1e-7,
        max_clusters: int | None = None,
        missing: MissingCodes = None,
        n_threads: int | None = None,
        random_state: Seed = None,
    ) -> None:
        self.local_penalty = local_penalty
        self.global_penalty = global_penalty
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.max_clusters = max_clusters
        self.missing = missing
        self.n_threads = n_threads
        self.random_state = random_state

    def fit(self, X: TableLike, y: None = None, groups: ArrayLike | None = None) -> Self:
        """Find the clusters of `X`. `groups` labels each row's group; `y` is ignored."""
        rows, rng = as_rows(self, X, reset=True, allow_lazy=False), generator(self.random_state)
        (max_iter, tol), (codes, names) = check_descent(self), pd.factorize(_groups(groups, rows))
        local = check_penalty("local_penalty", self.local_penalty)
        shared = check_penalty("global_penalty", self.global_penalty)
        most = component_limit("max_clusters", self.max_clusters, len(rows), 1000, 0.8)
        n_init, start = check_count("n_init", self.n_init), None
        sample = rows.sample(rng, START_ROWS)
        check_columns(self, sample, len(rows))
        if local is None or shared is None:
            centres, total, merge_cost = find_clouds(rng, sample, len(rows), n_init, self.n_threads)
            if len(centres) > most:
                raise too_small(total, most, "clusters")
            labels = _compact(label_rows(rows.x, centres))
            start = None if local or shared else labels
            total = max(total, min(1.5 * _slight_shifts(rows.x, codes, labels), 0.8 * merge_cost))
            # A merge saves the local penalty once for each group that has both clusters.
            usual = LOCAL_SHARE * min(total, merge_cost / len(names))
            local, shared = local or usual, shared or total - usual
        problem = _Problem(rows.x, codes, (local, shared), most)

        def restart(rng: np.random.Generator) -> tuple[np.ndarray, list[float]]:
            labels = _compact(label_rows(rows.x, seed_centres(rng, sample, local + shared, most)))
            return problem.descend(labels, max_iter, tol)

        if start is None:
            runs = thread_map(restart, rng.spawn(n_init), self.n_threads)
            labels, history = min(runs, key=lambda run: run[1][-1])
        else:  # These clouds were found to have no gap.
            labels, history = problem.descend(start, max_iter, tol, may_split=False)
        self.labels_ = largest_first(labels).astype(np.int32)
        self.cluster_centers_ = self.components_ = _means(rows.x, self.labels_)[0]
        self.n_clusters_ = len(self.components_)
        self.group_counts_ = pd.DataFrame(_uses(codes, self.labels_, self.n_clusters_), names)
        self.n_local_clusters_ = np.count_nonzero(self.group_counts_)
        self.local_penalty_, self.global_penalty_, self.objective_ = local, shared, history[-1]
        self.objective_history_, self.n_iter_ = np.array(history), len(history)
        return self

    def predict(self, X: TableLike, groups: ArrayLike | None = None) -> np.ndarray:
        """Return each row's nearest cluster. With `groups`, one that its group lacks costs more."""
        check_is_fitted(self)
        rows = as_rows(self, X, reset=False, allow_lazy=False)
        if groups is None:
            return rows.apply(label_rows, self.components_, np.int32, flat=True)
        lacks = self.group_counts_.reindex(_groups(groups, rows), fill_value=0).to_numpy() == 0
        distances = np.stack([((rows.x - centre) ** 2).sum(1) for centre in self.components_], 1)
        return np.argmin(distances + self.local_penalty_ * lacks, axis=1).astype(np.int32)


def _groups(groups: ArrayLike | None, rows: Rows) -> np.ndarray:
    groups = np.zeros(len(rows), int) if groups is None else np.asarray(in_memory(groups))
    if groups.shape != (len(rows),) or pd.isna(groups).any():
        raise ValueError(f"groups must have a label, not missing, for each of {len(rows)} rows.")
    return groups
