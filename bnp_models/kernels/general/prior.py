"""The three priors, as the weights of one feature's labels given the other features.

A row that has been taken out of a restaurant with k tables left

    joins table t      with weight n_t - d
    opens a new one    with weight c + k d                  under the CRP,
                                   gamma / M + (k - 1) d    under the sparse product, if k > 1.

Under the IBP it takes a feature that m others hold with odds m + mass / K : N - 1 - m + theta.

A feature that comes into use, beside R others, has mass (1 - R / K) / (slots - R) in place of
mass / K or gamma / M. That is the ratio of the two values of ``logp``, and it holds for K = inf.
"""

from typing import NamedTuple

import numpy as np


class Prior(NamedTuple):
    """A prior over labels, at the current values of its parameters."""

    kind: str  # "crp", "ibp" or "sparse".
    first: float  # The concentration, or gamma.
    second: float  # The discount, or the IBP's theta.
    n_labels: int  # Of one feature.
    ordered: bool  # Whether labels are numbered in order of first appearance.
    size: float = np.inf  # K or M.
    most_tables: float = np.inf  # Of a sparse product, over all restaurants.

    @property
    def mass(self) -> float:
        """What the K or M features share."""
        return self.first * self.second if self.kind == "ibp" else self.first


def count_tables(z: np.ndarray) -> np.ndarray:
    """Return the number of tables in each restaurant of a sparse product; 0 if it is degenerate."""
    largest = z.max(0)
    return largest + (largest > 0)


def birth_weight(prior: Prior, z: np.ndarray, f: int) -> float:
    """Return the weight with which feature `f` comes into use."""
    in_use = z.any(0)
    others = in_use.sum() - in_use[f]
    return prior.mass * (1 - others / prior.size) / (len(in_use) - others)


def opening_weights(prior: Prior, z: np.ndarray, f: int, visit: float = 1.0) -> np.ndarray:
    """Return the weight of a new table in restaurant `f`, by the number k that it has already.

    If a degenerate restaurant gets its turn with probability `visit` only, a birth weighs that
    much more.
    """
    k, discount = np.arange(prior.n_labels + 1), prior.second
    if prior.kind == "crp":
        weights = prior.first + k * discount
    else:
        weights, tables = prior.mass / prior.size + (k - 1) * discount, count_tables(z)
        weights[1] = birth_weight(prior, z, f) / visit
        weights[tables.sum() - tables[f] + k >= prior.most_tables] = 0
    weights[0], weights[-1] = 1, 0  # A first table has no rival, and the last has no slot.
    return weights


def taking_odds(prior: Prior, z: np.ndarray, f: int, visit: float = 1.0) -> np.ndarray:
    """Return the odds that a row takes an IBP's feature, by the number of others that hold it."""
    holders = np.arange(len(z))
    take = holders + prior.mass / prior.size
    take[0] = birth_weight(prior, z, f) / visit
    return take / (len(z) - 1 - holders + prior.second)


def cap_reached(prior: Prior, z: np.ndarray) -> int:
    """Return 1 if every slot is in use and more could be, 2 if the tables ran out, or else 0."""
    if prior.kind == "crp":
        return int(len(z) > prior.n_labels == len(np.unique(z)))
    if z.shape[1] < prior.size and z.any(0).all():
        return 1
    return 2 * (prior.kind == "sparse" and z.size > prior.most_tables <= count_tables(z).sum() + 1)
