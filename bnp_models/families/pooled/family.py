"""The default base measure for numeric columns, and the two families that do its work."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from types import ModuleType, SimpleNamespace
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.cluster.hierarchy import linkage, to_tree
from scipy.spatial.distance import squareform

from bnp_models._jit import Kernel
from bnp_models.data.arguments import FINITE, Domain, Hyper, is_symbolic
from bnp_models.data.columns import Column
from bnp_models.data.intervals import typical_values
from bnp_models.data.ranges import limits
from bnp_models.data.wild import wild_cells
from bnp_models.families.family import Family, Law, Plan, spread
from bnp_models.families.moments import retally_moments
from bnp_models.families.normal_inverse_gamma import NormalInverseGamma
from bnp_models.families.normal_inverse_wishart import positive_definite
from bnp_models.families.pooled.collapsed_rows import reseat_rows
from bnp_models.families.pooled.kernels import KERNELS
from bnp_models.families.pooled.regrouping import regroup
from bnp_models.families.pooled.uncorrelated import hides_round_groups
from bnp_models.families.pooled.updates import update_covariance, update_df
from bnp_models.families.warps import bend_column
from bnp_models.moves.hyperpriors import (
    Defaults,
    Hyperprior,
    LogNormalPrior,
    PowerPrior,
    ShiftedLogNormalPrior,
    WishartPrior,
)

MOST_CORRELATED = 40  # Beyond this, full covariances cost too much time and memory.
FINEST = 1e-6  # Of a cluster's width, in spreads of its column. Sums of squares lose any finer one.
# The chance that a bend is updated, which costs several passes over the data. That of an
# independent column is tied to less, and needs fewer updates.
BEND_CHANCE, LONE_BEND_CHANCE = 0.25, 0.1
ALIKE = 0.8  # Columns with this rank correlation also bend together, as neither can go far alone.
MOST_RANKED = 5000
DF_PRIOR = ShiftedLogNormalPrior(10.0, 2.0)
_SWITCH = {"switch": True}
_DOMAINS = {
    "mean": FINITE,
    "df": Domain("positive", low=0, endless=True),
    "covariance": FINITE,
    "low": Domain("a number", closed=True),
    "high": Domain("a number", endless=True),
    "centre": FINITE,
}


@dataclass(frozen=True, eq=False)
class PooledStudentT(Family):
    """Base measure for numeric and ordered columns. It is their default.

    A cell is a latent value, seen through an interval: it may be rounded, a level of a scale, or
    censored. Each column is transformed to take out its skew. Clusters are then Student's t, with
    covariances that are drawn around one that they share. Each parameter takes numbers, or a PyMC
    variable or ``.dist()``, and is learned by default unless stated.

    Parameters
    ----------
    mean : optional
        Prior mean of a cluster's location, one value or one per column. Default: the data's mean.
    kappa : optional
        A location has its cluster's covariance divided by `kappa`.
    pooling : optional
        How alike the clusters' covariances are, as a number of rows.
    df : optional
        Degrees of freedom of the clusters. Fewer give heavier tails.
    covariance : optional
        The shared covariance: a matrix, a vector for a diagonal one, or a number.
    bend : optional
        How far the transform pulls in a column's right tail, one value or one per column. If it
        is left to be learned, the transform also draws wild cells in to the edge of the others.
    correlated : bool, optional
        By default a wide table's columns are correlated through factors. Others have full
        covariances, unless weak, round groups explain their correlations better than continuous
        factors do. It is false in views. Columns that are not correlated are Gaussian after the
        transform, and take no `pooling`, `df` or `covariance`.
    pooled : bool, default True
        If false, the clusters share only each column's scale, as in `NormalInverseWishart`.
    heavy_tails : bool, default True
        If false, the clusters are Gaussian after the transform.
    transform : bool, default True
        If false, the bend is not learned and no range is inferred, so columns stay as they are.
    intervals : bool, optional
        If false, cells are exact and have no spikes, and counts and ordinal columns keep base
        measures of their own. Default: true, unless `transform` is false or you give `df` or
        `bend` a prior, which PyMC could not sample exactly through the intervals.

    Examples
    --------
    >>> import bnp_models as bnp
    >>> base = bnp.PooledStudentT(heavy_tails=False, transform=False)
    >>> model = bnp.dp_mixture(bnp.datasets.faithful(), base=base)
    >>> [variable.name for variable in model.free_RVs][2:5]
    ['real_kappa', 'real_pooling', 'real_covariance']
    """

    mean: Hyper = None
    kappa: Hyper = None
    pooling: Hyper = None
    df: Hyper = None
    covariance: Hyper = None
    bend: Hyper = None
    correlated: bool | None = field(default=None, kw_only=True, metadata=_SWITCH)
    pooled: bool = field(default=True, kw_only=True, metadata=_SWITCH)
    heavy_tails: bool = field(default=True, kw_only=True, metadata=_SWITCH)
    transform: bool = field(default=True, kw_only=True, metadata=_SWITCH)
    intervals: bool | None = field(default=None, kw_only=True, metadata=_SWITCH)

    column_type = "real"
    warped = True
    domains = _DOMAINS

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("correlated", "pooled", "heavy_tails", "transform", "intervals"):
            value, optional = getattr(self, name), name in ("correlated", "intervals")
            if not isinstance(value, bool | np.bool_) and not (optional and value is None):
                raise TypeError(f"PooledStudentT's {name} must be True or False, got {value!r}.")
        for name, switch in {"pooling": "pooled", "df": "heavy_tails", "bend": "transform"}.items():
            if getattr(self, name) is not None and not getattr(self, switch):
                raise ValueError(f"PooledStudentT has no use for {name} with {switch}=False.")

    @property
    def infers_ranges(self) -> bool:
        return self.transform

    @property
    def takes_intervals(self) -> bool:
        usual = self.transform and not (is_symbolic(self.df) or is_symbolic(self.bend))
        return usual if self.intervals is None else self.intervals

    @property
    def takes_factors(self) -> bool:
        """Whether nothing in it is about the columns' own covariance, or is left to PyMC."""
        is_usual = self.pooled and all(x is None for x in (self.correlated, self.covariance))
        is_ours = self.mean is None and not (is_symbolic(self.df) or is_symbolic(self.bend))
        return is_usual and is_ours

    def for_columns(self, columns: tuple[Column, ...], values: np.ndarray, views: bool) -> Family:
        bend, intervals = self.bend if self.transform else 1.0, self.takes_intervals
        usual = len(columns) <= MOST_CORRELATED and not views
        parts = self.correlated, self.pooling, self.df, self.covariance
        if usual and intervals and self.pooled and all(each is None for each in parts):
            usual = not hides_round_groups(_latent(columns, values))
        if usual if self.correlated is None else self.correlated:
            df = self.df if self.heavy_tails else math.inf
            family = CorrelatedStudent if self.pooled else UnpooledStudent
            return family(
                self.mean, self.kappa, self.pooling, df, self.covariance, bend, intervals=intervals
            )
        for name in ("pooling", "df", "covariance"):
            if getattr(self, name) is not None:
                raise ValueError(
                    f"PooledStudentT's {name} is for correlated columns. They are independent in "
                    f"views, and above {MOST_CORRELATED} columns unless you pass correlated=True."
                )
        return IndependentNormal(self.mean, self.kappa, bend=bend, intervals=intervals)


def _latent(columns: tuple[Column, ...], values: np.ndarray) -> np.ndarray:
    """Return the cells on the scale that is transformed, without those of spikes if others vary."""
    values = values.copy()
    for column, x in zip(columns, values.T, strict=True):
        spiked = np.isin(x, column.recorded.spikes)
        if column.recorded.values:
            x[:] = typical_values(column, x)
        if spiked.any() and len(np.unique(x[~spiked & ~np.isnan(x)])) > 2:
            x[spiked] = np.nan
    return values


def common_defaults(columns: tuple[Column, ...], values: np.ndarray) -> tuple[Defaults, np.ndarray]:
    """Return the defaults of the mean and the transform, and the cells that are not wild."""
    latent = _latent(columns, values)
    tame = np.where(wild_cells(latent), np.nan, latent)
    low, high = np.array([limits(*each) for each in zip(columns, values.T, strict=True)]).T
    centre, bend = np.nanmean(tame, axis=0), LogNormalPrior(1.0, np.where(low > -np.inf, 2.0, 1.0))
    warp = {"bend": bend, "low": low, "high": high, "centre": centre, "spread": spread(tame)}
    return {"mean": centre, **warp}, tame


def shape_defaults(n_columns: int) -> Defaults:
    """Return the priors of how far apart clusters lie, and of how alike their covariances are."""
    return {
        # It reaches zero, for tight groups far apart. Any higher, and small clusters would cost
        # so little that they stood in for every flaw in a group's shape.
        "kappa": PowerPrior(0.5, min(0.05, 0.5 / n_columns)),
        "pooling": LogNormalPrior(float(n_columns), 1.5),
    }


def _alike(cells: np.ndarray) -> list[list[int]]:
    """Return nested sets of columns whose ranks are strongly correlated."""
    if len(cells) < 2:
        return []
    ranks = pd.DataFrame(cells[:, :: 1 + cells.shape[1] // MOST_RANKED].T).rank()
    apart = 1 - ranks.corr().fillna(0).clip(0, 1).to_numpy()
    nodes = to_tree(linkage(squareform(apart, checks=False), "average"), rd=True)[1]
    return [node.pre_order() for node in nodes[len(cells) :] if node.dist < 1 - ALIKE]


def _gaps(x: np.ndarray, width: float) -> np.ndarray:
    """Return the steps between a column's distinct values."""
    steps = np.diff(np.sort(x))
    return steps[steps > 1e-12 * width] if np.any(steps > 1e-12 * width) else np.array([width])


@dataclass(frozen=True, eq=False)
class CorrelatedStudent(Family):
    """The family of ``kernels.py``. Its last fields are those of a `Warp`."""

    mean: Hyper = None
    kappa: Hyper = None
    pooling: Hyper = None
    df: Hyper = None
    covariance: Hyper = None
    bend: Hyper = None
    low: ArrayLike | None = None
    high: ArrayLike | None = None
    centre: ArrayLike | None = None
    spread: ArrayLike | None = None
    intervals: bool = field(default=False, kw_only=True, metadata=_SWITCH)

    title = "PooledStudentT"
    takes_intervals = property(lambda self: self.intervals)
    column_type = "real"
    joint = warped = True
    atoms = {"cluster_factor": ("pair",), "cluster_location": ("column",)}
    single_precision: ClassVar[tuple[str, ...]] = ("cluster_factor",)
    domains = _DOMAINS
    hyper_dims = {"kappa": (), "pooling": (), "df": (), "covariance": ("column", "column2")}
    kernels = KERNELS

    @classmethod
    def plan(cls, hyper: str, prior: Hyperprior) -> Plan:
        if hyper == "bend":
            return Plan(transform=bend_column, chance=BEND_CHANCE, together=_alike)
        if isinstance(prior, WishartPrior):
            return Plan(move=update_covariance)
        return Plan(move=update_df) if hyper == "df" else Plan()

    @staticmethod
    def row_move(n_rows: int, n_columns: int) -> Kernel | None:
        # A row's pull on its cluster's covariance matters only beside few other rows.
        return reseat_rows if n_columns > 2 and n_rows < 100 * n_columns**2 else None

    @staticmethod
    def jump(n_columns: int) -> Kernel | None:
        return regroup if n_columns > 4 else None  # In fewer, the plain move does as well.

    @classmethod
    def check(cls, hypers: Mapping[str, np.ndarray], n_columns: int) -> None:
        if "covariance" in hypers and not positive_definite(hypers["covariance"]):
            raise ValueError(
                "PooledStudentT's covariance must be positive, or a symmetric positive definite "
                f"matrix, got {hypers['covariance'].tolist()}."
            )

    @staticmethod
    def n_stats(columns: tuple[Column, ...]) -> int:
        return (len(columns) + 1) * (len(columns) + 2) // 2 + 2

    @classmethod
    def defaults_for(cls, columns: tuple[Column, ...], values: np.ndarray, views: bool) -> Defaults:
        found, tame = common_defaults(columns, values)
        width = spread(tame)
        finest = np.array([_gaps(*each).min() for each in zip(tame.T, width, strict=True)])
        floor = np.clip(finest / math.sqrt(12), FINEST * width, 0.1 * width) ** 2  # Of rounding.
        return found | {
            **shape_defaults(len(columns)),
            "df": DF_PRIOR if columns[0].recording else LogNormalPrior(10.0, 1.0),
            "covariance": WishartPrior(0.3 * width**2, floor),
        }

    @staticmethod
    def atom_law(laws: ModuleType, name: str, given: SimpleNamespace) -> Law:
        if name == "cluster_factor":
            dof, unit = len(given.columns) + 1 + given.pooling, given.spread[:, :, None]
            scale = dof[:, None, None] * given.covariance / unit / unit.mT
            return laws.packed_factor(laws.inverse_wishart(dof, scale), len(given.columns))
        covariance = laws.unpacked(given.cluster_factor, given.spread)
        return laws.mv_normal(given.mean, covariance / given.kappa[:, None, None])

    @staticmethod
    def cell_law(laws: ModuleType, given: SimpleNamespace) -> Law:
        covariance = laws.unpacked(given.cluster_factor, given.spread)
        return laws.unwarped(laws.mv_student(given.cluster_location, covariance, given.df), given)

    @staticmethod
    def bell_law(laws: ModuleType, given: SimpleNamespace) -> tuple[Any, Any]:
        return laws.unpacked(given.cluster_factor, given.spread), given.df[0]


@dataclass(frozen=True, eq=False)
class UnpooledStudent(CorrelatedStudent):
    """The same, with defaults under which clusters share only a scale for each column."""

    @classmethod
    def defaults_for(cls, columns: tuple[Column, ...], values: np.ndarray, views: bool) -> Defaults:
        within = _within(common_defaults(columns, values)[1])
        own: Defaults = {
            "pooling": 1.0,
            "covariance": LogNormalPrior(0.2 * within**2 / (len(columns) + 2), 1.5),
        }
        return super().defaults_for(columns, values, views) | own


def _within(values: np.ndarray) -> np.ndarray:
    """Return each column's spread, less any wide gaps between its groups."""
    width = spread(values)
    steps = [_gaps(*each) for each in zip(values.T, width, strict=True)]
    packed = np.array([len(each) * np.median(each) for each in steps])
    return np.clip(packed, FINEST * width, width)


@dataclass(frozen=True, eq=False)
class IndependentNormal(Family):
    """`NormalInverseGamma` on transformed columns. Its last fields are those of a `Warp`."""

    mean: Hyper = None
    kappa: Hyper = None
    shape: ArrayLike | None = None
    scale: ArrayLike | None = None
    bend: Hyper = None
    low: ArrayLike | None = None
    high: ArrayLike | None = None
    centre: ArrayLike | None = None
    spread: ArrayLike | None = None
    intervals: bool = field(default=False, kw_only=True, metadata=_SWITCH)

    title = "PooledStudentT"
    takes_intervals = property(lambda self: self.intervals)
    column_type = "real"
    warped = True
    atoms = {"cluster_squared_scale": ("column",), "cluster_location": ("column",)}
    domains = _DOMAINS
    kernels = NormalInverseGamma.kernels._replace(retally=retally_moments)

    @classmethod
    def plan(cls, hyper: str, prior: Hyperprior) -> Plan:
        return Plan(transform=bend_column, chance=LONE_BEND_CHANCE) if hyper == "bend" else Plan()

    @staticmethod
    def n_stats(columns: tuple[Column, ...]) -> int:
        return NormalInverseGamma.n_stats(columns)

    @classmethod
    def defaults_for(cls, columns: tuple[Column, ...], values: np.ndarray, views: bool) -> Defaults:
        found, tame = common_defaults(columns, values)
        within, (median, sigma) = _within(tame), (0.05, 0.75) if views else (0.1, 1.5)
        return found | {
            "kappa": LogNormalPrior(median * (within / spread(tame)) ** 2, sigma),
            "shape": 1.5,
            "scale": LogNormalPrior(0.1 * within**2, 1.5),
        }

    @staticmethod
    def atom_law(laws: ModuleType, name: str, given: SimpleNamespace) -> Law:
        if name == "cluster_squared_scale":
            return laws.standard("InverseGamma", alpha=given.shape, beta=given.scale)
        sigma = (given.cluster_squared_scale / given.kappa) ** 0.5
        return laws.standard("Normal", mu=given.mean, sigma=sigma)

    @staticmethod
    def cell_law(laws: ModuleType, given: SimpleNamespace) -> Law:
        sigma = given.cluster_squared_scale**0.5
        return laws.unwarped(laws.standard("Normal", mu=given.cluster_location, sigma=sigma), given)

    @staticmethod
    def bell_law(laws: ModuleType, given: SimpleNamespace) -> tuple[Any, Any]:
        return given.cluster_squared_scale[..., None], math.inf
