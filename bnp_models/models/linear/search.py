"""What tuning does to find the posterior's main mode. None of it leaves the posterior invariant."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from bnp_models.models.linear.design import Data, Scales
from bnp_models.models.linear.joint import Posterior, log_joint, mean_effects
from bnp_models.models.linear.parameters import fitted
from bnp_models.models.linear.restaurant_moves import restructure_restaurants
from bnp_models.models.linear.rows import Moves, sweep_rows
from bnp_models.moves.features.process import Process
from bnp_models.moves.features.restaurants import MOVES
from bnp_models.moves.features.state import active_slots, new_structure, set_feature, set_matrix
from bnp_models.moves.tally import new_tally

HOTTEST, COLDEST = 2.0, 0.1
MOST_DISSOLVED, BEAM = 30, 200
UNTANGLING, MOST_NEIGHBOURS = 0.05, 8  # The first is a share of the rounds.
SEARCH_ROUNDS = 5  # Of the structural moves, per sweep. Afterwards one or two are enough.
MELTING = 0.4  # Until this much of annealing is done, the structure still melts by itself.
ANNEALING_SWEEPS, SWEEPS_PER_OFFER = 200, 25


def noise_floor(spread: float, progress: float) -> float:
    """Return the least noise that annealing allows, with `progress` from 0 to 1.

    Under a large noise only the strongest structure pays for itself, so it is found first and
    kept simple.
    """
    return spread * HOTTEST * (COLDEST / HOTTEST) ** progress


def residuals(posterior: Posterior) -> np.ndarray:
    """Return the data minus its fit at the effects' posterior mean."""
    data, structure = posterior.data, posterior.structure
    effects = mean_effects(posterior)[int(data.intercept) :]
    intercept = data.x.mean(0) * data.intercept
    return data.x - fitted(structure, effects, intercept, data.intercept)


def shared_residual(rng: np.random.Generator, errors: np.ndarray) -> np.ndarray:
    """Return the rows that share one random row's residual."""
    z = errors @ errors[rng.integers(len(errors))] > 0
    for _ in range(3):
        if z.any():
            effect = errors[z].mean(0)
            z = errors @ effect > effect @ effect / 2
    return z.astype(np.int32)


@contextmanager
def _unless_worse(posterior: Posterior) -> Iterator[None]:
    """Undo the changes made in this block if they lower J."""
    data, structure = posterior.data, posterior.structure
    before, kept = log_joint(posterior), (structure.z.copy(), structure.n_values.copy())
    drawn = data.x[data.missing]
    yield
    data.x[data.missing] = drawn  # Both are judged on the same values of the missing cells.
    if log_joint(posterior) < before:
        structure.z[:], structure.n_values[:] = kept


def perturb_features(rng: np.random.Generator, posterior: Posterior) -> None:
    """Drop a few IBP features, add a few from the residuals, polish, and keep it if J rose."""
    structure = posterior.structure
    with _unless_worse(posterior):
        for slot in rng.permutation(active_slots(structure))[: rng.integers(3)]:
            structure.z[slot] = structure.n_values[slot] = 0
        for slot in np.flatnonzero(structure.n_values == 0)[: rng.integers(3)]:
            set_feature(structure, slot, shared_residual(rng, residuals(posterior)))
        for greedy in (False, False, True):
            sweep_rows(rng, *posterior, Moves(greedy=greedy))


def try_features(posterior: Posterior, z: np.ndarray) -> None:
    """Put a binary matrix in place of the IBP's features, and keep it if J rose."""
    with _unless_worse(posterior):
        set_matrix(posterior.structure, z)


def _absorb(rng: np.random.Generator, posterior: Posterior, slots: np.ndarray) -> None:
    """Merge two restaurants, and close a third if that helps.

    A factor of four values can hide in three restaurants of two, which no exact move joins.
    """
    structure, (first, second, *others) = posterior.structure, rng.permutation(slots)
    refined = structure.z[first] * structure.n_values[second] + structure.z[second]
    set_feature(structure, first, refined.astype(np.int32))
    structure.z[second] = structure.n_values[second] = 0
    for slot in others[:1]:
        merged, labels = log_joint(posterior), structure.z[slot].copy()
        structure.z[slot] = structure.n_values[slot] = 0
        if log_joint(posterior) < merged:
            set_feature(structure, slot, labels)


def _dissolve(rng: np.random.Generator, posterior: Posterior, slots: np.ndarray) -> None:
    """Close a restaurant's smallest table, and seat its rows afresh in all restaurants at once.

    A few rows with several wrong values can hold each other there, through a table of their own.
    """
    structure, slot = posterior.structure, rng.choice(slots)
    table = np.argmin(np.bincount(structure.z[slot]))
    rows = np.flatnonzero(structure.z[slot] == table)
    if len(rows) > MOST_DISSOLVED:
        return
    intercept, *tables = np.split(
        mean_effects(posterior), np.cumsum([1, *structure.n_values[slots]])
    )
    means = [effects[structure.z[s]].mean(0) for s, effects in zip(slots, tables, strict=False)]
    for row in rows:  # A beam search, from the row's offset from the average row.
        errors, choices = posterior.data.x[row] - intercept - sum(means), np.empty((1, 0), int)
        for s, effects, mean in zip(slots, tables, means, strict=False):
            trials = errors[:, None] - (effects - mean)
            costs = (trials**2).sum(2)
            costs[:, table if s == slot else slice(0)] = np.inf
            best = np.argsort(costs, axis=None)[: min(BEAM, np.isfinite(costs).sum())]
            kept, value = np.divmod(best, len(effects))
            errors, choices = trials[kept, value], np.column_stack([choices[kept], value])
        structure.z[slots, row] = choices[0]
    for s in slots:
        set_feature(structure, s, structure.z[s])


def _untangle(rng: np.random.Generator, posterior: Posterior, slots: np.ndarray) -> None:
    """Open a restaurant for each way to a row's nearest neighbours, and close all that are spare.

    In many columns, annealing can hold three factors as four votes among them, which fit as well.
    Effects are then nearly orthogonal, so rows that are near differ in only one true factor.
    """
    structure, x = posterior.structure, posterior.data.x
    _, cells = np.unique(structure.z[slots], axis=1, return_index=True)
    fits = (x - residuals(posterior))[rng.permutation(cells)]
    steps = fits[1:] - fits[0]
    nearest = steps[np.argsort((steps**2).sum(1))[: min(len(slots), MOST_NEIGHBOURS)]]
    opened = np.flatnonzero(structure.n_values == 0)[: len(nearest)]
    for slot, step in zip(opened, nearest, strict=False):
        set_feature(structure, slot, ((x - fits[0]) @ step > step @ step / 2).astype(np.int32))
    best = log_joint(posterior)
    for slot in (*rng.permutation(slots), *opened):
        labels = structure.z[slot].copy()
        structure.z[slot] = structure.n_values[slot] = 0
        if (without := log_joint(posterior)) < best:
            set_feature(structure, slot, labels)
        best = max(best, without)


def perturb_restaurants(rng: np.random.Generator, posterior: Posterior) -> None:
    """Try some ways out of what annealing leaves behind, and keep each if J rose."""
    for change in (_absorb, _dissolve, _untangle)[: 2 + (rng.random() < UNTANGLING)]:
        if len(slots := active_slots(posterior.structure)) > 1:
            with _unless_worse(posterior):
                change(rng, posterior, slots)


def annealed_restaurants(
    rng: np.random.Generator, x: np.ndarray, process: Process, n_slots: int
) -> Iterator[np.ndarray]:
    """Anneal a sparse product on rows that have no noise, and yield its labels as it cools."""
    x = x - x.mean(0)
    if not 0 < (spread := x.std()) < np.inf:
        return
    missing = np.zeros(x.shape, bool)
    data = Data(np.ascontiguousarray(x / spread), missing, missing.any(1), True, 1.0)
    structure = new_structure(len(x), n_slots, process.n_blank)
    rounds = np.tile(np.arange(len(MOVES)), SEARCH_ROUNDS)
    offered: list[list[int]] = []
    for done in range(1, ANNEALING_SWEEPS + 1):
        progress = done / ANNEALING_SWEEPS
        posterior = Posterior(data, structure, process, Scales(noise_floor(1.0, progress), 1.0))
        sweep_rows(rng, *posterior, Moves())
        restructure_restaurants(rng, posterior, new_tally(len(MOVES)), rounds)
        if progress > MELTING:
            perturb_restaurants(rng, posterior)
            if done % SWEEPS_PER_OFFER == 0 and (found := sorted(structure.z.tolist())) != offered:
                offered = found
                yield structure.z.T.copy()
