"""Hyperparameters under our default priors. Their own Op type tells the steps to claim them."""

from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable
from scipy.special import ndtr

from bnp_models.bridge.recipes import RecipeRV
from bnp_models.families.family import Law
from bnp_models.families.hyperpriors import (
    CUT,
    GammaPrior,
    Hyperprior,
    LogNormalPrior,
    RootInverseGammaPrior,
)


class LearnedRV(RecipeRV):
    """A hyperparameter that a Gibbs step updates inside its block."""


class LearnedGammaRV(LearnedRV):
    """One with a gamma prior."""

    _print_name = ("Gamma", "\\operatorname{Gamma}")


class LearnedLogNormalRV(LearnedRV):
    """One with a truncated log-normal prior."""

    _print_name = ("LogNormal", "\\operatorname{LogNormal}")


class LearnedRootInverseGammaRV(LearnedRV):
    """One whose square has an inverse-gamma prior."""

    _print_name = ("RootInverseGamma", "\\operatorname{RootInverseGamma}")


_OPS: dict[type, type[LearnedRV]] = {
    GammaPrior: LearnedGammaRV,
    LogNormalPrior: LearnedLogNormalRV,
    RootInverseGammaPrior: LearnedRootInverseGammaRV,
}


class Recipe(NamedTuple):
    """The law of a hyperprior whose parameters are the inputs "a" and "b"."""

    prior: Hyperprior

    def __call__(self, inputs: dict[str, TensorVariable]) -> Law:
        """Return the law."""
        a, b = inputs["a"], inputs["b"]
        if isinstance(self.prior, GammaPrior):
            rv = pm.Gamma.dist(a, b)
            return Law(rv, lambda value: pm.logp(rv, value).sum(), a / b)
        if isinstance(self.prior, RootInverseGammaPrior):
            rv = pm.InverseGamma.dist(a, b)
            return Law(
                pt.sqrt(rv),
                lambda value: (pm.logp(rv, value**2) + pt.log(2 * value)).sum(),
                pt.sqrt(b / a),
            )
        tail = ndtr(-CUT)

        def logp(value: TensorVariable) -> TensorVariable:
            inside = pt.abs(pt.log(value / a)) < CUT * b
            density = pm.logp(pm.LogNormal.dist(pt.log(a), b), value) - np.log1p(-2 * tail)
            return pt.where(inside, density, -np.inf).sum()

        uniform = pm.Uniform.dist(pt.full_like(a, tail), 1 - tail)
        return Law(a * pt.exp(b * np.sqrt(2) * pt.erfinv(2 * uniform - 1)), logp, a)


def learned(prior: Hyperprior, shape: tuple[int, ...]) -> TensorVariable:
    """Return an unregistered variable with this prior."""
    a, b = (pt.constant(np.full(shape, parameter, float)) for parameter in prior)
    return _OPS[type(prior)].create(Recipe(prior), {"a": a, "b": b})
