"""Follow marks through a graph, to learn which element of an input each term depends on."""

from collections.abc import Callable, Mapping

import numpy as np
import pytensor
from pytensor.compile.mode import Mode
from pytensor.graph import Apply
from pytensor.graph.traversal import explicit_graph_inputs, toposort
from pytensor.tensor import TensorVariable
from pytensor.tensor.shape import Shape, Shape_i

from bnp_models.models.own.graph.marks import NONE, Traced, pass_on, pass_one_on
from bnp_models.models.own.graph.terms import inlined


class Tracer:
    """Runs some terms in plain Python, keeping every value on the way."""

    def __init__(self, terms: list[TensorVariable], point: Mapping[str, np.ndarray]) -> None:
        self.terms, self.point = inlined(terms), point
        self.nodes = list(toposort(self.terms))
        self.inputs = list(explicit_graph_inputs(self.terms))
        every = (each for node in self.nodes for each in (*node.inputs, *node.outputs))
        self.variables = list(dict.fromkeys([*every, *self.terms]))
        self.function = pytensor.function(
            self.inputs, self.variables, mode=Mode("py", None), accept_inplace=True
        )

    def values(self, given: Mapping[str, np.ndarray]) -> dict[TensorVariable, np.ndarray]:
        """Return every variable's value, with the `given` inputs in place of the point's."""
        point = {**self.point, **given}
        with np.errstate(all="ignore"):
            values = self.function(*(point[each.name] for each in self.inputs))
        return dict(zip(self.variables, values, strict=True))

    def trace(
        self, marked: Mapping[str, np.ndarray], fixed: Mapping[str, np.ndarray]
    ) -> np.ndarray:
        """Return the mark of each element of each term, in one vector, or raise `MixedError`.

        The result holds for these values of the `fixed` inputs, the current data, and any values
        of the other inputs.
        """
        ends = self._follow(marked, fixed, pass_on)
        return np.concatenate([np.empty(0, np.int64), *(each.ravel() for each in ends)])

    def reach(
        self, marked: Mapping[str, np.ndarray], fixed: Mapping[str, np.ndarray]
    ) -> list[np.ndarray]:
        """Tell which elements of each term may depend on the elements that are true in `marked`."""
        marks = {name: np.where(each, 0, NONE) for name, each in marked.items()}
        return [each != NONE for each in self._follow(marks, fixed, pass_one_on)]

    def _follow(
        self,
        marked: Mapping[str, np.ndarray],
        fixed: Mapping[str, np.ndarray],
        rule: Callable[[Apply, list[Traced], list[tuple[int, ...]]], list[np.ndarray]],
    ) -> list[np.ndarray]:
        values = self.values(fixed)
        marks = {each: marked[each.name] for each in self.inputs if each.name in marked}
        varying = {each for each in self.inputs if each.name not in fixed}

        def traced(variable: TensorVariable) -> Traced:
            value = values[variable]
            unmarked = np.broadcast_to(NONE, np.shape(value))
            return Traced(value, marks.get(variable, unmarked), variable not in varying)

        for node in self.nodes:
            # No rule lets a marked input change a shape, so shapes are fixed.
            if isinstance(node.op, Shape | Shape_i) or varying.isdisjoint(node.inputs):
                continue
            varying.update(node.outputs)
            if any(each in marks for each in node.inputs):
                shapes = [np.shape(values[each]) for each in node.outputs]
                found = rule(node, list(map(traced, node.inputs)), shapes)
                marks.update(zip(node.outputs, found, strict=True))
        return [traced(term).marks for term in self.terms]
