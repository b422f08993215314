"""The variables of a linear-Gaussian feature model, as its sampler knows them."""

from functools import partial

import pymc as pm
from pytensor.tensor import TensorVariable

from bnp_models._pymc.block import Block, BlockStep
from bnp_models._pymc.graph import require_owned, require_private
from bnp_models._pymc.learned import LearnedRV
from bnp_models._pymc.terms import TermRV
from bnp_models.data.arguments import POSITIVE
from bnp_models.models.linear.sampler import PriorSampler
from bnp_models.models.linear.searching import IBPSampler, ProductSampler
from bnp_models.models.linear.variables import EffectsRV, InterceptRV
from bnp_models.priors.features import FeaturesRV

OWNED = {
    "z": FeaturesRV,
    "effects": EffectsRV,
    "intercept": InterceptRV,
    "covariate_effects": TermRV,
    "loadings": TermRV,
    "factor_scores": TermRV,
    "loading_sd": LearnedRV,
}


def step(model: pm.Model, offered: set[TensorVariable], table: TensorVariable) -> BlockStep:
    """Return the step for the model whose table this is."""
    inputs, linear = table.owner.op.named(table.owner.inputs), table.owner.op.recipe
    for key in [key for key in ("effects", "loadings") if key in inputs]:
        require_owned(offered, inputs, {key: OWNED[key]})
        inputs |= inputs[key].owner.op.named(inputs[key].owner.inputs)
    owned = {key: inputs[key] for key in OWNED if key in inputs}
    require_owned(offered, inputs, {key: OWNED[key] for key in owned})
    require_private(model, owned.values(), [*owned.values(), table])
    z, op = inputs["z"], inputs["z"].owner.op
    # The kernels see columns that are divided by their own noise, if they have one.
    noise = "column_sd" if linear.noise_per_column else "noise_sd"
    scales = {noise: inputs["noise_sd"], "effect_sd": inputs["effect_sd"]}
    hypers, domains = (
        op.named(z.owner.inputs) | scales,
        dict.fromkeys(scales, POSITIVE) | op.domains,
    )
    data = {"table": table} | {key: inputs[key] for key in ["covariates"] if key in inputs}
    factor_prior = inputs["loading_sd"].owner.op.recipe.prior if "loadings" in inputs else None
    make = partial(ProductSampler if op.many_valued else IBPSampler, op, linear, factor_prior)
    return BlockStep(model, z, Block(model, offered, owned, hypers, domains, data), make)


def prior_step(model: pm.Model, offered: set[TensorVariable], z: TensorVariable) -> BlockStep:
    """Return the step for features with nothing below them."""
    require_private(model, [z], [])
    if z.ndim != 2:
        raise ValueError(f"The Gibbs step takes one matrix, but {z.name!r} is a batch of them.")
    op = z.owner.op
    block = Block(model, offered, {"z": z}, op.named(z.owner.inputs), op.domains)
    step = BlockStep(model, z, block, partial(PriorSampler, op))
    step.describe_labels(model, z)
    return step
