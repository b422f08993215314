"""The default priors on hyperparameters, which the Gibbs steps update by themselves."""

import math
from typing import NamedTuple

import numpy as np

from bnp_models._jit import lean

# A log-normal prior ends this many standard deviations from its median. Without a floor,
# tied values would drive a scale to zero.
CUT = 6.0
_GAMMA, _LOG_NORMAL, _ROOT_INVERSE_GAMMA, _WISHART, _POWER, _SHIFTED = range(6)
# A prior as kernels take it: which law, and its two fields in order.
ENCODED = np.dtype((np.record, [("law", np.int64), ("a", float), ("b", float)]))


class GammaPrior(NamedTuple):
    """Gamma(shape, rate)."""

    shape: float | np.ndarray
    rate: float | np.ndarray


class LogNormalPrior(NamedTuple):
    """log(x) ~ Normal(log(median), sigma), cut at six standard deviations."""

    median: float | np.ndarray
    sigma: float | np.ndarray


class ShiftedLogNormalPrior(NamedTuple):
    """x - least is log-normal with sigma 1, and x has this median."""

    median: float | np.ndarray
    least: float | np.ndarray


class RootInverseGammaPrior(NamedTuple):
    """x^2 ~ InverseGamma(shape, scale). It keeps x away from zero, and lets it be large."""

    shape: float | np.ndarray
    scale: float | np.ndarray


class PowerPrior(NamedTuple):
    """x / most ~ Beta(shape, 1)."""

    shape: float | np.ndarray
    most: float | np.ndarray


class WishartPrior(NamedTuple):
    """A matrix ~ Wishart(D + 1, diag(mean) / (D + 1)), given a floor under each pivot.

    Pivot j is the variance of column j given the columns before it.
    """

    mean: np.ndarray
    floor: np.ndarray


Hyperprior = (
    GammaPrior
    | LogNormalPrior
    | ShiftedLogNormalPrior
    | RootInverseGammaPrior
    | PowerPrior
    | WishartPrior
)
type Defaults = dict[str, float | np.ndarray | Hyperprior]
_LAWS = {
    GammaPrior: _GAMMA,
    LogNormalPrior: _LOG_NORMAL,
    ShiftedLogNormalPrior: _SHIFTED,
    RootInverseGammaPrior: _ROOT_INVERSE_GAMMA,
    PowerPrior: _POWER,
    WishartPrior: _WISHART,
}


def typical(prior: Hyperprior) -> float | np.ndarray:
    """Return a value in the bulk of a prior."""
    a, b = prior
    if isinstance(prior, LogNormalPrior | ShiftedLogNormalPrior | WishartPrior):
        return a
    if isinstance(prior, PowerPrior):
        return b / 2
    return a / b if isinstance(prior, GammaPrior) else (b / a) ** 0.5


def encode(prior: Hyperprior | None) -> np.ndarray:
    """Return an ENCODED record for each element of `prior`. None stands for "do not update"."""
    if prior is None:
        return np.empty(0, ENCODED)
    return np.array([(_LAWS[type(prior)], a, b) for a, b in np.broadcast(*prior)], ENCODED)


@lean
def log_hyperprior(prior: np.record, log_value: float) -> float:
    """Log density of log(x) under an encoded prior, up to a constant."""
    if prior.law == _GAMMA:
        shape, rate = prior.a, prior.b
        return shape * log_value - rate * math.exp(log_value)
    if prior.law == _POWER:
        return prior.a * log_value if log_value < math.log(prior.b) else -math.inf
    if prior.law == _ROOT_INVERSE_GAMMA:
        shape, scale = prior.a, prior.b
        return -2 * shape * log_value - scale * math.exp(-2 * log_value)
    if prior.law == _SHIFTED:
        median, least, value = prior.a, prior.b, math.exp(log_value)
        if value <= least or value == math.inf:
            return -math.inf
        log_excess = math.log(value - least)
        return log_value - log_excess - 0.5 * (log_excess - math.log(median - least)) ** 2
    median, sigma = prior.a, prior.b
    standardised = (log_value - math.log(median)) / sigma
    return -0.5 * standardised**2 if abs(standardised) < CUT else -math.inf
