"""Each cluster in the data's own terms, where its atoms are in other ones.

A warped family's atoms describe transformed cells, and an ordinal column's are shares of levels.
These Deterministics give them the names and shapes that the textbook families' atoms have.
"""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Apply, Op
from pytensor.link.numba.dispatch import basic as numba_dispatch
from pytensor.tensor import TensorVariable
from scipy.linalg import block_diag

from bnp_models.bridge.builder import Builder
from bnp_models.bridge.laws import through_knots
from bnp_models.compiling import compiled, fingerprint, lean
from bnp_models.families.hyperpriors import Hyperprior
from bnp_models.families.likelihood import Group
from bnp_models.families.pooled_kernels import unpack
from bnp_models.families.student import outer
from bnp_models.families.warps import Warp, unwarp
from bnp_models.inputs.arguments import Hyper
from bnp_models.inputs.columns import Column

WITH_COVARIANCE = range(2, 11)  # Numbers of columns. Other results have the variances alone.
OWN = "own_"  # Before the names of counts or categories that share theirs with ordinal columns.
_SHARED = {"count": "cluster_rate", "categorical": "cluster_frequencies"}
_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(5)
_WEIGHTS /= _WEIGHTS.sum()


@lean
def _moments(warp: Warp, location: float, variance: float) -> tuple[float, float]:
    """Return the mean and variance of a cell whose transform is normal."""
    middle, first, second = unwarp(warp, location), 0.0, 0.0
    for node, weight in zip(_NODES, _WEIGHTS):  # noqa: B905  Numba has no strict=.
        gap = unwarp(warp, location + node * variance**0.5) - middle if node else 0.0
        first, second = first + weight * gap, second + weight * gap * gap
    return middle + first, second - first**2


@compiled
def _in_units(
    location: np.ndarray,
    atom: np.ndarray,
    df: np.ndarray,
    bend: np.ndarray,
    rest: np.ndarray,
    joint: bool,
    whole: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the means, and each cluster's variances or its `whole` covariance as one line."""
    (n_slots, size), inflation = location.shape, 1 + 2 / df[0]  # Unlike a t's own, it is finite.
    means, second = np.zeros((n_slots, size)), np.zeros((n_slots, size * size if whole else size))
    latent, stretch = np.empty((0, 0)), np.empty(size)
    for k in range(n_slots):
        latent = outer(unpack(atom[k], rest[3])) if joint and atom[k, 0] else latent
        for i in range(size):
            if atom[k, 0 if joint else i] == 0:  # In views, each column has its own empty slots.
                continue
            warp = Warp(bend[i % len(bend)], rest[0, i], rest[1, i], rest[2, i], rest[3, i])
            before = latent[i, i] if joint else atom[k, i]
            means[k, i], variance = _moments(warp, location[k, i], inflation * before)
            stretch[i] = (variance / before) ** 0.5
            for j in range(i + 1 if whole else 0):
                second[k, i * size + j] = second[k, j * size + i] = (
                    latent[i, j] * stretch[i] * stretch[j]
                )
            if not whole:
                second[k, i] = variance
    return means, second


class InUnits(Op):
    """`_in_units` as one operation. It is recorded at every draw, and so must be quick."""

    __props__ = ("joint", "whole")
    gufunc_signature = "(k,d),(k,a),(f),(b),(r,d)->(k,d),(k,s)"

    def __init__(self, joint: bool, whole: bool) -> None:
        self.joint, self.whole = joint, whole

    def make_node(self, *inputs: TensorVariable) -> Apply:
        slots, size = inputs[0].type.shape
        shapes = (slots, size), (slots, size ** (1 + self.whole))
        return Apply(self, inputs, [pt.tensor(dtype="float64", shape=each) for each in shapes])

    def perform(self, node: Apply, inputs: list[np.ndarray], outputs: list[list[object]]) -> None:
        given = (np.array(each, order="C") for each in inputs)  # One layout, so one compilation.
        outputs[0][0], outputs[1][0] = _in_units(*given, self.joint, self.whole)


@numba_dispatch.register_funcify_default_op_cache_key(InUnits)
def _compile(
    op: InUnits, **kwargs: object
) -> tuple[Callable[..., tuple[np.ndarray, np.ndarray]], int]:
    joint, whole = np.bool_(op.joint), np.bool_(op.whole)

    @numba_dispatch.numba_njit
    def in_units(
        a: np.ndarray, b: np.ndarray, c: np.ndarray, d: np.ndarray, e: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        return _in_units(a.copy(), b.copy(), c.copy(), d.copy(), e.copy(), joint, whole)

    return in_units, fingerprint(_in_units)


def _shares_with(column: Column) -> str:
    """Return the type whose names a column's clusters are reported under."""
    return column.type if column.type != "ordinal" else "count" if column.numeric else "categorical"


def prefix_for(kind: str, columns: Sequence[Column]) -> str:
    """Return what goes before the names of a type's own dimensions and atoms."""
    return OWN * any(each.type == "ordinal" and _shares_with(each) == kind for each in columns)


def make_room(builder: Builder, group: Group, hypers: Mapping[str, Hyper]) -> None:
    """Rename a group's variables whose usual names `add_in_units` will take."""
    if group.prefix:
        builder.aliases |= {atom: OWN + atom for atom in group.family.atoms}
    by_column = group.family.warped and group.family.joint and not _whole(group)
    if by_column and isinstance(hypers["kappa"], Hyperprior):
        builder.aliases["real_kappa"] = OWN + "real_kappa"


def _whole(group: Group) -> bool:
    return group.family.joint and len(group.columns) in WITH_COVARIANCE


def add_in_units(
    builder: Builder, groups: Sequence[Group], inputs: Mapping[str, TensorVariable], slot: str
) -> None:
    """Add the Deterministics that these groups call for."""
    for group in groups:
        if group.family.warped:
            _add_real(builder, group, inputs, slot)
        elif group.family.column_type == "ordinal":
            for kind in dict.fromkeys(map(_shares_with, group.columns)):
                others = [each for each in groups if each.family.column_type == kind]
                _add_ordinal(builder, kind, [*others, group], inputs, slot)


def _show(
    builder: Builder, name: str, value: TensorVariable, dims: list[str], summarised: bool = False
) -> None:
    builder.aliases[key := f"{name} in units"] = name
    (builder.summarise if summarised else builder.deterministic)(key, value, dims)


def _add_real(
    builder: Builder, group: Group, inputs: Mapping[str, TensorVariable], slot: str
) -> None:
    size, whole = len(group.columns), _whole(group)
    column, other = (builder.dim_name(group.dim_name(dim)) for dim in ("column", "column2"))
    atom, location = map(inputs.get, group.family.atoms)
    rest = [
        np.broadcast_to(builder.spec["fixed"][f"real_{name}"], size) for name in Warp._fields[1:]
    ]
    df, bend = (
        pt.atleast_1d(inputs.get(key, np.inf)).astype("float64") for key in ("real_df", "real_bend")
    )
    means, second = InUnits(group.family.joint, whole)(
        location, atom, df, bend, pt.constant(np.array(rest))
    )
    if any(each.knots for each in group.columns):
        moved, slopes = through_knots(group.columns, means, inverse=True)
        means = pt.where(pt.eq(means, 0), 0, moved)  # Empty slots stay zero.
        second *= (
            (slopes[:, None] * slopes[..., None]).reshape(second.shape) if whole else slopes**2
        )
    _show(builder, "cluster_mean", means, [slot, column])
    if whole:
        _show(
            builder,
            "cluster_covariance",
            second.reshape((second.type.shape[0], size, size)),
            [slot, column, other],
        )
    else:
        _show(builder, "cluster_variance", second, [slot, column])
    if "real_kappa" in builder.aliases:
        _show(builder, "real_kappa", pt.alloc(inputs["real_kappa"], size), [column], True)
    if "real_covariance" in builder.variables and "real_covariance" not in builder.spec["hypers"]:
        _show(builder, "real_scale", pt.diagonal(inputs["real_covariance"]), [column], True)


def _add_ordinal(
    builder: Builder,
    kind: str,
    groups: list[Group],
    inputs: Mapping[str, TensorVariable],
    slot: str,
) -> None:
    """Report ordinal columns beside the counts, by their mean, or beside the categories."""
    found = sorted((j, c) for g in groups for j, c in zip(g.positions, g.columns, strict=True))
    shown = groups[0]._replace(columns=tuple(c for _, c in found if _shares_with(c) == kind))
    columns = [column for group in groups for column in group.columns]
    atoms = pt.concatenate([inputs[atom] for g in groups for atom in g.family.atoms], axis=1)
    if kind == "count":
        means = block_diag(*(c.cells[:, None] if c.levels else [[1.0]] for c in columns))
        dim, value = "column", pt.dot(atoms, means[:, list(map(columns.index, shown.columns))])
    else:
        starts = np.cumsum([0, *(len(column.levels) for column in columns)])
        at = [starts[columns.index(c)] + np.arange(len(c.levels)) for c in shown.columns]
        dim, value = "level", atoms[:, np.concatenate(at)]
    _show(builder, _SHARED[kind], value, [slot, builder.dim(f"{kind}_{dim}", shown.labels(dim))])
