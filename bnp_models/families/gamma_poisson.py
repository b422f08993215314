"""Counts with no more spread than Poisson within a cluster. In each column,

    cluster_rate ~ Gamma(shape, rate)
    x ~ Poisson(cluster_rate)

The densities leave out the factor 1/x!.
"""

import math
from dataclasses import dataclass
from types import ModuleType, SimpleNamespace

import numpy as np

from bnp_models._jit import compiled, lean
from bnp_models.data.arguments import Hyper
from bnp_models.data.columns import Column
from bnp_models.families.counts import SMALL, log_negative_binomial, refuse_totals
from bnp_models.families.family import TINY, Family, Law
from bnp_models.families.moments import add_totals, set_law
from bnp_models.moves.blocks import Kernels
from bnp_models.moves.hyperpriors import Defaults, LogNormalPrior

LARGEST_RATE = 1e18  # A Poisson draw must fit in an integer.
ENDLESS = 1e12  # A shape at which a gamma variable is as good as constant.


@lean
def _posterior(prior: np.ndarray, stats: np.ndarray) -> tuple[float, float]:
    (shape, rate, _), (n, total) = prior, stats
    return shape + total, rate + n


@lean
def _log_normaliser(shape: float, rate: float) -> float:
    return math.lgamma(shape) - shape * math.log(rate)


@lean
def _log_marginal(prior: np.ndarray, stats: np.ndarray) -> float:
    shape, rate, _ = prior
    return _log_normaliser(*_posterior(prior, stats)) - _log_normaliser(shape, rate)


@lean
def _log_predictive(prior: np.ndarray, stats: np.ndarray, x: np.ndarray, out: np.ndarray) -> None:
    shape, rate = _posterior(prior, stats)
    before = _log_normaliser(shape, rate)
    for i in range(len(out)):
        if not math.isnan(x[0, i]):
            out[i] += _log_normaliser(shape + x[0, i], rate + 1) - before


@compiled
def _log_density(prior: np.ndarray, stats: np.ndarray, x: np.ndarray, out: np.ndarray) -> None:
    shape, rate = _posterior(prior, stats)
    odds, known = 1 / rate, np.zeros(SMALL)
    for i in range(len(out)):
        count = x[0, i]
        if count >= SMALL:
            out[i] += log_negative_binomial(count, shape, odds)
        elif not math.isnan(count):
            if known[int(count)] == 0:
                known[int(count)] = log_negative_binomial(count, shape, odds)
            out[i] += known[int(count)]


@lean
def _draw_atom(
    rng: np.random.Generator, prior: np.ndarray, stats: np.ndarray, atom: np.ndarray
) -> None:
    shape, rate = _posterior(prior, stats)
    atom[0] = max(rng.standard_gamma(shape) / rate, TINY)


@lean
def _log_likelihood(prior: np.ndarray, atom: np.ndarray, x: np.ndarray, out: np.ndarray) -> None:
    rate, log_rate = atom[0], math.log(atom[0])
    for i in range(len(out)):
        value = x[0, i] * log_rate - rate
        out[i] += 0.0 if math.isnan(value) else value


@lean
def _log_carrier(prior: np.ndarray, x: np.ndarray, rows: np.ndarray) -> float:
    total = 0.0
    for row in rows:
        if not math.isnan(x[0, row]):
            total -= math.lgamma(x[0, row] + 1)
    return total


@compiled
def _draw_cells(
    rng: np.random.Generator, prior: np.ndarray, stats: np.ndarray, x: np.ndarray, row: int
) -> None:
    shape, rate = _posterior(prior, stats)
    x[0, row] = rng.poisson(min(rng.standard_gamma(shape) / rate, LARGEST_RATE))


@lean
def _cell_laws(
    prior: np.ndarray, stats: np.ndarray, atom: np.ndarray, x: np.ndarray, out: np.ndarray
) -> None:
    shape, rate = _posterior(prior, stats)
    set_law(out, atom[0] if len(atom) else shape / rate, ENDLESS, ENDLESS if len(atom) else shape)


@dataclass(frozen=True, eq=False)
class GammaPoisson(Family):
    """Base measure for Poisson counts.

    Each parameter takes a number, one number per column, or a PyMC variable or ``.dist()``.

    Parameters
    ----------
    shape : optional
        Shape of the gamma prior on a cluster's mean count. Default: 1.
    rate : optional
        Its rate. Default: learned, with a median of one over the column's mean.

    Examples
    --------
    >>> import bnp_models as bnp
    >>> base = bnp.GammaPoisson(shape=1, rate=0.1)
    >>> model = bnp.dp_mixture([0, 3, 1, 40, 52], base=base)
    >>> "cluster_rate" in model.named_vars
    True
    """

    shape: Hyper = None
    rate: Hyper = None

    column_type = "count"
    atoms = {"cluster_rate": ("column",)}
    defaults_apart = {"shape": 0.5}
    kernels = Kernels(
        add_totals,
        _log_marginal,
        _log_predictive,
        _draw_atom,
        _log_likelihood,
        _draw_cells,
        _log_carrier,
        log_density=_log_density,
        cell_laws=_cell_laws,
    )

    def check_cells(self, columns: tuple[Column, ...], values: np.ndarray) -> None:
        refuse_totals(columns, np.nansum(values, axis=0), "GammaPoisson")

    @staticmethod
    def n_stats(columns: tuple[Column, ...]) -> int:
        return 2

    @staticmethod
    def defaults(values: np.ndarray) -> Defaults:
        mean = np.maximum(np.nanmean(values, axis=0), 1 / len(values))
        return {"shape": 1.0, "rate": LogNormalPrior(1 / mean, 1.0)}

    @staticmethod
    def atom_law(laws: ModuleType, name: str, given: SimpleNamespace) -> Law:
        return laws.standard("Gamma", alpha=given.shape, beta=given.rate)

    @staticmethod
    def cell_law(laws: ModuleType, given: SimpleNamespace) -> Law:
        return laws.standard("Poisson", mu=given.cluster_rate)
