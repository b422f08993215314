"""Split a table in two, or merge two, with their atoms: a reversible jump.

Two random rows i and j choose the move. To split their table, with atom x, draw a share
w ~ Uniform(0, 1) and a gap g ~ q, and set

    a = x + (1 - w) g,    b = x - w g.

Row i gets a, row j gets b, and each other row gets a with odds w L(a) : (1 - w) L(b). To merge
tables of sizes n_a and n_b, draw w ~ Beta(n_a, n_b) and invert that map, whose Jacobian is 1. With
k tables before the split, and n = n_a + n_b, its acceptance ratio is

    opening_k   G(n_a) G(n_b)     p(a) p(b)    L_i(a) L_j(b) prod [w L(a) + (1 - w) L(b)]
    --------- * ------------- *  ----------- * ------------------------------------------
    G(n)        Gamma(1 - d)      p(x) q(g)                   prod L(x)

where G(m) = Gamma(m - d) / Gamma(m). The atoms of empty slots are integrated out.

Its main work is to join two tables that describe one group, which rows alone do in N sweeps.
"""

import math
from typing import NamedTuple

import numpy as np

from bnp_models.models.own.moves.atoms import redraw_empty
from bnp_models.models.own.moves.target import Prior, State, Target
from bnp_models.moves.tally import record

# The gap is normal, with one of these multiples of the distance that one row can resolve.
GAP_SCALES = np.array([0.2, 0.6, 1.4])
PROBE = 1e-3  # The step of a finite difference, in units of the prior's spread.


class Jump(NamedTuple):
    """The two ends of a move, and what connects them."""

    merged: State
    split: State
    f: int
    pair: np.ndarray  # The rows i and j.
    slots: np.ndarray  # Of a and b. The merged table has the first.
    share: float
    resolution: np.ndarray


def split_merge(
    rng: np.random.Generator,
    target: Target,
    state: State,
    prior: Prior,
    f: int,
    visit: float,
    spread: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Propose one split or merge in restaurant `f`."""
    if len(state.z) < 2:
        return
    pair = rng.choice(len(state.z), 2, replace=False)
    splitting = state.z[pair[0], f] == state.z[pair[1], f]
    opening = prior.weights(state.z, f, visit)
    weight = opening[np.count_nonzero(np.bincount(state.z[:, f])) - (not splitting)]
    if weight == 0:
        return
    jump = (_split if splitting else _merge)(rng, target, state, f, pair, spread)
    log_ratio = math.log(weight) + _log_ratio(target, jump, prior.discount)
    if record(counts, (log_ratio if splitting else -log_ratio) > -rng.standard_exponential()):
        state.assign(jump.split if splitting else jump.merged)
        if not splitting:
            redraw_empty(target, state)


def _split(
    rng: np.random.Generator,
    target: Target,
    merged: State,
    f: int,
    pair: np.ndarray,
    spread: np.ndarray,
) -> Jump:
    slots = np.array([merged.z[pair[0], f], rng.choice(np.flatnonzero(~target.in_use(merged)[f]))])
    resolution = _resolution(target, merged, f, slots[0], spread)
    share, gap = rng.random(), rng.choice(GAP_SCALES) * rng.normal(0, resolution)
    split, atom = merged.copy(), merged.atoms[f, slots[0]]
    split.atoms[f, slots] = atom + (1 - share) * gap, atom - share * gap
    with_a, with_b = target.table(split, f, slots)
    leaves = with_b - with_a + np.log((1 - share) / share) > rng.logistic(size=len(with_a))
    split.z[leaves & (merged.z[:, f] == slots[0]), f] = slots[1]
    split.z[pair, f] = slots
    return Jump(merged, split, f, pair, slots, share, resolution)


def _merge(
    rng: np.random.Generator,
    target: Target,
    split: State,
    f: int,
    pair: np.ndarray,
    spread: np.ndarray,
) -> Jump:
    slots, merged = split.z[pair, f], split.copy()
    share, (a, b) = rng.beta(*np.bincount(split.z[:, f])[slots]), split.atoms[f, slots]
    merged.atoms[f, slots[0]] = share * a + (1 - share) * b
    merged.z[split.z[:, f] == slots[1], f] = slots[0]
    resolution = _resolution(target, merged, f, slots[0], spread)
    return Jump(merged, split, f, pair, slots, share, resolution)


def _resolution(target: Target, state: State, f: int, slot: int, spread: np.ndarray) -> np.ndarray:
    """Return the standard error that each number of an atom would have from one of its rows."""
    trial = state.copy()
    log_density, atom = target.conditional(trial, f), trial.atoms[f, slot]
    bend = np.tile(-2 * log_density()[slot], (len(atom), 1))
    for coordinate, start in enumerate(state.atoms[f, slot]):
        for sign in (-1, 1):
            atom[coordinate] = start + sign * PROBE * spread[coordinate]
            bend[coordinate] += log_density()[slot]
        atom[coordinate] = start
    n_rows = np.count_nonzero(state.z[:, f] == slot)
    ratio = PROBE * np.sqrt(n_rows / np.abs(bend))
    return spread * np.where((ratio > 0) & (ratio < 1), ratio, 1.0)


def _log_ratio(target: Target, jump: Jump, discount: float) -> float:
    """Return the log ratio of the split, without the opening weight."""
    merged, split, f, pair, slots, share, resolution = jump
    with_a, with_b = target.table(split, f, slots)
    mixed = np.logaddexp(np.log(share) + with_a, np.log1p(-share) + with_b)
    mixed[pair] = with_a[pair[0]], with_b[pair[1]]
    likelihood = (mixed - np.fmax(target.by_row(merged), -np.inf))[merged.z[:, f] == slots[0]].sum()
    atoms = target.prior_by_slot(split)[f, slots].sum() - target.prior_by_slot(merged)[f, slots[0]]
    n_a, n_b = np.bincount(split.z[:, f])[slots]
    g_a, g_b, g_n = (math.lgamma(n - discount) - math.lgamma(n) for n in (n_a, n_b, n_a + n_b))
    sizes = g_a + g_b - g_n - math.lgamma(1 - discount)
    gap = split.atoms[f, slots[0]] - split.atoms[f, slots[1]]
    return sizes + atoms + likelihood - _log_gap_density(gap, resolution)


def _log_gap_density(gap: np.ndarray, resolution: np.ndarray) -> float:
    each = -np.sum((gap / resolution) ** 2) / (2 * GAP_SCALES**2) - gap.size * np.log(GAP_SCALES)
    constant = math.log(len(GAP_SCALES)) + np.log(math.sqrt(2 * math.pi) * resolution).sum()
    return np.logaddexp.reduce(each) - constant
