"""Student-t autoregressions that share a typical covariance, over D transformed columns.

With v_t the p rows before row t, end to end, and m the `mean` repeated p times,

    covariance_k ~ InverseWishart(dof, dof * covariance),   dof = D + 1 + pooling
    location_k ~ Normal(mean, covariance_k / kappa)
    A_k[:, column j at lag l] ~ Normal(a random walk's, covariance_k / (shrinkage (l spread_j)^2))
    weight_t ~ Gamma(df / 2, df / 2)
    x_t ~ Normal(location_k + A_k (v_t - m), covariance_k / weight_t)

A sequence's first row is normal in every state, around the transform of `start`. It stands for any
rows before it.

Given the weights, this is what a normal-inverse-Wishart law on (v_t, x_t) says of x_t given v_t. So
the statistics are those of ``families/wishart.py``, and one Cholesky factor holds the posterior.
A block's `x` has the lags, which are NaN in a first row, then the cells and then the weights. An
atom is a covariance's packed factor, the location, and then A.
"""

import math
from typing import NamedTuple

import numpy as np

from bnp_models._jit import compiled, lean
from bnp_models._jit.vector_math import add_multiple, dot, log
from bnp_models.families.pooled.kernels import draw_weights, set_df, unpack
from bnp_models.families.pooled.updates import ROUNDS, add_inverse, draw_shared, slice_df
from bnp_models.families.student import add_measured, measure
from bnp_models.families.warps import slope_at, warp_at, warp_cell
from bnp_models.families.wishart import Belief, add_sorted, draw_in_place, updated
from bnp_models.moves.algebra import cholesky, solve_lower, solve_upper
from bnp_models.moves.blocks import Kernels
from bnp_models.moves.partitions.state import clear


class Hypers(NamedTuple):
    """The parts of `prior`."""

    mean: np.ndarray
    kappa: float
    dof: float
    df: float
    covariance: np.ndarray  # Flat.
    spread: np.ndarray
    shrinkage: float
    n_lags: int  # D p
    warps: np.ndarray  # The transforms, as `warp_at` reads them.
    start: np.ndarray  # And then `start_sd`.


@compiled
def hypers_of(prior: np.ndarray) -> Hypers:
    """Name the numbers."""
    size, numbers = int(prior[0]), prior[1:]
    (kappa, pooling, df), rest = numbers[size : size + 3], numbers[size + 3 :]
    covariance, rest = rest[: size**2], rest[size**2 :]
    warps, shrinkage, rest = rest[: 5 * size], rest[5 * size], rest[5 * size + 1 :]
    start, origins = rest[: 2 * size], rest[2 * size :]
    first = numbers[:size], kappa, size + 1 + pooling, df
    return Hypers(*first, covariance, warps[-size:], shrinkage, len(origins) - size, warps, start)


@lean
def _first_law(h: Hypers, j: int) -> tuple[float, float]:
    """Return the mean and the standard deviation of a first row's transformed cell."""
    warp, size = warp_at(h.warps, j, len(h.mean)), len(h.mean)
    return warp_cell(warp, h.start[j]), slope_at(warp, h.start[j]) * h.start[size + j]


@compiled
def _origin(h: Hypers) -> np.ndarray:
    origin = np.empty(h.n_lags + len(h.mean))
    for i in range(len(origin)):
        origin[i] = h.mean[i % len(h.mean)]
    return origin


@compiled
def _posterior(h: Hypers, stats: np.ndarray, n_rows: float) -> Belief:
    """Return the law on the lags and the cells together. With no `n_rows` it is the prior."""
    size, n_lags, origin = len(h.mean), h.n_lags, _origin(h)
    scale = np.zeros((len(origin), len(origin)))
    for i in range(n_lags):
        scale[i, i] = h.shrinkage * ((1 + i // size) * h.spread[i % size]) ** 2
    for i in range(size):
        scale[n_lags + i, i] = scale[n_lags + i, n_lags + i] = scale[i, i]
        for j in range(i + 1):
            scale[n_lags + i, n_lags + j] += h.dof * h.covariance[i * size + j]
    return updated(Belief(origin, h.kappa, h.dof, scale), 1.0, origin, stats, n_rows)


@lean
def copy_lags(x: np.ndarray, size: int) -> None:
    """Bring the lags up to date with the cells."""
    n_lags = len(x) - size - 1
    for i in range(n_lags):
        own, cells, nearer = x[i], x[n_lags + i % size], x[i - size if i >= size else n_lags + i]
        for t in range(1, len(own)):
            if not math.isnan(own[t]):
                own[t] = cells[t - 1] if math.isnan(own[t - 1]) else nearer[t - 1]


@compiled
def _add_rows(
    prior: np.ndarray, x: np.ndarray, rows: np.ndarray, z: np.ndarray, stats: np.ndarray
) -> None:
    later, n = np.empty(len(rows), np.int64), 0
    for row in rows:
        later[n] = row
        n += not math.isnan(x[0, row])
    add_sorted(_origin(hypers_of(prior)), x, later[:n], z, stats)


@compiled
def _retally(
    prior: np.ndarray, x: np.ndarray, column: int, z: np.ndarray, stats: np.ndarray
) -> None:
    copy_lags(x, int(prior[0]))
    for own in stats:
        clear(own)
    _add_rows(prior, x, np.arange(len(z)), z, stats)


@compiled
def _log_first_rows(prior: np.ndarray, x: np.ndarray, rows: np.ndarray) -> float:
    h, total = hypers_of(prior), 0.0
    firsts = rows[np.isnan(x[0][rows])]
    for j in range(len(h.mean)):
        mean, sd = _first_law(h, j)
        for row in firsts:
            total -= ((x[h.n_lags + j, row] - mean) / sd) ** 2 / 2
        total -= len(firsts) * math.log(sd)
    return total


@lean
def _log_normaliser(belief: Belief, size: int) -> float:
    """Return what a marginal likelihood is the growth of. It overwrites the scale."""
    value = -size * cholesky(belief.scale)
    value -= size / 2 * (math.log(belief.kappa) + belief.dof * math.log(math.pi))
    for j in range(size):
        value += math.lgamma((belief.dof - j) / 2)
        value -= (belief.dof - size) * math.log(belief.scale[-1 - j, -1 - j])
    return value


@compiled
def _log_marginals(prior: np.ndarray, sizes: np.ndarray, stats: np.ndarray) -> float:
    h, total = hypers_of(prior), 0.0
    size = len(h.mean)
    before = _log_normaliser(_posterior(h, prior, 0.0), size)
    for k in range(len(sizes)):
        if sizes[k]:
            after = _posterior(h, stats[k].copy(), stats[k, -2])
            total += _log_normaliser(after, size) - before + size / 2 * stats[k, -1]
    return total


@compiled
def _log_marginal(prior: np.ndarray, stats: np.ndarray) -> float:
    h = hypers_of(prior)
    before, after, size = _posterior(h, stats, 0.0), _posterior(h, stats, stats[-2]), len(h.mean)
    return _log_normaliser(after, size) - _log_normaliser(before, size) + size / 2 * stats[-1]


@compiled
def _log_predictive(prior: np.ndarray, stats: np.ndarray, x: np.ndarray, out: np.ndarray) -> None:
    h, n = hypers_of(prior), len(out)
    (mean, kappa, dof, factor), size = _posterior(h, stats, stats[-2]), len(h.mean)
    cholesky(factor)
    white, squares = np.empty((len(mean), n)), np.zeros((2, n))  # Of the lags, and of the cells.
    for i in range(len(mean)):
        for t in range(n):
            white[i, t] = x[i, t] - mean[i]
    solve_lower(factor, white)
    for i in range(len(mean)):
        own = squares[int(i >= h.n_lags)]
        for t in range(n):
            own[t] += white[i, t] ** 2
    constant = math.lgamma((dof + 1) / 2) - math.lgamma((dof + 1 - size) / 2)
    for j in range(size):
        constant -= math.log(math.sqrt(math.pi) * factor[-1 - j, -1 - j])
    for t in range(n):
        stretch = 1 / x[-1, t] + 1 / kappa + squares[0, t]
        value = (
            constant - size / 2 * log(stretch) - (dof + 1) / 2 * log(1 + squares[1, t] / stretch)
        )
        out[t] += 0.0 if math.isnan(x[0, t]) else value


@compiled
def _draw_errors(rng: np.random.Generator, h: Hypers, belief: Belief) -> Belief:
    """Draw a covariance's factor, and the centre at the lags' mean. It factorises the scale."""
    size, factor = len(h.mean), belief.scale
    cholesky(factor)
    scale = np.empty((size, size))
    for i in range(size):
        for j in range(i + 1):
            own = factor[h.n_lags + j, h.n_lags : h.n_lags + j + 1]
            scale[i, j] = dot(own, factor[h.n_lags + i, h.n_lags :])
    drawn = Belief(belief.mean[h.n_lags :], belief.kappa, belief.dof, scale)
    draw_in_place(rng, drawn)
    return drawn


@compiled
def draw_atom(
    rng: np.random.Generator, prior: np.ndarray, stats: np.ndarray, atom: np.ndarray
) -> None:
    """Draw a state's parameters given its rows."""
    h = hypers_of(prior)
    belief, size, at = _posterior(h, stats, stats[-2]), len(h.mean), 0
    drawn, slopes = _draw_errors(rng, h, belief), np.zeros((h.n_lags, size))  # A, transposed.
    for c in range(h.n_lags):
        for j in range(size):
            noise = rng.standard_normal()
            slopes[c, j] += belief.scale[h.n_lags + j, c]
            for i in range(j, size):
                slopes[c, i] += drawn.scale[i, j] * noise
    solve_upper(belief.scale[: h.n_lags], slopes)
    location, coefficients = _parts(atom, size, h.n_lags)
    for i in range(size):
        location[i] = drawn.mean[i]
        for c in range(h.n_lags):
            coefficients[i, c] = slopes[c, i]
            location[i] += slopes[c, i] * (h.mean[c % size] - belief.mean[c])
        for j in range(i + 1):
            atom[at + j] = drawn.scale[i, j] / h.spread[i]
        at += i + 1


@compiled
def _parts(atom: np.ndarray, size: int, n_lags: int) -> tuple[np.ndarray, np.ndarray]:
    """Return an atom's location and its A."""
    rest = atom[size * (size + 1) // 2 :]
    return rest[:size], rest[size:].reshape(size, n_lags)


@compiled
def _measure(h: Hypers, atom: np.ndarray, x: np.ndarray, n: int) -> np.ndarray:
    """Return `measure` of the first `n` rows' errors. A first row gets zeros, as if blank."""
    size = len(h.mean)
    (location, coefficients), errors = _parts(atom, size, h.n_lags), np.empty((size, n))
    for i in range(size):
        own, offset = errors[i], 0.0
        for c in range(h.n_lags):
            offset += coefficients[i, c] * h.mean[c % size]
        for t in range(n):
            own[t] = x[h.n_lags + i, t] + offset
        for c in range(h.n_lags):
            add_multiple(own, -coefficients[i, c], x[c, :n])
        for t in range(n):
            own[t] = 0.0 if math.isnan(own[t]) else own[t]
    measured = measure(location, unpack(atom, h.spread), errors, n)
    for t in range(n):
        if math.isnan(x[0, t]):
            measured[0, t] = measured[1, t] = measured[2, t] = 0.0
    return measured


@compiled
def log_likelihood(prior: np.ndarray, atom: np.ndarray, x: np.ndarray, out: np.ndarray) -> None:
    """Add each row's log density given its lags, with its weight summed out."""
    h = hypers_of(prior)
    add_measured(_measure(h, atom, x, len(out)), len(h.mean), h.df, out)


@compiled
def _measure_rows(h: Hypers, atoms: np.ndarray, z: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Measure every row against its own state."""
    found = np.empty((3, len(z)))
    for k in range(z.max() + 1):
        rows = np.flatnonzero(z == k)
        if len(rows):
            cells = np.empty((len(x), len(rows)))
            for j in range(len(x)):
                for i in range(len(rows)):
                    cells[j, i] = x[j, rows[i]]
            measured = _measure(h, atoms[k].copy(), cells, len(rows))
            for part in range(3):
                for i in range(len(rows)):
                    found[part, rows[i]] = measured[part, i]
    return found


@compiled
def reweigh(
    rng: np.random.Generator,
    prior: np.ndarray,
    atoms: np.ndarray,
    z: np.ndarray,
    rows: np.ndarray,
    x: np.ndarray,
    filled: np.ndarray,
) -> None:
    """Gibbs: draw the weights, of all the rows. ``cells.py`` draws the missing cells."""
    h = hypers_of(prior)
    if not math.isinf(h.df):
        draw_weights(rng, h.df, _measure_rows(h, atoms, z, x), rows, x, filled)


@compiled
def update_covariance(
    rng: np.random.Generator,
    prior: np.ndarray,
    hyperpriors: np.ndarray,
    x: np.ndarray,
    filled: np.ndarray,
    z: np.ndarray,
    sizes: np.ndarray,
    stats: np.ndarray,
) -> None:
    """Gibbs: draw the states' covariances, and then the shared one."""
    h, size = hypers_of(prior), len(hyperpriors)
    for _ in range(ROUNDS):
        precision, dof = np.zeros((size, size)), 0.0
        for k in np.flatnonzero(sizes):
            drawn = _draw_errors(rng, h, _posterior(h, stats[k].copy(), stats[k, -2]))
            add_inverse(drawn.scale, h.dof, precision)
            dof += h.dof
        draw_shared(rng, hyperpriors, precision, dof, h.covariance)


@compiled
def update_df(
    rng: np.random.Generator,
    prior: np.ndarray,
    hyperpriors: np.ndarray,
    x: np.ndarray,
    filled: np.ndarray,
    z: np.ndarray,
    sizes: np.ndarray,
    stats: np.ndarray,
) -> None:
    """Slice the degrees of freedom given drawn atoms, with the weights summed out. Redraw those."""
    h = hypers_of(prior)
    size = len(h.mean)
    atoms = np.empty((len(sizes), size * (size + 3) // 2 + size * h.n_lags))
    for k in np.flatnonzero(sizes):
        draw_atom(rng, prior, stats[k].copy(), atoms[k])
    measured = _measure_rows(h, atoms, z, x)
    given = hyperpriors[0], measured, size, np.empty(len(z))
    df = math.exp(slice_df(rng, math.log(h.df), 2.0, given))
    set_df(prior, df)
    draw_weights(rng, df, measured, np.arange(len(z)), x, filled)
    _retally(prior, x, np.int64(0), z, stats)


class Regressions(NamedTuple):
    """Some atoms, unpacked. One more comes last, and is the law of a first row but for `df`."""

    df: float
    intercept: np.ndarray  # The centre if every lag were zero.
    coefficients: np.ndarray
    factor: np.ndarray  # It is zero in a slot that never had an atom.


@compiled
def regressions_of(prior: np.ndarray, atoms: np.ndarray) -> Regressions:
    """Unpack them."""
    h, n = hypers_of(prior), len(atoms) + 1
    size, origin = len(h.mean), _origin(h)
    found = Regressions(
        h.df, np.empty((n, size)), np.zeros((n, size, h.n_lags)), np.zeros((n, size, size))
    )
    for k in range(len(atoms)):
        atom = atoms[k].copy()
        (location, coefficients), factor = _parts(atom, size, h.n_lags), unpack(atom, h.spread)
        for i in range(size):
            found.intercept[k, i] = location[i] - dot(coefficients[i], origin)
            add_multiple(found.coefficients[k, i], 1.0, coefficients[i])
            add_multiple(found.factor[k, i], 1.0, factor[i, : i + 1])
    for i in range(size):
        found.intercept[-1, i], found.factor[-1, i, i] = _first_law(h, i)
    return found


@lean
def push_row(lags: np.ndarray, row: np.ndarray, is_first: bool) -> None:
    """Turn a row's lags into those of the next."""
    for i in range(len(lags) - 1, -1, -1):
        lags[i] = row[i % len(row)] if is_first or i < len(row) else lags[i - len(row)]


KERNELS = Kernels(
    _add_rows,
    _log_marginal,
    _log_predictive,
    draw_atom,
    log_likelihood,
    None,  # type: ignore[arg-type]  # Queries draw cells by ``filtering.py``.
    log_carrier=_log_first_rows,
    reweigh=reweigh,
    retally=_retally,
    log_marginals=_log_marginals,
)
