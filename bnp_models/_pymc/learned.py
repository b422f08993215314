"""Hyperparameters under our default priors. Their own Op type tells the steps to claim them."""

from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable
from scipy.special import gammaincc, multigammaln, ndtr

from bnp_models._pymc.recipes import RecipeRV
from bnp_models.families.family import Law
from bnp_models.moves.hyperpriors import (
    CUT,
    GammaPrior,
    Hyperprior,
    LogNormalPrior,
    PowerPrior,
    RootInverseGammaPrior,
    ShiftedLogNormalPrior,
    WishartPrior,
)

TRIES = 100


class LearnedRV(RecipeRV):
    """A hyperparameter that a Gibbs step updates inside its block."""

    recipe: "Recipe"

    @property
    def prior(self) -> Hyperprior:
        """Its law."""
        return self.recipe.prior


_PRINTED = {  # What a printed model calls each law.
    GammaPrior: "Gamma",
    LogNormalPrior: "TruncatedLogNormal",
    RootInverseGammaPrior: "RootInverseGamma",
    ShiftedLogNormalPrior: "ShiftedLogNormal",
    PowerPrior: "ScaledBeta",
    WishartPrior: "Wishart",
}


class Recipe(NamedTuple):
    """The law of a hyperprior whose inputs are those of `_as_in_pymc`."""

    prior: Hyperprior

    def __call__(self, inputs: dict[str, TensorVariable]) -> Law:
        """Return the law."""
        a, b = inputs["a"], inputs["b"]
        if isinstance(self.prior, WishartPrior):
            return _wishart(a, b, self.prior)
        if isinstance(self.prior, GammaPrior):
            rv = pm.Gamma.dist(a, b)
            return Law(rv, lambda value: pm.logp(rv, value).sum(), a / b)
        if isinstance(self.prior, PowerPrior):
            rv, c = pm.Beta.dist(a, b), inputs["c"]
            return Law(c * rv, lambda value: (pm.logp(rv, value / c) - pt.log(c)).sum(), c / 2)
        if isinstance(self.prior, ShiftedLogNormalPrior):
            rv = pm.LogNormal.dist(pt.log(a - b), 1.0)
            return Law(b + rv, lambda value: pm.logp(rv, value - b).sum(), a + 0)
        if isinstance(self.prior, RootInverseGammaPrior):
            rv = pm.InverseGamma.dist(a, b)
            return Law(
                pt.sqrt(rv),
                lambda value: (pm.logp(rv, value**2) + pt.log(2 * value)).sum(),
                pt.sqrt(b / a),
            )
        tail = ndtr(-CUT)

        def logp(value: TensorVariable) -> TensorVariable:
            inside = pt.abs(pt.log(value) - a) < CUT * b
            density = pm.logp(pm.LogNormal.dist(a, b), value) - np.log1p(-2 * tail)
            return pt.where(inside, density, -np.inf).sum()

        uniform = pm.Uniform.dist(pt.full_like(a, tail), 1 - tail)
        draw = pt.exp(a + b * np.sqrt(2) * pt.erfinv(2 * uniform - 1))
        return Law(draw, logp, pt.zeros_like(a) + np.asarray(self.prior.median, float))


def _wishart(nu: TensorVariable, diagonal: TensorVariable, prior: WishartPrior) -> Law:
    """Bartlett's pivots are independent gammas, so each is cut off by itself."""
    size = len(prior.mean)
    halves, unit = (size + 1 - np.arange(size)) / 2, pt.sqrt(diagonal)
    floors = prior.floor * (size + 1) / prior.mean
    kept = gammaincc(halves, floors / 2)
    constant = multigammaln((size + 1) / 2, size) + size * (size + 1) / 2 * np.log(2)

    def logp(value: TensorVariable) -> TensorVariable:
        scaled = value / unit / unit[:, None]
        inside = pt.all(pt.diag(pt.linalg.cholesky(scaled)) ** 2 >= floors * (1 - 1e-3))
        density = -pt.trace(scaled) / 2 - constant - (size + 1) * pt.log(unit).sum()
        return pt.where(inside, density - np.log(kept).sum(), -np.inf)

    # Floors are low, so the first of some draws to pass one is exact in all but 1e-30 of cases.
    tries = pm.Gamma.dist((nu - np.arange(size)) / 2, 0.5, shape=(TRIES, size))
    pivots = pt.maximum(tries[pt.argmax(tries > floors, axis=0), np.arange(size)], floors)
    normals = pm.Normal.dist(np.zeros((size, size)), 1.0) * np.tri(size, k=-1)
    factor = unit[:, None] * (normals + pt.sqrt(pivots) * np.eye(size))
    draw = pt.specify_shape(factor @ factor.T, (size, size))
    return Law(draw, logp, pt.constant(np.diag(np.asarray(prior.mean, float))))


def _as_in_pymc(prior: Hyperprior, shape: tuple[int, ...]) -> list[np.ndarray]:
    """Return the parameters that PyMC's law of the same name takes. A printed model shows them."""
    a, b = (np.full(shape[:1], parameter, float) for parameter in prior)
    if isinstance(prior, WishartPrior):
        return [np.array(len(a) + 1.0), a / (len(a) + 1)]
    if isinstance(prior, PowerPrior):
        return [a, np.array(1.0), b]
    return [np.log(a) if isinstance(prior, LogNormalPrior) else a, b]


def learned(prior: Hyperprior, shape: tuple[int, ...]) -> TensorVariable:
    """Return an unregistered variable with this prior."""
    inputs = dict(zip("abc", map(pt.constant, _as_in_pymc(prior, shape)), strict=False))
    rv, printed = LearnedRV.create(Recipe(prior), inputs), _PRINTED[type(prior)]
    rv.owner.op.name = "Learned" + type(prior).__name__.removesuffix("Prior")  # In a drawn graph.
    rv.owner.op._print_name = printed, f"\\operatorname{{{printed}}}"
    return rv
