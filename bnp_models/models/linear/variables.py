"""The linear-Gaussian likelihood of the IBP and of the sparse product, as random variables.

An IBP's effects have one row per slot. A sparse product's have one row per table, laid end to
end in slot order. Rows that are not in use are zero, and add nothing to the density.
"""

from typing import NamedTuple

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from bnp_models._pymc import laws
from bnp_models._pymc.recipes import RecipeRV
from bnp_models._pymc.terms import centred_law
from bnp_models.families.family import Law
from bnp_models.priors.features import count_tables


class EffectsRV(RecipeRV):
    """What each feature, or each table, adds to a row."""

    _print_name = ("NormalEffects", "\\operatorname{NormalEffects}")


class InterceptRV(RecipeRV):
    """Each column's mean."""

    _print_name = ("NormalIntercept", "\\operatorname{NormalIntercept}")


class LinearRV(RecipeRV):
    """The table, given the features and their effects. Its log density has one entry per row."""

    _print_name = ("LinearGaussian", "\\operatorname{LinearGaussian}")


class Linear(NamedTuple):
    """The fixed parts of the likelihood. Standard deviations are multiples of `scale`.

    If each column has its own noise, all other standard deviations are multiples of that too.
    """

    by_value: bool  # Whether the effects have a row for each table, or else for each slot.
    n_effects: int
    scale: np.ndarray
    intercept_mean: np.ndarray | None  # None if there is no intercept.
    intercept_sd: float
    noise_per_column: bool
    covariate_sd: np.ndarray  # Of each covariate's effects under the prior.

    def _unit(self, inputs: dict[str, TensorVariable]) -> TensorVariable:
        return inputs["noise_sd"] * self.scale if self.noise_per_column else pt.constant(self.scale)

    def effects_law(self, inputs: dict[str, TensorVariable]) -> Law:
        """Return the prior of the effects, given "z" and "effect_sd"."""
        z, shape = inputs["z"], (self.n_effects, len(self.scale))
        used = np.arange(self.n_effects) < count_tables(z).sum() if self.by_value else z.max(0) > 0
        sigma = inputs["effect_sd"] * self._unit(inputs)
        law = laws.standard("Normal", mu=pt.zeros(shape), sigma=sigma)
        return Law(
            pt.specify_shape(pt.where(used[:, None], law.draw, 0.0), shape),
            lambda value: pt.where(used[:, None], law.logp(value), 0.0).sum(),
            pt.zeros(shape),
        )

    def intercept_law(self, inputs: dict[str, TensorVariable]) -> Law:
        """Return the prior of the intercept, given its "mean"."""
        sigma = self.intercept_sd * self._unit(inputs)
        return laws.summed(laws.standard("Normal", mu=inputs["mean"], sigma=sigma))

    def loadings_law(self, inputs: dict[str, TensorVariable]) -> Law:
        """Return the prior of the loadings, given "loading_sd"."""
        return centred_law({"sd": inputs["loading_sd"][:, None] * self._unit(inputs)})

    def covariate_effects_law(self, inputs: dict[str, TensorVariable]) -> Law:
        """Return the prior of the covariates' effects."""
        return centred_law({"sd": self.covariate_sd[:, None] * self._unit(inputs)})

    def __call__(self, inputs: dict[str, TensorVariable]) -> Law:
        """Return the law of the table."""
        z, effects = inputs["z"], inputs["effects"]
        if self.by_value:
            n_tables = count_tables(z)
            row = pt.clip(pt.cumsum(n_tables) - n_tables + z, 0, self.n_effects - 1)
            means = (effects[row] * (n_tables > 0)[:, None]).sum(1)
        else:
            means = z.astype("float64") @ effects
        if "covariates" in inputs:
            means += inputs["covariates"] @ inputs["covariate_effects"]
        if self.intercept_mean is not None:
            means = inputs["intercept"] + means - means.mean(0)
        if "loadings" in inputs:
            means += inputs["factor_scores"] @ inputs["loadings"]
        return laws.summed(laws.standard("Normal", mu=means, sigma=inputs["noise_sd"] * self.scale))
