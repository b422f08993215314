"""Move rows between the clusters that exist, with `PooledStudentT`'s atoms integrated out.

A covariance that was drawn given a row fits that row too well, so in many columns Algorithm 2
seldom lets go of it. Here, as in Algorithm 3 of Neal (2000), row i goes to cluster k with weight

    (n_k - d) p(x_i | the other rows of k, and all their weights) p(other cells of i | atom_k)

A row that is alone stays. With its cluster's posterior (mean, kappa, dof, scale), squared distance
s, and weight u, a row that is outside has, with c = u kappa / (u + kappa), the predictive

    constant(dof) |scale|^(-1/2) c^(D/2) (1 + c s)^(-(dof + 1)/2)

and one inside has, with c = u (kappa - u) / kappa and so with no new factorisation,

    constant(dof - 1) |scale|^(-1/2) c^(D/2) (1 - u^2 s / c)^((dof - 1)/2).
"""

import math
from typing import NamedTuple

import numpy as np

from bnp_models._jit import compiled, lean
from bnp_models._jit.vector_math import exp, log
from bnp_models.families.pooled import kernels as pooled
from bnp_models.families.student import measure
from bnp_models.moves.algebra import cholesky
from bnp_models.moves.blocks import Blocks, gather, log_likelihood
from bnp_models.moves.draws import draw_weighted
from bnp_models.moves.partitions.state import Clusters, clear, sum_rows
from bnp_models.moves.partitions.urn import Urn, add_outcome, join, joining, leave

BATCH = 40  # Rows. When one moves, two clusters measure them all again.


class _Fits(NamedTuple):
    """Each cluster's posterior, and its predictive of a batch of rows."""

    means: np.ndarray
    factors: np.ndarray
    kappa: np.ndarray
    dof: np.ndarray
    constants: np.ndarray  # For a row outside, and for one inside.
    cells: np.ndarray
    others: np.ndarray  # The log likelihood of the other blocks' cells.
    log_p: np.ndarray


@compiled
def _refit(prior: np.ndarray, stats: np.ndarray, k: int, fits: _Fits) -> None:
    mean, fits.kappa[k], dof, scale = pooled.posterior(prior, stats[k].copy(), stats[k, -2])
    size, half_log_det, fits.dof[k] = len(mean), cholesky(scale), dof
    for i in range(size):
        fits.means[k, i] = mean[i]
        for j in range(i + 1):
            fits.factors[k, i, j] = scale[i, j]
    for inside in range(2):
        ratio = math.lgamma((dof + 1 - inside) / 2) - math.lgamma((dof + 1 - inside - size) / 2)
        fits.constants[k, inside] = ratio - half_log_det


@compiled
def _predict(fits: _Fits, cells: np.ndarray, k: int, labels: np.ndarray) -> None:
    size, kappa, dof = len(cells) - 1, fits.kappa[k], fits.dof[k]
    distance = measure(fits.means[k], fits.factors[k], cells, len(labels))[0]
    weights, others, out = cells[size], fits.others[k], fits.log_p[k]
    if_outside, if_inside = fits.constants[k, 0], fits.constants[k, 1]
    for i in range(len(labels)):
        u, inside = weights[i], labels[i] == k
        c = u * max(kappa - u, 1e-15 * kappa) / kappa if inside else u * kappa / (u + kappa)
        growth = max(1 - u / c * u * distance[i], 1e-16) if inside else 1 + c * distance[i]
        power, constant = (dof - 1, if_inside) if inside else (-dof - 1, if_outside)
        out[i] = others[i] + constant + (size * log(c) + power * log(growth)) / 2


@lean
def _choose(
    rng: np.random.Generator, log_p: np.ndarray, used: np.ndarray, weights: np.ndarray
) -> int:
    largest = -math.inf
    for k in used:
        largest = max(largest, log_p[k])
    for at, k in enumerate(used):
        weights[at] = weights[at] * exp(log_p[k] - largest)
    return used[draw_weighted(rng, weights, len(used))]


@compiled
def reseat_rows(
    rng: np.random.Generator, blocks: Blocks, clusters: Clusters, urn: Urn, block: int
) -> None:
    """Needs current statistics and atoms. Keeps the former so, and leaves the latter stale."""
    z, sizes, b = clusters.z, clusters.sizes, blocks.layout[block]
    rest = blocks.layout[np.arange(len(blocks.layout)) != block]
    others = Blocks(rest, blocks.prior, blocks.x, blocks.filled, blocks.incomplete)
    prior, x = blocks.prior[b.prior_from : b.prior_to], blocks.filled[b.x_from : b.x_to]
    stats, used = clusters.stats[:, b.stats_from : b.stats_to], np.flatnonzero(sizes)
    if len(used) == 1:
        return
    n, size, terms = len(sizes), len(x) - 1, np.zeros((1, b.stats_to - b.stats_from))
    fits = _Fits(
        np.empty((n, size)),
        np.empty((n, size, size)),
        np.empty(n),
        np.empty(n),
        np.empty((n, 2)),
        np.empty((len(blocks.x), BATCH)),
        np.empty((n, BATCH)),
        np.empty((n, BATCH)),
    )
    weights, cells, zeros = np.empty(n), fits.cells[b.x_from : b.x_to], np.zeros_like(z)
    for k in used:
        _refit(prior, stats, k, fits)
    for start in range(0, len(z), BATCH):
        rows, labels = clusters.rows[start : start + BATCH], z[start : start + BATCH]
        gather(blocks, blocks.filled, rows, fits.cells)
        for k in used:
            log_likelihood(others, clusters.atoms[k], fits.cells, fits.others[k, : len(rows)])
            add_outcome(urn, k, rows, fits.others[k])
            _predict(fits, cells, k, labels)
        for i, old in enumerate(labels):
            if sizes[old] == 1:
                continue
            leave(urn, sizes, rows[i], old)
            for at, k in enumerate(used):
                weights[at] = joining(urn, sizes, rows[i], k)
            new = labels[i] = _choose(rng, fits.log_p[:, i], used, weights)
            join(urn, sizes, rows[i], new)
            if new != old:
                clear(terms[0])
                pooled.add_rows(prior, x, rows[i : i + 1], zeros, terms)
                for k, sign in ((old, -1.0), (new, 1.0)):
                    for s in range(terms.shape[1]):
                        stats[k, s] += sign * terms[0, s]
                    _refit(prior, stats, k, fits)
                    _predict(fits, cells, k, labels)
    if len(rest):
        sum_rows(blocks, clusters)
