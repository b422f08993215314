"""The step's side of the continuous terms: between a model's point and the kernels' arrays."""

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable

from bnp_models.bridge.block import Point
from bnp_models.bridge.graph import Reader
from bnp_models.bridge.learned import LearnedRV
from bnp_models.families.hyperpriors import Hyperprior, encode
from bnp_models.models.linear import terms
from bnp_models.models.linear.joint import Posterior
from bnp_models.models.linear.terms import Terms, add_terms, update_terms
from bnp_models.models.linear.variables import Linear, TermRV

KINDS = {
    "covariate_effects": TermRV,
    "loadings": TermRV,
    "factor_scores": TermRV,
    "loading_sd": LearnedRV,
}
EVERY_MOVE = np.arange(len(terms.MOVES))


class Continuous:
    """A model's covariates, factors and columns' units. It may have none."""

    def __init__(
        self,
        model: pm.Model,
        linear: Linear,
        inputs: dict[str, TensorVariable],
        unit_prior: Hyperprior | None,
    ) -> None:
        self.scale, self.names = linear.scale, {k: inputs[k].name for k in KINDS if k in inputs}
        self.present = bool(self.names) or linear.noise_per_column
        self.reader = Reader(model, {key: inputs[key] for key in ("covariates",) if key in inputs})
        factor_prior = inputs["loading_sd"].owner.op.recipe.prior if "loadings" in inputs else None
        self.unit_priors, self.factor_priors = encode(unit_prior), encode(factor_prior)
        q, r = len(linear.covariate_sd), len(self.factor_priors)
        self.terms = Terms(
            np.zeros((q + r, inputs["z"].type.shape[0])),
            np.zeros((q + r, len(self.scale))),
            np.append(linear.covariate_sd, np.ones(r)),
            q,
            np.ones(len(self.scale)),
        )
        self.known, self.factors = slice(q), slice(q, None)

    def read_covariates(self) -> None:
        """Take in their present values."""
        for values in (self.reader({}) | self.reader.constants).values():
            self.terms.lines[self.known] = (values - values.mean(0)).T

    @property
    def unit(self) -> np.ndarray:
        """What one of the kernels' units is in each column of the data."""
        return self.scale * self.terms.units

    def load(
        self, point: Point, units: np.ndarray | float, cells: np.ndarray, x: np.ndarray
    ) -> None:
        """Read the terms, and put in `x` what they leave of `cells`."""
        names, own = self.names, self.terms
        own.units[:] = units
        if "covariate_effects" in names:
            own.coefficients[self.known] = point[names["covariate_effects"]] / self.unit
        if "loadings" in names:
            own.coefficients[self.factors] = point[names["loadings"]] / self.unit
            own.lines[self.factors] = point[names["factor_scores"]].T
            own.sd[self.factors] = point[names["loading_sd"]]
        np.divide(cells, own.units, out=x)
        add_terms(x, own, -1.0)

    def update(self, rng: np.random.Generator, posterior: Posterior, factors: bool) -> np.ndarray:
        """Redraw the terms, or all but the `factors`. Return the intercept and the effects."""
        own = self.terms if factors else self.terms.without_factors()
        return update_terms(rng, posterior, own, self.unit_priors, self.factor_priors, EVERY_MOVE)

    def values(self) -> Point:
        """Return the terms as the model holds them."""
        coefficients = self.terms.coefficients * self.unit
        found = {
            "covariate_effects": coefficients[self.known],
            "loadings": coefficients[self.factors],
            "factor_scores": self.terms.lines[self.factors].T.copy(),
            "loading_sd": self.terms.sd[self.factors].copy(),
        }
        return {name: found[key] for key, name in self.names.items()}
