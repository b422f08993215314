"""Split a table or merge two, within one restaurant, by sequential allocation.

Pick one of the R restaurants or a degenerate one, and two rows. Splitting a degenerate
restaurant's table opens it, and merging the last two tables closes it; the chance of the pick then
differs between the two directions, 1 / (R + 1) against 1 / (R + 2).
"""

import math

import numpy as np

from bnp_models.compiling import compiled
from bnp_models.families.vector_math import add_multiple
from bnp_models.kernels.allocation import choose_side, list_members
from bnp_models.kernels.draws import draw_index, draw_pair, log_uniform
from bnp_models.kernels.features.proposals import (
    Posterior,
    Saved,
    active_slots,
    log_joint,
    mean_effects,
    save,
    settle,
    store,
)
from bnp_models.kernels.mixture.state import first_empty


@compiled
def _allocate(
    rng: np.random.Generator,
    posterior: Posterior,
    slot: int,
    anchors: tuple[int, int],
    labels: np.ndarray,
    replay: bool,
) -> float:
    """Share the anchors' table between them, by the merged state's residuals. Return log q.

    A row that follows an anchor gets that anchor's entry of `labels`.
    """
    (data, structure, process, scales), (i, j) = posterior, anchors
    z, mean, slots = structure.z[slot], mean_effects(posterior), active_slots(structure)
    members = np.empty(len(z), np.int64)
    n = list_members(rng, z, i, j, members)
    sums, sizes, log_p = np.zeros((2, data.x.shape[1])), np.zeros(2), np.zeros(2)
    ratio, log_q = (scales.noise_sd / scales.effect_sd) ** 2, 0.0
    for row in members[:n]:
        residual, start = data.x[row].copy(), 1
        add_multiple(residual, -1.0, mean[0])
        for other in slots:
            add_multiple(residual, -1.0, mean[start + structure.z[other, row]])
            start += structure.n_values[other]
        side = int(row == j)
        if row != i and row != j:
            for s in range(2):
                shrink, squares = 1 / (sizes[s] + ratio), 0.0
                for column in range(len(residual)):
                    squares += (residual[column] - shrink * sums[s, column]) ** 2
                misfit = squares / (scales.noise_sd**2 * (1 + shrink))
                log_p[s] = -0.5 * (len(residual) * math.log(1 + shrink) + misfit)
            odds = (sizes[1] - process.shape) / (sizes[0] - process.shape)
            evidence, given = log_p[1] - log_p[0], labels[row] == labels[j]
            side, log_chance = choose_side(rng, odds, evidence, replay, given)
            log_q += log_chance
            labels[row] = labels[anchors[side]]
        sizes[side] += 1
        add_multiple(sums[side], 1.0, residual)
    return log_q


@compiled
def split_or_merge_tables(rng: np.random.Generator, posterior: Posterior, current: float) -> float:
    """Make one proposal."""
    structure, slots = posterior.structure, active_slots(posterior.structure)
    n, pick = len(slots), draw_index(rng, len(slots) + 1)
    slot = slots[pick] if pick < n else first_empty(structure.n_values)
    if slot == len(structure.n_values):
        return current
    before, labels = save(structure, slot, slot), structure.z[slot].copy()
    (i, j), bar = draw_pair(rng, len(labels)), log_uniform(rng)
    merging = labels[i] != labels[j]
    if not merging:
        labels[j] = max(structure.n_values[slot], 1)
        bar += _allocate(rng, posterior, slot, (i, j), labels, merging)
        bar += math.log((n + 2) / (n + 1)) if pick == n else 0.0
        store(posterior, Saved(slot, labels, slot, labels))
        return settle(posterior, before, current, log_joint(posterior), bar)
    for row in range(len(labels)):
        if before.first_labels[row] == before.first_labels[j]:
            labels[row] = before.first_labels[i]
    store(posterior, Saved(slot, labels, slot, labels))
    bar += math.log(n / (n + 1)) if structure.n_values[slot] == 0 else 0.0
    proposed = log_joint(posterior)
    if proposed - current > bar:  # Otherwise q <= 1 cannot rescue it.
        bar -= _allocate(rng, posterior, slot, (i, j), before.first_labels, merging)
    return settle(posterior, before, current, proposed, bar)
