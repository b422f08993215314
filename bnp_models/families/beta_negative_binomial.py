"""Overdispersed counts. In each column, with r the dispersion,

    q ~ Beta(shape, 1 + r * rate),  cluster_rate = r * q / (1 - q)
    p(x) = Gamma(x + r) / (Gamma(r) x!) * q^x (1 - q)^r

So x has mean m = cluster_rate and variance m + m^2 / r, and m has prior mean shape / rate. As r
grows this becomes the gamma-Poisson family. The densities leave out the first factor of p(x).
"""

import math
from dataclasses import dataclass
from types import ModuleType, SimpleNamespace

import numpy as np

from bnp_models._jit import compiled, lean
from bnp_models.data.arguments import Hyper, is_symbolic
from bnp_models.data.columns import Column
from bnp_models.families.counts import SMALL, log_beta_term, log_negative_binomial, refuse_totals
from bnp_models.families.family import TINY, Family, Law
from bnp_models.families.gamma_poisson import ENDLESS, LARGEST_RATE, GammaPoisson
from bnp_models.families.moments import add_totals, log_beta, set_law
from bnp_models.moves.blocks import Kernels
from bnp_models.moves.hyperpriors import Defaults, LogNormalPrior


@lean
def _posterior(prior: np.ndarray, stats: np.ndarray) -> tuple[float, float]:
    (shape, rate, r, _), (n, total) = prior, stats
    return shape + total, 1 + r * (rate + n)


@lean
def _log_marginal(prior: np.ndarray, stats: np.ndarray) -> float:
    shape, rate, r, _ = prior
    return log_beta(*_posterior(prior, stats)) - log_beta(shape, 1 + r * rate)


@compiled
def _log_predictive(prior: np.ndarray, stats: np.ndarray, x: np.ndarray, out: np.ndarray) -> None:
    (a, b), (_, _, r, _) = _posterior(prior, stats), prior
    before, known = log_beta(a, b), np.zeros(SMALL)
    for i in range(len(out)):
        count = x[0, i]
        if count >= SMALL:
            out[i] += log_beta(a + count, b + r) - before
        elif not math.isnan(count):
            if known[int(count)] == 0:
                known[int(count)] = log_beta(a + count, b + r) - before
            out[i] += known[int(count)]


@lean
def _log_probability(count: float, r: float, a: float, b: float) -> float:
    """Likelihood times prior over posterior, at any q. Near the posterior's peak none cancels."""
    odds = (a + count) / (b + r)
    update = log_beta_term(a, b, odds) - log_beta_term(a + count, b + r, odds)
    return log_negative_binomial(count, r, odds) + update


@compiled
def _log_density(prior: np.ndarray, stats: np.ndarray, x: np.ndarray, out: np.ndarray) -> None:
    (a, b), (_, _, r, _), known = _posterior(prior, stats), prior, np.zeros(SMALL)
    for i in range(len(out)):
        count = x[0, i]
        if count >= SMALL:
            out[i] += _log_probability(count, r, a, b)
        elif not math.isnan(count):
            if known[int(count)] == 0:
                known[int(count)] = _log_probability(count, r, a, b)
            out[i] += known[int(count)]


@lean
def _draw_atom(
    rng: np.random.Generator, prior: np.ndarray, stats: np.ndarray, atom: np.ndarray
) -> None:
    (a, b), (_, _, r, _) = _posterior(prior, stats), prior
    atom[0] = max(r * rng.standard_gamma(a) / rng.standard_gamma(b), TINY)


@lean
def _log_likelihood(prior: np.ndarray, atom: np.ndarray, x: np.ndarray, out: np.ndarray) -> None:
    (mean,), (_, _, r, _) = atom, prior
    log_q = -math.log1p(r / mean) if mean > r else math.log(mean / (mean + r))
    constant = -r * math.log1p(mean / r)
    for i in range(len(out)):
        value = constant + x[0, i] * log_q
        out[i] += 0.0 if math.isnan(value) else value


@lean
def _log_coefficient(count: float, r: float) -> float:
    return -log_beta(count, r) - math.log(count)


@compiled
def _log_carrier(prior: np.ndarray, x: np.ndarray, rows: np.ndarray) -> float:
    total, repeats, (_, _, r, _) = 0.0, np.zeros(SMALL), prior
    for row in rows:
        if x[0, row] >= SMALL:
            total += _log_coefficient(x[0, row], r)
        elif not math.isnan(x[0, row]):
            repeats[int(x[0, row])] += 1
    for count in range(1, SMALL):
        if repeats[count]:
            total += repeats[count] * _log_coefficient(float(count), r)
    return total


@compiled
def _draw_cells(
    rng: np.random.Generator, prior: np.ndarray, stats: np.ndarray, x: np.ndarray, row: int
) -> None:
    (a, b), (_, _, r, _) = _posterior(prior, stats), prior
    rate = rng.standard_gamma(r) * rng.standard_gamma(a) / rng.standard_gamma(b)
    x[0, row] = rng.poisson(min(rate, LARGEST_RATE))


@lean
def _cell_laws(
    prior: np.ndarray, stats: np.ndarray, atom: np.ndarray, x: np.ndarray, out: np.ndarray
) -> None:
    (shape, rate, r, _), (n, total) = prior, stats
    if len(atom):
        set_law(out, atom[0], r, ENDLESS)
    else:
        set_law(out, (shape + total) / (rate + n), r, shape + total)


@dataclass(frozen=True, eq=False)
class BetaNegativeBinomial(Family):
    """Base measure for counts that may be overdispersed. It is the default for counts.

    Each parameter takes a number, one number per column, or a PyMC variable or ``.dist()``.

    Parameters
    ----------
    shape, rate : optional
        A cluster's mean count has prior mean ``shape / rate``, and is Gamma(shape, rate) when
        the dispersion is large. The defaults are those of `GammaPoisson`.
    dispersion : optional
        Counts with mean m have variance ``m + m**2 / dispersion``. All clusters share it.
        Default: learned, with median 5.

    Examples
    --------
    >>> import bnp_models as bnp
    >>> base = bnp.BetaNegativeBinomial(dispersion=2)
    >>> model = bnp.dp_mixture([0, 3, 1, 40, 52], base=base)
    >>> "cluster_rate" in model.named_vars
    True
    """

    shape: Hyper = None
    rate: Hyper = None
    dispersion: Hyper = None

    column_type = "count"
    atoms = {"cluster_rate": ("column",)}
    carrier_hypers = ("dispersion",)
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
        if is_symbolic(self.dispersion):  # PyMC's density then weighs it, and rounds row by row.
            totals = np.sqrt(np.nansum(values**2, axis=0))
            refuse_totals(columns, totals, "your own prior on the dispersion")
        elif self.dispersion is not None:  # The smaller of the two sets the size of the terms.
            totals = np.nansum(np.minimum(values, self.dispersion), axis=0)
            refuse_totals(columns, totals, "so large a dispersion")

    @staticmethod
    def n_stats(columns: tuple[Column, ...]) -> int:
        return 2

    @staticmethod
    def defaults(values: np.ndarray) -> Defaults:
        return GammaPoisson.defaults(values) | {"dispersion": LogNormalPrior(5.0, 1.5)}

    @staticmethod
    def atom_law(laws: ModuleType, name: str, given: SimpleNamespace) -> Law:
        return laws.beta_prime(given.shape, 1 + given.dispersion * given.rate, given.dispersion)

    @staticmethod
    def cell_law(laws: ModuleType, given: SimpleNamespace) -> Law:
        return laws.standard("NegativeBinomial", mu=given.cluster_rate, alpha=given.dispersion)
