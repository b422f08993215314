"""Variables that every other step sums out, and that are then redrawn from their own law."""

import numpy as np
from pymc import Model
from pytensor.tensor import TensorVariable

from bnp_models._pymc.block import Point
from bnp_models._pymc.graph import Reader, children
from bnp_models._pymc.pymc_internals import PlainStep


class SummedOutStep(PlainStep):
    """An exact draw of one such variable."""

    name = "bnp_summed_out"

    def __init__(self, model: Model, rv: TensorVariable) -> None:
        if below := [child.name for child in children(model, rv)]:
            raise ValueError(f"{rv.name!r} is summed out, so {below[0]!r} cannot depend on it.")
        self.vars, self.recipe = [model.rvs_to_values[rv]], rv.owner.op.recipe
        self.reader = Reader(model, rv.owner.op.named(rv.owner.inputs))
        self.rng = np.random.default_rng()

    def step(self, point: Point) -> tuple[Point, list[dict[str, object]]]:
        drawn = self.recipe.redraw(self.rng, self.reader.constants | self.reader(point))
        return point | {self.vars[0].name: drawn}, [{}]
