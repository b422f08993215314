"""Student-t clusters that share a typical covariance, over D transformed columns:

    covariance_k ~ InverseWishart(dof, dof * covariance),   dof = D + 1 + pooling
    location_k ~ Normal(mean, covariance_k / kappa)
    weight_i ~ Gamma(df / 2, df / 2)
    x_i ~ Normal(location_k, covariance_k / weight_i)

Given the weights this is normal-inverse-Wishart, with the statistics of ``../wishart.py`` and then
the number of rows and the sum of their log weights. An atom is the lower half of a Cholesky factor,
each row in units of its column's spread, and then the location.
"""

import math
from typing import NamedTuple

import numpy as np

from bnp_models._jit import compiled, lean
from bnp_models.families.dirichlet_categorical import draw_level
from bnp_models.families.pooled.row_weights import log_kernel, nearest_student, over_weights
from bnp_models.families.student import (
    add_measured,
    fill_student,
    measure,
    new_gaps,
    outer,
    regress,
    solve_gaps,
    student_laws,
    widen,
)
from bnp_models.families.wishart import Belief, add_sorted, draw_in_place, log_normaliser, updated
from bnp_models.moves.algebra import cholesky, invert
from bnp_models.moves.blocks import Kernels

BATCH = 256


class Hypers(NamedTuple):
    """The parts of `prior`."""

    mean: np.ndarray
    kappa: float
    dof: float
    df: float
    covariance: np.ndarray  # Flat.
    spread: np.ndarray
    origin: np.ndarray


@compiled
def hypers_of(prior: np.ndarray) -> Hypers:
    """Name the numbers."""
    size, numbers = int(prior[0]), prior[1:]
    (kappa, pooling, df), rest = numbers[size : size + 3], numbers[size + 3 :]
    spread, origin = rest[-2 * size : -size], rest[-size:]
    return Hypers(numbers[:size], kappa, size + 1 + pooling, df, rest[: size**2], spread, origin)


@lean
def set_df(prior: np.ndarray, df: float) -> None:
    """Change what `hypers_of` finds as `df`."""
    prior[1 + int(prior[0]) + 2] = df


@compiled
def posterior(prior: np.ndarray, stats: np.ndarray, n_rows: float) -> Belief:
    """Return the law of an atom, given a cluster's rows. With no `n_rows` it is the prior."""
    h = hypers_of(prior)
    before = Belief(h.mean, h.kappa, h.dof, h.covariance.reshape(len(h.mean), len(h.mean)))
    return updated(before, h.dof, h.origin, stats, n_rows)


@compiled
def add_rows(
    prior: np.ndarray, x: np.ndarray, rows: np.ndarray, z: np.ndarray, stats: np.ndarray
) -> None:
    """Add each row to the statistics of its cluster."""
    add_sorted(prior[1 - len(x) :], x, rows, z, stats)


@compiled
def _retally(
    prior: np.ndarray, x: np.ndarray, column: int, z: np.ndarray, stats: np.ndarray
) -> None:
    origin, size = hypers_of(prior).origin, len(x) - 1
    sums = np.zeros((len(stats), size + 1))
    for row, k in enumerate(z):
        weighted, own = x[size, row] * (x[column, row] - origin[column]), sums[k]
        own[size] += weighted
        for j in range(size):
            own[j] += weighted * (x[j, row] - origin[j])
    for k in range(len(stats)):
        stats[k, 1 + column] = sums[k, size]
        for j in range(size):
            later = max(j, column)
            stats[k, 1 + size + later * (later + 1) // 2 + min(j, column)] = sums[k, j]


@compiled
def _log_marginal(prior: np.ndarray, stats: np.ndarray) -> float:
    before, after = posterior(prior, stats, 0.0), posterior(prior, stats, stats[-2])
    return log_normaliser(after) - log_normaliser(before) + len(after.mean) / 2 * stats[-1]


@compiled
def _log_marginals(prior: np.ndarray, sizes: np.ndarray, stats: np.ndarray) -> float:
    total, before, own = 0.0, log_normaliser(posterior(prior, prior, 0.0)), np.empty(stats.shape[1])
    for k in range(len(sizes)):
        if sizes[k]:
            for s in range(len(own)):
                own[s] = stats[k, s]
            after = posterior(prior, own, own[-2])
            total += log_normaliser(after) - before + len(after.mean) / 2 * own[-1]
    return total


@lean
def _log_constant(dof: float, n_seen: float) -> float:
    return math.lgamma((dof + n_seen) / 2) - math.lgamma(dof / 2) - n_seen / 2 * math.log(math.pi)


@compiled
def _log_predictive(prior: np.ndarray, stats: np.ndarray, x: np.ndarray, out: np.ndarray) -> None:
    mean, kappa, dof, factor = posterior(prior, stats, stats[-2])
    cholesky(factor)
    size, measured = len(mean), measure(mean, factor, x, len(out))
    distance, n_seen, half_log_det, weights = measured[0], measured[1], measured[2], x[size]
    dof += 1 - size
    constant, df = _log_constant(dof, float(size)), hypers_of(prior).df
    for i in range(len(out)):
        value = log_kernel(weights[i], kappa, dof, distance[i], n_seen[i])
        out[i] += constant - half_log_det[i] + (0.0 if math.isnan(weights[i]) else value)
    for i in range(len(out)):
        if n_seen[i] < size:
            out[i] += _log_constant(dof, n_seen[i]) - constant
        if math.isnan(weights[i]) and n_seen[i]:
            out[i] += over_weights(df, kappa, dof, distance[i], n_seen[i])[1]


@compiled
def draw_atom(
    rng: np.random.Generator, prior: np.ndarray, stats: np.ndarray, atom: np.ndarray
) -> None:
    """Draw a cluster's parameters given its rows."""
    drawn, spread, at = posterior(prior, stats, stats[-2]), hypers_of(prior).spread, 0
    draw_in_place(rng, drawn)
    for i in range(len(spread)):
        atom[i - len(spread)] = drawn.mean[i]
        for j in range(i + 1):
            atom[at + j] = drawn.scale[i, j] / spread[i]
        at += i + 1


@compiled
def unpack(packed: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """Return the Cholesky factor that an atom begins with, in the data's units."""
    factor, at = np.empty((len(spread), len(spread))), 0
    for i in range(len(spread)):
        for j in range(i + 1):
            factor[i, j] = packed[at + j] * spread[i]
        at += i + 1
    return factor


@compiled
def _log_likelihood(prior: np.ndarray, atom: np.ndarray, x: np.ndarray, out: np.ndarray) -> None:
    h, size = hypers_of(prior), len(x) - 1
    add_measured(measure(atom[-size:], unpack(atom, h.spread), x, len(out)), size, h.df, out)


@compiled
def measure_rows(
    prior: np.ndarray, atoms: np.ndarray, z: np.ndarray, rows: np.ndarray, x: np.ndarray
) -> np.ndarray:
    """Return `measure` for some rows, each against its own cluster."""
    spread, size, most = hypers_of(prior).spread, len(x) - 1, min(len(rows), BATCH)
    found, cells = np.empty((3, len(rows))), np.empty((size, most))
    waiting, n_waiting = np.empty((len(atoms), most), np.int64), np.zeros(len(atoms), np.int64)
    for turn in range(len(rows) + len(atoms)):  # The last turns empty each cluster's queue.
        k = z[rows[turn]] if turn < len(rows) else turn - len(rows)
        if turn < len(rows):
            waiting[k, n_waiting[k]] = turn
            n_waiting[k] += 1
        if n_waiting[k] == most or (n_waiting[k] and turn >= len(rows)):
            own, atom, n_waiting[k] = waiting[k, : n_waiting[k]], atoms[k].copy(), 0
            for j in range(size):
                for i in range(len(own)):
                    cells[j, i] = x[j, rows[own[i]]]
            measured = measure(atom[-size:], unpack(atom, spread), cells, len(own))
            for part in range(3):
                for i in range(len(own)):
                    found[part, own[i]] = measured[part, i]
    return found


@lean
def draw_weights(
    rng: np.random.Generator,
    df: float,
    measured: np.ndarray,
    rows: np.ndarray,
    x: np.ndarray,
    filled: np.ndarray,
) -> None:
    """Draw each row's weight, given what `measure` found of it."""
    if math.isinf(df):
        return
    for i, row in enumerate(rows):
        weight = 2 * rng.standard_gamma((df + measured[1, i]) / 2) / (df + measured[0, i])
        x[-1, row] = filled[-1, row] = max(weight, 1e-250)


@compiled
def fill_rows(
    rng: np.random.Generator,
    prior: np.ndarray,
    atoms: np.ndarray,
    z: np.ndarray,
    rows: np.ndarray,
    x: np.ndarray,
    filled: np.ndarray,
) -> None:
    """Draw the missing cells of some rows, given their weights and their clusters' atoms."""
    spread, size = hypers_of(prior).spread, len(x) - 1
    precisions, centres = np.empty((len(atoms), size, size)), np.empty((len(atoms), size))
    is_known, gaps = np.zeros(len(atoms), np.bool_), new_gaps(size)
    for row in rows:
        k, total = z[row], 0.0
        for j in range(size):
            total += x[j, row]
        if not math.isnan(total):
            continue
        if not is_known[k]:
            invert(unpack(atoms[k].copy(), spread), gaps.factor, precisions[k])
            for j in range(size):
                centres[k, j], is_known[k] = atoms[k, j - size], True
        n, _ = solve_gaps(centres[k], precisions[k], x, row, gaps)
        for a in range(n - 1, -1, -1):
            total = rng.standard_normal() / math.sqrt(x[size, row]) - gaps.white[a]
            for b in range(a + 1, n):
                total -= gaps.factor[b, a] * gaps.white[b]
            gaps.white[a] = total * gaps.factor[a, a]
            filled[gaps.order[a], row] = centres[k, gaps.order[a]] + gaps.white[a]


@compiled
def _reweigh(
    rng: np.random.Generator,
    prior: np.ndarray,
    atoms: np.ndarray,
    z: np.ndarray,
    rows: np.ndarray,
    x: np.ndarray,
    filled: np.ndarray,
) -> None:
    df = hypers_of(prior).df
    informed = len(atoms) and not math.isinf(df)
    measured = measure_rows(prior, atoms, z, rows, x) if informed else np.zeros((2, len(rows)))
    draw_weights(rng, df, measured, rows, x, filled)
    if len(atoms):
        fill_rows(rng, prior, atoms, z, rows, x, filled)


@compiled
def _fill_given(
    rng: np.random.Generator, belief: Belief, x: np.ndarray, row: int, filled: np.ndarray
) -> None:
    """Draw a row's missing cells from the predictive, given its weight."""
    mean, kappa, dof, scale = belief
    dof += 1 - len(mean)
    for i in range(len(mean)):
        for j in range(i + 1):
            scale[i, j] *= (1 / x[-1, row] + 1 / kappa) / dof
    fill_student(rng, mean, scale, dof, x, row, filled)


@compiled
def _fill(
    rng: np.random.Generator,
    prior: np.ndarray,
    atom: np.ndarray,
    x: np.ndarray,
    row: int,
    filled: np.ndarray,
) -> None:
    """Draw a row's missing cells from the prior, given its weight. `_reweigh` serves atoms."""
    _fill_given(rng, posterior(prior, prior, 0.0), x, row, filled)


@compiled
def _draw_cells(
    rng: np.random.Generator, prior: np.ndarray, stats: np.ndarray, x: np.ndarray, row: int
) -> None:
    belief = posterior(prior, stats, stats[-2])
    factor, dof = belief.scale.copy(), belief.dof + 1 - len(belief.mean)
    cholesky(factor)
    seen = measure(belief.mean, factor, x[:, row : row + 1].copy(), np.int64(1))
    table, _ = over_weights(hypers_of(prior).df, belief.kappa, dof, seen[0, 0], seen[1, 0])
    x[-1, row] = table[0, draw_level(rng, table[1], 0.0)]
    _fill_given(rng, belief, x, row, x)


@compiled
def _cell_laws(
    prior: np.ndarray, stats: np.ndarray, atom: np.ndarray, x: np.ndarray, out: np.ndarray
) -> None:
    h, size = hypers_of(prior), len(x) - 1
    if len(atom):
        student_laws(atom[-size:], outer(unpack(atom, h.spread)), h.df, x, out)
        return
    mean, kappa, dof, scale = posterior(prior, stats, stats[-2])
    measured, dof = regress(mean, scale, x, out), dof + 1 - size
    for row in range(x.shape[1]):
        distance, n_seen = measured[0, row], measured[1, row]
        table, _ = over_weights(h.df, kappa, dof, distance, n_seen)
        stretch, own_dof = nearest_student(table, 1 / kappa + distance, dof + n_seen)
        widen(out, row, stretch, own_dof)


@compiled
def _bell(
    prior: np.ndarray, stats: np.ndarray, atom: np.ndarray, centre: np.ndarray, scale: np.ndarray
) -> float:
    h, size = hypers_of(prior), len(centre)
    if len(atom):
        mean, own, stretch, dof = atom[-size:], outer(unpack(atom, h.spread)), 1.0, h.df
    else:
        mean, kappa, dof, own = posterior(prior, stats, stats[-2])
        table, _ = over_weights(h.df, kappa, dof + 1 - size, 0.0, 0.0)
        stretch, dof = nearest_student(table, 1 / kappa, dof + 1 - size)
    for i in range(size):
        centre[i] = mean[i]
        for j in range(i + 1):
            scale[i, j] = stretch * own[i, j]
    return dof


KERNELS = Kernels(
    add_rows,
    _log_marginal,
    _log_predictive,
    draw_atom,
    _log_likelihood,
    _draw_cells,
    fill=_fill,
    reweigh=_reweigh,
    retally=_retally,
    log_marginals=_log_marginals,
    cell_laws=_cell_laws,
    bell=_bell,
)
