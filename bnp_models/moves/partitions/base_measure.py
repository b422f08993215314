"""Slice updates of the base measure's defaults, on the log scale, with the atoms integrated out.

Only occupied slots enter, so the number of slots cannot affect the mixing. A bend also changes
its column's cells, and so the statistics and the Jacobian.
"""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import linkage, to_tree
from scipy.spatial.distance import squareform

from bnp_models.compiling import address_of, indirect, lean
from bnp_models.families.blocks import Blocks, block_log_carrier, block_log_marginals, retally
from bnp_models.families.hyperpriors import (
    ENCODED,
    Hyperprior,
    WishartPrior,
    encode,
    log_hyperprior,
)
from bnp_models.families.likelihood import Likelihood
from bnp_models.families.warps import warp_at, warp_line
from bnp_models.moves.draws import slice_sampler
from bnp_models.moves.partitions.pooling import OWN_MOVE, update_covariance, update_df
from bnp_models.moves.partitions.state import Clusters

WIDTH = 3.0  # Of a slice's first bracket. It affects the cost, never the result.
# The chance that a bend is updated, which costs several passes over the data. That of an
# independent column is tied to less, and needs fewer updates.
BEND_CHANCE, LONE_BEND_CHANCE = 0.25, 0.1
ALIKE = 0.8  # Columns with this rank correlation also bend together, as neither can go far alone.
MOST_RANKED = 5000
NO_LINE = -1


def _record(integers: str, floats: str) -> np.dtype:
    fields = [(name, np.int64) for name in integers.split()] + [(n, float) for n in floats.split()]
    return np.dtype((np.record, fields))


# One number: its position in Blocks.prior, its block, and whether the carrier depends on it. A bend
# has a line of cells, and a step to the rest of its transform. A slice notes where it started.
NUMBER = _record("position block in_carrier line step", "start")
# One update: a range of Learned.members, the address of any move of its own, and its chance.
UPDATE = _record("first stop move", "chance")
_own_move = indirect(OWN_MOVE)


class Learned(NamedTuple):
    """The base measure's hyperparameters that the block updates."""

    numbers: np.ndarray
    prior: np.ndarray  # Each one's encoded hyperprior.
    updates: np.ndarray
    members: np.ndarray  # The numbers that each update moves, end to end.
    raw: np.ndarray  # The cells before any bend.


def learned_entries(likelihood: Likelihood, priors: dict[str, Hyperprior]) -> Learned:
    """List every number in the hyperparameters that `priors` names, and the updates of them."""
    numbers, encoded, ends = (
        np.empty(0, NUMBER),
        [encode(None)],
        likelihood.blocks.layout["prior_to"],
    )
    updates, members = list[tuple[int, int, int, float]](), list[int]()
    for name, prior in priors.items():
        at = likelihood.positions(name, 1).ravel()
        own, sets, move, chance = np.zeros(len(at), NUMBER), [[j] for j in range(len(at))], 0, 1.0
        own["position"], own["block"] = at, np.searchsorted(ends, at, side="right")
        own["in_carrier"], own["line"] = name in likelihood.carrier_hypers, NO_LINE
        if name == "real_bend":
            own["line"], own["step"], chance = likelihood.warped_lines, 1, LONE_BEND_CHANCE
            if likelihood.weighted:
                own["step"], chance = len(at), BEND_CHANCE
                sets += _alike(likelihood.raw[likelihood.warped_lines])
        elif name == "real_df" or isinstance(prior, WishartPrior):
            kernel = update_df if name == "real_df" else update_covariance
            sets, move = [list(range(len(at)))], address_of(kernel, OWN_MOVE)
        for each in sets:
            updates.append((len(members), len(members) + len(each), move, chance))
            members += [len(numbers) + j for j in each]
        numbers = np.concatenate([numbers, own], dtype=NUMBER)
        encoded.append(np.broadcast_to(encode(prior), len(at)))
    return Learned(
        numbers,
        np.concatenate(encoded, dtype=ENCODED),
        np.array(updates, UPDATE),
        np.array(members, np.int64),
        likelihood.raw,
    )


def _alike(cells: np.ndarray) -> list[list[int]]:
    """Return nested sets of lines whose ranks are strongly correlated."""
    if len(cells) < 2:
        return []
    ranks = pd.DataFrame(cells[:, :: 1 + cells.shape[1] // MOST_RANKED].T).rank()
    apart = 1 - ranks.corr().fillna(0).clip(0, 1).to_numpy()
    nodes = to_tree(linkage(squareform(apart, checks=False), "average"), rd=True)[1]
    return [node.pre_order() for node in nodes[len(cells) :] if node.dist < 1 - ALIKE]


@lean
def _bend(blocks: Blocks, clusters: Clusters, raw: np.ndarray, number: np.record) -> float:
    """Transform a column anew, and return its log Jacobian."""
    warp, line = warp_at(blocks.prior, number.position, number.step), number.line
    source, target = blocks.filled[line], blocks.x[line]
    log_jacobian = warp_line(warp, raw[line], source)
    for i in range(len(source)):
        target[i] = math.nan if math.isnan(target[i]) else source[i]
    retally(blocks, blocks.layout[number.block], line, clusters.z, clusters.stats)
    return log_jacobian


@lean
def _log_shifted(
    shift: float, blocks: Blocks, clusters: Clusters, learned: Learned, members: np.ndarray
) -> float:
    """The log density, with the logs of some numbers of one block all moved by `shift`."""
    total, first = 0.0, learned.numbers[members[0]]
    for h in members:
        total += log_hyperprior(learned.prior[h], learned.numbers[h].start + shift)
    if total == -math.inf:
        return total
    for h in members:
        number = learned.numbers[h]
        blocks.prior[number.position] = math.exp(number.start + shift)
        if number.line != NO_LINE:
            total += _bend(blocks, clusters, learned.raw, number)
    block = blocks.layout[first.block]
    total += block_log_marginals(blocks, block, clusters.sizes, clusters.stats)
    if first.in_carrier:
        total += block_log_carrier(blocks, block, clusters.rows)
    return total


_slice_shift = slice_sampler(_log_shifted)


@lean
def make_update(
    rng: np.random.Generator,
    blocks: Blocks,
    clusters: Clusters,
    learned: Learned,
    update: np.record,
) -> bool:
    """Make one update by its chance, and tell if it was made. Keeps the statistics current."""
    if update.chance < 1 and rng.random() >= update.chance:
        return False
    members = learned.members[update.first : update.stop]
    if update.move:
        b, z, sizes = blocks.layout[learned.numbers[members[0]].block], clusters.z, clusters.sizes
        prior, priors = blocks.prior[b.prior_from : b.prior_to], learned.prior[members[0] :]
        x, filled = blocks.x[b.x_from : b.x_to], blocks.filled[b.x_from : b.x_to]
        stats = clusters.stats[:, b.stats_from : b.stats_to]
        _own_move(update.move, (rng, prior, priors[: len(members)], x, filled, z, sizes, stats))
        return True
    for h in members:
        learned.numbers[h].start = math.log(blocks.prior[learned.numbers[h].position])
    # The slice's last evaluation is at the value that it accepts, which therefore stays.
    _slice_shift(rng, 0.0, WIDTH, (blocks, clusters, learned, members))
    return True


@lean
def update_base(
    rng: np.random.Generator, blocks: Blocks, clusters: Clusters, learned: Learned
) -> None:
    """Update the whole base measure. Needs current statistics, and leaves atoms stale."""
    for update in learned.updates:
        make_update(rng, blocks, clusters, learned, update)
