"""The family of ``kernels.py``."""

import math
from dataclasses import dataclass, field
from types import ModuleType, SimpleNamespace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from bnp_models._jit import Kernel
from bnp_models.data.arguments import FINITE, Hyper, is_symbolic
from bnp_models.data.columns import Column
from bnp_models.families.family import Law, Plan, shape_of
from bnp_models.families.pooled.family import CorrelatedStudent, PooledStudentT
from bnp_models.models.hmm.lags import kernels
from bnp_models.moves.hyperpriors import Defaults, Hyperprior, PowerPrior

# The limit of `shrinkage` is 100 / D^4, within these. In few columns a looser prior would mostly
# give series that explode. In many, a tighter one would make a state cost so little that each phase
# of a cycle took its own.
LOWEST_LIMIT, HIGHEST_LIMIT = 0.004, 30.0


@dataclass(frozen=True, eq=False)
class LaggedStudent(CorrelatedStudent):
    """`PooledStudentT` on columns that have lags."""

    shrinkage: Hyper = None
    start: ArrayLike | None = None  # The centre of a first row, and its spread.
    start_sd: ArrayLike | None = None
    transform: bool = field(default=True, kw_only=True, metadata={"switch": True})

    serial = True
    infers_ranges = property(lambda self: self.transform)
    atoms = {**CorrelatedStudent.atoms, "cluster_lags": ("column", "lag")}
    single_precision = ("cluster_factor", "cluster_lags")
    hyper_dims = {**CorrelatedStudent.hyper_dims, "shrinkage": ()}
    domains = {**CorrelatedStudent.domains, "start": FINITE}
    carrier_hypers = ("bend",)
    kernels = kernels.KERNELS

    @classmethod
    def of(cls, base: PooledStudentT) -> Self:
        """Return the family that does a base measure's work."""
        if base.correlated is False or not base.pooled:
            raise ValueError("With lags, PooledStudentT must stay correlated and pooled.")
        for name in (name for name in ("mean", "df", "bend") if is_symbolic(getattr(base, name))):
            raise ValueError(f"With lags, PooledStudentT's {name} takes a number, and no prior.")
        df, bend = base.df if base.heavy_tails else math.inf, base.bend if base.transform else 1.0
        given = base.mean, base.kappa, base.pooling, df, base.covariance, bend
        return cls(*given, intervals=base.takes_intervals, transform=base.transform)

    @classmethod
    def plan(cls, hyper: str, prior: Hyperprior) -> Plan:
        own = {"covariance": kernels.update_covariance, "df": kernels.update_df}
        return Plan(move=own[hyper]) if hyper in own else super().plan(hyper, prior)

    @staticmethod
    def row_move(n_rows: int, n_columns: int) -> Kernel | None:
        return None

    @staticmethod
    def jump(n_columns: int) -> Kernel | None:
        return None

    @classmethod
    def has_moments(cls, n_columns: int) -> bool:
        return False  # A state that drifts has no mean.

    @staticmethod
    def n_stats(columns: tuple[Column, ...]) -> int:
        return CorrelatedStudent.n_stats(columns * (1 + columns[0].lags))

    @classmethod
    def defaults_for(cls, columns: tuple[Column, ...], values: np.ndarray, views: bool) -> Defaults:
        most = min(max(100 / len(columns) ** 4, LOWEST_LIMIT), HIGHEST_LIMIT)
        found = super().defaults_for(columns, values, views) | {"shrinkage": PowerPrior(1.0, most)}
        return found | {"start": found["centre"], "start_sd": found["spread"]}

    @staticmethod
    def atom_law(laws: ModuleType, name: str, given: SimpleNamespace) -> Law:
        if name != "cluster_lags":
            return CorrelatedStudent.atom_law(laws, name, given)
        size, n_lags = shape_of(("column", "lag"), given.columns)
        lag, column = np.divmod(np.arange(n_lags), size)
        precision = given.shrinkage[:, None] * ((1 + lag) * given.spread[:, column]) ** 2
        covariance = laws.unpacked(given.cluster_factor, given.spread)[:, None]
        covariance = (covariance / precision[:, :, None, None]).reshape((-1, size, size))
        walk = (0 * precision[:, :, None] + np.eye(n_lags, size)).reshape((-1, size))
        law = laws.mv_normal(walk, covariance)  # Of each column of each state's A.
        draw, typical = (x.reshape((-1, n_lags, size)).mT for x in (law.draw, law.typical))
        return Law(
            draw, lambda a: law.logp(a.mT.reshape((-1, size))).reshape((-1, n_lags)), typical
        )
