"""What tuning does to find the posterior's main mode. None of it leaves the posterior invariant."""

import numpy as np

from bnp_models.kernels.features.parameters import fitted
from bnp_models.kernels.features.proposals import Posterior, active_slots, log_joint, mean_effects
from bnp_models.kernels.features.rows import Moves, sweep_rows
from bnp_models.kernels.features.state import set_feature

HOTTEST, COLDEST = 2.0, 0.1


def noise_floor(spread: float, progress: float) -> float:
    """Return the least noise that annealing allows, with `progress` from 0 to 1.

    Under a large noise only the strongest structure pays for itself, so it is found first and
    kept simple.
    """
    return spread * HOTTEST * (COLDEST / HOTTEST) ** progress


def residuals(posterior: Posterior) -> np.ndarray:
    """Return the data minus its fit at the effects' posterior mean."""
    data, structure, process, _ = posterior
    effects = mean_effects(posterior)[int(data.intercept) :]
    intercept = data.x.mean(0) * data.intercept
    return data.x - fitted(structure, process.sparse, effects, intercept, data.intercept)


def _direction(rng: np.random.Generator, errors: np.ndarray) -> np.ndarray:
    """Return the rows that share one random row's residual."""
    z = errors @ errors[rng.integers(len(errors))] > 0
    for _ in range(3):
        if z.any():
            effect = errors[z].mean(0)
            z = errors @ effect > effect @ effect / 2
    return z.astype(np.int32)


def perturb_features(rng: np.random.Generator, posterior: Posterior) -> None:
    """Drop a few IBP features, add a few from the residuals, polish, and keep it if J rose."""
    data, structure, process, scales = posterior
    before, kept = log_joint(posterior), [array.copy() for array in (*structure, data.x)]
    for slot in rng.permutation(active_slots(structure))[: rng.integers(3)]:
        structure.z[slot] = structure.n_values[slot] = 0
    for slot in np.flatnonzero(structure.n_values == 0)[: rng.integers(3)]:
        set_feature(structure, slot, _direction(rng, residuals(posterior)), False)
    for greedy in (False, False, True):
        sweep_rows(rng, data, structure, process, scales, Moves(greedy=greedy))
    # Both are judged on the same values of the missing cells.
    data.x[:] = kept[-1]
    if log_joint(posterior) < before:
        structure.z[:], structure.n_values[:] = kept[:2]
