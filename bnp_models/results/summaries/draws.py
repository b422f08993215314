"""Many partitions of the same rows, in a form that their labels cannot affect."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import xarray as xr
from scipy.special import xlogy

from bnp_models._jit import compiled

LOSSES = ("vi", "binder")
MOST_LABELS, FEWEST_DRAWS = 10**8, 100  # A larger result is summarised by some of its draws.
CHUNK_CELLS = 2_000_000  # Rows times draws, in a working array.


class Partitions(NamedTuple):
    """Draws of a partition. Cluster l of draw s is number ``offsets[s] + l`` among all draws'."""

    labels: np.ndarray  # Rows by draws, in order of first appearance.
    offsets: np.ndarray
    sizes: np.ndarray  # Of every cluster of every draw.

    @property
    def n_draws(self) -> int:
        """The number of draws."""
        return self.labels.shape[1]

    def total(self, per_cluster: np.ndarray) -> np.ndarray:
        """Sum a value over each draw's clusters."""
        return np.add.reduceat(per_cluster, self.offsets[:-1])

    def in_chunks(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield some rows at a time, with the number of each one's cluster in every draw."""
        n_chunks = 1 + self.labels.size // CHUNK_CELLS
        for rows in np.array_split(np.arange(len(self.labels)), n_chunks):
            yield rows, self.offsets[:-1] + self.labels[rows]


def flat_labels(z: xr.DataArray | np.ndarray, most: int | None = None) -> tuple[np.ndarray, int]:
    """Return labels as draws by rows, from up to `most` draws, and one more than the largest."""
    flat = np.asarray(z).reshape(-1, z.shape[-1])
    if most and most < len(flat):
        flat = flat[evenly(len(flat), most)]
    if flat.dtype.kind not in "iu" or flat.min() < 0:
        raise ValueError("Cluster labels must be whole numbers from 0.")
    return np.ascontiguousarray(flat), int(flat.max()) + 1


def as_partitions(z: xr.DataArray | np.ndarray, most: int | None = None) -> Partitions:
    """Convert labels whose last axis is the rows, from up to `most` evenly spaced draws."""
    most = most or max(MOST_LABELS // z.shape[-1], FEWEST_DRAWS)
    labels, n_clusters = renumber(*flat_labels(z, most))
    offsets = np.concatenate([[0], np.cumsum(n_clusters)])
    sizes = _overlap(labels, offsets, np.zeros(len(labels), np.int64), 1)[:, 0]
    return Partitions(labels, offsets, sizes)


def spaced(draws: Partitions, most: int) -> Partitions:
    """Return up to `most` evenly spaced draws."""
    return as_partitions(draws.labels.T, most)


@compiled
def renumber(z: np.ndarray, n_labels: int) -> tuple[np.ndarray, np.ndarray]:
    """Number each draw's clusters by first appearance. Return rows by draws, and their counts."""
    n_draws, n_rows = z.shape
    labels, n_clusters = np.empty((n_rows, n_draws), z.dtype), np.zeros(n_draws, np.int64)
    number = np.zeros((n_draws, n_labels), np.int32)
    for start in range(0, n_rows, 256):  # In tiles, as this is also a transpose.
        for s in range(n_draws):
            for i in range(start, min(start + 256, n_rows)):
                if number[s, z[s, i]] == 0:
                    n_clusters[s] += 1
                    number[s, z[s, i]] = n_clusters[s]
                labels[i, s] = number[s, z[s, i]] - 1
    return labels, n_clusters


@compiled
def _overlap(labels: np.ndarray, offsets: np.ndarray, other: np.ndarray, width: int) -> np.ndarray:
    counts = np.zeros((offsets[-1], width), np.int32)
    for i in range(len(labels)):
        for s in range(labels.shape[1]):
            counts[offsets[s] + labels[i, s], other[i]] += 1
    return counts


def overlap(draws: Partitions, other: np.ndarray, width: int | None = None) -> np.ndarray:
    """Count the rows that each cluster of each draw shares with each cluster of `other`."""
    width = width or int(other.max()) + 1
    return _overlap(draws.labels, draws.offsets, other.astype(np.int64), width)


def cell_costs(loss: str, n_rows: int) -> np.ndarray:
    """Return f(0) .. f(N + 1), where the loss between two partitions is

        sum f(sizes of one) + sum f(sizes of the other) - 2 sum f(sizes of their overlaps).

    "vi" is the variation of information in nats; "binder" the share of pairs they disagree on.
    """
    n = np.arange(n_rows + 2.0)
    return xlogy(n, n) / n_rows if loss == "vi" else n**2 / max(n_rows * (n_rows - 1), 1)


def distances(draws: Partitions, other: np.ndarray, loss: str = "vi") -> np.ndarray:
    """Return the loss between `other` and each draw."""
    f = cell_costs(loss, len(other))
    shared = f[overlap(draws, other)].sum(axis=1)
    return np.maximum(draws.total(f[draws.sizes] - 2 * shared) + f[np.bincount(other)].sum(), 0)


def fewest_rows(sizes: np.ndarray) -> float:
    """Return the size under which a cluster, among clusters of these sizes, is only stray rows.

    A posterior's passing clusters grow more slowly than the table. Where all clusters are small,
    the measure is the size of a typical row's cluster.
    """
    typical = np.median(np.repeat(sizes, sizes))
    return float(max(3, min(np.sqrt(sizes.sum()) / 2, typical / 4)))


def evenly(n: int, most: int) -> np.ndarray:
    """Return up to `most` evenly spaced positions out of `n`."""
    return np.linspace(0, n - 1, min(n, most)).round().astype(int)
