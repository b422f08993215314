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

from bnp_models._jit import compiled, inlined, lean


class Groups(NamedTuple):
    """The rows' groups. For a prior that has none, `of_row` is empty."""

    of_row: np.ndarray
    counts: np.ndarray  # Slots by groups: n_jk.
    shares: np.ndarray  # Of each slot, and last of the rest.
    parts: np.ndarray  # The counts of the two parts of a split.


def new_groups(of_row: np.ndarray, n_groups: int, shares: np.ndarray) -> Groups:
    """Allocate the counts."""
    counts = np.zeros((len(shares) - 1, n_groups), np.int64)
    return Groups(of_row.astype(np.int64), counts, shares, np.zeros((2, n_groups), np.int64))


def count_groups(groups: Groups, z: np.ndarray) -> None:
    """Recompute the counts from the labels."""
    groups.counts.fill(0)
    np.add.at(groups.counts, (z, groups.of_row), 1)


@compiled
def no_groups() -> Groups:
    """Return those of a flat prior."""
    none = np.empty((0, 0), np.int64)
    return Groups(np.empty(0, np.int64), none, np.zeros(1), none)


@inlined
def give_back(shares: np.ndarray, k: int) -> None:
    """Add the share of a cluster that has closed to the rest."""
    shares[-1], shares[k] = shares[-1] + shares[k], 0.0


@lean
def break_off(rng: np.random.Generator, shares: np.ndarray, k: int, concentration: float) -> None:
    """Give a new cluster a Beta(1, g) part of the rest."""
    log_kept = math.log(1 - rng.random()) / concentration
    shares[k] = -math.expm1(log_kept) * shares[-1]
    shares[-1] *= math.exp(log_kept)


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
        total += log_rising(share * (1 - fraction), first[j])
        total += log_rising(share * fraction, second[j]) - log_rising(share, first[j] + second[j])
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
def log_rising(x: float, n: float) -> float:
    """Return the log of x (x + 1) ... (x + n - 1)."""
    return math.lgamma(x + n) - math.lgamma(x) if n else 0.0
