"""Pass any inputs of a graph as two flat vectors, so that every model has one signature."""

from collections.abc import Iterable, Mapping

import numpy as np
import pytensor.tensor as pt
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph import Constant, Variable
from pytensor.graph.traversal import graph_inputs
from pytensor.tensor.type import TensorType
from pytensor.xtensor.type import XTensorType


class Packing:
    """Shared data, and the values that other steps update.

    The integers begin with each input's offset and shape, so new data may have another length.
    """

    def __init__(self, outputs: Iterable[Variable], besides: Iterable[Variable]) -> None:
        self.vectors, skipped = (pt.dvector(), pt.lvector()), set(besides)
        self.inputs = [
            each
            for each in graph_inputs(outputs)
            if not isinstance(each, Constant) and each not in skipped
            if isinstance(each.type, TensorType | XTensorType) and np.dtype(each.dtype).kind != "c"
        ]

    def unpacked(self) -> dict[Variable, Variable]:
        """Return each input as an expression in `vectors`."""
        found, at, header = {}, 0, self.vectors[1]
        for each in self.inputs:
            flat = self.vectors[0 if each.dtype.startswith("float") else 1][header[at] :]
            shape = [header[at + 1 + i] if n is None else n for i, n in enumerate(each.type.shape)]
            value = flat[: pt.mul(1, 1, *shape)].reshape(shape) if shape else flat[0]
            found[each] = each.type.filter_variable(value.astype(each.dtype))
            at += 1 + each.ndim
        return found

    def pack(
        self, point: Mapping[str, np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray, dict[str, np.ndarray]]:
        """Return the two vectors, and a view into them of each variable that the point has."""
        values = [
            np.asarray(each.get_value() if isinstance(each, SharedVariable) else point[each.name])
            for each in self.inputs
        ]
        ends, header, places = [0, sum(1 + each.ndim for each in values)], [], []
        for each, value in zip(self.inputs, values, strict=True):
            whole = not each.dtype.startswith("float")
            header += [ends[whole], *value.shape]
            places.append((whole, slice(ends[whole], ends[whole] + value.size)))
            ends[whole] += value.size
        vectors, views = (np.empty(ends[0]), np.empty(ends[1], np.int64)), {}
        vectors[1][: len(header)] = header
        for each, value, (whole, place) in zip(self.inputs, values, places, strict=True):
            vectors[whole][place] = value.ravel()
            if not isinstance(each, SharedVariable):
                views[each.name] = vectors[whole][place].reshape(value.shape)
        return *vectors, views
