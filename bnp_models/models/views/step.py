"""The variables of multi-view clustering, as its sampler knows them."""

from functools import partial

import pymc as pm
from pytensor.tensor import TensorVariable

from bnp_models._pymc.block import BlockStep
from bnp_models._pymc.graph import require_owned
from bnp_models.models.mixture.step import families_block
from bnp_models.models.views.sampler import ViewsSampler
from bnp_models.models.views.variables import UsedRestaurantsRV, ViewRV

OWNED = {"z": UsedRestaurantsRV, "view": ViewRV}


def step(model: pm.Model, offered: set[TensorVariable], table: TensorVariable) -> BlockStep:
    """Return the step for the model whose table this is."""
    inputs, groups = table.owner.op.named(table.owner.inputs), table.owner.op.recipe.groups
    require_owned(offered, inputs, OWNED)
    z, op, labels = inputs["z"], inputs["z"].owner.op, {key: inputs[key] for key in OWNED}
    hypers = op.named(z.owner.inputs)
    block = families_block(model, offered, table, labels, hypers, op.domains, takes_outcomes=False)
    return BlockStep(model, z, block, partial(ViewsSampler, op, op.most_tables, groups))
