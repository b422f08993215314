"""Compiled search for each row's nearest centre. It computes in the data's own precision."""

import numpy as np

from bnp_models._jit import compiled, lean, summing

TILE = 320  # Rows searched together, stored column by column so that loops over them vectorise.


@summing
def _square(value: float) -> float:
    return value * value  # Numba's ** 2 would widen single precision to double.


@summing
def squared_distance(a: np.ndarray, b: np.ndarray) -> float:
    """Return the squared distance between two vectors."""
    total = _square(a[0] - a[0])
    for j in range(len(a)):
        total += _square(a[j] - b[j])
    return total


@summing
def _add_four_columns(tile: np.ndarray, centre: np.ndarray, j: int, total: np.ndarray) -> None:
    a, b, c, d = centre[j], centre[j + 1], centre[j + 2], centre[j + 3]
    p, q, r, s = tile[j], tile[j + 1], tile[j + 2], tile[j + 3]
    for i in range(len(total)):
        total[i] += _square(p[i] - a) + _square(q[i] - b) + _square(r[i] - c) + _square(s[i] - d)


@lean
def _search(tile: np.ndarray, centres: np.ndarray, work: np.ndarray, label: np.ndarray) -> None:
    """Put the nearest centre in `label`, and the two least distances in work[0] and work[1]."""
    best, second, total = work[0], work[1], work[2]
    for i in range(len(total)):
        best[i], second[i], total[i], label[i] = np.inf, np.inf, 0, 0
    for k in range(len(centres)):
        for j in range(0, len(tile), 4):
            _add_four_columns(tile, centres[k], j, total)
        for i in range(len(total)):
            distance, least = total[i], best[i]
            label[i] = max(label[i], np.int32(k * (distance < least)))
            second[i] = min(second[i], max(distance, least))
            best[i], total[i] = min(distance, least), 0


@compiled
def nearest(
    x: np.ndarray, centres: np.ndarray, safe: np.ndarray, labels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Update `labels`. Return the squared distances to the nearest centre and to the next.

    A row closer than ``safe[k]`` to its present centre k keeps it with no search, and then has no
    distance to the next. Ties go to the lowest label.
    """
    n_rows, n_columns = x.shape
    padded = np.zeros((len(centres), -(-n_columns // 4) * 4), x.dtype)
    for k in range(len(centres)):
        for j in range(n_columns):
            padded[k, j] = centres[k, j]
    best, second = np.empty(n_rows, x.dtype), np.empty(n_rows, x.dtype)
    tile, work = np.zeros((padded.shape[1], TILE), x.dtype), np.empty((3, TILE), x.dtype)
    waiting, found, n = np.empty(TILE, np.int64), np.empty(TILE, np.int32), 0
    for row in range(n_rows):
        k, settled = labels[row], False
        if 0 <= k < len(safe):
            best[row] = squared_distance(x[row], centres[k])
            settled = best[row] < safe[k]
        if not settled:
            for j in range(n_columns):
                tile[j, n] = x[row, j]
            waiting[n], n = row, n + 1
        if n == TILE or (n and row == n_rows - 1):
            _search(tile, padded, work, found)
            for i in range(n):
                labels[waiting[i]], best[waiting[i]] = found[i], work[0, i]
                second[waiting[i]] = work[1, i]
            n = 0
    return best, second


def search(x: np.ndarray, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each row's nearest centre, and its squared distances to that and to the next."""
    labels = np.full(len(x), -1, np.int32)
    best, second = nearest(x, centres.astype(x.dtype), np.empty(0, x.dtype), labels)
    return labels, best, second


def label_rows(x: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Return each row's nearest centre."""
    return search(x, centres)[0]


def safe_distances(centres: np.ndarray) -> np.ndarray:
    """Within half the way to the next centre, no other can be nearer (the triangle inequality)."""
    return search(centres, centres)[2] * centres.dtype.type(0.2499)


@compiled
def totals(x: np.ndarray, centres: np.ndarray, labels: np.ndarray, skip: np.ndarray) -> np.ndarray:
    """Return for each centre its rows' summed offsets, their summed squares, and their number."""
    n_columns = x.shape[1]
    sums = np.zeros((len(centres), n_columns + 2))
    _accumulate(x, centres, labels, skip, sums)
    return sums


@summing
def _accumulate(
    x: np.ndarray, centres: np.ndarray, labels: np.ndarray, skip: np.ndarray, sums: np.ndarray
) -> None:
    for row in range(len(x)):
        if not skip[row]:
            own, centre, squares = sums[labels[row]], centres[labels[row]], 0.0
            for j in range(x.shape[1]):
                offset = np.float64(x[row, j]) - np.float64(centre[j])
                own[j] += offset
                squares += offset * offset
            own[-2] += squares
            own[-1] += 1


@compiled
def open_centres(proposals: np.ndarray, penalty: float, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Validate proposals in order. Return those that open a centre, and each one's centre.

    It stops early, with one too many, once `most` is passed.
    """
    openers, labels, n = np.empty(len(proposals), np.int64), np.zeros(len(proposals), np.int32), 0
    for row in range(len(proposals)):
        least = np.inf
        for k in range(n):
            distance = squared_distance(proposals[row], proposals[openers[k]])
            if distance < least:
                least, labels[row] = distance, k
        if least > penalty:
            openers[n], labels[row], n = row, n, n + 1
            if n > most:
                break
    return openers[:n], labels
