"""What a move knows of a prior over features.

Each of `size` features is a restaurant, and its tables are its values. The features share a mass
equally. A row that has been taken out of one, and leaves K values,

    stays at a blank value     with weight n_0 + start
    joins any other value k    with weight n_k - discount
    opens a new one            with weight share + (K - 1) discount.

A blank value is there before any row is, as an IBP's 0 is. Otherwise the first row founds the first
value, and `start` is 1 - discount. With discount = -share no third value opens, so features are
binary. A feature is in use once it has two values; `bnp_models.processes.counts` counts those.
"""

import math
from typing import NamedTuple

import numpy as np

from bnp_models._jit import formula, lean
from bnp_models.processes.counts import log_placements
from bnp_models.processes.seating import new_table_weight
from bnp_models.processes.series import soft_harmonic


class Process(NamedTuple):
    """The prior, at the present values of its parameters."""

    gamma: float
    mass_per_gamma: float
    start: float
    discount_base: float  # The discount is this, plus `discount_slope` times the share.
    discount_slope: float
    n_blank: int  # Values: 0 or 1.
    n_rows: int
    size: float  # M or K; may be infinite.
    most_effects: int  # Storage for values that are not blank, over all features.


@formula
def with_gamma(process: Process, gamma: float) -> Process:
    """Return the prior with another gamma."""
    return Process(gamma, *process[1:])


@formula
def mass(process: Process) -> float:
    """Return what the features share."""
    return process.gamma * process.mass_per_gamma


@formula
def share(process: Process) -> float:
    """Return one feature's part of the mass, which is the weight of its second value."""
    return mass(process) / process.size


@formula
def discount(process: Process) -> float:
    """Return what is taken from a value's size to give its weight."""
    return process.discount_base + process.discount_slope * share(process)


@formula
def opening(process: Process, n_values: int | np.ndarray) -> float:
    """Return the weight of a new value beside some others."""
    return new_table_weight(share(process), discount(process), n_values)


@formula
def n_steps(process: Process) -> int:
    """Return the number of rows that could open a feature's second value."""
    return process.n_rows - 1 + process.n_blank


@formula
def own_rate(process: Process, n_active: int | np.ndarray) -> float:
    """Return the odds that a row opens one of the features not in use, summed over those."""
    return mass(process) * (1 - n_active / process.size) / (process.start + n_steps(process) - 1)


@lean
def log_feature(process: Process, sizes: np.ndarray) -> float:
    """Return the log probability of a feature in use, over the share, from its values' sizes."""
    start, d, founders = process.start, discount(process), 1 - process.n_blank
    total = math.lgamma(start + share(process))
    total, k = total - math.lgamma(start + share(process) + n_steps(process)), 0
    for size in sizes:
        if k == 0 and size >= founders:
            total, k = total + math.lgamma(start + size - founders) - math.lgamma(start), 1
        elif size:
            total += math.lgamma(size - d) - math.lgamma(1 - d)
            total, k = total + (math.log(opening(process, k)) if k > 1 else 0.0), k + 1
    return total


@lean
def log_prior(process: Process, sizes: np.ndarray) -> float:
    """Return the log density of a set of features, from a row of `sizes` for each."""
    exposure = soft_harmonic(process.start, n_steps(process), share(process))
    total = log_placements(len(sizes), mass(process), process.size, exposure)
    for feature in range(len(sizes)):
        total += log_feature(process, sizes[feature])
    return total + math.lgamma(len(sizes) + 1)
