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

import numpy as np

from bnp_models._jit import compiled, lean
from bnp_models.models.own.moves.atoms import Frame, add_by_slot, shift
from bnp_models.models.own.moves.relabel import copy_atom
from bnp_models.models.own.moves.target import (
    ATOM_PRIOR,
    State,
    Target,
    cell_owners,
    conditionals,
    gather,
    labels_of,
    set_labels,
    sizes_of,
    tabulate,
)
from bnp_models.moves.draws import draw_index, draw_pair, log_uniform
from bnp_models.moves.partitions.state import count_occupied
from bnp_models.moves.tally import record

# The gap is normal, with one of these multiples of the distance that one row can resolve.
GAP_SCALES = np.array([0.2, 0.6, 1.4])
PROBE = 1e-2  # The step of a finite difference, in standard deviations.


@compiled
def split_merge(
    rng: np.random.Generator,
    target: Target,
    state: State,
    f: int,
    frame: Frame,
    opening: np.ndarray,
    discount: float,
    counts: np.ndarray,
) -> None:
    """Propose one split or merge in restaurant `f`. Empty slots' atoms are stale afterwards."""
    if len(state.z) < 2:
        return
    (i, j), sizes = draw_pair(rng, len(state.z)), sizes_of(target, state, f)
    a, b, n_tables = state.z[i, f], state.z[j, f], count_occupied(sizes)
    splitting = a == b
    weight = opening[n_tables if splitting else n_tables - 1]
    if weight == 0:
        return
    atoms, labels = state.atoms[f], labels_of(state, f)
    before, n_rows = atoms.copy(), sizes[a] if splitting else sizes[a] + sizes[b]
    if splitting:
        b, share = _empty_slot(rng, sizes, n_tables), rng.random()
    else:
        share = rng.beta(float(sizes[a]), float(sizes[b]))
        _combine(share, before[a], 1 - share, before[b], atoms[a])
        for row, label in enumerate(labels):
            state.z[row, f] = a if label == b else label
    whole, owners = atoms[a].copy(), cell_owners(target, state, f)
    log_merged, resolution = _probe(target, state, f, a, n_rows, frame, owners)

    gap = np.zeros(whole.shape)
    if splitting:
        _draw_gap(rng, frame, resolution, gap)
        _combine(1.0, whole, 1 - share, gap, atoms[a])
        _combine(1.0, whole, -share, gap, atoms[b])
    else:
        _combine(1.0, before[a], -1.0, before[b], gap)
        copy_atom(before[a], atoms[a])
    slots, prior = np.empty(2, np.int64), np.zeros(len(atoms) * atoms.shape[2])
    slots[0], slots[1] = a, b
    table, n_a, n_b = tabulate(target, state, f, slots), 0, 0
    gather(target, state, ATOM_PRIOR, owners[1], prior)
    log_split = _of_slot(prior, a, atoms.shape[2]) + _of_slot(prior, b, atoms.shape[2])
    for row in range(len(labels)):
        if state.z[row, f] != a:
            continue
        if row in (i, j):
            leaves = row == j
            log_split += table[int(leaves), row]
        else:
            largest = max(table[0, row], table[1, row])
            with_b = (1 - share) * math.exp(table[1, row] - largest)
            either = share * math.exp(table[0, row] - largest) + with_b
            leaves = rng.random() * either < with_b if splitting else labels[row] == b
            log_split += largest + math.log(either)
        n_a, n_b = n_a + (not leaves), n_b + leaves
        if leaves and splitting:
            state.z[row, f] = b

    log_ratio = math.log(weight) + log_split - log_merged - _log_gap(gap, frame, resolution)
    log_ratio += _log_g(n_a, discount) + _log_g(n_b, discount) - _log_g(n_rows, discount)
    log_ratio -= math.lgamma(1 - discount)
    if not record(counts, (log_ratio if splitting else -log_ratio) > log_uniform(rng)):
        set_labels(state, f, labels)
        copy_atom(before[a], atoms[a])
        copy_atom(before[b], atoms[b])
    elif not splitting:
        copy_atom(whole, atoms[a])


@lean
def _log_g(size: int, discount: float) -> float:
    return math.lgamma(size - discount) - math.lgamma(size)


@lean
def _empty_slot(rng: np.random.Generator, sizes: np.ndarray, n_tables: int) -> int:
    left, slot = draw_index(rng, len(sizes) - n_tables), -1
    while left >= 0:
        slot += 1
        left -= sizes[slot] == 0
    return slot


@lean
def _combine(p: float, x: np.ndarray, q: float, y: np.ndarray, out: np.ndarray) -> None:
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            out[i, j] = p * x[i, j] + q * y[i, j]


@lean
def _of_slot(cells: np.ndarray, slot: int, n_columns: int) -> float:
    total = 0.0
    for column in range(n_columns):
        total += cells[slot * n_columns + column]
    return total


@compiled
def _probe(
    target: Target,
    state: State,
    f: int,
    slot: int,
    n_rows: int,
    frame: Frame,
    owners: tuple[np.ndarray, np.ndarray],
) -> tuple[float, np.ndarray]:
    """Return an atom's log conditional, and the standard errors that one of its rows would give."""
    atom, gain = state.atoms[f, slot], add_by_slot(target, state, f, frame.gain)[slot]
    start, middle, resolution = atom.copy(), conditionals(target, state, owners), gain.copy()
    n_directions, n_columns = atom.shape
    for direction in range(n_directions):
        bend = np.zeros(n_columns)
        for sign in (-1.0, 1.0):
            for column in range(n_columns):
                step = resolution[direction, column] = PROBE / math.sqrt(
                    1 + gain[direction, column]
                )
                shift(start, frame.axes, direction, column, sign * step, atom)
            found = conditionals(target, state, owners)
            for column in range(n_columns):
                bend[column] += found[slot * n_columns + column] - middle[slot * n_columns + column]
        for column in range(n_columns):
            error = resolution[direction, column] * math.sqrt(n_rows / abs(bend[column]))
            resolution[direction, column] = error if 0 < error < 1 else 1.0
    copy_atom(start, atom)
    return _of_slot(middle, slot, n_columns), resolution


@lean
def _draw_gap(
    rng: np.random.Generator, frame: Frame, resolution: np.ndarray, gap: np.ndarray
) -> None:
    scale = GAP_SCALES[draw_index(rng, len(GAP_SCALES))]
    for direction in range(gap.shape[0]):
        for column in range(gap.shape[1]):
            step = scale * resolution[direction, column] * rng.standard_normal()
            shift(gap, frame.axes, direction, column, step, gap)


@lean
def _log_gap(gap: np.ndarray, frame: Frame, resolution: np.ndarray) -> float:
    squares, constant = 0.0, frame.log_volume + math.log(len(GAP_SCALES))
    for direction in range(gap.shape[0]):
        for column in range(gap.shape[1]):
            step = 0.0
            for coordinate in range(gap.shape[0]):
                step += gap[coordinate, column] * frame.inverse[column, coordinate, direction]
            squares += (step / resolution[direction, column]) ** 2
            constant += math.log(math.sqrt(2 * math.pi) * resolution[direction, column])
    total = -math.inf
    for scale in GAP_SCALES:
        each = -squares / (2 * scale**2) - gap.size * math.log(scale)
        total = max(total, each) + math.log1p(math.exp(-abs(total - each)))
    return total - constant
