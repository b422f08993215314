"""The tree that joins a mixture's clusters into groups.

Two groups overlap if the rows of one could as well be seated in the other, which they can where no
valley of density lies between them. Those that overlap most are joined first, as in the method
of directly estimated misclassification probabilities of Hennig (2010).
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

from bnp_models.data.table import Table
from bnp_models.processes.labels import cross_table
from bnp_models.results.component import Component
from bnp_models.results.kinds import PartitionResult
from bnp_models.results.summaries.draws import Partitions, fewest_rows, overlap, spaced

if TYPE_CHECKING:
    from bnp_models.results.queries.predictive import Predictive

MOST_DRAWS = 1000
SEATED_DRAWS = 100
SEATED_ROWS = 500  # Of each cluster.
SMALL = 4  # Times the size of strays.
SEATED_CELLS = 4_000_000  # In all those draws. A large table gets fewer of them.
MOST_HIDDEN, MOST_COLUMNS = 6, 50
MOST_LEVELS = 10
TIES = 1e-6
UNDERFLOW = 1e-200  # Overlaps below this are ordered by distance.


class Tree(NamedTuple):
    """The merges of an estimate's clusters. A leaf is one of them, with any strays beside it."""

    leaves: np.ndarray  # Each row's.
    strays: np.ndarray  # Whether each row's own cluster is too small to be a leaf.
    pairs: np.ndarray  # The two nodes of each merge. Merge m makes node n_leaves + m, as in SciPy.
    overlaps: np.ndarray  # Of each merge.

    @property
    def n_leaves(self) -> int:
        """The most groups that the tree has."""
        return len(self.pairs) + 1

    def cut(self, n_groups: int) -> np.ndarray:
        """Return each row's node when `n_groups` are left, or its leaf if there are fewer."""
        nodes = np.arange(self.n_leaves)
        for m, pair in enumerate(self.pairs[: max(self.n_leaves - n_groups, 0)]):
            nodes[np.isin(nodes, pair)] = self.n_leaves + m
        return nodes[self.leaves]


def merge_tree(part: Component, draws: Partitions, labels: np.ndarray) -> Tree:
    """Join the clusters of `labels`, which are numbered from the largest."""
    sizes = np.bincount(labels)
    fewest = min(fewest_rows(sizes), sizes[0])
    n_leaves = int((sizes >= fewest).sum())
    if n_leaves == 1:
        return Tree(0 * labels, labels > 0, np.empty((0, 2), int), np.empty(0))
    counts = _confusions(part, draws, labels, fewest)[:, :, :n_leaves]
    counts += UNDERFLOW * _nearness(part, labels, n_leaves)
    hosts, centres = counts.sum(0).argmax(1), _centres(part, labels)
    if centres.size:  # Far from all clusters, the widest would take every stray.
        nearest = cdist(centres, centres[:n_leaves]).argmin(1)
        hosts = np.where(counts.max((0, 2)) < 0.5, nearest, hosts)
    hosts[:n_leaves] = np.arange(n_leaves)
    counts = (counts[:, :n_leaves] + counts[:, :n_leaves].transpose(0, 2, 1)) / 2
    nodes, sizes = np.arange(n_leaves), sizes[:n_leaves].copy()
    pairs, overlaps = [], []
    for node in range(n_leaves, 2 * n_leaves - 1):
        smaller = np.minimum.outer(sizes, sizes)
        shares = counts.max(0) / smaller
        # A cluster that is little more than strays needs a deeper valley to stay apart. No table
        # can show an overlap of under one of its rows, so depth beyond that only breaks ties.
        depths, deepest = -np.log(shares / 2), np.log(2 * len(labels))
        depths, are_apart = np.minimum(depths, deepest + TIES * depths), depths > deepest
        depths *= np.minimum(1, smaller / (SMALL * fewest))
        if centres.size:  # In many factors few clusters overlap, and Ward's cost orders the rest.
            own = centres[: len(nodes)]
            costs = cdist(own, own, "sqeuclidean") / np.add.outer(1 / sizes, 1 / sizes)
            depths = np.where(are_apart, 2 * deepest + costs, depths)
        depths[np.tril_indices(len(nodes))] = np.inf
        a, b = divmod(int(depths.argmin()), len(nodes))
        pairs.append(nodes[[a, b]])
        overlaps.append(shares[a, b])
        counts[:, a] += counts[:, b]
        counts[:, :, a] += counts[:, :, b]
        centres[a] = np.average(centres[[a, b]], 0, sizes[[a, b]])
        centres = np.delete(centres, b, axis=0)
        nodes[a], sizes[a] = node, sizes[a] + sizes[b]
        kept = np.arange(len(nodes)) != b
        counts, nodes, sizes = counts[:, kept][:, :, kept], nodes[kept], sizes[kept]
    return Tree(hosts[labels], labels >= n_leaves, np.array(pairs), np.array(overlaps))


def _centres(part: Component, labels: np.ndarray) -> np.ndarray:
    """Return the clusters' mean factor scores, if any, in units of the spread within clusters."""
    if not part.n_factors or len(labels) != part.description.n_rows:
        return np.empty((labels.max() + 1, 0))
    scores = pd.DataFrame(part.factors()["scores"].values)
    centres = scores.groupby(labels).mean().to_numpy()
    left = scores.to_numpy() - centres[labels]
    within = left.T @ left / len(left) + 1e-6 * np.eye(part.n_factors)
    return np.linalg.solve(np.linalg.cholesky(within), centres.T).T


def _confusions(
    part: Component, draws: Partitions, labels: np.ndarray, fewest: float
) -> np.ndarray:
    """Return how many of each cluster's rows would be seated in each cluster.

    There is one such matrix for each column of labels that is hidden in turn. A draw's tiny
    clusters are left out, since their predictive is so vague that they would take any row.
    """
    if isinstance(part, PartitionResult) and (own := part.confusions(labels)) is not None:
        return own[None]
    model = _predictive(part)
    if model is None:
        some = spaced(draws, MOST_DRAWS)
        counts = overlap(some, labels)[some.sizes >= fewest].astype(float)
        return (counts.T @ (counts / counts.sum(1, keepdims=True)))[None] / some.n_draws
    sizes, rng = np.bincount(labels), np.random.default_rng(0)
    members = [np.flatnonzero(labels == k) for k in range(len(sizes))]
    rows = np.concatenate([rng.permutation(each)[:SEATED_ROWS] for each in members])
    taken, x = np.bincount(labels[rows]), model.table.values[rows]
    # One column of labels, such as sex, parts any group cleanly and leaves no valley in it. So
    # each is hidden in turn, unless they or the columns are so many that none decides.
    coded = [j for j, column in enumerate(model.table.columns) if column.labelled]
    hidden = coded if len(coded) <= MOST_HIDDEN and 1 < x.shape[1] <= MOST_COLUMNS else []
    measures = [np.where(np.arange(x.shape[1]) == j, np.nan, x) for j in hidden] or [x]
    n_draws = np.clip(SEATED_CELLS // x.size, SEATED_DRAWS // 5, SEATED_DRAWS)
    chosen = np.unique(np.linspace(0, model.n_draws - 1, n_draws).astype(int))
    found = np.zeros((len(measures), len(sizes), len(sizes)))
    for draw in chosen:
        counts = cross_table(model.z[draw], labels, int(model.z[draw].max()) + 1, len(sizes))
        tables = np.flatnonzero(counts.sum(1) >= fewest)
        makeup = counts[tables] / counts[tables].sum(1, keepdims=True)
        for total, cells in zip(found, measures, strict=True):
            shares = model.shares(draw, cells, rows)[:, tables]
            total += np.add.reduceat(shares, np.cumsum(taken) - taken) @ makeup
    return found * (sizes / taken)[:, None] / len(chosen)


def _predictive(part: Component) -> "Predictive | None":
    """Return the law of a row, unless the model is hand-written or only some rows are left."""
    if part.record.predictive is None:
        return None
    try:
        part.require_all_rows("Seating")
    except ValueError:
        return None
    return part.record.load("predictive")(part)


def _nearness(part: Component, labels: np.ndarray, n_leaves: int) -> np.ndarray:
    """Return what orders clusters that never overlap: their distance, or else their sizes."""
    sizes = np.bincount(labels)
    if not part.columns:
        return np.where(np.arange(len(sizes))[:, None] < n_leaves, 1 / sizes[:n_leaves], 1)
    cells = as_numbers(part.table)
    usual = cells[labels < n_leaves]
    centres = ((cells - usual.mean()) / usual.std()).groupby(labels).mean()
    centres = centres.where(np.isfinite(centres), 0).clip(-1e6, 1e6)
    squares = cdist(centres, centres[:n_leaves], "sqeuclidean")
    # Steep, so that the nearest pair of two groups decides and their sizes do not.
    return (1e-6 + squares / cells.shape[1]) ** -4.0


def as_numbers(table: Table) -> pd.DataFrame:
    """Return the cells, with a categorical column as an indicator of each common level."""
    found = []
    for column, x in zip(table.columns, table.values.T, strict=True):
        if column.traits.needs_indicators:
            common = pd.Series(x).value_counts().index[:MOST_LEVELS]
            found += [np.where(np.isnan(x), np.nan, x == level) for level in common]
        else:
            found.append(x)
    return pd.DataFrame(np.column_stack(found))
