"""What tuning does to find the posterior's main mode. None of it leaves the posterior invariant.

A round makes one bold change to the labels, lets the nodes settle, and keeps the result if the
structure's posterior probability, by Laplace's approximation, has risen. The change is made in
folded coordinates, and the sociabilities are fitted again with the weights.
"""

import numpy as np
from scipy.special import expit

from bnp_models.models.network.folding import fold, unfold
from bnp_models.models.network.laplace import Laplace, approximate, log_importance
from bnp_models.models.network.nodes import sweep_nodes
from bnp_models.models.network.regression import cell_log_odds, write_coefficients
from bnp_models.models.network.restaurant_moves import refit, tables
from bnp_models.models.network.sociabilities import climb
from bnp_models.models.network.state import Network, log_structure
from bnp_models.moves.features.restaurants import factorise
from bnp_models.moves.features.state import active_slots, save, set_feature
from bnp_models.moves.tally import new_tally

POWER_STEPS = 20
SETTLING_SWEEPS = 3
MOST_TABLES = 20  # In a refinement.


def _fit_all(net: Network) -> Laplace:
    return approximate(net, active_slots(net.structure))


def _fit_and_unfold(net: Network) -> float:
    fit = _fit_all(net)
    write_coefficients(net, fit.regression, fit.mode)
    height = log_structure(net) + log_importance(fit, fit.mode)
    unfold(net)
    return float(height)


def fit_parameters(net: Network, rounds: int) -> float:
    """Take weights and sociabilities towards their mode. Return the structure's log posterior."""
    for _ in range(rounds if net.sociability_sd else 1):
        curvature = climb(net) if net.sociability_sd else 1.0
        fold(net)
        height = _fit_and_unfold(net)
    return height - 0.5 * float(np.log(curvature).sum())


def scatter(rng: np.random.Generator, net: Network) -> None:
    """Spread the sociabilities about their mode, from which their sd would be learned too small."""
    if net.sociability_sd:
        spread = climb(net) ** -0.5
        net.sociability[:] += rng.normal(0, spread)


def _put(net: Network, slot: int, labels: np.ndarray) -> None:
    set_feature(net.structure, slot, labels.astype(np.int32))


def _halves(rng: np.random.Generator, net: Network, nodes: np.ndarray) -> np.ndarray:
    """Cut `nodes` in two, along the leading singular vector of their links' residuals."""
    fit = _fit_all(net)
    group, cell = fit.regression.pairs.group, fit.regression.pairs.cell
    log_odds = cell_log_odds(fit.regression, fit.mode)[cell][group][:, group]
    p = expit(log_odds + net.sociability[0, :, None] + net.sociability[-1])
    residuals = np.hstack(
        [((s > 0) - q)[nodes] * (s[nodes] != 0) for s, q in zip(net.signs, (p, p.T), strict=False)]
    )
    score = rng.normal(size=len(nodes))
    for _ in range(rng.integers(2, POWER_STEPS)):  # Stopping early varies the cut.
        score = residuals @ (score @ residuals)
        score /= np.linalg.norm(score) or 1.0
    return score > score.mean()


def _open(rng: np.random.Generator, net: Network, slots: np.ndarray) -> None:
    z, n_values, _ = net.structure
    if not n_values.all():
        _put(net, int(np.argmin(n_values)), _halves(rng, net, np.arange(z.shape[1])))


def _close(rng: np.random.Generator, net: Network, slots: np.ndarray) -> None:
    net.structure.z[slots[0]] = net.structure.n_values[slots[0]] = 0


def _split_table(rng: np.random.Generator, net: Network, slots: np.ndarray) -> None:
    labels = net.structure.z[slots[0]].copy()
    nodes = np.flatnonzero(labels == rng.choice(labels))
    labels[nodes[_halves(rng, net, nodes)]] = labels.max() + 1
    _put(net, slots[0], labels)


def _merge_tables(rng: np.random.Generator, net: Network, slots: np.ndarray) -> None:
    labels = net.structure.z[slots[0]]
    a, b = rng.choice(labels.max() + 1, 2, replace=False)
    _put(net, slots[0], np.where(labels == a, b, labels))


def _merge(rng: np.random.Generator, net: Network, slots: np.ndarray) -> None:
    """Merge two restaurants, and perhaps close a third: one attribute can hide in three."""
    z, n_values, _ = net.structure
    if len(slots) > 1:
        refined = z[slots[0]] * n_values[slots[1]] + z[slots[1]]
        if len(np.unique(refined)) <= MOST_TABLES:
            _put(net, slots[0], refined)
            closed = slots[1 : rng.integers(2, 4)]
            z[closed] = n_values[closed] = 0


def _factorise(rng: np.random.Generator, net: Network, slots: np.ndarray) -> None:
    n_values = net.structure.n_values
    if 2 < n_values[slots[0]] <= MOST_TABLES and not n_values.all():
        two = save(net.structure, slots[0], int(np.argmin(n_values)))
        factorise(rng, net.structure, tables(net, refit(net, two), two.slot), two, False, True)


def _refactor(rng: np.random.Generator, net: Network, slots: np.ndarray) -> None:
    _merge(rng, net, slots[:2])
    if net.structure.n_values[slots[0]] <= net.weights.shape[1]:
        _factorise(rng, net, slots)


CHANGES = (_open, _close, _split_table, _merge_tables, _merge, _factorise, _refactor)


def perturb(rng: np.random.Generator, net: Network) -> None:
    """Make one round of the search."""
    z, n_values, _ = net.structure
    state = (z, n_values, net.weights, net.bias, net.sociability)
    kept, before = [array.copy() for array in state], fit_parameters(net, 2)
    slots, after = rng.permutation(active_slots(net.structure)), -np.inf
    fold(net)
    CHANGES[rng.integers(len(CHANGES)) if len(slots) else 0](rng, net, slots)
    if n_values.sum() <= net.process.most_effects and not np.array_equal(z, kept[0]):
        _fit_and_unfold(net)
        for _ in range(SETTLING_SWEEPS):
            sweep_nodes(rng, net, True, False, False, new_tally()[0])
            after = fit_parameters(net, 1)
    if after > before and not np.array_equal(z, kept[0]):
        scatter(rng, net)
    else:
        for array, old in zip(state, kept, strict=True):
            array[:] = old
