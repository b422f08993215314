"""The default priors on hyperparameters, which the Gibbs steps update by themselves."""

import math
from typing import Any, NamedTuple

import numpy as np

from bnp_models.compiling import lean

# A log-normal prior ends this many standard deviations from its median. Without a floor,
# tied values would drive a scale to zero.
CUT = 6.0
_GAMMA, _LOG_NORMAL, _ROOT_INVERSE_GAMMA = 0.0, 1.0, 2.0


class GammaPrior(NamedTuple):
    """Gamma(shape, rate)."""

    shape: Any
    rate: Any


class LogNormalPrior(NamedTuple):
    """log(x) ~ Normal(log(median), sigma), cut at six standard deviations."""

    median: Any
    sigma: Any


class RootInverseGammaPrior(NamedTuple):
    """x^2 ~ InverseGamma(shape, scale). It keeps x away from zero, and lets it be large."""

    shape: Any
    scale: Any


Hyperprior = GammaPrior | LogNormalPrior | RootInverseGammaPrior
_KINDS = {
    GammaPrior: _GAMMA,
    LogNormalPrior: _LOG_NORMAL,
    RootInverseGammaPrior: _ROOT_INVERSE_GAMMA,
}


def typical(prior: Hyperprior) -> Any:
    """Return a value in the bulk of a prior."""
    a, b = prior
    if isinstance(prior, LogNormalPrior):
        return a
    return a / b if isinstance(prior, GammaPrior) else (b / a) ** 0.5


def encode(prior: Hyperprior | None) -> np.ndarray:
    """Return a row (kind, a, b) for each element of `prior`. None stands for "do not update"."""
    if prior is None:
        return np.empty((0, 3))
    kind = _KINDS[type(prior)]
    return np.stack(np.broadcast_arrays(kind, *prior), axis=-1).reshape(-1, 3).astype(float)


@lean
def log_hyperprior(prior: np.ndarray, log_value: float) -> float:
    """Log density of log(x) under an encoded prior, up to a constant."""
    kind, a, b = prior[0], prior[1], prior[2]
    if kind == _GAMMA:
        return a * log_value - b * math.exp(log_value)
    if kind == _ROOT_INVERSE_GAMMA:
        return -2 * a * log_value - b * math.exp(-2 * log_value)
    standardised = (log_value - math.log(a)) / b
    return -0.5 * standardised**2 if abs(standardised) < CUT else -math.inf
