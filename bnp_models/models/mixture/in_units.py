"""Each cluster's mean and variance in the data's units, for a warped family."""

from collections.abc import Callable, Mapping

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Apply, Op
from pytensor.link.numba.dispatch import basic as numba_dispatch
from pytensor.tensor import TensorVariable

from bnp_models._jit import compiled, fingerprint, lean
from bnp_models._pymc.builder import Builder
from bnp_models._pymc.laws import through_knots
from bnp_models.data.columns import Recording
from bnp_models.families.likelihood import Group
from bnp_models.families.pooled.kernels import unpack
from bnp_models.families.student import outer
from bnp_models.families.warps import Warp, unwarp, warp_cell
from bnp_models.models.mixture.recorded_law import by_column, levels_and_cuts, spike_values
from bnp_models.moves.normal import upper_tail
from bnp_models.results.axes import by_type

_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(5)
_WEIGHTS /= _WEIGHTS.sum()


@lean
def _moments(warp: Warp, ends: np.ndarray, location: float, variance: float) -> tuple[float, float]:
    """Return the mean and variance of a cell whose transform is normal, between two `ends`."""
    middle, first, second = unwarp(warp, location), 0.0, 0.0
    for node, weight in zip(_NODES, _WEIGHTS):  # noqa: B905  Numba has no strict=.
        value = unwarp(warp, location + node * variance**0.5) if node else middle
        gap = min(max(value, ends[0]), ends[1]) - middle
        first, second = first + weight * gap, second + weight * gap * gap
    return middle + first, max(second - first**2, 0.0)


@lean
def _of_levels(
    warp: Warp, scale: np.ndarray, location: float, variance: float, shares: np.ndarray
) -> tuple[float, float]:
    """Return the same for a level of a scale, and write each level's share."""
    values, cuts, above, first, second = scale[0], scale[1], 1.0, 0.0, 0.0
    for level, cut in enumerate(cuts):
        rest = upper_tail((warp_cell(warp, cut) - location) / variance**0.5)
        gap, share, above = values[level] - values[0], above - rest, rest
        first, second = first + share * gap, second + share * gap * gap
        shares[level] = share
    return values[0] + first, max(second - first**2, 0.0)


@compiled
def _in_units(
    location: np.ndarray,
    atom: np.ndarray,
    df: np.ndarray,
    bend: np.ndarray,
    rest: np.ndarray,
    scales: np.ndarray,
    joint: bool,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the means, the variances and the shares of any levels, as slots by columns."""
    (n_slots, size), inflation = location.shape, 1 + 2 / df[0]  # Unlike a t's own, it is finite.
    means, variances = np.zeros((n_slots, size)), np.zeros((n_slots, size))
    latent, shares = np.empty((0, 0)), np.zeros((n_slots, size, scales.shape[2]))
    for k in range(n_slots):
        if joint and atom[k, 0]:
            latent = outer(unpack(atom[k], rest[3]))
        for i in range(size):
            if atom[k, 0 if joint else i] == 0:  # In views, each column has its own empty slots.
                continue
            warp = Warp(bend[i % len(bend)], rest[0, i], rest[1, i], rest[2, i], rest[3, i])
            law = location[k, i], inflation * (latent[i, i] if joint else atom[k, i])
            if scales[1, i, 0] < np.inf:
                means[k, i], variances[k, i] = _of_levels(warp, scales[:, i], *law, shares[k, i])
            else:
                means[k, i], variances[k, i] = _moments(warp, rest[4:, i], *law)
    return means, variances, shares


class InUnits(Op):
    """`_in_units` as one operation. It is recorded at every draw, and so must be quick."""

    __props__ = ("joint",)
    gufunc_signature = "(k,d),(k,a),(f),(b),(r,d),(s,d,l)->(k,d),(k,d),(k,d,l)"

    def __init__(self, joint: bool) -> None:
        self.joint = joint

    def make_node(self, *inputs: TensorVariable) -> Apply:
        shapes = *[inputs[0].type.shape] * 2, (*inputs[0].type.shape, inputs[-1].type.shape[-1])
        outputs = [pt.tensor(dtype="float64", shape=shape) for shape in shapes]
        return Apply(self, inputs, outputs)

    def perform(self, node: Apply, inputs: list[np.ndarray], outputs: list[list[object]]) -> None:
        given = (np.array(each, order="C") for each in inputs)  # One layout, so one compilation.
        outputs[0][0], outputs[1][0], outputs[2][0] = _in_units(*given, self.joint)


@numba_dispatch.register_funcify_default_op_cache_key(InUnits)
def _compile(op: InUnits, **kwargs: object) -> tuple[Callable[..., tuple[np.ndarray, ...]], int]:
    joint = np.bool_(op.joint)

    @numba_dispatch.numba_njit
    def in_units(
        a: np.ndarray, b: np.ndarray, c: np.ndarray, d: np.ndarray, e: np.ndarray, f: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        return _in_units(a.copy(), b.copy(), c.copy(), d.copy(), e.copy(), f.copy(), joint)

    return in_units, fingerprint(_in_units)


def add_in_units(
    builder: Builder,
    group: Group,
    inputs: Mapping[str, TensorVariable],
    slot: str,
    *given: TensorVariable,
) -> None:
    """Add ``cluster_mean`` and ``cluster_variance`` for a warped family, and those `by_type`.

    A family with no atoms is `given` its clusters' squared scales and locations.
    """
    atom, location = given or map(inputs.get, group.family.atoms)
    fixed = [builder.fixed[group.hyper_name(name)] for name in Warp._fields[1:]]
    unbounded = Recording(0.0, -np.inf, np.inf)
    fixed += list(np.transpose([(c.recording or unbounded)[1:3] for c in group.columns]))
    scales = pt.constant(np.array(levels_and_cuts(group.columns)))
    rest = pt.constant(np.array([np.broadcast_to(each, len(group.columns)) for each in fixed]))
    df, bend = (
        pt.atleast_1d(inputs.get(key, np.inf)).astype("float64") for key in ("real_df", "real_bend")
    )
    means, variances, levels = InUnits(group.family.joint)(location, atom, df, bend, rest, scales)
    if any(each.knots for each in group.columns):
        moved, slopes = through_knots(group.columns, means, inverse=True)
        means, variances = pt.where(pt.eq(means, 0), 0, moved), variances * slopes**2
    if "cluster_spikes" in inputs:
        shares, values = (
            by_column(group.columns, inputs["cluster_spikes"]),
            spike_values(group.columns),
        )
        other, before = shares[..., 0], means
        means = other * before + (shares * values).sum(-1)
        apart = (shares[..., 1:] * (values[:, 1:] - means[..., None]) ** 2).sum(-1)
        variances = other * (variances + (before - means) ** 2) + apart
        at_spike = (values[:, 1:, None] == scales.data[0][:, None]) * 1.0
        levels = other[..., None] * levels + (shares[..., 1:, None] * at_spike).sum(-2)
    dims = [slot, builder.dim_name(group.dim_name("column"))]
    builder.deterministic("cluster_mean", means, dims)
    builder.deterministic("cluster_variance", variances, dims)
    for key, (kind, dim, labels) in by_type(group).items():
        own = [j for j, column in enumerate(group.columns) if column.type == kind]
        pairs = [(j, level) for j in own for level in range(len(group.columns[j].levels))]
        found = levels[:, *np.transpose(pairs)] if kind == "ordinal" else means[:, own]
        builder.deterministic(key, found, [slot, builder.dim(dim, labels)])
