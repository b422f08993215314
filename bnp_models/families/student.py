"""The multivariate Student t with missing cells. Infinite degrees of freedom give the normal.

Matrices are small and these loops run thousands of times a second, so they beat calls to LAPACK.
"""

import math
from typing import NamedTuple

import numpy as np

from bnp_models._jit import compiled, inlined, lean
from bnp_models._jit.lanes import WIDTH, load, multiply_add, store
from bnp_models._jit.vector_math import dot, log
from bnp_models.moves.algebra import cholesky, invert

MOST_INFLATION = 1e6  # Of a variance over its conditional one, for a precision to be trusted.


@lean
def _log_constant(dof: float, size: int) -> float:
    if math.isinf(dof):
        return -0.5 * size * math.log(2 * math.pi)
    return math.lgamma((dof + size) / 2) - math.lgamma(dof / 2) - size / 2 * math.log(dof * math.pi)


@inlined
def _log_kernel(dof: float, size: float, distance: float) -> float:
    return -distance / 2 if math.isinf(dof) else -(dof + size) / 2 * log(1 + distance / dof)


@inlined
def _hill(y: float, dof: float) -> float:
    b = 48 * (dof - 0.5) ** 2
    return 1 + ((((-0.4 * y - 3.3) * y - 24) * y - 85.5) / (0.8 * y * y + 100 + b) + y + 3) / b


@lean
def normal_score(t: float, dof: float) -> float:
    """Return the normal value with t's probability. From 5 dof it is good to 1e-6 (Hill, 1970)."""
    if not abs(t) < 1e100:
        return t
    y = (dof - 0.5) * math.log1p(t * t / dof)
    return math.copysign(_hill(y, dof) * math.sqrt(y), t)


@lean
def from_normal_score(z: float, dof: float) -> float:
    """Undo `normal_score`, nearly."""
    y = z * z
    for _ in range(2):
        y = (z / _hill(y, dof)) ** 2
    return math.copysign(math.sqrt(dof * math.expm1(min(y / (dof - 0.5), 400.0))), z)


class Gaps(NamedTuple):
    """A row's columns with the observed ones first, and its scale's factor in that order."""

    order: np.ndarray
    factor: np.ndarray
    white: np.ndarray  # The observed cells, whitened.


@compiled
def new_gaps(size: int) -> Gaps:
    """Allocate them, with one spare line."""
    return Gaps(np.empty(size + 1, np.int64), np.empty((size + 1, size)), np.empty(size))


@lean
def _whiten(
    centre: np.ndarray, scale: np.ndarray, x: np.ndarray, row: int, last: int, gaps: Gaps
) -> int:
    """Fill in `gaps`, which hold row `last` or -1, and return the number of observed cells."""
    (order, factor, white), size, n_seen, alike = gaps, len(centre), 0, last >= 0
    for j in range(size):
        missing = math.isnan(x[j, row])
        order[size - 1 - (j - n_seen) if missing else n_seen] = j
        n_seen += not missing
        alike &= missing == math.isnan(x[j, last])
    if not alike:
        for i in range(size):
            for j in range(i + 1):
                factor[i, j] = scale[max(order[i], order[j]), min(order[i], order[j])]
        cholesky(factor[:size])
    for i in range(n_seen):
        total = x[order[i], row] - centre[order[i]]
        for j in range(i):
            total -= factor[i, j] * white[j]
        white[i] = total / factor[i, i]
    return n_seen


@compiled
def outer(factor: np.ndarray) -> np.ndarray:
    """Return the lower half of L L', from that of L."""
    product = np.empty_like(factor)
    for i in range(len(factor)):
        for j in range(i + 1):
            product[i, j] = dot(factor[j, : j + 1], factor[i])
    return product


@lean
def _distances(
    centre: np.ndarray, factor: np.ndarray, x: np.ndarray, n: int, work: np.ndarray
) -> float:
    """Write the rows' squared distances to ``work[0]``, and return half the scale's log det."""
    size, half_log_det = len(centre), 0.0
    distance, inverse, white = work[0], work[1], work[2]
    for j in range(size):
        inverse[j] = 1 / factor[j, j]
        half_log_det += log(factor[j, j])
    for start in range(0, n, WIDTH):
        total, whole = multiply_add(0.0, 0.0, 0.0), start + WIDTH <= n
        for j in range(size):  # Forward substitution, for several rows at once.
            if not whole:
                for i in range(WIDTH):
                    white[j * WIDTH + i] = x[j, min(start + i, n - 1)]
            rest = load(x[j], start) if whole else load(white, j * WIDTH)
            rest = multiply_add(-1.0, centre[j], rest)
            for k in range(j):
                rest = multiply_add(-factor[j, k], load(white, k * WIDTH), rest)
            rest = multiply_add(inverse[j], rest, 0.0)
            store(white, j * WIDTH, rest)
            total = multiply_add(rest, rest, total)
        store(distance, start, total)
    return half_log_det


@inlined
def solve_gaps(
    centre: np.ndarray, precision: np.ndarray, x: np.ndarray, row: int, gaps: Gaps
) -> tuple[int, float]:
    """Condition a row's missing cells on its others, through the precision P.

    With r the residuals, zero where missing, and L L' the missing cells' part of P, leave the
    missing columns in `order`, L with its diagonal inverted in `factor`, and L^-1 (P r) in `white`.
    Return the number of missing cells, and 1 / det L. With few gaps it is quicker than `_whiten`.
    """
    (order, factor, white), size, n, determinant = gaps, len(centre), 0, 1.0
    residuals = factor[size]
    for j in range(size):
        missing = math.isnan(x[j, row])
        order[n], residuals[j] = j, 0.0 if missing else x[j, row] - centre[j]
        n += missing
    for a in range(n):
        line = precision[order[a]]
        pull, pivot = dot(residuals, line), line[order[a]]
        for b in range(a):
            total = line[order[b]]
            for c in range(b):
                total -= factor[a, c] * factor[b, c]
            entry = factor[a, b] = total * factor[b, b]
            pull, pivot = pull - entry * white[b], pivot - entry * entry
        inverse = factor[a, a] = 1 / math.sqrt(max(pivot, 1e-15 * line[order[a]]))
        white[a], determinant = pull * inverse, determinant * inverse
    return n, determinant


@compiled
def _measure_few_gaps(
    centre: np.ndarray,
    factor: np.ndarray,
    x: np.ndarray,
    n: int,
    half_log_det: float,
    work: np.ndarray,
) -> None:
    """Finish `measure` for the rows on which `solve_gaps` is quick and loses no digits."""
    size, precision, gaps = len(centre), np.empty_like(factor), new_gaps(len(centre))
    invert(factor, gaps.factor, precision)
    for j in range(size):
        if not precision[j, j] * dot(factor[j, : j + 1], factor[j]) < MOST_INFLATION:
            return
    patched, n_missing, full = np.empty((size, n)), np.zeros(n, np.int64), np.empty_like(work)
    for j in range(size):
        for i in range(n):
            patched[j, i] = centre[j] if math.isnan(x[j, i]) else x[j, i]
            n_missing[i] += math.isnan(x[j, i])
    _distances(centre, factor, patched, n, full)
    for i in range(n):
        if 0 < 3 * n_missing[i] <= 2 * size:
            m, determinant = solve_gaps(centre, precision, x, i, gaps)
            if 1e-290 < determinant < 1e290:
                work[0, i] = max(full[0, i] - dot(gaps.white[:m], gaps.white), 0.0)
                work[1, i], work[2, i] = size - m, half_log_det - log(determinant)


@compiled
def measure(centre: np.ndarray, factor: np.ndarray, x: np.ndarray, n: int) -> np.ndarray:
    """Measure the observed cells of `n` rows against a centre and a Cholesky factor.

    The result's three rows begin with their squared distance, their number, and half their scale's
    log det.
    """
    size, n_incomplete = len(centre), 0
    work = np.empty((3, max(n + WIDTH, size * WIDTH)))
    half_log_det = _distances(centre, factor, x, n, work)
    distance, counts, half_log_dets = work[0], work[1], work[2]
    for i in range(n):
        counts[i], half_log_dets[i] = size, half_log_det
        n_incomplete += math.isnan(distance[i])
    if n_incomplete > 2 and size > 2:
        _measure_few_gaps(centre, factor, x, n, half_log_det, work)
        n_incomplete = 0
        for i in range(n):
            n_incomplete += math.isnan(distance[i])
    if n_incomplete:
        scale, gaps, last = outer(factor), new_gaps(size), -1
        for i in range(n):
            if math.isnan(distance[i]):
                n_seen, last = _whiten(centre, scale, x, i, last, gaps), i
                distance[i], counts[i] = dot(gaps.white[:n_seen], gaps.white), n_seen
                half_log_dets[i] = 0.0
                for j in range(n_seen):
                    half_log_dets[i] += log(gaps.factor[j, j])
    return work


@lean
def add_measured(measured: np.ndarray, size: int, dof: float, out: np.ndarray) -> None:
    """Add the log density of rows of `size` columns, from what `measure` found."""
    distance, n_seen, half_log_det = measured[0], measured[1], measured[2]
    constant, n_incomplete = _log_constant(dof, size), 0
    for i in range(len(out)):
        out[i] += constant - half_log_det[i] + _log_kernel(dof, n_seen[i], distance[i])
        n_incomplete += n_seen[i] < size
    for fewer in range(size - 1, -1, -1):  # Each constant is worked out once.
        if not n_incomplete:
            break
        n_alike = 0
        for i in range(len(out)):
            n_alike += n_seen[i] == fewer
        if n_alike:
            change, n_incomplete = _log_constant(dof, fewer) - constant, n_incomplete - n_alike
            for i in range(len(out)):
                out[i] += change if n_seen[i] == fewer else 0.0


@compiled
def add_student(
    centre: np.ndarray, scale: np.ndarray, dof: float, x: np.ndarray, out: np.ndarray
) -> None:
    """Add the log density of each row's observed cells. Only `scale`'s lower half is read."""
    factor = scale.copy()
    cholesky(factor)
    add_measured(measure(centre, factor, x, len(out)), len(centre), dof, out)


@compiled
def fill_student(
    rng: np.random.Generator,
    centre: np.ndarray,
    scale: np.ndarray,
    dof: float,
    x: np.ndarray,
    row: int,
    filled: np.ndarray,
) -> None:
    """Draw a row's missing cells given its observed ones."""
    order, factor, white = gaps = new_gaps(len(centre))
    n_seen, stretch = _whiten(centre, scale, x, row, -1, gaps), 1.0
    if not math.isinf(dof):
        total = dof
        for j in range(n_seen):
            total += white[j] ** 2
        stretch = math.sqrt(total / max(2 * rng.standard_gamma((dof + n_seen) / 2), 1e-12))
    for i in range(n_seen, len(centre)):
        white[i] = stretch * rng.standard_normal()
        value = centre[order[i]]
        for j in range(i + 1):
            value += factor[i, j] * white[j]
        filled[order[i], row] = value


@compiled
def regress(centre: np.ndarray, scale: np.ndarray, x: np.ndarray, out: np.ndarray) -> np.ndarray:
    """Set ``out[:2]`` to each missing cell's mean and variance, were its row normal.

    Return each row's squared distance, above its number of observed cells.
    """
    order, factor, white = gaps = new_gaps(len(centre))
    measured = np.empty((2, x.shape[1]))
    for row in range(x.shape[1]):
        n_seen = _whiten(centre, scale, x, row, row - 1, gaps)
        measured[0, row], measured[1, row] = dot(white[:n_seen], white), n_seen
        for i in range(n_seen, len(centre)):
            free = factor[i, n_seen : i + 1]
            out[0, order[i], row] = centre[order[i]] + dot(white[:n_seen], factor[i])
            out[1, order[i], row] = dot(free, free)
    return measured


@lean
def widen(out: np.ndarray, row: int, stretch: float, dof: float) -> None:
    """Turn a row's variances from `regress` into a t's scales and degrees of freedom."""
    for j in range(out.shape[1]):
        out[1, j, row], out[2, j, row] = math.sqrt(out[1, j, row] * stretch), dof


@compiled
def student_laws(
    centre: np.ndarray, scale: np.ndarray, dof: float, x: np.ndarray, out: np.ndarray
) -> None:
    """Write the t of each missing cell, given its row's observed ones."""
    measured = regress(centre, scale, x, out)
    for row in range(x.shape[1]):
        distance, n_seen = measured[0, row], measured[1, row]
        widen(out, row, 1.0 if math.isinf(dof) else (dof + distance) / (dof + n_seen), dof + n_seen)
