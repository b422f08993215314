"""Two updates of `PooledStudentT`'s defaults that a plain slice would make too slowly.

Each draws the atoms for itself, and leaves them integrated out again, with current statistics.
"""

import math

import numpy as np

from bnp_models._jit import compiled, lean
from bnp_models._jit.vector_math import add_multiple
from bnp_models.families.pooled import kernels as pooled
from bnp_models.families.student import add_measured, outer
from bnp_models.families.wishart import draw_in_place
from bnp_models.moves.algebra import cholesky
from bnp_models.moves.draws import log_uniform, slice_sampler
from bnp_models.moves.hyperpriors import log_hyperprior
from bnp_models.moves.partitions.state import clear

ROUNDS = 2  # When clusters are much alike, each round moves the shared covariance only a little.


@compiled
def add_inverse(factor: np.ndarray, multiple: float, total: np.ndarray) -> None:
    """Add a multiple of (L L')^-1 to the lower half of `total`."""
    inverse = np.zeros_like(factor)
    for i in range(len(factor)):
        inverse[i, i] = 1 / factor[i, i]
        for k in range(i):
            add_multiple(inverse[i], -factor[i, k] / factor[i, i], inverse[k, : k + 1])
        for j in range(i + 1):
            add_multiple(total[j], multiple * inverse[i, j], inverse[i, : j + 1])


@lean
def draw_gamma_above(rng: np.random.Generator, shape: float, floor: float) -> float:
    """Draw from Gamma(shape, 1), for a shape of at least 1, given that it is above `floor`."""
    slope = (shape - 1) / floor  # The log density lies below its tangent at the floor.
    while True:
        if floor < shape + math.sqrt(shape):
            value = rng.standard_gamma(shape)
            if value > floor:
                return value
        else:
            excess = -log_uniform(rng) / (1 - slope)
            if log_uniform(rng) < (shape - 1) * math.log1p(excess / floor) - slope * excess:
                return floor + excess


@compiled
def draw_shared(
    rng: np.random.Generator,
    hyperpriors: np.ndarray,
    precision: np.ndarray,
    dof: float,
    out: np.ndarray,
) -> None:
    """Draw the shared covariance, given the clusters' dof and dof times their inverses, summed.

    It is Wishart(D + 1 + that dof), above the same floor as its prior. In Bartlett's decomposition
    the pivots are independent, so each is cut off by itself.
    """
    size, root = len(hyperpriors), np.zeros_like(precision)
    for j in range(size):
        precision[j, j] += (size + 1) / hyperpriors[j].a
    cholesky(precision)
    add_inverse(precision, 1.0, root)
    cholesky(root)
    for j in range(size):  # Multiply by Bartlett's factor, a column at a time.
        floor = hyperpriors[j].b / (2 * root[j, j] ** 2)
        pivot = math.sqrt(2 * draw_gamma_above(rng, (size + 1 + dof - j) / 2, floor))
        for i in range(j, size):
            root[i, j] *= pivot
        for k in range(j + 1, size):
            entry = rng.standard_normal()
            for i in range(k, size):
                root[i, j] += root[i, k] * entry
    covariance = outer(root)
    for i in range(size):
        for j in range(i + 1):
            out[i * size + j] = out[j * size + i] = covariance[i, j]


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
    """Gibbs: draw the clusters' covariances, and then the shared one."""
    h, size = pooled.hypers_of(prior), len(hyperpriors)
    for _ in range(ROUNDS):
        precision, dof = np.zeros((size, size)), 0.0
        for k in range(len(sizes)):
            if sizes[k]:
                drawn = pooled.posterior(prior, stats[k].copy(), stats[k, -2])
                draw_in_place(rng, drawn)
                add_inverse(drawn.scale, h.dof, precision)
                dof += h.dof
        draw_shared(rng, hyperpriors, precision, dof, h.covariance)


@lean
def _log_df(
    log_value: float, prior: np.record, measured: np.ndarray, size: int, terms: np.ndarray
) -> float:
    total = log_hyperprior(prior, log_value)
    if total > -math.inf:
        clear(terms)
        add_measured(measured, size, math.exp(log_value), terms)
        for term in terms:
            total += term
    return total


slice_df = slice_sampler(_log_df)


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
    """Slice the degrees of freedom with weights and missing cells summed out. Redraw those."""
    size, rows = len(x) - 1, np.arange(len(z))
    atoms = np.empty((len(sizes), size * (size + 3) // 2))
    for k in range(len(sizes)):
        if sizes[k]:
            pooled.draw_atom(rng, prior, stats[k].copy(), atoms[k])
            for s in range(stats.shape[1]):
                stats[k, s] = 0.0
    measured = pooled.measure_rows(prior, atoms, z, rows, x)
    given = hyperpriors[0], measured, size, np.empty(len(z))
    df = math.exp(slice_df(rng, math.log(pooled.hypers_of(prior).df), 2.0, given))
    pooled.set_df(prior, df)
    pooled.draw_weights(rng, df, measured, rows, x, filled)
    pooled.fill_rows(rng, prior, atoms, z, rows, x, filled)
    pooled.add_rows(prior, filled, rows, z, stats)
