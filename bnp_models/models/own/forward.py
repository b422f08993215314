"""Draw what has no data below it from its parents, after the steps that summed it out."""

from typing import NamedTuple, Self

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable

from bnp_models._pymc.block import Point
from bnp_models._pymc.leaves import below_ours, keeps_its_law, leaves
from bnp_models._pymc.pymc_internals import PlainStep
from bnp_models.models.own.graph.dataless import reduced
from bnp_models.models.own.graph.prior_draws import PriorDraws
from bnp_models.models.own.graph.split_vectors import SplitVectors

# A draw that rounds to the end of its range is infinite on the samplers' scale. These are the
# nearest values that a logarithm and a logit can undo.
LOWEST, HIGHEST = -700.0, 36.0


class Redrawn(NamedTuple):
    """One variable."""

    draws: PriorDraws
    where: np.ndarray  # The elements that are drawn.
    transformed: bool


class ForwardStep(PlainStep):
    """An exact draw of the model's `leaves`, and of the elements that `partly` names."""

    name = "bnp_forward"

    def __init__(
        self, model: pm.Model, point: Point, partly: dict[TensorVariable, np.ndarray]
    ) -> None:
        self.partly = {rv.name for rv in partly}
        self.vars: list[TensorVariable] = []  # Those of them that no other step updates.
        chosen = dict.fromkeys(leaves(model), np.array(True)) | partly
        self.variables = [
            Redrawn(_draws(model, rv, point), chosen[rv], model.rvs_to_transforms[rv] is not None)
            for rv in model.free_RVs
            if rv in chosen
        ]
        self.data = [(each, each.eval()) for each in model.data_vars if partly]
        self.rng = np.random.default_rng()

    @classmethod
    def of(cls, model: pm.Model) -> Self | None:
        """Return the step, if the model needs one."""
        if not below_ours(model):
            return None
        point = model.initial_point(random_seed=0)
        step = cls(model, point, reduced(model, point).partly)
        return step if step.variables else None

    def setup_chain(self, rng: np.random.Generator, tune: int, draws: int) -> None:
        super().setup_chain(rng, tune, draws)
        for data, then in self.data:
            if not np.array_equal(data.eval(), then):
                raise ValueError(
                    f"{data.name!r} has changed, and it may decide which elements of "
                    f"{min(self.partly)!r} have data below them. Make a new step."
                )
        for each in self.variables:
            each.draws.seed(self.rng)

    def step(self, point: Point) -> tuple[Point, list[dict[str, object]]]:
        point = dict(point)
        for draws, where, transformed in self.variables:
            with np.errstate(all="ignore"):
                ((name, value),) = draws(point).items()
            if transformed:
                if np.isnan(value).any():
                    raise ValueError(f"A draw of {name!r} lies outside its transform's range.")
                value = np.nan_to_num(value, neginf=LOWEST, posinf=HIGHEST)
            point[name] = np.where(where, value, point[name]).astype(point[name].dtype)
        return point, [{}]


def _draws(model: pm.Model, rv: TensorVariable, point: Point) -> PriorDraws:
    """Return a variable's draws given its parents, or refuse one that has none."""
    reason = "its draws would ignore its transform"
    if keeps_its_law(model, rv):
        vectors = SplitVectors.of(model, rv)
        draws = PriorDraws(model, [rv], [vectors.draw()] if vectors else None)
        try:
            with np.errstate(all="ignore"):
                draws(point)
        except NotImplementedError:
            reason = "it has no way to draw"
        else:
            return draws
    raise ValueError(
        f"{rv.name!r} has values with no data below them, which must be drawn afresh or they would "
        f"hold the labels above them in place. But {reason}. Leave those values out of the model."
    )
