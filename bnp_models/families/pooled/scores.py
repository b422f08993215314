"""The two families of a wide table: one for its factor scores, and one for its columns.

``models/mixture/wide`` has the model, and the moves that join the two.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from bnp_models._jit import compiled
from bnp_models.data.arguments import Hyper
from bnp_models.data.columns import Column
from bnp_models.families.family import Family
from bnp_models.families.pooled.family import CorrelatedStudent
from bnp_models.families.pooled.kernels import KERNELS, hypers_of, unpack
from bnp_models.families.student import measure

MOST_WITH_MOMENTS = 100  # Columns. The moments of more would take most of a result's memory.


@compiled
def _log_likelihood(prior: np.ndarray, atom: np.ndarray, x: np.ndarray, out: np.ndarray) -> None:
    size = len(x) - 1
    measured = measure(atom[-size:], unpack(atom, hypers_of(prior).spread), x, len(out))
    for i in range(len(out)):
        weight, distance, half_log_det = x[size, i], measured[0, i], measured[2, i]
        out[i] += (size * math.log(weight / (2 * math.pi)) - weight * distance) / 2 - half_log_det


@compiled
def _keep_weights(
    rng: np.random.Generator,
    prior: np.ndarray,
    atoms: np.ndarray,
    z: np.ndarray,
    rows: np.ndarray,
    x: np.ndarray,
    filled: np.ndarray,
) -> None:
    """A row's weight also scales its noise, so only a move that sees the cells may draw it."""


@dataclass(frozen=True, eq=False)
class FactorScores(Family):
    """The clusters of ``kernels.py``, on scores and with each row's weight taken as given."""

    mean: Hyper = None
    kappa: Hyper = None
    pooling: Hyper = None
    df: Hyper = None  # It only holds the place that those kernels expect.
    covariance: Hyper = None
    spread: ArrayLike | None = None

    title = "PooledStudentT"
    column_type = "score"
    joint = True
    atoms, single_precision = CorrelatedStudent.atoms, CorrelatedStudent.single_precision
    domains, hyper_dims = CorrelatedStudent.domains, CorrelatedStudent.hyper_dims
    pinned = {"df": math.inf}  # So no move of the clusters redraws a weight.
    unsummarised = ("covariance",)  # The loadings can make up for any change in it.
    kernels = KERNELS._replace(
        log_likelihood=_log_likelihood, reweigh=_keep_weights, retally=None, bell=None
    )
    plan = CorrelatedStudent.plan
    row_move = staticmethod(CorrelatedStudent.row_move)
    jump = staticmethod(CorrelatedStudent.jump)
    n_stats = staticmethod(CorrelatedStudent.n_stats)
    atom_law = staticmethod(CorrelatedStudent.atom_law)

    @staticmethod
    def columns_at(columns: Sequence[Column], positions: Sequence[int]) -> tuple[Column, ...]:
        """Its positions are those of the factors, which are not in the table."""
        return tuple(Column(f"factor {j}", "real") for j in positions)


@dataclass(frozen=True, eq=False)
class FactorColumns(Family):
    """The tails and transforms of columns that depend on their cluster only through the scores."""

    df: Hyper = None
    bend: Hyper = None
    low: ArrayLike | None = None
    high: ArrayLike | None = None
    centre: ArrayLike | None = None
    spread: ArrayLike | None = None

    title = "PooledStudentT"
    column_type = "real"
    atoms = {}
    domains, hyper_dims = CorrelatedStudent.domains, CorrelatedStudent.hyper_dims
    unsummarised = ("bend",)

    @classmethod
    def has_moments(cls, n_columns: int) -> bool:
        return n_columns <= MOST_WITH_MOMENTS
