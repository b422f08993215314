"""What the hierarchical Dirichlet process adds to an urn (Teh, Jordan, Beal and Blei, 2006).

Each cluster k has a top-level weight b_k, and b_rest is that of all the clusters with no row. With
the groups' concentration c, a row of group j that has been taken out

    joins cluster k       with weight n_jk + c b_k
    opens a new cluster   with weight c b_rest.

With the top-level concentration g, the labels and the weights have a density proportional to

    g^K b_rest^(g - 1) prod_k [1 / b_k prod_j Gamma(c b_k + n_jk) / Gamma(c b_k)].

The kernels keep each c b_k, and call it the cluster's *share*.
"""

import math
from typing import NamedTuple

import numpy as np

from bnp_models.compiling import compiled, inlined, lean
from bnp_models.families.hyperpriors import log_hyperprior
from bnp_models.moves.draws import draw_index, slice_sampler


class Groups(NamedTuple):
    """The rows' groups. For a prior that has none, `of_row` is empty."""

    of_row: np.ndarray
    counts: np.ndarray  # Slots by groups: n_jk.
    shares: np.ndarray  # Of each slot, and last of the rest.
    parts: np.ndarray  # The counts of the two parts of a split.


def new_groups(of_row: np.ndarray, n_groups: int, n_slots: int) -> Groups:
    """Allocate them."""
    counts, parts = np.zeros((n_slots, n_groups), np.int64), np.zeros((2, n_groups), np.int64)
    return Groups(of_row.astype(np.int64), counts, np.zeros(n_slots + 1), parts)


@compiled
def no_groups() -> Groups:
    """Return those of a flat prior."""
    none = np.empty((0, 0), np.int64)
    return Groups(np.empty(0, np.int64), none, np.zeros(1), none)


@inlined
def leave(groups: Groups, row: int, k: int, closes: bool) -> None:
    """Take a row out of cluster `k`. If that `closes` it, its weight goes back to the rest."""
    if len(groups.of_row):
        groups.counts[k, groups.of_row[row]] -= 1
        if closes:
            groups.shares[-1], groups.shares[k] = groups.shares[-1] + groups.shares[k], 0.0


@inlined
def join(groups: Groups, row: int, k: int) -> None:
    """Put a row into cluster `k`."""
    if len(groups.of_row):
        groups.counts[k, groups.of_row[row]] += 1


@lean
def break_off(rng: np.random.Generator, groups: Groups, k: int, concentration: float) -> None:
    """Give a new cluster a Beta(1, g) part of the rest."""
    log_kept = math.log(1 - rng.random()) / concentration
    groups.shares[k] = -math.expm1(log_kept) * groups.shares[-1]
    groups.shares[-1] *= math.exp(log_kept)


@lean
def _usual_tables(counts: np.ndarray, share: float) -> float:
    total = 0.0
    for n in counts:
        total += 1 + share * math.log1p((n - 1) / (1 + share)) if n else 0.0
    return total


@lean
def draw_fraction(rng: np.random.Generator, groups: Groups, share: float) -> float:
    """Propose the second part's fraction of a `share` that is being split."""
    first = rng.standard_gamma(_usual_tables(groups.parts[0], share / 2))
    second = rng.standard_gamma(_usual_tables(groups.parts[1], share / 2))
    return second / (first + second)


@lean
def log_split(first: np.ndarray, second: np.ndarray, share: float, fraction: float) -> float:
    """Return log(prior ratio without g, times the Jacobian, over `draw_fraction`'s density)."""
    a, b = _usual_tables(first, share / 2), _usual_tables(second, share / 2)
    total = math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
    total -= a * math.log1p(-fraction) + b * math.log(fraction)
    for j in range(len(first)):
        total += _log_rising(share * (1 - fraction), first[j])
        total += _log_rising(share * fraction, second[j]) - _log_rising(share, first[j] + second[j])
    return total


@lean
def share_out(groups: Groups, first: int, second: int, fraction: float, splits: bool) -> None:
    """Record a split, as was just allocated, or else a merge into `first`."""
    for j in range(groups.counts.shape[1]):
        moved = groups.parts[1, j] * splits
        groups.counts[first, j] = groups.parts[0, j] + groups.parts[1, j] - moved
        groups.counts[second, j] = moved
    if len(groups.of_row):
        share = groups.shares[first] + groups.shares[second]
        groups.shares[first], groups.shares[second] = share * (1 - fraction), share * fraction


@inlined
def _log_rising(x: float, n: int) -> float:
    return math.lgamma(x + n) - math.lgamma(x) if n else 0.0


@compiled
def seat_at_tables(rng: np.random.Generator, groups: Groups, z: np.ndarray) -> np.ndarray:
    """Seat each group's rows of each cluster by a CRP with its share, and recount `groups`.

    Return each row's table, which is named by its first row.
    """
    counts, tables, order = groups.counts, np.empty_like(z), np.empty_like(z)
    counts[:] = 0
    for row, k in enumerate(z):
        counts[k, groups.of_row[row]] += 1
    starts, seated, total = np.empty_like(counts), np.zeros_like(counts), 0
    for k in range(len(counts)):
        for j in range(counts.shape[1]):
            starts[k, j], total = total, total + counts[k, j]
    for row, k in enumerate(z):
        j, tables[row] = groups.of_row[row], row
        if seated[k, j] and rng.random() * (seated[k, j] + groups.shares[k]) < seated[k, j]:
            tables[row] = tables[order[starts[k, j] + draw_index(rng, seated[k, j])]]
        order[starts[k, j] + seated[k, j]] = row
        seated[k, j] += 1
    return tables


@lean
def _log_concentration(log_c: float, prior: np.record, n_opened: int, sizes: np.ndarray) -> float:
    total = log_hyperprior(prior, log_c) + n_opened * log_c
    for size in sizes:  # Gamma(c) is written as Gamma(c + 1) / c, which holds for the least c.
        total -= log_c + _log_rising(math.exp(log_c) + 1, size - 1)
    return total


_slice = slice_sampler(_log_concentration)


@compiled
def draw_concentration(
    rng: np.random.Generator, now: float, prior: np.record, n_opened: int, sizes: np.ndarray
) -> float:
    """Update the concentration of restaurants of these `sizes`, with `n_opened` tables in all."""
    return math.exp(_slice(rng, math.log(now), 2.0, (prior, n_opened, sizes)))
