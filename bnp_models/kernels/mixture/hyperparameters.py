"""Slice updates of the default hyperparameters, on the log scale, with the atoms integrated out.

Only occupied slots enter, so the number of slots cannot affect the mixing.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from bnp_models.compiling import lean
from bnp_models.families.blocks import Blocks, block_log_carrier, block_log_marginal
from bnp_models.families.hyperpriors import Hyperprior, encode, log_hyperprior
from bnp_models.families.likelihood import Likelihood
from bnp_models.kernels.draws import slice_sampler
from bnp_models.kernels.mixture.state import Clusters, count_occupied

WIDTH = 3.0  # Of a slice's first bracket. It affects the cost, never the result.


class Learned(NamedTuple):
    """The base measure's hyperparameters that the block updates, one entry per number."""

    position: np.ndarray  # In Blocks.prior.
    block: np.ndarray
    in_carrier: np.ndarray
    prior: np.ndarray  # Encoded hyperpriors.


def learned_entries(likelihood: Likelihood, priors: dict[str, Hyperprior]) -> Learned:
    """List every number in the hyperparameters that `priors` names."""
    position, in_carrier, encoded = [], [], [encode(None)]
    for name, prior in priors.items():
        at = likelihood.positions(name, 1).ravel()
        position += list(at)
        in_carrier += [name in likelihood.carrier_hypers] * len(at)
        encoded.append(np.broadcast_to(encode(prior), (len(at), 3)))
    block = np.searchsorted(likelihood.blocks.layout["prior_to"], position, side="right")
    table = np.ascontiguousarray(np.concatenate(encoded))
    return Learned(np.array(position, np.int64), block, np.array(in_carrier, bool), table)


@lean
def _log_concentration(
    log_c: float, prior: np.ndarray, discount: float, n_clusters: int, n_rows: int
) -> float:
    c = math.exp(log_c)
    total = log_hyperprior(prior, log_c) + math.lgamma(c + 1) - math.lgamma(c + n_rows)
    for k in range(1, n_clusters):
        total += math.log(c + k * discount)
    return total


@lean
def _log_hyper(log_value: float, blocks: Blocks, clusters: Clusters, learned: Any, h: int) -> float:
    total = log_hyperprior(learned.prior[h], log_value)
    if total == -math.inf:
        return total
    blocks.prior[learned.position[h]] = math.exp(log_value)
    block = blocks.layout[learned.block[h]]
    for k in range(len(clusters.sizes)):
        if clusters.sizes[k]:
            total += block_log_marginal(blocks, block, clusters.stats[k])
    if learned.in_carrier[h]:
        total += block_log_carrier(blocks, block, clusters.rows)
    return total


_slice_concentration = slice_sampler(_log_concentration)
_slice_hyper = slice_sampler(_log_hyper)


@lean
def update_concentration(
    rng: np.random.Generator,
    clusters: Clusters,
    concentration: float,
    discount: float,
    prior: np.ndarray,
) -> float:
    """Return a new concentration, given the number of clusters."""
    given = (prior, discount, count_occupied(clusters.sizes), len(clusters.z))
    return math.exp(_slice_concentration(rng, math.log(concentration), WIDTH, given))


@lean
def update_entry(
    rng: np.random.Generator, blocks: Blocks, clusters: Clusters, learned: Learned, h: int
) -> None:
    """Update one number in place. Needs current statistics, and leaves atoms stale."""
    position, given = learned.position[h], (blocks, clusters, learned, h)
    start = math.log(blocks.prior[position])
    blocks.prior[position] = math.exp(_slice_hyper(rng, start, WIDTH, given))


@lean
def update_base(
    rng: np.random.Generator, blocks: Blocks, clusters: Clusters, learned: Learned
) -> None:
    """Update the whole base measure."""
    for h in range(len(learned.position)):
        update_entry(rng, blocks, clusters, learned, h)
