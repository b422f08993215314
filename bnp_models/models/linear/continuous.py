"""The sampler's side of the continuous terms: between a model's values and the kernels' arrays."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from bnp_models._jit import Job, job
from bnp_models.models.linear import terms
from bnp_models.models.linear.joint import Posterior
from bnp_models.models.linear.terms import Terms, add_terms, regression, update_terms
from bnp_models.moves.hyperpriors import Hyperprior, encode
from bnp_models.moves.sampler import Values

if TYPE_CHECKING:
    from bnp_models.models.linear.variables import Linear

EVERY_MOVE = np.arange(len(terms.MOVES))


class Continuous:
    """A model's covariates, factors and columns' units. It may have none."""

    def __init__(
        self,
        n_rows: int,
        linear: Linear,
        unit_prior: Hyperprior | None,
        factor_prior: Hyperprior | None,
    ) -> None:
        self.unit_priors, self.factor_priors = encode(unit_prior), encode(factor_prior)
        q, r, self.scale = len(linear.covariate_sd), len(self.factor_priors), linear.scale
        self.present = q + r > 0 or linear.noise_per_column
        self.terms = Terms(
            np.zeros((q + r, n_rows)),
            np.zeros((q + r, len(self.scale))),
            np.append(linear.covariate_sd, np.ones(r)),
            q,
            np.ones(len(self.scale)),
        )
        self.known, self.factors = slice(q), slice(q, None)

    def kernels(self, rng: np.random.Generator, posterior: Posterior) -> list[Job]:
        """List the kernels that these terms need."""
        given = rng, posterior, self.terms, self.unit_priors, self.factor_priors, EVERY_MOVE
        jobs = [job(regression, posterior, self.terms), job(update_terms, *given)]
        return jobs if self.present else []

    def read(self, data: Values) -> None:
        """Take in the covariates."""
        if "covariates" in data:
            self.terms.regressors[self.known] = (data["covariates"] - data["covariates"].mean(0)).T

    @property
    def unit(self) -> np.ndarray:
        """What one of the kernels' units is in each column of the data."""
        return self.scale * self.terms.units

    def load(self, values: Values, cells: np.ndarray, x: np.ndarray) -> None:
        """Take the terms, and put in `x` what they leave of `cells`."""
        own = self.terms
        own.units[:] = values.get("column_sd", own.units)
        if "covariate_effects" in values:
            own.coefficients[self.known] = values["covariate_effects"] / self.unit
        if "loadings" in values:
            own.coefficients[self.factors] = values["loadings"] / self.unit
            own.regressors[self.factors] = values["factor_scores"].T
            own.sd[self.factors] = values["loading_sd"]
        np.divide(cells, own.units, out=x)
        add_terms(x, own, -1.0)

    def drop_factors(self, x: np.ndarray) -> None:
        """Set the loadings to zero, and give what they explained back to the cells `x`."""
        own = self.terms
        x += own.regressors[self.factors].T @ own.coefficients[self.factors]
        own.coefficients[self.factors] = 0.0

    def update(self, rng: np.random.Generator, posterior: Posterior, factors: bool) -> np.ndarray:
        """Redraw the terms, or all but the `factors`. Return the intercept and the effects."""
        own = self.terms if factors else self.terms.without_factors()
        return update_terms(rng, posterior, own, self.unit_priors, self.factor_priors, EVERY_MOVE)

    def values(self) -> Values:
        """Return the terms as the model holds them."""
        if not self.present:
            return {}
        coefficients = self.terms.coefficients * self.unit
        return {
            "covariate_effects": coefficients[self.known],
            "loadings": coefficients[self.factors],
            "factor_scores": self.terms.regressors[self.factors].T.copy(),
            "loading_sd": self.terms.sd[self.factors].copy(),
            "column_sd": self.terms.units.copy(),
        }
