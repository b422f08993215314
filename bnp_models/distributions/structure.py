"""What the priors over discrete structure share: one Op base class, and its size arguments."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pymc.distributions.distribution import _support_point
from pymc.logprob.abstract import _logprob
from pytensor.graph import Apply, Variable
from pytensor.link.numba.dispatch.random import numba_core_rv_funcify
from pytensor.tensor.random.op import RandomVariable

from bnp_models.distributions.labels import with_labels
from bnp_models.inputs.arguments import check_count, is_symbolic


def as_float(value: Any) -> Any:
    """Return a double-precision tensor. PyTensor would store some numbers in single precision."""
    return pt.as_tensor(value if is_symbolic(value) else np.asarray(value, float)).astype("float64")


def _length(shape: Any, axis: int) -> int | None:
    """Return one length of the shape that PyMC made from ``shape``, ``dims`` or ``observed``."""
    lengths = () if shape is None else shape if isinstance(shape, tuple | list) else (shape,)
    if len(lengths) < -axis:
        return None
    return int(pt.as_tensor(lengths[axis]).eval(mode="FAST_COMPILE"))


def rows_from(n: Any, shape: Any, axis: int) -> int:
    """Return the number of rows, given as `n` or through the shape."""
    given = _length(shape, axis)
    if n is None and given is None:
        raise TypeError("Give the number of rows as n=, or through shape= or dims=.")
    n = check_count("n", given if n is None else n)
    if given not in (None, n):
        raise ValueError(f"n is {n}, but shape or dims give {given} rows.")
    return n


def width_from(max_features: int | None, shape: Any, size: float) -> int | None:
    """Return a feature matrix's width, if it is given as `max_features` or through the shape."""
    given = _length(shape, -1)
    if given is not None and (max_features not in (None, given) or given > size):
        raise ValueError(
            f"shape or dims give {given} features, which must equal max_features and be at most "
            "K or M."
        )
    return max_features if given is None else given


class StructureRV(RandomVariable):
    """A random labelling of `n` rows, with two parameters, stored in `slots` slots."""

    __props__ = (*RandomVariable.__props__, "n", "slots", "option")

    def __init__(self, n: int, slots: int, option: Any, **props: Any) -> None:
        self.n, self.slots, self.option = n, slots, option
        super().__init__(**props)

    @staticmethod
    def apply(*parameters: Any, op: "StructureRV", size: Any = None, rng: Any = None) -> Any:
        """Create the variable. This is the `rv_op` that PyMC's `Distribution.dist` calls."""
        rng = pt.random.shared_rng(seed=None) if rng is None else rng
        return op(*map(as_float, parameters), size=size, rng=rng, return_next_rng=True)[1]

    def make_node(self, *inputs: Variable) -> Apply:
        return with_labels(super().make_node(*inputs))

    def draw(self, rng: np.random.Generator, first: float, second: float) -> np.ndarray:
        """Draw one value."""
        raise NotImplementedError

    def log_probability(self, z: Any, first: Any, second: Any) -> Any:
        """Return the symbolic log probability of one value."""
        raise NotImplementedError

    def in_range(self, first: Any, second: Any) -> tuple[Any, str]:
        """Return the symbolic condition on the parameters, and its wording."""
        raise NotImplementedError

    def start(self) -> np.ndarray:
        """Return the support point."""
        return np.zeros(self.core_shape, self.dtype)

    @property
    def core_shape(self) -> tuple[int, ...]:
        """The shape of one value."""
        return (self.n, self.slots)[: self.ndim_supp]

    def _supp_shape_from_params(self, dist_params: Any, param_shapes: Any = None) -> Any:
        return self.core_shape

    def rng_fn(self, rng: np.random.Generator, first: Any, second: Any, size: Any) -> np.ndarray:
        """Draw a batch of values."""
        size = np.broadcast_shapes(np.shape(first), np.shape(second)) if size is None else size
        first, second = np.broadcast_to(first, size), np.broadcast_to(second, size)
        out = np.empty((*size, *self.core_shape), self.dtype)
        for index in np.ndindex(*size):
            out[index] = self.draw(rng, float(first[index]), float(second[index]))
        return out


@numba_core_rv_funcify.register(StructureRV)
def _core_draw(op: StructureRV, node: Any) -> tuple[Callable[..., np.ndarray], None]:
    """Call the Python `draw` from PyTensor's compiled code, so that it can warn and raise."""
    result_type = numba.types.Array(numba.from_dtype(np.dtype(op.dtype)), op.ndim_supp, "C")

    def in_python(rng: np.random.Generator, first: float, second: float) -> np.ndarray:
        return np.ascontiguousarray(op.draw(rng, float(first), float(second)), op.dtype)

    @numba.njit
    def draw(rng: np.random.Generator, first: float, second: float) -> np.ndarray:
        with numba.objmode(z=result_type):
            z = in_python(rng, first, second)
        return z

    return draw, None


@_logprob.register(StructureRV)
def _structure_logp(op: StructureRV, values: Any, *inputs: Any, **kwargs: Any) -> Any:
    z, (first, second) = values[0], inputs[2:]
    one: Any = op.log_probability
    if z.ndim > op.ndim_supp or first.ndim or second.ndim:
        one = pt.vectorize(one, signature=("(n)", "(n,k)")[op.ndim_supp - 1] + ",(),()->()")
    condition, wording = op.in_range(first, second)
    return check_parameters(one(z.astype("int64"), first, second), condition, msg=wording)


@_support_point.register(StructureRV)
def _structure_support_point(op: StructureRV, rv: Any, *inputs: Any) -> Any:
    start = pt.constant(op.start())
    return start if rv.ndim == op.ndim_supp else pt.broadcast_to(start, rv.shape)
