"""Random variables of the model factories, each defined by a function that returns a `Law`."""

from collections.abc import Mapping
from typing import Any, Self

import pytensor.tensor as pt
from pymc.distributions.distribution import SymbolicRandomVariable, _support_point
from pymc.logprob.abstract import _logprob
from pymc.pytensorf import collect_default_updates
from pytensor.graph.traversal import ancestors


class RecipeRV(SymbolicRandomVariable):
    """A variable whose law is ``recipe(inputs)``, with inputs that a step can find by name."""

    default_output = 0
    recipe: Any
    input_names: tuple[str, ...]

    @classmethod
    def create(cls, recipe: Any, inputs: Mapping[str, Any]) -> Any:
        """Return the variable. It keeps only those `inputs` that the recipe uses."""
        dummies = {name: value.type() for name, value in inputs.items()}
        draw = recipe(dummies).draw
        used = set(ancestors([draw]))
        dummies = {name: dummy for name, dummy in dummies.items() if dummy in used}
        updates = collect_default_updates(inputs=list(dummies.values()), outputs=[draw])
        rngs = ["[rng]"] * len(updates)
        signature = "{}->{}".format(
            ",".join([_axes(f"i{i}", d) for i, d in enumerate(dummies.values())] + rngs),
            ",".join([_axes("o", draw), *rngs]),
        )
        op: Self = cls(
            inputs=[*dummies.values(), *updates],
            outputs=[draw, *updates.values()],
            extended_signature=signature,
        )
        op.recipe, op.input_names = recipe, tuple(dummies)
        return op(*(inputs[name] for name in dummies), *updates)

    def named(self, inputs: Any) -> dict[str, Any]:
        """Pair a node's inputs with their names."""
        return dict(zip(self.input_names, inputs, strict=False))


def _axes(prefix: str, variable: Any) -> str:
    return "(" + ",".join(f"{prefix}_{axis}" for axis in range(variable.ndim)) + ")"


@_logprob.register(RecipeRV)
def _recipe_logp(op: RecipeRV, values: Any, *inputs: Any, **kwargs: Any) -> Any:
    return op.recipe(op.named(inputs)).logp(values[0])


@_support_point.register(RecipeRV)
def _recipe_support_point(op: RecipeRV, rv: Any, *inputs: Any) -> Any:
    return pt.specify_shape(op.recipe(op.named(inputs)).typical, rv.type.shape)
