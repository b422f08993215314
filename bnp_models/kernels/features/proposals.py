"""Metropolis-Hastings on whole features: change one or two, and compare the collapsed joint J.

J is the likelihood times the prior density of the *set* of features. With R features, a move that
merges a random ordered pair, against one that splits a random feature with probability q, has

    merge ratio  (J' / J) q R          split ratio  (J' / J) / (q (R + 1)).
"""

from typing import Any, NamedTuple

import numpy as np

from bnp_models.compiling import compiled
from bnp_models.kernels.features.design import (
    build,
    factorise,
    log_likelihood,
    solve_upper,
    sum_of_squares,
)
from bnp_models.kernels.features.prior import log_prior
from bnp_models.kernels.features.state import (
    Data,
    Process,
    Scales,
    Structure,
    count_effects,
    list_active,
    set_feature,
)


class Posterior(NamedTuple):
    """A structure and all that its probability depends on."""

    data: Data
    structure: Structure
    process: Process
    scales: Scales


class Saved(NamedTuple):
    """Two slots as they were. The two may be one and the same."""

    first: int
    first_labels: np.ndarray
    second: int
    second_labels: np.ndarray


@compiled
def log_joint(posterior: Posterior) -> float:
    """Return log J, or minus infinity if the structure does not fit in storage."""
    data, structure, process, scales = posterior
    if count_effects(structure.n_values, process.sparse) > process.most_effects:
        return -np.inf
    design = build(data, structure, process.sparse, np.int64(0))
    return log_prior(design, process) + log_likelihood(design, data, scales, sum_of_squares(data.x))


@compiled
def mean_effects(posterior: Posterior) -> np.ndarray:
    """Return the posterior mean W: the intercept's line if there is one, then in slot order."""
    design = build(posterior.data, posterior.structure, posterior.process.sparse, np.int64(0))
    _, factor, mean, _ = factorise(design, posterior.data.intercept, posterior.scales)
    solve_upper(factor, mean)
    return mean


@compiled
def active_slots(structure: Structure) -> np.ndarray:
    """Return the slots in use."""
    slots = np.empty(len(structure.n_values), np.int64)
    return slots[: list_active(structure.n_values, slots)]


@compiled
def save(structure: Structure, first: int, second: int) -> Saved:
    """Copy two slots before a proposal changes them."""
    return Saved(first, structure.z[first].copy(), second, structure.z[second].copy())


@compiled
def store(state: Any, two: Saved) -> None:
    """Write two slots of a `Posterior` or a `Network`."""
    set_feature(state.structure, two.second, two.second_labels, state.process.sparse)
    set_feature(state.structure, two.first, two.first_labels, state.process.sparse)


@compiled
def settle(
    posterior: Posterior, before: Saved, current: float, proposed: float, bar: float
) -> float:
    """Keep a change if it raises log J by more than `bar`, or else undo it. Return log J."""
    if proposed - current > bar:
        return proposed
    store(posterior, before)
    return current
