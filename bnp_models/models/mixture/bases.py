"""Choose a family for each column, and add the families' hyperparameters to a model."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from pytensor.tensor import TensorVariable

from bnp_models._pymc.builder import Builder, check_hyper
from bnp_models.data.arguments import (
    POSITIVE,
    ColumnTypes,
    FactorCount,
    Hyper,
    MissingCodes,
    TableLike,
)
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
from bnp_models.families.pooled.scores import FactorColumns, FactorScores
from bnp_models.families.spikes import Spikes
from bnp_models.models.mixture.doubts import warn_if_degenerate, warn_of_wild_cells
from bnp_models.models.mixture.in_units import add_in_units
from bnp_models.models.mixture.variables import AtomRV
from bnp_models.models.mixture.wide.layer import Wide
from bnp_models.models.mixture.wide.priors import is_wide, wide_priors
from bnp_models.moves.hyperpriors import Defaults, Hyperprior, WishartPrior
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
    wide: Wide | None = None  # If the columns have loadings. The next base is then their scores'.


def read_with_bases(
    data: TableLike,
    types: ColumnTypes,
    base: Measures,
    views: bool = False,
    missing: MissingCodes = None,
    counted: bool = False,
    n_factors: FactorCount = 0,
    design: np.ndarray | None = None,
) -> tuple[Table, list[Base]]:
    """Validate a table and the base measures for a mixture or for `views`. Touches no model.

    `design` has any covariates. A wide table's last two bases are its columns' and its scores'.
    """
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
    (table, has_factors), bases, last = _as_recorded(table, measures, views, n_factors), [], []
    design = table.values[:, :0] if design is None else design
    for kind in dict.fromkeys(column.kind for column in table.columns):
        positions = tuple(j for j, column in enumerate(table.columns) if column.kind == kind)
        columns = Family.columns_at(table.columns, positions)
        measure = measures.pop(kind, DEFAULTS[kind])
        if isinstance(measure, PooledStudentT) and has_factors:
            group = Group(FactorColumns, columns, positions)
            last = _wide_bases(measure, group, table.values, design, n_factors)
            continue
        if isinstance(measure, PooledStudentT) and design.size and measure.correlated is None:
            # The test for weak, round groups would take the covariates' shifts for such groups.
            measure = replace(measure, correlated=len(columns) <= MOST_CORRELATED)
        bases.append(_base(measure, table, positions, views))
    if spiked := tuple(j for j, column in enumerate(table.columns) if column.recorded.spikes):
        group = Group(Spikes, Spikes.columns_at(table.columns, spiked), spiked)
        defaults = Spikes.defaults_for(group.columns, table.values[:, spiked], views)
        bases.append(Base(group, _hypers(Spikes(), group, defaults)))
    if measures:  # No column took these.
        kind, measure = next(iter(measures.items()))
        what = "There are lags" if measure.serial else f"base has a {type(measure).__name__}"
        raise ValueError(
            f"{what}, but no column is {kind}. See bnp.column_types(data), and set types= to "
            "override."
        )
    return table, bases + last


def _base(measure: Family, table: Table, positions: tuple[int, ...], views: bool) -> Base:
    columns, values = Family.columns_at(table.columns, positions), table.values[:, positions]
    measure = measure.for_columns(columns, values, views)
    _check_suited(measure, columns, views)
    group = Group(type(measure), columns, positions)
    hypers = _hypers(measure, group, measure.defaults_for(columns, values, views))
    measure.check_cells(columns, values)
    if measure.column_type == "real" and any(isinstance(v, Hyperprior) for v in hypers.values()):
        warn_if_degenerate(columns, values, measure.joint)
    return Base(group, hypers)


def _wide_bases(
    measure: PooledStudentT, group: Group, table: np.ndarray, design: np.ndarray, most: FactorCount
) -> list[Base]:
    check_hyper("PooledStudentT's bend", measure.bend, POSITIVE, (len(group.columns),))
    wide, of_columns, of_scores = wide_priors(measure, group, table, design, most)
    factors = tuple(range(np.size(wide.loading.scale)))
    scores = Group(FactorScores, FactorScores.columns_at((), factors), factors)
    given = (
        FactorColumns(measure.df, measure.bend),
        FactorScores(None, measure.kappa, measure.pooling),
    )
    return [
        Base(group, _hypers(given[0], group, of_columns), wide),
        Base(scores, _hypers(given[1], scores, of_scores)),
    ]


def _as_recorded(
    table: Table, measures: dict[str, Family], views: bool, n_factors: FactorCount
) -> tuple[Table, bool]:
    """Give the real columns' measure every ordered column that has none, if it takes intervals.

    Flags go with them, to be correlated with them. Where flags abound they are latent classes'
    items, and a correlation between every two would leave the classes nothing to explain.
    A few factors do not, so the flags of a wide table always join. Also tell whether it is one.
    """
    real, columns = measures.get("real", DEFAULTS["real"]), []
    free = [c for c in table.columns if c.kind == "real" or c.kind not in measures]
    ordered, flags = [c for c in free if c.traits.ordered], [c for c in free if c.type == "binary"]
    correlated = not (views or real.serial) and vars(real).get("correlated") is not False
    are_few, fit = len(flags) < len(ordered), len(flags) + len(ordered) <= MOST_CORRELATED
    most = ordered + flags * (are_few or not fit or n_factors not in (0, "auto"))
    n_columns = sum(real.takes_intervals or column.kind == "real" for column in most)
    if has_factors := is_wide(n_factors, real, len(table.rows), n_columns):
        ordered = most
    elif correlated and are_few and fit:
        ordered += flags
    joining = {column.name for column in ordered if real.takes_intervals}
    is_alone = len(table.columns) == 1
    for column, x in zip(table.columns, table.values.T, strict=True):
        if (
            (column.name in joining or column.kind == "real")
            and real.warped
            and vars(real)["bend"] is None
        ):
            column = with_knots(column, x)
        if column.name in joining:
            is_spiked = not (has_factors or real.serial)
            column = with_recording(column, x, is_alone, is_spiked, real.serial)
        else:
            refuse_censored([column], "Only the default base measure takes those.")
        columns.append(column)
    return table._replace(columns=tuple(columns)), has_factors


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


def _hypers(measure: Family, group: Group, defaults: Defaults) -> dict[str, Hyper]:
    family, hypers = group.family, {}
    for name, dims in family.hypers().items():
        label, shape = f"{family.title or family.__name__}'s {name}", shape_of(dims, group.columns)
        hypers[name] = check_hyper(label, getattr(measure, name), family.domain(name), shape)
    family.check({k: v for k, v in hypers.items() if isinstance(v, np.ndarray)}, len(group.columns))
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
    for group in (group for group in groups if group.family.warped and group.has_moments):
        add_in_units(builder, group, inputs, dim)
    return groups


def describe_groups(groups: tuple[Group, ...]) -> list[tuple[str, tuple[int, ...]]]:
    """Return the groups as a result stores them."""
    return [(group.family.__name__, group.positions) for group in groups]


def arguments(part: Component) -> Arguments:
    """Return what a result's model was built from."""
    fixed = dict(part.description.fixed)
    bases, groups = list[Family](), part.groups
    if FactorScores in (group.family for group in groups):
        keys = {
            "kappa": "score_kappa",
            "pooling": "score_pooling",
            "df": "real_df",
            "bend": "real_bend",
        }
        has_intervals = bool(groups[-2].columns[0].recording)
        numbers: dict[str, Any] = {h: fixed.get(key) for h, key in keys.items()}
        bases.append(PooledStudentT(**numbers, intervals=has_intervals))
        fixed = {k: v for k, v in fixed.items() if not k.startswith(("real_", "score_"))}
        groups = groups[:-2]
    for group in (group for group in groups if not group.family.beside):
        given = {h: fixed.pop(group.hyper_name(h), None) for h in group.family.hypers()}
        bases.append(
            group.family(**given, **{"intervals": True} if group.columns[0].recording else {})
        )
    return part.table.with_limits(), fixed | {"base": bases} | as_read(
        part.columns + part.covariates.columns
    )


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
        summarised = name not in group.family.unsummarised
        tensors[key] = builder.hyper(key, base.hypers[name], sizes, summarised)
    return tensors
