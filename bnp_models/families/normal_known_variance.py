"""Gaussian clusters that share one variance. In each column,

centre ~ Normal(mean, sd^2)
x ~ Normal(centre, noise_sd^2)
"""

import math
from dataclasses import dataclass
from types import ModuleType, SimpleNamespace

import numpy as np

from bnp_models._jit import lean
from bnp_models.data.arguments import FINITE, Hyper
from bnp_models.data.columns import Column
from bnp_models.families.family import Family, Law, spread
from bnp_models.families.moments import add_moments, add_normal, set_law, summarise
from bnp_models.moves.blocks import Kernels
from bnp_models.moves.hyperpriors import Defaults, LogNormalPrior


@lean
def _posterior(prior: np.ndarray, stats: np.ndarray) -> tuple[float, float]:
    mean, sd, noise_sd, origin = prior
    n, gap, _ = summarise(stats, origin, mean)
    variance = 1 / (1 / sd**2 + n / noise_sd**2)
    return mean + variance * n * gap / noise_sd**2, variance


@lean
def _log_marginal(prior: np.ndarray, stats: np.ndarray) -> float:
    mean, sd, noise_sd, origin = prior
    (n, gap, scatter), variance, noise = summarise(stats, origin, mean), sd**2, noise_sd**2
    return -0.5 * (
        n * math.log(2 * math.pi * noise)
        + math.log1p(n * variance / noise)
        + scatter / noise
        + n * gap**2 / (noise + n * variance)
    )


@lean
def _log_predictive(prior: np.ndarray, stats: np.ndarray, x: np.ndarray, out: np.ndarray) -> None:
    (mean, variance), (_, _, noise_sd, _) = _posterior(prior, stats), prior
    add_normal(mean, variance + noise_sd**2, x, out)


@lean
def _draw_atom(
    rng: np.random.Generator, prior: np.ndarray, stats: np.ndarray, atom: np.ndarray
) -> None:
    mean, variance = _posterior(prior, stats)
    atom[0] = mean + math.sqrt(variance) * rng.standard_normal()


@lean
def _log_likelihood(prior: np.ndarray, atom: np.ndarray, x: np.ndarray, out: np.ndarray) -> None:
    (centre,), (_, _, noise_sd, _) = atom, prior
    add_normal(centre, noise_sd**2, x, out)


@lean
def _draw_cells(
    rng: np.random.Generator, prior: np.ndarray, stats: np.ndarray, x: np.ndarray, row: int
) -> None:
    (mean, variance), (_, _, noise_sd, _) = _posterior(prior, stats), prior
    x[0, row] = mean + math.sqrt(variance + noise_sd**2) * rng.standard_normal()


@lean
def _cell_laws(
    prior: np.ndarray, stats: np.ndarray, atom: np.ndarray, x: np.ndarray, out: np.ndarray
) -> None:
    mean, variance = (atom[0], 0.0) if len(atom) else _posterior(prior, stats)
    set_law(out, mean, math.sqrt(variance + prior[2] ** 2), math.inf)


@dataclass(frozen=True, eq=False)
class NormalKnownVariance(Family):
    """Base measure for real columns whose spread is the same in every cluster.

    Each parameter takes a number, one number per column, or a PyMC variable or ``.dist()``.

    Parameters
    ----------
    mean : optional
        Prior mean of a cluster's centre. Default: the column's mean.
    sd : optional
        Prior standard deviation of a centre. Default: the column's.
    noise_sd : optional
        Standard deviation within a cluster. Default: learned, with a median of 0.3 times the
        column's standard deviation.

    Examples
    --------
    >>> import bnp_models as bnp
    >>> base = bnp.NormalKnownVariance(noise_sd=1000)
    >>> model = bnp.dp_mixture(bnp.datasets.galaxies(), base=base)
    >>> "cluster_mean" in model.named_vars
    True
    """

    mean: Hyper = None
    sd: Hyper = None
    noise_sd: Hyper = None

    column_type = "real"
    atoms = {"cluster_mean": ("column",)}
    domains = {"mean": FINITE}
    kernels = Kernels(
        add_moments,
        _log_marginal,
        _log_predictive,
        _draw_atom,
        _log_likelihood,
        _draw_cells,
        cell_laws=_cell_laws,
    )

    @staticmethod
    def n_stats(columns: tuple[Column, ...]) -> int:
        return 3

    @staticmethod
    def defaults(values: np.ndarray) -> Defaults:
        return {
            "mean": np.nanmean(values, axis=0),
            "sd": spread(values),
            "noise_sd": LogNormalPrior(0.3 * spread(values), 1.0),
        }

    @staticmethod
    def atom_law(laws: ModuleType, name: str, given: SimpleNamespace) -> Law:
        return laws.standard("Normal", mu=given.mean, sigma=given.sd)

    @staticmethod
    def cell_law(laws: ModuleType, given: SimpleNamespace) -> Law:
        return laws.standard("Normal", mu=given.cluster_mean, sigma=given.noise_sd)
