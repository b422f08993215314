"""Random variables of the model factories, each defined by a function that returns a `Law`."""

from collections.abc import Mapping, Sequence
from typing import Protocol, Self

import pytensor.tensor as pt
from pymc.distributions.distribution import SymbolicRandomVariable
from pymc.pytensorf import collect_default_updates
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable

from bnp_models._pymc.pymc_internals import register_logp, register_support_point
from bnp_models.families.family import Law


class Recipe(Protocol):
    """A law, as a function of named inputs."""

    def __call__(self, inputs: dict[str, TensorVariable]) -> Law: ...


class RecipeRV(SymbolicRandomVariable):
    """A variable whose law is ``recipe(inputs)``, with inputs that a step can find by name."""

    default_output = 0
    recipe: Recipe
    input_names: tuple[str, ...]
    factory: str | None = None  # The model whose data this variable is.
    cannot_replicate: str | None = None  # Why its draws given fitted labels would be wrong.

    @classmethod
    def create(cls, recipe: Recipe, inputs: Mapping[str, TensorVariable]) -> TensorVariable:
        """Return the variable. It keeps only those `inputs` that the recipe uses."""
        dummies = {name: value.type() for name, value in inputs.items()}
        draw = _law(recipe, dummies).draw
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

    def named(self, inputs: Sequence[TensorVariable]) -> dict[str, TensorVariable]:
        """Pair a node's inputs with their names."""
        return dict(zip(self.input_names, inputs, strict=False))


class SummedOutRV(RecipeRV):
    """A variable that the steps sum out. Its recipe also has ``redraw(rng, inputs)``, in NumPy."""


def _law(recipe: Recipe, inputs: Mapping[str, TensorVariable]) -> Law:
    """Widen labels first, so that no recipe's arithmetic on them can wrap."""
    return recipe(
        {k: v.astype("int64") if v.dtype.startswith("int") else v for k, v in inputs.items()}
    )


def _axes(prefix: str, variable: TensorVariable) -> str:
    return "(" + ",".join(f"{prefix}_{axis}" for axis in range(variable.ndim)) + ")"


@register_logp(RecipeRV)
def _recipe_logp(
    op: RecipeRV, values: Sequence[TensorVariable], *inputs: TensorVariable, **kwargs: object
) -> TensorVariable:
    return _law(op.recipe, op.named(inputs)).logp(values[0])


@register_support_point(RecipeRV)
def _recipe_support_point(
    op: RecipeRV, rv: TensorVariable, *inputs: TensorVariable
) -> TensorVariable:
    return pt.specify_shape(_law(op.recipe, op.named(inputs)).typical, rv.type.shape)
