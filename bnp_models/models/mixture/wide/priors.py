"""Which tables are wide, and their default priors."""

import math

import numpy as np

from bnp_models.data.arguments import FactorCount
from bnp_models.families.family import Family
from bnp_models.families.likelihood import Group
from bnp_models.families.pooled.family import (
    DF_PRIOR,
    MOST_CORRELATED,
    PooledStudentT,
    common_defaults,
    shape_defaults,
)
from bnp_models.families.warps import Warp
from bnp_models.models.mixture.wide.cells import in_chunks, read_cells
from bnp_models.models.mixture.wide.layer import Wide
from bnp_models.models.mixture.wide.pilot import pilot
from bnp_models.moves.hyperpriors import (
    Defaults,
    LogNormalPrior,
    RootInverseGammaPrior,
    WishartPrior,
)

USUAL_MOST = 20  # Factors.
ROWS_PER_FACTOR, ROWS_PER_COLUMN = 6, 5
ALWAYS_CORRELATED = 12  # Columns.
NOISE_ROWS = 0.04  # The noise's prior counts as this share of the rows, so no column gets none.
LEAST_WITHIN = 0.25  # A cluster's variance along a factor, over that of a score's own error.
# Of the intercept and the effects, in a typical column's spread. That spread includes the shifts.
KNOWN_SD = 1.5


def is_wide(n_factors: FactorCount, measure: Family, n_rows: int, n_columns: int) -> bool:
    """Tell whether so many columns under this base measure get factors."""
    can = isinstance(measure, PooledStudentT) and measure.takes_factors
    if n_factors != "auto" and n_factors and not can:
        raise ValueError(
            "n_factors needs the default base measure, PooledStudentT, with no mean, covariance, "
            "correlated or pooled, and no prior of yours on df or bend."
        )
    most = np.clip(n_rows // ROWS_PER_COLUMN, ALWAYS_CORRELATED, MOST_CORRELATED)
    is_wanted = n_columns > most if n_factors == "auto" else bool(n_factors) and n_columns > 1
    return bool(can and is_wanted and n_rows >= ROWS_PER_FACTOR)


def wide_priors(
    measure: PooledStudentT,
    group: Group,
    table: np.ndarray,
    design: np.ndarray,
    n_factors: FactorCount,
) -> tuple[Wide, Defaults, Defaults]:
    """Return the model's fixed parts, and the defaults of its two families."""
    (n_rows, n_columns), positions = (len(table), len(group.columns)), np.array(group.positions)
    warps, sigma = np.ones((n_columns, 5)), np.empty(n_columns)
    for some in in_chunks(np.arange(n_columns), n_rows):
        found = common_defaults(tuple(group.columns[j] for j in some), table[:, positions[some]])[0]
        warps[some, 1:] = np.transpose([found[name] for name in Warp._fields[1:]])
        sigma[some] = found["bend"][1]  # type: ignore[index]
    is_learned = measure.transform and measure.bend is None
    warps[:, 0] = 1.0 if measure.bend is None else measure.bend
    seen = read_cells(group.columns, table, group.positions)
    most = min(USUAL_MOST, n_columns // 2) if isinstance(n_factors, str) else n_factors
    most = min(most, n_columns - 1, n_rows // ROWS_PER_FACTOR)
    centred = (design - design.mean(0)).T
    quick = pilot(seen, warps.copy(), np.vstack([np.ones(n_rows), centred]), (1, most), is_learned)
    noise_sd, size = np.where(quick.noise_sd, quick.noise_sd, warps[:, 4]), len(quick.strengths)
    shape = 1 + NOISE_ROWS * n_rows / 2
    wide = Wide(
        KNOWN_SD * np.quantile(warps[:, 4] / noise_sd, 0.75) / np.append(1, centred.std(1)),
        RootInverseGammaPrior(shape, shape * noise_sd**2),
        RootInverseGammaPrior(2.0, 2 * quick.strengths / n_columns),
        warps,
    )
    columns: Defaults = dict(zip(Warp._fields, warps.T, strict=True))
    columns["bend"] = LogNormalPrior(1.0, sigma) if is_learned else 1.0
    columns["df"] = DF_PRIOR if measure.heavy_tails else math.inf
    floor = np.minimum(LEAST_WITHIN / quick.strengths, 0.1)
    scores: Defaults = {"mean": 0.0, "df": math.inf, "spread": 1.0, **shape_defaults(size)}
    return wide, columns, scores | {"covariance": WishartPrior(np.full(size, 0.3), floor)}
