"""Choose a family for each column, and add the families' hyperparameters to a model."""

from typing import NamedTuple

import numpy as np
from pytensor.tensor import TensorVariable

from bnp_models._pymc.builder import Builder, check_hyper
from bnp_models.data.arguments import ColumnTypes, Hyper, MissingCodes, TableLike
from bnp_models.data.columns import Column, as_read
from bnp_models.data.recording import with_recording
from bnp_models.data.table import BROAD_TYPES, Table, as_table, refuse_censored
from bnp_models.data.wild import with_knots
from bnp_models.families import (
    BetaBernoulli,
    BetaNegativeBinomial,
    DirichletCategorical,
    OrderedDirichlet,
    PooledStudentT,
)
from bnp_models.families.family import Family, shape_of
from bnp_models.families.likelihood import Group
from bnp_models.families.pooled.family import MOST_CORRELATED
from bnp_models.families.spikes import Spikes
from bnp_models.models.mixture.doubts import warn_if_degenerate, warn_of_wild_cells
from bnp_models.models.mixture.in_units import add_in_units
from bnp_models.models.mixture.variables import AtomRV
from bnp_models.moves.hyperpriors import Hyperprior, WishartPrior
from bnp_models.results.axes import by_type
from bnp_models.results.component import Arguments, Component

DEFAULTS = {
    measure.column_type: measure
    for measure in (
        PooledStudentT(),
        BetaNegativeBinomial(),
        OrderedDirichlet(),
        BetaBernoulli(),
        DirichletCategorical(),
    )
}

type Measures = Family | list[Family] | tuple[Family, ...] | None


class Base(NamedTuple):
    """A family's columns, and a number, hyperprior or PyMC variable for each hyperparameter."""

    group: Group
    hypers: dict[str, Hyper]


def read_with_bases(
    data: TableLike,
    types: ColumnTypes,
    base: Measures,
    views: bool = False,
    missing: MissingCodes = None,
    counted: bool = False,
) -> tuple[Table, list[Base]]:
    """Validate a table and the base measures for a mixture or for `views`. Touches no model."""
    given = list(base) if isinstance(base, list | tuple) else [] if base is None else [base]
    for measure in given:
        if not isinstance(measure, Family):
            raise TypeError(
                "base must be a base measure such as bnp.NormalInverseGamma(), or a list of them, "
                f"got {measure!r}."
            )
    measures = {measure.column_type: measure for measure in given}
    if len(measures) < len(given):
        raise ValueError("base has two measures for one type of column.")
    # The default is passed to switch off one of its parts, which should change no other column.
    retypes = isinstance(base, Family) and not isinstance(base, PooledStudentT)
    numbers = given[0].column_type if retypes else None
    narrow = [kind for kind in BROAD_TYPES if kind not in measures or measures[kind].infers_ranges]
    narrow = [kind for kind in narrow if numbers in (None, kind)]
    table = as_table(data, types, numbers, narrow, missing, counted)
    warn_of_wild_cells(table)
    table, bases = _as_recorded(table, measures, views), []
    for kind in dict.fromkeys(column.kind for column in table.columns):
        positions = tuple(j for j, column in enumerate(table.columns) if column.kind == kind)
        columns, values = tuple(table.columns[j] for j in positions), table.values[:, positions]
        measure = measures.pop(kind, DEFAULTS[kind]).for_columns(columns, values, views)
        _check_suited(measure, columns, views)
        group = Group(type(measure), columns, positions)
        bases.append(Base(group, _hypers(measure, group, values, views)))
        measure.check_cells(columns, values)
        if kind == "real" and any(isinstance(v, Hyperprior) for v in bases[-1].hypers.values()):
            warn_if_degenerate(columns, values, measure.joint)
    if spiked := tuple(j for j, column in enumerate(table.columns) if column.recorded.spikes):
        group = Group(Spikes, tuple(Spikes.as_seen(table.columns[j]) for j in spiked), spiked)
        bases.append(Base(group, _hypers(Spikes(), group, table.values[:, spiked], views)))
    if measures:  # No column took these.
        kind, measure = next(iter(measures.items()))
        raise ValueError(
            f"base has a {type(measure).__name__}, but no column is {kind}. "
            "See bnp.column_types(data), and set types= to override."
        )
    return table, bases


def _as_recorded(table: Table, measures: dict[str, Family], views: bool) -> Table:
    """Give the real columns' measure every ordered column that has none, if it takes intervals.

    Flags go with them, to be correlated with them. Where flags abound they are latent classes'
    items, and a correlation between every two would leave the classes nothing to explain.
    """
    real, columns = measures.get("real", DEFAULTS["real"]), []
    free = [c for c in table.columns if c.kind == "real" or c.kind not in measures]
    ordered, flags = [c for c in free if c.traits.ordered], [c for c in free if c.type == "binary"]
    correlated = not views and vars(real).get("correlated") is not False
    if correlated and len(flags) < len(ordered) <= MOST_CORRELATED - len(flags):
        ordered += flags
    joining = {column.name for column in ordered if real.takes_intervals}
    for column, x in zip(table.columns, table.values.T, strict=True):
        if (
            (column.name in joining or column.kind == "real")
            and real.warped
            and vars(real)["bend"] is None
        ):
            column = with_knots(column, x)
        if column.name in joining:
            column = with_recording(column, x, alone=len(table.columns) == 1)
        else:
            refuse_censored([column], "Only the default base measure takes those.")
        columns.append(column)
    return table._replace(columns=tuple(columns))


def _check_suited(measure: Family, columns: tuple[Column, ...], views: bool) -> None:
    name = measure.title or type(measure).__name__
    if views and measure.joint:
        raise ValueError(
            f"A {name} ties its columns together, and each column must be free to choose its "
            "view. Use bnp.PooledStudentT(correlated=False) or bnp.NormalInverseGamma()."
        )
    for column in (each for each in columns if each.type != each.kind and not measure.warped):
        raise ValueError(
            f"Column {column.name!r} has the type {column.type!r}, and a {name} covers the whole "
            "line. Use bnp.PooledStudentT(), or the type 'real'."
        )


def _hypers(measure: Family, group: Group, values: np.ndarray, views: bool) -> dict[str, Hyper]:
    family, hypers = group.family, {}
    for name, dims in family.hypers().items():
        label, shape = f"{family.title or family.__name__}'s {name}", shape_of(dims, group.columns)
        hypers[name] = check_hyper(label, getattr(measure, name), family.domain(name), shape)
    family.check({k: v for k, v in hypers.items() if isinstance(v, np.ndarray)}, len(group.columns))
    defaults = family.defaults_for(group.columns, values, views)
    return {name: defaults[name] if value is None else value for name, value in hypers.items()}


def atom_names(bases: list[Base]) -> list[str]:
    """Return the names of the clusters' parameters."""
    return [key for base in bases for key in (*base.group.family.atoms, *by_type(base.group))]


def add_bases(
    builder: Builder,
    bases: list[Base],
    inputs: dict[str, TensorVariable],
    recipe: type,
    dim: str,
    slots: int,
) -> tuple[Group, ...]:
    """Add the hyperparameters and atoms to the model and to `inputs`. Return the groups."""
    for base in bases:
        dim_names = _add_dims(builder, base.group)
        inputs |= _add_hypers(builder, base, dim_names)
        for atom, dims in base.group.family.atoms.items():
            rv = AtomRV.create(recipe(base.group, atom, slots), inputs)
            inputs[atom] = builder.add(atom, rv, [dim, *map(dim_names.__getitem__, dims)])
    groups = tuple(base.group for base in bases)
    for group in (group for group in groups if group.family.warped):
        add_in_units(builder, group, inputs, dim)
    return groups


def describe_groups(groups: tuple[Group, ...]) -> list[tuple[str, tuple[int, ...]]]:
    """Return the groups as a result stores them."""
    return [(group.family.__name__, group.positions) for group in groups]


def arguments(part: Component) -> Arguments:
    """Return what a result's model was built from."""
    fixed = dict(part.description.fixed)
    bases = []
    for group in (group for group in part.groups if not group.family.beside):
        given = {h: fixed.pop(group.hyper_name(h), None) for h in group.family.hypers()}
        bases.append(
            group.family(**given, **{"intervals": True} if group.columns[0].recording else {})
        )
    return part.table.with_limits(), fixed | {"base": bases} | as_read(part.columns)


def _add_dims(builder: Builder, group: Group) -> dict[str, str]:
    """Add the dimensions that a family's variables use, and return their full names."""
    used = {"column"}.union(*group.family.atoms.values(), *group.family.hypers().values())
    return {dim: builder.dim(group.dim_name(dim), group.labels(dim)) for dim in sorted(used)}


def _add_hypers(
    builder: Builder, base: Base, dim_names: dict[str, str]
) -> dict[str, TensorVariable]:
    """Add a family's hyperparameters to the model, and return them by their full names."""
    group, tensors = base.group, {}
    for name, dims in group.family.hypers().items():
        # Any other default prior on a matrix is on its diagonal.
        key, whole = group.hyper_name(name), isinstance(base.hypers[name], WishartPrior)
        sizes = {dim_names[dim]: len(group.labels(dim)) for dim in dims[: 1 + whole]}
        tensors[key] = builder.hyper(key, base.hypers[name], sizes)
    return tensors
