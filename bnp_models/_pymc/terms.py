"""Continuous terms that several models have: covariates' effects, loadings and scores."""

from collections.abc import Mapping

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from bnp_models._pymc import laws
from bnp_models._pymc.builder import Builder
from bnp_models._pymc.recipes import Recipe, RecipeRV
from bnp_models.data.covariates import effect_names, expanded
from bnp_models.data.table import Table
from bnp_models.families.family import Law


class TermRV(RecipeRV):
    """The factors' scores or loadings, or the covariates' effects."""

    _print_name = ("NormalTerms", "\\operatorname{NormalTerms}")


def centred_law(inputs: dict[str, TensorVariable]) -> Law:
    """Return the law of a matrix of normals with mean zero, given a matrix "sd"."""
    law = laws.standard("Normal", mu=pt.zeros_like(inputs["sd"]), sigma=inputs["sd"])
    return law._replace(logp=lambda value: law.logp(value).sum())


def add_covariates(
    builder: Builder, known: Table, law: Recipe, inputs: Mapping[str, TensorVariable], column: str
) -> dict[str, TensorVariable]:
    """Add the covariates, and their effects along the dimension `column` under this prior."""
    names = builder.labels["covariate"] = effect_names(known.columns)
    design: np.ndarray = expanded(known.values, known.columns)
    covariate, effects = builder.dim("covariate", names), TermRV.create(law, inputs)
    builder.hypers.append("covariate_effects")
    return {
        "covariates": builder.constant("covariates", design, [builder.dim_name("row"), covariate]),
        "covariate_effects": builder.add(
            "covariate_effects", effects, [covariate, builder.dim_name(column)]
        ),
    }
