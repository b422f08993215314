"""What the moves on restaurants need of this likelihood. It has no parameters to propose."""

import math

import numpy as np

from bnp_models._jit import compiled
from bnp_models._jit.vector_math import add_multiple
from bnp_models.models.linear.joint import Posterior, log_joint, mean_effects
from bnp_models.moves.allocation import choose_side, list_members
from bnp_models.moves.features.factorisation import Tables
from bnp_models.moves.features.process import discount
from bnp_models.moves.features.restaurants import Likelihood, restaurant_moves
from bnp_models.moves.features.state import active_slots, count_effects

MOST_TABLES = 40


@compiled
def _allocate(
    rng: np.random.Generator,
    posterior: Posterior,
    fit: None,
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
            odds = (sizes[1] - discount(process)) / (sizes[0] - discount(process))
            evidence, given = log_p[1] - log_p[0], labels[row] == labels[j]
            side, log_chance = choose_side(rng, odds, evidence, replay, given)
            log_q += log_chance
            labels[row] = labels[anchors[side]]
        sizes[side] += 1
        add_multiple(sums[side], 1.0, residual)
    return log_q


@compiled
def _tables(posterior: Posterior, fit: None, slot: int) -> Tables:
    (z, n_values, n_blank), scales = posterior.structure, posterior.scales
    start, variances = 1 + count_effects(n_values[:slot], n_blank), np.zeros(n_values[slot])
    for table in z[slot]:
        variances[table] += 1
    for table, size in enumerate(variances):
        variances[table] = scales.noise_sd**2 / size
    return Tables(mean_effects(posterior)[start:][: len(variances)], variances, scales.effect_sd)


_restructure = restaurant_moves(
    Likelihood(
        refit=compiled(lambda posterior, two: None),
        log_current=compiled(lambda posterior, fit, known: known),
        log_proposed=compiled(lambda rng, posterior, fit: log_joint(posterior)),
        adopt=compiled(lambda posterior, fit: None),
        allocate=_allocate,
        tables=_tables,
        most_tables=MOST_TABLES,
    )
)


@compiled
def restructure_restaurants(
    rng: np.random.Generator, posterior: Posterior, tally: np.ndarray, chosen: np.ndarray
) -> None:
    """Make the `chosen` moves in turn."""
    _restructure(rng, posterior, log_joint(posterior), tally, chosen)
