"""The hidden Markov model's variables, as its sampler knows them."""

from functools import partial

import pymc as pm
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable

from bnp_models._pymc.block import BlockStep
from bnp_models._pymc.graph import Reader, require_owned
from bnp_models.models.hmm.chain import HYPERS
from bnp_models.models.hmm.sampler import SequenceSampler
from bnp_models.models.mixture.step import families_block
from bnp_models.priors.sticky import SticksRV, StickyRV


def step(model: pm.Model, offered: set[TensorVariable], table: TensorVariable) -> BlockStep:
    """Return the step for the model whose table this is."""
    z, groups = table.owner.op.named(table.owner.inputs)["z"], table.owner.op.recipe.groups
    require_owned(offered, {"z": z}, {"z": StickyRV})
    op, given = z.owner.op, z.owner.op.named(z.owner.inputs)
    above = ancestors([given["sticks"]], blockers=model.basic_RVs)
    sticks = next((each for each in above if each in model.free_RVs), given["sticks"])
    require_owned(offered, {"sticks": sticks}, {"sticks": SticksRV})
    reader = Reader(model, {"sequences": given["sequences"]})
    sequences = (reader({}) | reader.constants)["sequences"]
    labels, hypers = {"z": z, "sticks": sticks}, {key: given[key] for key in HYPERS}
    block = families_block(model, offered, table, labels, hypers, op.domains, takes_outcomes=False)
    return BlockStep(model, z, block, partial(SequenceSampler, sequences, op.slots, groups))
