"""The network model's variables, as its sampler knows them."""

from functools import partial

import pymc as pm
from pytensor.tensor import TensorVariable

from bnp_models._pymc.block import Block, BlockStep
from bnp_models._pymc.graph import require_owned, require_private
from bnp_models.data.arguments import POSITIVE
from bnp_models.models.network.sampler import NetworkSampler
from bnp_models.models.network.variables import BiasRV, SociabilityRV, WeightsRV
from bnp_models.priors.sparse_crp import SparseCRPProductRV

OWNED = {"z": SparseCRPProductRV, "weights": WeightsRV, "bias": BiasRV}


def step(model: pm.Model, offered: set[TensorVariable], links: TensorVariable) -> BlockStep:
    """Return the step for the model whose links these are."""
    inputs, likelihood = links.owner.op.named(links.owner.inputs), links.owner.op.recipe
    kinds = OWNED | dict.fromkeys(likelihood.sociabilities, SociabilityRV)
    require_owned(offered, inputs, kinds)
    owned = {key: inputs[key] for key in kinds}
    require_private(model, owned.values(), [*owned.values(), links])
    z, weights = inputs["z"], inputs["weights"]
    hypers = z.owner.op.named(z.owner.inputs)
    hypers["weight_sd"] = weights.owner.op.named(weights.owner.inputs)["weight_sd"]
    for nodes in (inputs[key].owner for key in likelihood.sociabilities):
        hypers |= nodes.op.named(nodes.inputs)
    domains = z.owner.op.domains | {"weight_sd": POSITIVE, "sociability_sd": POSITIVE}
    block = Block(model, offered, owned, hypers, domains, {"links": links})
    bias_prior = likelihood.bias_mean, likelihood.bias_sd
    make = partial(
        NetworkSampler, z.owner.op, likelihood.directed, bias_prior, likelihood.sociabilities
    )
    return BlockStep(model, z, block, make)
