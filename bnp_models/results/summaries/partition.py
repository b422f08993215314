"""One partition to stand for the posterior, found by lowering the expected loss.

The search is greedy, in the manner of Dahl, Johnson and Müller (2022). It keeps the overlaps
between the estimate and every draw, so it needs no N x N matrix.
"""

import numpy as np
import pandas as pd
import xarray as xr
from scipy.optimize import linear_sum_assignment

from bnp_models._jit import compiled
from bnp_models.data.arguments import TableLike, check_choice, check_count
from bnp_models.processes.labels import by_first_appearance, largest_first
from bnp_models.results.component import component
from bnp_models.results.summaries.bare import LabelDraws, one_partition
from bnp_models.results.summaries.doubtful import seat_doubtful_rows
from bnp_models.results.summaries.draws import (
    LOSSES,
    Partitions,
    as_partitions,
    cell_costs,
    distances,
    overlap,
    spaced,
)
from bnp_models.results.summaries.merges import as_numbers, merge_tree
from bnp_models.results.summaries.recurrence import in_every_chain
from bnp_models.results.summaries.splits import split_groups

STARTS = 16
CELLS_FOR_STARTS = 500_000  # Rows times draws. The best start is then improved on all draws.
ROWS_FOR_STARTS = 2_000_000  # Rows times starts. A huge table's draws are much alike.
IMPROVEMENT = 1e-12


def partition(
    idata: LabelDraws,
    n_clusters: int | None = None,
    *,
    loss: str = "vi",
    data: TableLike = None,
    name: str | None = None,
) -> xr.DataArray:
    """Estimate one cluster label per row from the draws.

    A result of over 100 million labels is summarised by evenly spaced draws that hold that many,
    and by 100 draws at least.

    Parameters
    ----------
    idata : xarray.DataTree or array_like
        The result of sampling a mixture. Or labels from any other sampler, as draws by rows or
        chains by draws by rows. They may be any whole numbers.
    n_clusters : int, optional
        Return exactly this many groups. For fewer than the estimate has, the clusters that overlap
        most are joined, as `plots.merges` shows. For more, clusters are split where the draws most
        often split them. The states of `hdp_hmm` are joined if they often follow each other.
        Stray rows go with the nearest group. Each number's groups lie within
        those of the number before. Default: the estimate as it is.
    loss : {"vi", "binder"}, default "vi"
        The search lowers the posterior mean of this distance to the true partition, from several
        starts. Either loss is lowest if a row that could be in many clusters has one of its own.
        With the variation of information, the default, such a row then goes to its likeliest
        cluster, and there are never more clusters than some draw has. Binder's loss counts pairs,
        and its minimum is returned as it is.
    data : table, optional
        For a fit by blocks, which keeps no labels: any rows to label. Each gets its likeliest
        cluster in the last draw, lazily if they are on Dask, and with no coordinates but ``row``.
    name : str, optional
        Which component, if the model has several.

    Returns
    -------
    xarray.DataArray
        Labels, with 0 for the largest cluster. The coordinate ``certainty`` is the share of draws
        that put the row in this cluster, once each draw's clusters are matched one to one with
        the estimate's. The coordinate ``every_chain`` tells whether every chain has the row's
        cluster in at least half its draws. The attribute ``expected_loss`` is the mean distance to
        the draws.

        With `n_clusters`, ``certainty`` is the posterior mean share of the row's cluster that is
        in the row's group. It is near a half on both sides of an even split that no draw makes.

    References
    ----------
    Dahl, D. B., Johnson, D. J. and Müller, P. (2022). Search algorithms and loss functions for
    Bayesian clustering. *Journal of Computational and Graphical Statistics* 31(4), 1189-1201.

    Hennig, C. (2010). Methods for merging Gaussian mixture components. *Advances in Data Analysis
    and Classification* 4, 3-34.

    Examples
    --------
    >>> import bnp_models as bnp
    >>> draws = 2 * [[1, 1, 1, 1, 2, 2, 2]] + [[1, 1, 3, 3, 2, 2, 2]]
    >>> bnp.partition(draws).values
    array([0, 0, 0, 0, 1, 1, 1])
    >>> bnp.partition(draws, n_clusters=3).values
    array([1, 1, 2, 2, 0, 0, 0])
    """
    check_choice("loss", loss, LOSSES)
    if data is not None:
        own = isinstance(idata, xr.DataTree) and component(idata, name).own("label")
        if not own or n_clusters is not None:
            raise ValueError(
                "data= is for a fit by blocks, and takes no n_clusters. For other fits, label new "
                "rows with bnp.predict."
            )
        return own(data)
    part = one_partition(idata, name)
    z, row, n_rows = part.z, part.z.dims[-1], len(part.rows)
    if n_clusters is not None and (n_clusters := check_count("n_clusters", n_clusters)) > n_rows:
        raise ValueError(f"n_clusters is {n_clusters:,}, and there are only {n_rows:,} rows.")
    draws = as_partitions(z)
    labels = best = estimate(draws, loss)
    if n_clusters is None:
        sure = certainty(draws, labels)
    else:
        tree = merge_tree(part, draws, labels)
        labels = tree.cut(n_clusters)
        if n_clusters > tree.n_leaves:
            cells = as_numbers(part.table) if part.columns else None
            labels = split_groups(draws, labels, n_clusters, cells)
        labels = largest_first(labels)
        sure = _group_certainty(draws, labels, tree.strays)
    shared = in_every_chain(z, labels, joins=not np.array_equal(labels, best))
    return xr.DataArray(
        labels,
        coords={row: z[row], "certainty": (row, sure), "every_chain": (row, shared[labels])},
        dims=[row],
        name="cluster",
        attrs={"loss": loss, "expected_loss": float(distances(draws, labels, loss).mean())},
    )


def estimate(draws: Partitions, loss: str = "vi") -> np.ndarray:
    """Return the best labels found, numbered from the largest cluster."""
    n_rows = len(draws.labels)
    some = spaced(draws, max(CELLS_FOR_STARTS // n_rows, 20))
    n_starts = min(max(ROWS_FOR_STARTS // n_rows, 2), STARTS)
    drawn = {each.tobytes(): each for each in spaced(some, n_starts).labels.T}
    starts = [np.zeros(n_rows, int), *drawn.values()]
    most = int(np.diff(draws.offsets).max()) if loss == "vi" else n_rows
    found = {(best := _improve(some, start, loss, most)).tobytes(): best for start in starts}
    best = min(found.values(), key=lambda labels: distances(draws, labels, loss).mean())
    best = _improve(draws, best, loss, most)
    return largest_first(seat_doubtful_rows(draws, best) if loss == "vi" else best)


def _improve(draws: Partitions, start: np.ndarray, loss: str, most: int) -> np.ndarray:
    """Move rows and merge clusters, of which there may be `most`, until neither lowers the loss."""
    labels, f = start.astype(np.int64), cell_costs(loss, len(start))
    while True:
        width = min(int(labels.max()) + 3, most)  # Room for rows to open clusters.
        counts, sizes = overlap(draws, labels, width), np.bincount(labels, minlength=width)
        moved = _move_rows(draws.labels, draws.offsets, counts, labels, sizes, np.diff(f))
        kept, absorbed = _best_merge(counts, sizes, f, draws.n_draws)
        labels = by_first_appearance(np.where(labels == absorbed, kept, labels))
        if not moved and kept == absorbed:
            return labels


@compiled
def _move_rows(
    draws: np.ndarray,
    offsets: np.ndarray,
    counts: np.ndarray,
    labels: np.ndarray,
    sizes: np.ndarray,
    step: np.ndarray,
) -> int:
    """Give each row its best cluster, where step[n] = f(n + 1) - f(n). Count those that move."""
    n_draws, moved, shared = draws.shape[1], 0, np.empty(len(sizes))
    for i in range(len(labels)):
        old = best = labels[i]
        sizes[old] -= 1
        for k in range(len(sizes)):
            shared[k] = 0.0
        for s in range(n_draws):
            cluster = offsets[s] + draws[i, s]
            for k in range(len(sizes)):
                shared[k] += step[counts[cluster, k] - (k == old)]
        lowest = step[sizes[old]] - 2 * shared[old] / n_draws - IMPROVEMENT
        for k in range(len(sizes)):
            if step[sizes[k]] - 2 * shared[k] / n_draws < lowest:
                best, lowest = k, step[sizes[k]] - 2 * shared[k] / n_draws
        sizes[best] += 1
        if best != old:
            labels[i], moved = best, moved + 1
            for s in range(n_draws):
                counts[offsets[s] + draws[i, s], old] -= 1
                counts[offsets[s] + draws[i, s], best] += 1
    return moved


@compiled
def _best_merge(
    counts: np.ndarray, sizes: np.ndarray, f: np.ndarray, n_draws: int
) -> tuple[int, int]:
    """Return the pair of clusters whose merging helps most, or (0, 0) if none helps."""
    shared, met = np.zeros((len(sizes), len(sizes))), np.empty(len(sizes), np.int64)
    for cluster in range(len(counts)):
        n_met = 0  # A draw's cluster meets few of ours, and only pairs of those gain by merging.
        for a in range(len(sizes)):
            if counts[cluster, a]:
                for b in met[:n_met]:
                    m, n = counts[cluster, a], counts[cluster, b]
                    shared[a, b] += f[m + n] - f[m] - f[n]
                met[n_met], n_met = a, n_met + 1
    best, lowest = (0, 0), -IMPROVEMENT
    for a in range(len(sizes)):
        if sizes[a] == 0:
            continue
        for b in range(a):
            change = f[sizes[a] + sizes[b]] - f[sizes[a]] - f[sizes[b]] - 2 * shared[a, b] / n_draws
            if change < lowest:
                best, lowest = (b, a), change
    return best


def matching(draws: Partitions, labels: np.ndarray) -> np.ndarray:
    """Return the cluster of `labels` that each cluster of each draw is matched to, or -1."""
    counts, match = overlap(draws, labels), np.full(len(draws.sizes), -1)
    for start, stop in zip(draws.offsets[:-1], draws.offsets[1:], strict=True):
        ours, theirs = linear_sum_assignment(counts[start:stop], maximize=True)
        match[start + ours] = np.where(counts[start + ours, theirs] > 0, theirs, -1)
    return match


def certainty(draws: Partitions, labels: np.ndarray) -> np.ndarray:
    """Return the share of draws in which each row's cluster is matched to its label."""
    match = matching(draws, labels)
    shares = [(match[drawn] == labels[rows, None]).mean(1) for rows, drawn in draws.in_chunks()]
    return np.concatenate(shares)


def _group_certainty(draws: Partitions, labels: np.ndarray, strays: np.ndarray) -> np.ndarray:
    """Return the mean share of each row's cluster that is in its group.

    Strays that were put with other rows are not counted, so a cluster of them favours no group.
    """
    voting = ~strays | (np.bincount(labels, ~strays) == 0)[labels]
    n_groups, total = int(labels.max()) + 1, np.zeros(len(labels))
    for drawn in draws.labels.T:
        cells = pd.factorize(drawn.astype(np.int64) * n_groups + labels)[0]
        ours, everyone = np.bincount(cells, voting)[cells], np.bincount(drawn, voting)[drawn]
        total += np.where(everyone > 0, ours / np.maximum(everyone, 1), 1 / n_groups)
    return total / draws.n_draws
