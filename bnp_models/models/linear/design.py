"""The design matrix B, and the Gaussian algebra that both feature models share.

With ratio = (noise_sd / effect_sd)^2 and P = B'B + ratio I (the intercept gets no ratio),

    A | X ~ Normal(W, noise_sd^2 S) in each column,   S = P^-1,   W = S B'X.
"""

import math
from typing import NamedTuple

import numpy as np

from bnp_models._jit import compiled, inlined, lean
from bnp_models._jit.vector_math import add_multiple
from bnp_models.moves.algebra import cholesky, solve_lower, sum_of_squares
from bnp_models.moves.features.state import Structure, count_effects, list_active

ONES = 0  # The design column that every row has.
BLANK = 1  # Stands for a value that has no effect. Like the next, it is a column of zeros.
NEW = 2  # Stands for a value that is about to open.


class Data(NamedTuple):
    """The cells, and the likelihood's fixed parts. With no columns, moves sample the prior."""

    x: np.ndarray  # Rows by columns, with missing cells drawn, less the continuous terms.
    missing: np.ndarray
    incomplete: np.ndarray  # Whether each row has a missing cell.
    intercept: bool
    intercept_sd: float  # Of its prior, whose mean has been taken off the cells.
    loadings: np.ndarray = np.empty((0, 0))  # Factors by columns.
    scores: np.ndarray = np.empty((0, 0))  # Factors by rows.
    # Perpendicular directions along which the cells were multiplied by their lengths.
    shrunk: np.ndarray = np.empty((0, 0))


class Scales(NamedTuple):
    """The likelihood's two standard deviations."""

    noise_sd: float
    effect_sd: float


class Design(NamedTuple):
    """A structure by design columns. A free column has size 0, and zeros in every matrix."""

    column: np.ndarray  # Rows by slots: the column of the row's value.
    members: np.ndarray  # Each slot's columns.
    n_members: np.ndarray
    sizes: np.ndarray  # Rows in each column.
    gram: np.ndarray  # B'B
    cross: np.ndarray  # B'X
    n_blank: int  # As in `Structure`.


@inlined
def list_held(design: Design, row: int, slots: np.ndarray, held: np.ndarray) -> int:
    """Put a row's design columns at the start of `held`, and return their number."""
    held[0], n = ONES, 1
    for slot in slots:
        held[n] = design.column[row, slot]
        n += held[n] > NEW
    return n


@inlined
def add_row(design: Design, x: np.ndarray, held: np.ndarray, sign: float) -> None:
    """Add a row to the sizes, B'B and B'X, or with sign -1 take it out."""
    for t in held:
        design.sizes[t] += int(sign)
    if len(x):
        for t in held:
            for other in held:
                design.gram[t, other] += sign
            add_multiple(design.cross[t], sign, x)


@compiled
def build(data: Data, structure: Structure, room: int) -> Design:
    """Tabulate a structure, with room for at least `room` effects. They are in slot order."""
    (n_slots, n_rows), n_columns = structure.z.shape, data.x.shape[1]
    width = NEW + 1 + max(room, count_effects(structure.n_values, structure.n_blank))
    dense = width if n_columns else 0
    design = Design(
        np.empty((n_rows, n_slots), np.int32),
        np.empty((n_slots, min(width, n_rows + 2)), np.int32),
        structure.n_values.copy(),
        np.zeros(width, np.int64),
        np.zeros((dense, dense)),
        np.zeros((dense, n_columns)),
        structure.n_blank,
    )
    slots, held, free = np.empty(n_slots, np.int64), np.empty(n_slots + 2, np.int64), NEW + 1
    slots = slots[: list_active(structure.n_values, slots)]
    for slot in slots:
        for value in range(structure.n_values[slot]):
            design.members[slot, value] = BLANK if value < structure.n_blank else free
            free += value >= structure.n_blank
    _tabulate(design, data.x, structure.z, slots, held)
    return design


@lean
def _tabulate(
    design: Design, x: np.ndarray, z: np.ndarray, slots: np.ndarray, held: np.ndarray
) -> None:
    for row in range(len(x)):
        for slot in slots:
            design.column[row, slot] = design.members[slot, z[slot, row]]
        add_row(design, x[row], held[: list_held(design, row, slots, held)], 1.0)


@compiled
def factorise(
    design: Design, intercept: bool, scales: Scales
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """Return the columns in use, P's Cholesky factor L, L^-1 B'X, and log det(P) / 2."""
    used, n = np.empty(len(design.sizes), np.int64), 0
    for t in range(len(design.sizes)):
        used[n] = t
        n += intercept if t == ONES else design.sizes[t] > 0
    factor, white = np.empty((n, n)), np.empty((n, design.cross.shape[1]))
    for i in range(n):
        for j in range(i + 1):
            factor[i, j] = design.gram[used[i], used[j]]
        if used[i] != ONES:
            factor[i, i] += (scales.noise_sd / scales.effect_sd) ** 2
        for j in range(white.shape[1]):
            white[i, j] = design.cross[used[i], j]
    half_log_det = cholesky(factor)
    solve_lower(factor, white)
    return used[:n], factor, white, half_log_det


@compiled
def log_likelihood(design: Design, data: Data, scales: Scales, total_squares: float) -> float:
    """Return log p(X | structure, scales). `total_squares` is the sum of squares of X."""
    (n_rows, n_columns), noise = data.x.shape, scales.noise_sd**2
    if n_columns == 0:
        return 0.0
    used, _, white, half_log_det = factorise(design, data.intercept, scales)
    per_column = (len(used) - data.intercept) * math.log(scales.noise_sd / scales.effect_sd)
    per_column -= half_log_det + (n_rows - data.intercept) / 2 * math.log(2 * math.pi * noise)
    total = n_columns * per_column - max(total_squares - sum_of_squares(white), 0.0) / (2 * noise)
    if data.intercept:  # Centred effects leave the column means to the intercept's own prior.
        variance = data.intercept_sd**2 + noise / n_rows
        for j in range(n_columns):
            mean = design.cross[ONES, j] / n_rows
            total -= 0.5 * (math.log(2 * math.pi * variance) + mean**2 / variance)
    return total
