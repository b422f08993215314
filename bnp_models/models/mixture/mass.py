"""How much posterior mass lies near a state of the default mixture. Only tuning uses it.

The joint density at one state would favour a sharp mode over a broad one. So this adds an estimate
of the entropy of all that varies within a mode, as a variational bound does: the labels, the rows'
weights and missing cells, the latent values, and the shared covariance.
"""

import math

import numpy as np
from scipy.special import gammaln, log_ndtr

from bnp_models._jit import Job, compiled, job
from bnp_models.families.likelihood import Likelihood
from bnp_models.families.pooled import kernels as pooled
from bnp_models.families.warps import warp_columns
from bnp_models.moves.blocks import BLOCKS, Blocks, add_rows, gather, log_marginal, log_predictive
from bnp_models.moves.hyperpriors import ENCODED, WishartPrior, encode, log_hyperprior
from bnp_models.moves.partitions.base_measure import Learned
from bnp_models.moves.partitions.state import CLUSTERS, Clusters, sum_rows

FOLDS = 10
FAR = 12.0  # Nats. In a cluster that suits a row so much less, its weight is not summed out.
NARROW = 0.1  # Standard deviations. A latent value is about uniform in such an interval.


@compiled
def _log_rows(blocks: Blocks, clusters: Clusters, weights: int, sums_weights: bool) -> float:
    """Return the rows' log marginal, less the log probability of each row's unknowns.

    That probability is given the rows of the other folds. `weights` is their place in the cells.
    """
    z, sizes, total = clusters.z, clusters.sizes, 0.0
    sum_rows(blocks, clusters)
    for k in range(len(sizes)):
        total += log_marginal(blocks, clusters.stats[k]) if sizes[k] else 0.0
    for fold in range(min(FOLDS, len(z))):
        rows, stats = clusters.rows[fold::FOLDS].copy(), np.zeros(clusters.stats.shape)
        add_rows(blocks, np.flatnonzero(clusters.rows % FOLDS != fold), z, stats)
        seen, filled = np.empty((len(blocks.x), len(rows))), np.empty((len(blocks.x), len(rows)))
        gather(blocks, blocks.x, rows, seen)
        gather(blocks, blocks.filled, rows, filled)
        own, anywhere = np.empty(len(rows)), np.full(len(rows), -math.inf)
        log_p, used = np.empty((len(sizes), len(rows))), np.flatnonzero(sizes)
        for slot in used:
            log_predictive(blocks, stats[slot], filled, log_p[slot])
        for i, row in enumerate(rows):
            own[i] = log_p[z[row], i]
            total -= math.log(max(sizes[z[row]] - 1, 1)) + own[i]
        for slot in used:
            for i in range(len(rows) if sums_weights else 0):
                seen[weights, i] = math.nan if log_p[slot, i] > own[i] - FAR else filled[weights, i]
            log_predictive(blocks, stats[slot], seen, log_p[slot])
            for i, row in enumerate(rows):
                if log_p[slot, i] > anywhere[i] - 2 * FAR:
                    log_size = math.log(max(sizes[slot] - (z[row] == slot), 1))
                    anywhere[i] = np.logaddexp(anywhere[i], log_size + log_p[slot, i])
        for each in anywhere:
            total += each
    return total


def mass_kernels() -> list[Job]:
    """List the kernels of `log_mass`."""
    vector, cells, prior = np.empty(0), np.empty((0, 0)), np.zeros(1, ENCODED)[0]
    return [
        job(_log_rows, BLOCKS, CLUSTERS, 0, True),
        job(warp_columns, cells, np.empty(0, int), cells, cells),
        job(pooled.unpack, vector, vector),
        job(pooled.hypers_of, vector),
        job(log_hyperprior, prior, 0.0),
    ]


def log_mass(
    likelihood: Likelihood, clusters: Clusters, learned: Learned, shared: object, discount: float
) -> float:
    """Return it up to a constant, and without the prior's factor for the number of clusters.

    `shared` is the prior of the shared covariance. It needs current atoms.
    """
    blocks, sizes = likelihood.blocks, clusters.sizes[clusters.sizes > 0]
    b = blocks.layout[likelihood.own_block]
    h = pooled.hypers_of(blocks.prior[b["prior_from"] : b["prior_to"]])
    total = _log_rows(blocks, clusters, int(b["x_to"]) - 1, h.df < math.inf)
    total += (gammaln(sizes - discount) - gammaln(1 - discount)).sum()
    size, positions = len(h.mean), learned.numbers["position"]
    is_scalar = np.ones(len(positions), bool)
    if isinstance(shared, WishartPrior):
        covariance = h.covariance.reshape(size, size)
        rows = size + 1 + (h.dof * sizes / (h.dof + sizes)).sum()  # That it is as sure as.
        spread = np.linalg.slogdet(covariance)[1] - size / 2 * math.log(rows)
        total += (size + 1) / 2 * (spread - (covariance.diagonal() / shared.mean).sum())
        is_scalar = learned.prior["law"] != encode(shared)["law"][0]
    scalars = zip(learned.prior[is_scalar], np.log(blocks.prior[positions[is_scalar]]), strict=True)
    total += sum(log_hyperprior(*each) for each in scalars)
    return float(total + _log_cells(likelihood, clusters, h.spread))


def _log_cells(likelihood: Likelihood, clusters: Clusters, spread: np.ndarray) -> float:
    """Return the exact cells' log Jacobian, and the entropy of the latent values."""
    blocks, cells, places = likelihood.blocks, likelihood.cells, likelihood.warped
    exact = np.where(cells.raw_low == cells.raw_high, cells.raw_low, np.nan)
    total = warp_columns(likelihood.own_warps(), places, exact, exact).sum()
    b = blocks.layout[likelihood.own_block]
    for k in np.flatnonzero(clusters.sizes) if likelihood.has_intervals else ():
        atom, own = (
            clusters.atoms[k, b["atom_from"] : b["atom_to"]],
            np.ix_(places, clusters.z == k),
        )
        inverse = np.linalg.inv(np.tril(pooled.unpack(atom, spread)))
        precision, y = inverse.T @ inverse, blocks.filled[own]
        sharpness = np.sqrt(np.outer(precision.diagonal(), blocks.filled[places[-1] + 1, own[1]]))
        at = precision @ (y - atom[-len(y) :, None]) / precision.diagonal()[:, None] * sharpness
        low, high = (at + (end[own] - y) * sharpness for end in (cells.low, cells.high))
        is_latent = (low < high) & ~np.isnan(blocks.x[own])
        low, high, at = low[is_latent], high[is_latent], at[is_latent]
        wide = high - low > NARROW
        total += np.log((high - low)[~wide]).sum() - np.log(sharpness[is_latent]).sum()
        near, far = log_ndtr([np.minimum(-low, high)[wide], np.minimum(low, -high)[wide]])
        total += (
            near + np.log1p(-np.exp(far - near)) + (at[wide] ** 2 + math.log(math.tau)) / 2
        ).sum()
    return float(total)
