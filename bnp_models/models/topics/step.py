"""The topic model's variables, as its sampler knows them."""

from functools import partial

import pymc as pm
from pytensor.tensor import TensorVariable

from bnp_models._pymc.block import Block, BlockStep
from bnp_models._pymc.graph import require_private
from bnp_models.data.arguments import POSITIVE
from bnp_models.models.topics.sampler import TopicSampler
from bnp_models.models.topics.variables import SMOOTHING
from bnp_models.priors.hdp import read_franchise


def step(model: pm.Model, offered: set[TensorVariable], words: TensorVariable) -> BlockStep:
    """Return the step for the model whose words these are."""
    inputs = words.owner.op.named(words.owner.inputs)
    z, op = inputs["z"], inputs["z"].owner.op
    tables, documents, hypers = read_franchise(model, offered, z)
    require_private(model, [z, tables], [z, words])
    domains = dict.fromkeys(hypers, POSITIVE) | {"smoothing": SMOOTHING}
    hypers["smoothing"] = inputs["smoothing"]
    block = Block(model, offered, {"z": z, "tables": tables}, hypers, domains, {"words": words})
    make = partial(TopicSampler, documents, words.owner.op.recipe.n_terms, op.slots)
    return BlockStep(model, z, block, make, caps=[("max_topics", op.slots)])
