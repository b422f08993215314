"""What the two linear-Gaussian factories share: the data's checks and the likelihood."""

from collections.abc import Callable, Mapping
from itertools import compress
from typing import NamedTuple

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from pytensor.tensor import TensorVariable

from bnp_models.bridge.builder import Builder, check_hyper
from bnp_models.bridge.counts import count_used
from bnp_models.errors import DataWarning, warn
from bnp_models.families.family import spread
from bnp_models.families.hyperpriors import (
    GammaPrior,
    Hyperprior,
    LogNormalPrior,
    RootInverseGammaPrior,
)
from bnp_models.inputs.arguments import (
    FINITE,
    POSITIVE,
    Hyper,
    TableLike,
    check_array,
    check_choice,
    check_count,
    check_number,
    is_symbolic,
)
from bnp_models.inputs.covariates import collinear_columns, effect_names, expanded, split_covariates
from bnp_models.inputs.scales import warn_if_dominated
from bnp_models.inputs.table import ROWS_TO_JUDGE, Table, as_real_table, quoted
from bnp_models.models.linear.evidence import plain_spread
from bnp_models.models.linear.variables import (
    EffectsRV,
    InterceptRV,
    Linear,
    LinearRV,
    TermRV,
    centred_law,
)
from bnp_models.posterior.result import Arguments, Component
from bnp_models.posterior.terms import covariates, n_factors, noise_per_column
from bnp_models.processes.counts import CountLaw

MOST_FACTORS = 50
ROWS_PER_FACTOR = 4
# With few columns an idle feature can hide along the factors. A wider prior adds this to its cost.
IDLE_PRICE = 8.0
USUAL_SIGNAL = 10.0  # In a column's own noise. The priors of a model that has those scale with it.


class Options(NamedTuple):
    """The arguments that say what the likelihood has beside the features."""

    intercept: bool
    standardize: bool
    intercept_prior: tuple[ArrayLike, float] | None
    n_factors: int
    covariates: TableLike
    noise_per_column: bool


class Cells(NamedTuple):
    """The checked data and covariates, and the options that they were checked for."""

    table: Table
    covariates: Table
    options: Options


def default_slots(
    usual: int, count_law: Callable[..., CountLaw], n: int, gamma: Hyper, shape: Hyper
) -> int:
    """Return the usual storage, or more if a fixed prior expects many features."""
    if gamma is None or is_symbolic(gamma) or is_symbolic(shape):
        return usual
    return int(np.clip(count_law(n, gamma, shape).mean(), usual, 5 * usual))


def read(data: TableLike, options: Options) -> Cells:
    """Validate the data, and turn on the intercept for the options that need one."""
    if (n_factors := check_count("n_factors", options.n_factors, 0)) > MOST_FACTORS:
        raise ValueError(f"n_factors is {n_factors}, and the limit is {MOST_FACTORS}.")
    check_choice("noise_per_column", options.noise_per_column, (True, False))
    known = None
    if options.covariates is not None:
        data, known = split_covariates(data, options.covariates)
    table = as_real_table(data)
    known = known or Table(table.values[:, :0], (), table.rows)
    scaled = bool(options.standardize or options.noise_per_column)
    intercept = bool(options.intercept or scaled or known.columns)
    if intercept and len(table.rows) < 2:
        raise ValueError("A model with an intercept needs at least 2 rows, and data has 1.")
    if not scaled:
        warn_if_dominated(table, "standardize=True or noise_per_column=True")
    _warn_if_binary(table.values)
    return Cells(table, known, options._replace(intercept=intercept, n_factors=n_factors))


def _warn_if_binary(x: np.ndarray) -> None:
    if len(x) >= ROWS_TO_JUDGE and np.all((x == 0) | (x == 1) | np.isnan(x)):
        warn(
            "The table has only 0 and 1, and this model's noise is Gaussian, so it will add "
            "features to fit single cells. Use bnp.IBP with your own Bernoulli likelihood.",
            DataWarning,
        )


def _varying(table: Table) -> Table:
    """Leave out constant columns. Their zero residuals would drag the one noise scale down."""
    varies = np.nanmin(table.values, axis=0) < np.nanmax(table.values, axis=0)
    if len(table.rows) < ROWS_TO_JUDGE or varies.all():
        return table
    constant = quoted([name for name, own in zip(table.names, varies, strict=True) if not own])
    if not varies.any():
        raise ValueError(f"Every column is constant: {constant}. There is nothing to model.")
    warn(f"Not modelled, as they are constant: {constant}. Their effects are zero.", DataWarning)
    return Table(table.values[:, varies], tuple(compress(table.columns, varies)), table.rows)


def _default_priors(
    x: np.ndarray, design: np.ndarray, options: Options
) -> tuple[dict[str, Hyperprior], float]:
    """Return the scales' priors, and the size that the other priors grow with."""
    if options.noise_per_column:
        # A lower median, repeated over many columns, would ask for structure in pure noise.
        noise = LogNormalPrior(spread(x), 1.3)
        return {"noise_sd": noise, "effect_sd": RootInverseGammaPrior(2.0, 8.0)}, USUAL_SIGNAL
    size = float(np.sqrt(np.nanmean(x**2))) or 1.0
    sd = float(np.sqrt(np.nanvar(x, axis=0).mean()))
    plain = sd = sd if sd > 1e-14 * size else size
    effect = sd if options.intercept else size
    if options.n_factors or design.size:  # A strong trend says nothing of the effects' size.
        known = np.hstack([np.ones((len(x), 1)), (design - design.mean(0)) / design.std(0)])
        plain = max(plain_spread(x, known, options.n_factors), 1e-4 * sd)
        effect = min(sd, plain * np.exp(IDLE_PRICE / x.shape[1]))
        if not options.intercept:
            effect = np.sqrt(effect**2 + np.mean(np.nanmean(x, axis=0) ** 2))
    # Effects near zero would let any number of idle features in.
    priors: dict[str, Hyperprior] = {"effect_sd": RootInverseGammaPrior(3.0, 1.5 * effect**2)}
    return priors | {"noise_sd": LogNormalPrior(0.5 * sd * (plain / sd) ** 0.5, 1.2)}, sd


def _usable_factors(table: Table, options: Options) -> int:
    """Leave the noise some rows and a direction. Otherwise the factors would drive it to zero."""
    most = min(options.n_factors, len(table.columns) - 1, len(table.rows) // ROWS_PER_FACTOR)
    x = table.values[~np.isnan(table.values).any(1)]
    if not most or len(x) <= x.shape[1] + 1:
        return most
    found = list(collinear_columns(x[:: 1 + len(x) // (100 * x.shape[1])]))
    for j, others in found:
        fitted = len(others) if options.noise_per_column else x.shape[1] - len(found)
        if others and fitted <= most:
            raise ValueError(
                f"The columns are collinear: {table.names[j]!r} follows exactly from "
                f"{quoted([table.names[i] for i in others])}. Continuous factors would explain it "
                "with no noise at all. Drop it."
            )
    return most


def _noise(given: Hyper, cells: Cells, modelled: Table) -> Hyper:
    """Match a `noise_sd` that is given for each column to the modelled ones."""
    if given is None or is_symbolic(given):
        return given
    if (labelled := isinstance(given, Mapping | pd.Series)) or np.size(given) > 1:
        if not cells.options.noise_per_column:
            raise ValueError("noise_sd must be a single number, unless noise_per_column=True.")
        if not labelled and np.shape(given) != (len(cells.table.columns),):
            return given
        names = cells.table.names
        by_name = pd.Series(given).rename(str) if labelled else pd.Series(given, names)
        if absent := [name for name in modelled.names if name not in by_name]:
            raise ValueError(
                f"noise_sd is matched by the columns' names, and lacks {quoted(absent)}."
            )
        return by_name[modelled.names].to_numpy()
    return given


def _checked(hypers: dict[str, Hyper], per_column: dict[str, int]) -> dict[str, Hyper]:
    shapes = {"noise_sd": tuple(per_column.values())}
    hypers = {k: check_hyper(k, value, POSITIVE, shapes.get(k, ())) for k, value in hypers.items()}
    if per_column and is_symbolic(noise := hypers["noise_sd"]) and not getattr(noise, "ndim", 0):
        raise ValueError(
            "With noise_per_column=True, a prior on noise_sd needs an entry for each column. Give "
            f"it shape={shapes['noise_sd']}."
        )
    return hypers


def build(
    kind: str,
    name: str,
    cells: Cells,
    structure: Callable[[Builder, TensorVariable], TensorVariable],
    hypers: dict[str, Hyper],
) -> pm.Model:
    """Add the prior that `structure` returns given gamma, and the likelihood below it."""
    table, options = _varying(cells.table), cells.options
    options = options._replace(n_factors=_usable_factors(table, options))
    per_column = {"column": len(table.columns)} if options.noise_per_column else {}
    hypers = _checked(hypers | {"noise_sd": _noise(hypers["noise_sd"], cells, table)}, per_column)
    scale = spread(table.values) if options.standardize else np.ones(len(table.columns))
    design = expanded(cells.covariates.values, cells.covariates.columns)
    defaults, sd = _default_priors(table.values / scale, design, options)
    defaults["gamma"] = GammaPrior(1, 1)
    mean, intercept_sd = _intercept_prior(
        options.intercept_prior, table, options.intercept, 10 * sd
    )

    keys = ["effects", "intercept", "n_active", *["loadings"] * bool(options.n_factors)]
    builder = Builder(kind, name, keys + ["covariates"] * bool(design.size))
    row, column = builder.dim("row", table.rows), builder.dim("column", table.names)
    own_dims = {"noise_sd": {column: len(scale)} if per_column else {}}
    inputs = {
        key: builder.hyper(key, defaults[key] if value is None else value, own_dims.get(key))
        for key, value in hypers.items()
    }
    z = structure(builder, inputs["gamma"])
    op = z.owner.op
    line = builder.dim("feature", range(op.slots))
    inputs["z"] = builder.add("z", z, [row, line])
    builder.deterministic("n_active", count_used(inputs["z"]))
    linear = Linear(
        op.many_valued,
        op.most_effects,
        scale,
        mean,
        intercept_sd,
        bool(per_column),
        10 * sd / design.std(0),
    )
    line = builder.dim("value", range(op.most_effects)) if op.many_valued else line
    effects = EffectsRV.create(linear.effects_law, inputs)
    inputs["effects"] = builder.add("effects", effects, [line, column])
    if options.intercept:
        rv = InterceptRV.create(linear.intercept_law, inputs | {"mean": pt.constant(mean)})
        inputs["intercept"] = builder.add("intercept", rv, [column])
    details: dict[str, object] = {"dims": {"noise_sd": ["column"]}} if per_column else {}
    labels: dict[str, list[str] | list[int]] = {}
    if design.size:
        labels["covariate"] = effect_names(cells.covariates.columns)
        details["covariates"] = cells.covariates.columns
        line = builder.dim("covariate", labels["covariate"])
        inputs["covariates"] = builder.constant("covariates", design, [row, line])
        rv = TermRV.create(linear.covariate_effects_law, inputs)
        inputs["covariate_effects"] = builder.add("covariate_effects", rv, [line, column])
        builder.spec["hypers"].append("covariate_effects")
    if r := options.n_factors:
        labels["factor"] = list(range(r))
        line = builder.dim("factor", labels["factor"])
        # Its density is unbounded at zero, where an unneeded factor belongs.
        prior = GammaPrior(np.full(r, 0.5), 0.5 / sd)
        inputs["loading_sd"] = builder.hyper("loading_sd", prior, {line: r}, summarised=False)
        rv = TermRV.create(linear.loadings_law, inputs)
        inputs["loadings"] = builder.add("loadings", rv, [line, column])
        rv = TermRV.create(centred_law, {"sd": pt.constant(np.ones((len(table.rows), r)))})
        inputs["factor_scores"] = builder.add("factor_scores", rv, [row, line])
    builder.observe(LinearRV.create(linear, inputs), [row, column], table.values)
    return builder.finish(
        table,
        slots=[op.slots, op.most_effects],
        sparse=op.many_valued,
        all_columns=cells.table.names,
        size=None if np.isinf(op.size) else op.size,
        standardize=bool(options.standardize),
        scale=scale.tolist(),
        intercept_prior=None if mean is None else [mean.tolist(), intercept_sd],
        **details | ({"labels": labels} if labels else {}),
    )


def _intercept_prior(
    given: tuple[ArrayLike, float] | None, table: Table, intercept: bool, sd: float
) -> tuple[np.ndarray | None, float]:
    if given is None:
        return (np.nanmean(table.values, axis=0) if intercept else None), sd
    if not intercept or not isinstance(given, tuple | list) or len(given) != 2:
        raise ValueError(
            "intercept_prior must be a pair (mean, sd), for a model with an intercept."
        )
    label, shape = "intercept_prior's mean", (len(table.columns),)
    mean = check_hyper(label, check_array(label, given[0]), FINITE, shape)
    return np.full(shape, mean), check_number("intercept_prior's sd", given[1], POSITIVE)


def arguments(part: Component) -> Arguments:
    """Return what a result's model was built from."""
    given = {key: part.spec[key] for key in ("standardize", "intercept_prior")}
    given |= {"n_factors": n_factors(part), "noise_per_column": noise_per_column(part)}
    given |= {"covariates": known.to_frame()} if (known := covariates(part)).columns else {}
    return part.table.to_frame(), part.spec["fixed"] | given
