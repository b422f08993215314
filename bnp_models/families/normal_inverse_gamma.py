"""Gaussian clusters with a diagonal covariance. In each column,

    variance ~ InverseGamma(shape, scale)
    centre | variance ~ Normal(mean, variance / kappa)
    x ~ Normal(centre, variance)

The predictive is Student's t with 2 * shape degrees of freedom.
"""

import math
from dataclasses import dataclass
from types import ModuleType, SimpleNamespace

import numpy as np

from bnp_models._jit import lean
from bnp_models._jit.vector_math import log
from bnp_models.data.arguments import FINITE, Hyper
from bnp_models.data.columns import Column
from bnp_models.families.family import TINY, Family, Law, spread
from bnp_models.families.moments import add_moments, add_normal, set_law, summarise
from bnp_models.moves.blocks import Kernels
from bnp_models.moves.hyperpriors import Defaults, LogNormalPrior


@lean
def _posterior(prior: np.ndarray, stats: np.ndarray) -> tuple[float, float, float, float]:
    mean, kappa, shape, scale = prior[:4]
    n, gap, scatter = summarise(stats, prior[-1], mean)
    pull = n / (kappa + n)
    return (
        mean + pull * gap,
        kappa + n,
        shape + n / 2,
        scale + (scatter + kappa * pull * gap**2) / 2,
    )


@lean
def _log_marginal(prior: np.ndarray, stats: np.ndarray) -> float:
    _, prior_kappa, prior_shape, prior_scale = prior[:4]
    (_, kappa, shape, scale), n = _posterior(prior, stats), stats[0]
    return (
        math.lgamma(shape)
        - math.lgamma(prior_shape)
        + prior_shape * math.log(prior_scale)
        - shape * math.log(scale)
        + 0.5 * math.log(prior_kappa / kappa)
        - 0.5 * n * math.log(2 * math.pi)
    )


@lean
def _log_predictive(prior: np.ndarray, stats: np.ndarray, x: np.ndarray, out: np.ndarray) -> None:
    mean, kappa, shape, scale = _posterior(prior, stats)
    sharpness = kappa / (2 * scale * (kappa + 1))
    constant = math.lgamma(shape + 0.5) - math.lgamma(shape) + 0.5 * math.log(sharpness / math.pi)
    for i in range(len(out)):
        gap = x[0, i] - mean
        value = constant - (shape + 0.5) * log(1 + sharpness * gap * gap)
        out[i] += 0.0 if math.isnan(gap) else value


@lean
def _draw_atom(
    rng: np.random.Generator, prior: np.ndarray, stats: np.ndarray, atom: np.ndarray
) -> None:
    mean, kappa, shape, scale = _posterior(prior, stats)
    atom[0] = min(scale / max(rng.standard_gamma(shape), TINY), 1e290)
    atom[1] = mean + math.sqrt(atom[0] / kappa) * rng.standard_normal()


@lean
def _log_likelihood(prior: np.ndarray, atom: np.ndarray, x: np.ndarray, out: np.ndarray) -> None:
    add_normal(atom[1], atom[0], x, out)


@lean
def _draw_cells(
    rng: np.random.Generator, prior: np.ndarray, stats: np.ndarray, x: np.ndarray, row: int
) -> None:
    mean, kappa, shape, scale = _posterior(prior, stats)
    variance = scale / max(rng.standard_gamma(shape), 1e-100)
    x[0, row] = mean + math.sqrt(variance * (1 + 1 / kappa)) * rng.standard_normal()


@lean
def _law(prior: np.ndarray, stats: np.ndarray, atom: np.ndarray) -> tuple[float, float, float]:
    """Return a cell's centre, squared scale and degrees of freedom."""
    if len(atom):
        return atom[1], atom[0], math.inf
    mean, kappa, shape, scale = _posterior(prior, stats)
    return mean, scale / shape * (1 + 1 / kappa), 2 * shape


@lean
def _cell_laws(
    prior: np.ndarray, stats: np.ndarray, atom: np.ndarray, x: np.ndarray, out: np.ndarray
) -> None:
    centre, square, dof = _law(prior, stats, atom)
    set_law(out, centre, math.sqrt(square), dof)


@lean
def _bell(
    prior: np.ndarray, stats: np.ndarray, atom: np.ndarray, centre: np.ndarray, scale: np.ndarray
) -> float:
    centre[0], scale[0, 0], dof = _law(prior, stats, atom)
    return dof


@dataclass(frozen=True, eq=False)
class NormalInverseGamma(Family):
    """Base measure for real columns that are independent within a cluster.

    Each parameter takes a number, one number per column, or a PyMC variable or ``.dist()``.

    Parameters
    ----------
    mean : optional
        Prior mean of a cluster's centre. Default: the column's mean.
    kappa : optional
        A centre has variance ``cluster_variance / kappa``. Default: learned, median 0.1.
    shape : optional
        Shape of the inverse-gamma prior on a cluster's variance. Default: 1.5.
    scale : optional
        Its scale. Default: learned, with a median of 0.1 times the column's variance.

    Examples
    --------
    >>> import bnp_models as bnp
    >>> base = bnp.NormalInverseGamma(mean=20_000)
    >>> model = bnp.dp_mixture(bnp.datasets.galaxies(), base=base)
    >>> "cluster_variance" in model.named_vars
    True
    """

    mean: Hyper = None
    kappa: Hyper = None
    shape: Hyper = None
    scale: Hyper = None

    column_type = "real"
    atoms = {"cluster_variance": ("column",), "cluster_mean": ("column",)}
    domains = {"mean": FINITE}
    defaults_apart = {"kappa": LogNormalPrior(0.05, 0.75)}
    kernels = Kernels(
        add_moments,
        _log_marginal,
        _log_predictive,
        _draw_atom,
        _log_likelihood,
        _draw_cells,
        cell_laws=_cell_laws,
        bell=_bell,
    )

    @staticmethod
    def n_stats(columns: tuple[Column, ...]) -> int:
        return 3

    @staticmethod
    def defaults(values: np.ndarray) -> Defaults:
        return {
            "mean": np.nanmean(values, axis=0),
            "kappa": LogNormalPrior(0.1, 1.5),
            "shape": 1.5,
            "scale": LogNormalPrior(0.1 * spread(values) ** 2, 1.5),
        }

    @staticmethod
    def atom_law(laws: ModuleType, name: str, given: SimpleNamespace) -> Law:
        if name == "cluster_variance":
            return laws.standard("InverseGamma", alpha=given.shape, beta=given.scale)
        sigma = (given.cluster_variance / given.kappa) ** 0.5
        return laws.standard("Normal", mu=given.mean, sigma=sigma)

    @staticmethod
    def cell_law(laws: ModuleType, given: SimpleNamespace) -> Law:
        return laws.standard("Normal", mu=given.cluster_mean, sigma=given.cluster_variance**0.5)
