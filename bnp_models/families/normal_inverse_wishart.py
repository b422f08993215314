"""Gaussian clusters with a full covariance, over D columns:

    covariance ~ InverseWishart(dof, scale)
    centre | covariance ~ Normal(mean, covariance / kappa)
    x ~ Normal(centre, covariance)

The predictive is Student's t with dof - D + 1 degrees of freedom. The statistics are the number
of rows, their sum, and the lower half of their sum of outer products. They need whole rows, so
missing cells are drawn by `_fill`.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from types import ModuleType, SimpleNamespace

import numpy as np

from bnp_models._jit import compiled
from bnp_models.data.arguments import FINITE, Hyper
from bnp_models.data.columns import Column
from bnp_models.families.family import Family, Law, spread
from bnp_models.families.student import add_student, fill_student, outer, student_laws
from bnp_models.families.wishart import Belief, add_sorted, draw_in_place, log_normaliser, updated
from bnp_models.moves.blocks import Kernels
from bnp_models.moves.hyperpriors import Defaults, LogNormalPrior


@compiled
def _add_rows(
    prior: np.ndarray, x: np.ndarray, rows: np.ndarray, z: np.ndarray, stats: np.ndarray
) -> None:
    add_sorted(prior[-len(x) :], x, rows, z, stats)


@compiled
def _posterior(prior: np.ndarray, stats: np.ndarray, n_rows: float) -> Belief:
    size, numbers = int(prior[0]), prior[1:]
    mean, (kappa, dof), origin = numbers[:size], numbers[size : size + 2], numbers[-size:]
    scale = numbers[size + 2 : -size].reshape(size, size)
    return updated(Belief(mean, kappa, dof, scale), 1.0, origin, stats, n_rows)


@compiled
def _log_marginal(prior: np.ndarray, stats: np.ndarray) -> float:
    before, after = _posterior(prior, stats, 0.0), _posterior(prior, stats, stats[0])
    return log_normaliser(after) - log_normaliser(before)


@compiled
def _predictive(prior: np.ndarray, stats: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    mean, kappa, dof, scale = _posterior(prior, stats, stats[0])
    dof += 1 - len(mean)
    for i in range(len(mean)):
        for j in range(i + 1):
            scale[i, j] *= (kappa + 1) / (kappa * dof)
    return mean, scale, dof


@compiled
def _log_predictive(prior: np.ndarray, stats: np.ndarray, x: np.ndarray, out: np.ndarray) -> None:
    centre, scale, dof = _predictive(prior, stats)
    add_student(centre, scale, dof, x, out)


@compiled
def _draw_atom(
    rng: np.random.Generator, prior: np.ndarray, stats: np.ndarray, atom: np.ndarray
) -> None:
    drawn = _posterior(prior, stats, stats[0])
    draw_in_place(rng, drawn)
    size, covariance = len(drawn.mean), outer(drawn.scale)
    for i in range(size):
        atom[size * size + i] = drawn.mean[i]
        for j in range(i + 1):
            atom[i * size + j] = atom[j * size + i] = covariance[i, j]


@compiled
def _log_likelihood(prior: np.ndarray, atom: np.ndarray, x: np.ndarray, out: np.ndarray) -> None:
    size = len(x)
    add_student(atom[-size:], atom[:-size].reshape(size, size), math.inf, x, out)


@compiled
def _fill(
    rng: np.random.Generator,
    prior: np.ndarray,
    atom: np.ndarray,
    x: np.ndarray,
    row: int,
    filled: np.ndarray,
) -> None:
    size = len(x)
    if len(atom):
        centre, scale, dof = atom[-size:], atom[:-size].reshape(size, size), math.inf
    else:  # The row opens a cluster, which has no atom yet.
        centre, scale, dof = _predictive(prior, np.zeros(len(prior)))
    fill_student(rng, centre, scale, dof, x, row, filled)


@compiled
def _draw_cells(
    rng: np.random.Generator, prior: np.ndarray, stats: np.ndarray, x: np.ndarray, row: int
) -> None:
    centre, scale, dof = _predictive(prior, stats)
    fill_student(rng, centre, scale, dof, x, row, x)


@compiled
def _cell_laws(
    prior: np.ndarray, stats: np.ndarray, atom: np.ndarray, x: np.ndarray, out: np.ndarray
) -> None:
    size = len(x)
    if len(atom):
        student_laws(atom[-size:], atom[:-size].reshape(size, size), math.inf, x, out)
    else:
        centre, scale, dof = _predictive(prior, stats)
        student_laws(centre, scale, dof, x, out)


@dataclass(frozen=True, eq=False)
class NormalInverseWishart(Family):
    """Base measure for real columns that may be correlated within a cluster.

    Each parameter takes numbers, or a PyMC variable or ``.dist()``.

    Parameters
    ----------
    mean : optional
        Prior mean of a cluster's centre, one value or one per column. Default: the data's mean.
    kappa : optional
        A centre has covariance ``cluster_covariance / kappa``. Default: learned, median 0.1.
    dof : optional
        Degrees of freedom of the inverse Wishart, above D - 1 for D columns. Default: D + 2.
    scale : optional
        Its scale: a matrix, a vector for a diagonal one, or a number for a multiple of the
        identity. Default: diagonal and learned, with medians of 0.2 times the columns' variances.

    Examples
    --------
    >>> import bnp_models as bnp
    >>> base = bnp.NormalInverseWishart(kappa=0.1)
    >>> model = bnp.dp_mixture(bnp.datasets.faithful(), base=base)
    >>> "cluster_covariance" in model.named_vars
    True
    """

    mean: Hyper = None
    kappa: Hyper = None
    dof: Hyper = None
    scale: Hyper = None

    column_type = "real"
    joint = True
    atoms = {"cluster_covariance": ("column", "column2"), "cluster_mean": ("column",)}
    domains = {"mean": FINITE, "scale": FINITE}
    hyper_dims = {"kappa": (), "dof": (), "scale": ("column", "column2")}
    kernels = Kernels(
        _add_rows,
        _log_marginal,
        _log_predictive,
        _draw_atom,
        _log_likelihood,
        _draw_cells,
        fill=_fill,
        cell_laws=_cell_laws,
    )

    @classmethod
    def check(cls, hypers: Mapping[str, np.ndarray], n_columns: int) -> None:
        if "dof" in hypers and hypers["dof"] <= n_columns - 1:
            raise ValueError(
                f"NormalInverseWishart's dof must be greater than {n_columns - 1} for "
                f"{n_columns} columns, got {hypers['dof']}."
            )
        if "scale" in hypers and not positive_definite(hypers["scale"]):
            raise ValueError(
                "NormalInverseWishart's scale must be positive, or a symmetric positive definite "
                f"matrix, got {hypers['scale'].tolist()}."
            )

    @staticmethod
    def n_stats(columns: tuple[Column, ...]) -> int:
        return (len(columns) + 1) * (len(columns) + 2) // 2

    @staticmethod
    def defaults(values: np.ndarray) -> Defaults:
        return {
            "mean": np.nanmean(values, axis=0),
            "kappa": LogNormalPrior(0.1, 1.5),
            "dof": values.shape[1] + 2.0,
            "scale": LogNormalPrior(0.2 * spread(values) ** 2, 1.5),
        }

    @staticmethod
    def atom_law(laws: ModuleType, name: str, given: SimpleNamespace) -> Law:
        if name == "cluster_covariance":
            return laws.inverse_wishart(given.dof, given.scale)
        return laws.mv_normal(given.mean, given.cluster_covariance / given.kappa[:, None, None])

    @staticmethod
    def cell_law(laws: ModuleType, given: SimpleNamespace) -> Law:
        return laws.mv_normal(given.cluster_mean, given.cluster_covariance)


def positive_definite(scale: np.ndarray) -> bool:
    """Tell whether a number, a diagonal or a matrix can be a covariance."""
    diagonal = np.diag(scale) if scale.ndim == 2 else scale
    if np.any(diagonal <= 0) or scale.ndim < 2:
        return bool(np.all(diagonal > 0))
    unit = scale / np.outer(diagonal**0.5, diagonal**0.5)
    return np.allclose(unit, unit.T) and bool(np.linalg.eigvalsh(unit)[0] > 0)
