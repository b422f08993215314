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

from bnp_models.compiling import compiled, lean
from bnp_models.families.family import Family, Kernels, Law, spread
from bnp_models.families.hyperpriors import Defaults, LogNormalPrior
from bnp_models.families.student import add_student, cholesky, fill_student
from bnp_models.inputs.arguments import FINITE, Hyper
from bnp_models.inputs.table import Column


@lean
def _add_rows(
    prior: np.ndarray, x: np.ndarray, rows: np.ndarray, z: np.ndarray, stats: np.ndarray
) -> None:
    size = len(x)
    origin = prior[-size:]
    for row in rows:
        k, at = z[row], 1 + size
        stats[k, 0] += 1.0
        for i in range(size):
            offset = x[i, row] - origin[i]
            stats[k, 1 + i] += offset
            for j in range(i + 1):
                stats[k, at] += offset * (x[j, row] - origin[j])
                at += 1


@compiled
def _posterior(prior: np.ndarray, stats: np.ndarray) -> tuple[np.ndarray, float, float, np.ndarray]:
    """Return the updated mean, kappa, dof, and lower half of the scale."""
    size = int(math.sqrt(len(prior) - 1)) - 1  # prior holds (size + 1)^2 + 1 numbers
    prior_mean, (kappa, dof), origin = prior[:size], prior[size : size + 2], prior[-size:]
    prior_scale, n = prior[size + 2 : -size], stats[0]
    per_row, pull = 1 / max(n, 1.0), n / (kappa + n)
    mean, scale, at = np.empty(size), np.empty((size, size)), 1 + size
    for i in range(size):
        gap = stats[1 + i] * per_row + (origin[i] - prior_mean[i])
        mean[i] = prior_mean[i] + pull * gap
        for j in range(i + 1):
            other_gap = stats[1 + j] * per_row + (origin[j] - prior_mean[j])
            scatter = stats[at] - stats[1 + i] * stats[1 + j] * per_row
            scale[i, j] = prior_scale[i * size + j] + scatter + kappa * pull * gap * other_gap
            at += 1
    return mean, kappa + n, dof + n, scale


@compiled
def _log_normaliser(prior: np.ndarray, stats: np.ndarray) -> float:
    mean, kappa, dof, scale = _posterior(prior, stats)
    total = -dof * cholesky(scale) - len(mean) / 2 * (math.log(kappa) + dof * math.log(math.pi))
    for j in range(len(mean)):
        total += math.lgamma((dof - j) / 2)
    return total


@compiled
def _log_marginal(prior: np.ndarray, stats: np.ndarray) -> float:
    return _log_normaliser(prior, stats) - _log_normaliser(prior, np.zeros(len(stats)))


@compiled
def _predictive(prior: np.ndarray, stats: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    mean, kappa, dof, scale = _posterior(prior, stats)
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
    mean, kappa, dof, root = _posterior(prior, stats)
    size = len(mean)
    cholesky(root)
    # Bartlett: with B lower triangular and B'B ~ Wishart(dof, I), root / B is the Cholesky
    # factor of the covariance. Columns are solved from the right.
    for j in range(size - 1, -1, -1):
        for k in range(j + 1, size):
            entry = rng.standard_normal()
            for i in range(k, size):
                root[i, j] -= root[i, k] * entry
        pivot = math.sqrt(max(2 * rng.standard_gamma((dof - size + 1 + j) / 2), 1e-12))
        for i in range(j, size):
            root[i, j] /= pivot
    for j in range(size):
        noise = rng.standard_normal() / math.sqrt(kappa)
        for i in range(j, size):
            mean[i] += root[i, j] * noise
            entry = 0.0
            for k in range(j + 1):
                entry += root[i, k] * root[j, k]
            atom[i * size + j] = atom[j * size + i] = entry
        atom[size * size + j] = mean[j]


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
    )

    @classmethod
    def check(cls, hypers: Mapping[str, np.ndarray], n_columns: int) -> None:
        if "dof" in hypers and hypers["dof"] <= n_columns - 1:
            raise ValueError(
                f"NormalInverseWishart's dof must be greater than {n_columns - 1} for "
                f"{n_columns} columns, got {hypers['dof']}."
            )
        if "scale" in hypers and not _positive_definite(hypers["scale"]):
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


def _positive_definite(scale: np.ndarray) -> bool:
    diagonal = np.diag(scale) if scale.ndim == 2 else scale
    if np.any(diagonal <= 0) or scale.ndim < 2:
        return bool(np.all(diagonal > 0))
    unit = scale / np.outer(diagonal**0.5, diagonal**0.5)
    return np.allclose(unit, unit.T) and bool(np.linalg.eigvalsh(unit)[0] > 0)
