"""The tables of a hierarchical Dirichlet process, and its top-level weights. Each gives the other.

A model holds the tables, and the moves in ``groups.py`` use the weights. If cluster k has m_k
tables, the weights are Dirichlet(m_1, ..., m_K, g). Given the weights, the rows that a group has in
one cluster sit at tables by a CRP whose concentration is that cluster's share.
"""

import math
from collections.abc import Mapping

import numpy as np

from bnp_models._jit import compiled, lean
from bnp_models.moves.draws import draw_index, slice_sampler
from bnp_models.moves.hyperpriors import log_hyperprior
from bnp_models.moves.partitions.groups import log_rising

CONCENTRATIONS = ("concentration", "group_concentration")


class Franchise:
    """Each row's table, and each slot's number of tables and share. It starts with rows alone."""

    def __init__(self, of_row: np.ndarray, n_slots: int) -> None:
        self.order, sizes = np.argsort(of_row, kind="stable"), np.bincount(of_row)
        self.group_sizes = sizes[sizes > 0]
        self.tables, self.served = np.arange(len(of_row)), np.zeros(n_slots, np.int64)
        self.shares = np.zeros(n_slots + 1)

    def load(self, tables: np.ndarray, z: np.ndarray) -> None:
        """Take tables that may have any names."""
        self.tables = tables.astype(np.int64)
        self.served = table_counts(self.tables, z, len(self.served))

    def draw_shares(self, rng: np.random.Generator, top: float, own: float) -> None:
        """Gibbs: draw the weights given the tables, for the two concentrations."""
        drawn = rng.standard_gamma(np.append(self.served, top))
        self.shares[:] = own * drawn / drawn.sum()

    def seat(self, rng: np.random.Generator, z: np.ndarray) -> None:
        """Gibbs: draw the tables given the weights, and number them from 0."""
        self.served[:], used = 0, self.served[: z.max() + 1]
        self.tables = _seat(rng, self.order, self.group_sizes, z, self.shares, used)

    def learn(
        self,
        rng: np.random.Generator,
        values: Mapping[str, float | np.ndarray],
        priors: Mapping[str, np.record],
    ) -> dict[str, float]:
        """Draw the concentrations that have `priors`, given the tables. The shares go stale."""
        n_tables = int(self.served.sum())
        top = int(np.count_nonzero(self.served)), np.array([n_tables])
        return {
            key: _draw_concentration(rng, values[key], priors[key], *given)
            for key, given in zip(CONCENTRATIONS, [top, (n_tables, self.group_sizes)], strict=True)
            if key in priors
        }


def table_counts(tables: np.ndarray, z: np.ndarray, n_slots: int) -> np.ndarray:
    """Count the tables in each slot."""
    slot_of = np.full(tables.max() + np.int64(1), n_slots)
    slot_of[tables] = z
    return np.bincount(slot_of, minlength=n_slots + 1)[:n_slots]


@compiled
def _seat(
    rng: np.random.Generator,
    order: np.ndarray,
    group_sizes: np.ndarray,
    z: np.ndarray,
    shares: np.ndarray,
    served: np.ndarray,
) -> np.ndarray:
    tables, taken = np.empty(len(z), np.int64), np.empty(len(z), np.int64)
    first, seated = np.zeros(len(served), np.int64), np.zeros(len(served), np.int64)
    start, n_tables = 0, 0
    for size in group_sizes:
        rows, start, place = order[start : start + size], start + size, 0
        for row in rows:
            seated[z[row]] += 1
        for k in range(len(served)):  # Each cluster's rows get a stretch of `taken`.
            first[k], place, seated[k] = place, place + seated[k], 0
        for row in rows:
            k = z[row]
            if seated[k] and rng.random() * (seated[k] + shares[k]) < seated[k]:
                tables[row] = taken[first[k] + draw_index(rng, seated[k])]
            else:
                tables[row], n_tables = n_tables, n_tables + 1
                served[k] += 1
            taken[first[k] + seated[k]] = tables[row]
            seated[k] += 1
        for row in rows:
            seated[z[row]] = 0
    return tables


@lean
def _log_concentration(log_c: float, prior: np.record, n_opened: int, sizes: np.ndarray) -> float:
    total = log_hyperprior(prior, log_c) + n_opened * log_c
    for size in sizes:  # Gamma(c) is written as Gamma(c + 1) / c, which holds for the least c.
        total -= log_c + log_rising(math.exp(log_c) + 1, size - 1)
    return total


_slice = slice_sampler(_log_concentration)


@compiled
def _draw_concentration(
    rng: np.random.Generator, now: float, prior: np.record, n_opened: int, sizes: np.ndarray
) -> float:
    """Update the concentration of restaurants of these `sizes`, with `n_opened` tables in all."""
    return math.exp(_slice(rng, math.log(now), 2.0, (prior, n_opened, sizes)))
