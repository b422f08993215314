"""Slice updates of the base measure's defaults, on the log scale, with the atoms integrated out.

Only occupied slots enter, so the number of slots cannot affect the mixing.
"""

import math
from typing import NamedTuple

import numpy as np

from bnp_models.compiling import lean
from bnp_models.families.blocks import Blocks, block_log_carrier, block_log_marginal
from bnp_models.families.hyperpriors import ENCODED, Hyperprior, encode, log_hyperprior
from bnp_models.families.likelihood import Likelihood
from bnp_models.moves.draws import slice_sampler
from bnp_models.moves.partitions.state import Clusters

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
        encoded.append(np.broadcast_to(encode(prior), len(at)))
    block = np.searchsorted(likelihood.blocks.layout["prior_to"], position, side="right")
    table = np.concatenate(encoded, dtype=ENCODED)
    return Learned(np.array(position, np.int64), block, np.array(in_carrier, bool), table)


@lean
def _log_hyper(
    log_value: float, blocks: Blocks, clusters: Clusters, learned: Learned, h: int
) -> float:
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


_slice_hyper = slice_sampler(_log_hyper)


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
