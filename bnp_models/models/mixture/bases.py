"""Choose a family for each column, and add the families' hyperparameters to a model."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from pytensor.tensor import TensorVariable

from bnp_models.bridge.builder import Builder, check_hyper
from bnp_models.errors import DataWarning, warn
from bnp_models.families import (
    BetaBernoulli,
    BetaNegativeBinomial,
    DirichletCategorical,
    NormalInverseGamma,
    NormalInverseWishart,
)
from bnp_models.families.family import Family, shape_of
from bnp_models.families.hyperpriors import Hyperprior
from bnp_models.families.likelihood import Group
from bnp_models.inputs.arguments import ColumnTypes, Hyper, TableLike
from bnp_models.inputs.table import Table, as_table, quoted
from bnp_models.models.mixture.variables import AtomRV
from bnp_models.posterior.result import Arguments, Component

MOST_FULL_COLUMNS = 10  # Beyond this, a covariance has too many entries to be the default.

type Measures = Family | list[Family] | tuple[Family, ...] | None


class Base(NamedTuple):
    """A family's columns, and a number, hyperprior or PyMC variable for each hyperparameter."""

    group: Group
    hypers: dict[str, Hyper]


def read_with_bases(
    data: TableLike, types: ColumnTypes, base: Measures, views: bool = False
) -> tuple[Table, list[Base]]:
    """Validate a table and the base measures for a mixture or for `views`. Touches no model."""
    given = list(base) if isinstance(base, list | tuple) else [] if base is None else [base]
    for measure in given:
        if not isinstance(measure, Family):
            raise TypeError(
                "base must be a base measure such as bnp.NormalInverseGamma(), or a list of them, "
                f"got {measure!r}."
            )
        if views and measure.joint:
            raise ValueError(
                f"A {type(measure).__name__} ties its columns together, and each column must be "
                "free to choose its view. Use bnp.NormalInverseGamma()."
            )
    measures = {measure.column_type: measure for measure in given}
    if len(measures) < len(given):
        raise ValueError("base has two measures for one type of column.")
    table = as_table(
        data, types, numbers=given[0].column_type if isinstance(base, Family) else None
    )
    bases = []
    for kind in dict.fromkeys(column.type for column in table.columns):
        positions = tuple(j for j, column in enumerate(table.columns) if column.type == kind)
        measure = measures.pop(kind, _default_measure(kind, len(positions), not views))
        group = Group(type(measure), tuple(table.columns[j] for j in positions), positions)
        bases.append(Base(group, _hypers(measure, group, table.values[:, positions], views)))
        measure.check_cells(group.columns, table.values[:, positions])
        if kind == "real":
            _warn_if_degenerate(bases[-1], table.values[:, positions])
    for kind, measure in measures.items():
        raise ValueError(
            f"base has a {type(measure).__name__}, but no column is {kind}. "
            "See bnp.column_types(data), and set types= to override."
        )
    return table, bases


def _default_measure(kind: str, n_columns: int, joint: bool) -> Family:
    if kind == "real":
        full = joint and 1 < n_columns <= MOST_FULL_COLUMNS
        return NormalInverseWishart() if full else NormalInverseGamma()
    others = BetaNegativeBinomial(), BetaBernoulli(), DirichletCategorical()
    return next(measure for measure in others if measure.column_type == kind)


def _hypers(measure: Family, group: Group, values: np.ndarray, views: bool) -> dict[str, Hyper]:
    family, hypers = group.family, {}
    for name, dims in family.hypers().items():
        label, shape = f"{family.__name__}'s {name}", shape_of(dims, group.columns)
        hypers[name] = check_hyper(label, getattr(measure, name), family.domain(name), shape)
    family.check({k: v for k, v in hypers.items() if isinstance(v, np.ndarray)}, len(group.columns))
    defaults = family.defaults(values) | (family.defaults_apart if views else {})
    return {name: defaults[name] if value is None else value for name, value in hypers.items()}


def _warn_if_degenerate(base: Base, values: np.ndarray) -> None:
    """Tell the user of real columns on which a learned scale would shrink to its floor."""
    if len(values) < 20 or not any(isinstance(v, Hyperprior) for v in base.hypers.values()):
        return
    frame = pd.DataFrame(values, columns=[column.name for column in base.group.columns])
    tied = [
        name
        for name, cells in frame.items()
        if cells.count() >= 20 and cells.value_counts(normalize=True).iloc[0] > 0.25
    ]
    if tied:
        warn(
            f"Over a quarter of the values tie in {quoted(tied)}, so a Gaussian family may give "
            "each tied value its own cluster. Consider types='categorical' or 'ignore' for them.",
            DataWarning,
        )
    complete = frame.dropna().loc[:, lambda kept: kept.std() > 0]
    if base.group.family.joint and len(complete) > 2 * complete.shape[1] > 2:
        eigenvalues, vectors = np.linalg.eigh(complete.corr())
        involved = (np.abs(vectors[:, eigenvalues < 1e-10]) > 1e-3).any(axis=1)
        if involved.any():
            warn(
                f"Columns {quoted(list(complete.columns[involved]))} are collinear, which pulls a "
                "full-covariance mixture towards fewer clusters. Drop one of them.",
                DataWarning,
            )


def atom_names(bases: list[Base]) -> list[str]:
    """Return the names of the clusters' parameters."""
    return [atom for base in bases for atom in base.group.family.atoms]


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
    return tuple(base.group for base in bases)


def describe_groups(groups: tuple[Group, ...]) -> list[tuple[str, tuple[int, ...]]]:
    """Return the groups as a result stores them."""
    return [(group.family.__name__, group.positions) for group in groups]


def arguments(part: Component) -> Arguments:
    """Return what a result's model was built from."""
    fixed, types = dict(part.spec["fixed"]), {column.name: column.type for column in part.columns}
    bases = [
        group.family(**{h: fixed.pop(group.hyper_name(h), None) for h in group.family.hypers()})
        for group in part.groups
    ]
    return part.table.to_frame(), fixed | {"base": bases, "types": types}


def _add_dims(builder: Builder, group: Group) -> dict[str, str]:
    """Add the dimensions that a family's variables use, and return their full names."""
    names = [column.name for column in group.columns]
    levels = [f"{column.name}={level}" for column in group.columns for level in column.levels]
    labels: dict[str, Sequence[str]] = {"column": names, "column2": names, "level": levels}
    used = {"column"}.union(*group.family.atoms.values())
    return {
        dim: builder.dim(f"{group.family.column_type}_{dim}", labels[dim])
        for dim in labels
        if dim in used
    }


def _add_hypers(
    builder: Builder, base: Base, dim_names: dict[str, str]
) -> dict[str, TensorVariable]:
    """Add a family's hyperparameters to the model, and return them by their full names."""
    group, tensors = base.group, {}
    for name, dims in group.family.hypers().items():
        # A default prior on a matrix is on its diagonal.
        sizes = {dim_names[dim]: len(group.columns) for dim in dims[:1]}
        key = group.hyper_name(name)
        tensors[key] = builder.hyper(key, base.hypers[name], sizes)
    return tensors
