"""The prior on views, with the restaurants that no column uses summed out.

Given K non-degenerate restaurants, D columns with Dirichlet(1) weights fall into the K + 1 choices
in groups of m_0, m_1, ... with probability K! prod m_k! / (K + D)!. So a set of V views has

    p = W(V) * prod over views of e(partition) * prod over views and the background of m_k!

where e is M / gamma times a restaurant's EPPF, which tends to the talk's f, and

    W(V) = prod_{v < V} gamma (1 - v / M) * E[(V + U)! / (V + U + D)!].

U, the number of non-degenerate restaurants among the other M - V, is binomial or Poisson.
"""

import math

import numpy as np

from bnp_models._jit import compiled, lean
from bnp_models.models.views.state import BACKGROUND, FEWEST_TABLES, Views
from bnp_models.moves.draws import slice_sampler
from bnp_models.moves.features.process import Process, discount, log_feature, opening, with_gamma
from bnp_models.moves.hyperpriors import log_hyperprior
from bnp_models.moves.partitions.groups import no_groups
from bnp_models.moves.partitions.state import count_occupied
from bnp_models.moves.partitions.urn import Urn
from bnp_models.processes.series import soft_harmonic


@compiled
def urn_of(process: Process, most: int) -> Urn:
    """Return the prior of one view's partition, for up to `most` tables."""
    weights = np.empty(most + 1)
    for k in range(most + 1):
        weights[k] = opening(process, k)
    return Urn(discount(process), weights, FEWEST_TABLES, no_groups(), np.empty((0, 0)))


@lean
def log_count(process: Process, n_views: int, n_columns: int) -> float:
    """Return log W(V)."""
    gamma, size = process.gamma, process.size
    if n_views > size:
        return -math.inf
    exposure = soft_harmonic(process.start, process.n_rows - 1, gamma / size)
    total = math.lgamma(n_views + 1) - math.lgamma(n_views + n_columns + 1)
    total -= gamma * (1 - n_views / size) * exposure
    for v in range(n_views):
        total += math.log(gamma * (1 - v / size))
    # M times the odds that a restaurant is non-degenerate, in logs as it may be huge.
    x = gamma / size * exposure
    log_odds = math.log(gamma * exposure) + (x + math.log(-math.expm1(-x) / x) if x else 0.0)
    term, k = total, n_views
    while k < size:  # From the term for K = k to the next. They have one peak.
        rise = (1 - k / size) / (k - n_views + 1) * (k + 1) / (k + n_columns + 1)
        term, k = term + log_odds + math.log(rise), k + 1
        if term < total - 40:
            break
        total = max(total, term) + math.log1p(math.exp(-abs(total - term)))
    return total


@lean
def _log_gamma(log_value: float, prior: np.record, process: Process, views: Views) -> float:
    total = log_hyperprior(prior, log_value)
    if total < -1e4:  # Far in the tail, where the sum over U would be long.
        return -math.inf
    process = with_gamma(process, math.exp(log_value))
    used = views.n_columns[:BACKGROUND]
    for slot in range(len(used)):
        if used[slot]:
            total += log_feature(process, views.sizes[slot])
    return total + log_count(process, count_occupied(used), len(views.slot_of))


_slice = slice_sampler(_log_gamma)


@lean
def update_gamma(
    rng: np.random.Generator, views: Views, process: Process, prior: np.record
) -> Process:
    """Return the prior with a new gamma, by a slice update."""
    gamma = math.exp(_slice(rng, math.log(process.gamma), 2.0, (prior, process, views)))
    return with_gamma(process, gamma)
