"""What the two linear-Gaussian factories share: the default priors and the likelihood."""

from collections.abc import Callable

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from pytensor.tensor import TensorVariable

from bnp_models._pymc.builder import Builder, check_hyper
from bnp_models._pymc.counts import count_used
from bnp_models._pymc.terms import TermRV, add_covariates, centred_law
from bnp_models.data.arguments import (
    FINITE,
    POSITIVE,
    Hyper,
    check_array,
    check_number,
    is_symbolic,
)
from bnp_models.data.columns import as_read
from bnp_models.data.covariates import expanded
from bnp_models.data.table import Table
from bnp_models.errors import DataWarning, warn
from bnp_models.families.family import spread
from bnp_models.models.linear.defaults import WIDE, default_priors, loading_prior
from bnp_models.models.linear.pilot import PriorFor, factors_needed
from bnp_models.models.linear.reading import (
    Cells,
    Options,
    checked_hypers,
    collinearity,
    matched_noise,
    usable_factors,
    varying,
)
from bnp_models.models.linear.result import Details, LinearResult
from bnp_models.models.linear.variables import (
    EffectsRV,
    InterceptRV,
    Linear,
    LinearRV,
)
from bnp_models.processes.counts import CountLaw
from bnp_models.report.words import counted
from bnp_models.results.component import Arguments


def default_slots(
    usual: int, count_law: Callable[..., CountLaw], n: int, gamma: Hyper, shape: Hyper
) -> int:
    """Return the usual storage, or more if a fixed prior expects many features."""
    if gamma is None or is_symbolic(gamma) or is_symbolic(shape):
        return usual
    return int(np.clip(count_law(n, gamma, shape).mean(), usual, 5 * usual))


def build(
    kind: str,
    name: str,
    cells: Cells,
    structure: Callable[[Builder, TensorVariable], TensorVariable],
    hypers: dict[str, Hyper],
    prior_for: PriorFor,
) -> pm.Model:
    """Add the prior that `structure` returns given gamma, and the likelihood below it.

    `prior_for` gives the default prior of that kind, under which the need for factors is judged.
    """
    table, options = varying(cells.table), cells.options
    per_column = {"column": len(table.columns)} if options.noise_per_column else {}
    hypers = checked_hypers(
        hypers | {"noise_sd": matched_noise(hypers["noise_sd"], cells, table)}, per_column
    )
    scale = spread(table.values) if options.standardize else np.ones(len(table.columns))
    design = expanded(cells.covariates.values, cells.covariates.columns)
    n_factors = _n_factors(table, design, options, prior_for)
    intercept = n_factors > 0 if options.intercept is None else options.intercept
    options = options._replace(intercept=intercept)
    defaults, sd = default_priors(table.values / scale, design, options, n_factors)
    mean, intercept_sd = _intercept_prior(options.intercept_prior, table, intercept, WIDE * sd)

    optional = {"loadings": n_factors, "covariates": design.size}
    keys = ["effects", "intercept", "n_active", *(key for key, n in optional.items() if n)]
    builder = Builder(kind, name, keys)
    row, column = builder.dim("row", table.rows), builder.dim("column", table.names)
    own_dims = {"noise_sd": {column: len(scale)} if per_column else {}}
    inputs = {
        key: builder.hyper(key, defaults[key] if value is None else value, own_dims.get(key))
        for key, value in hypers.items()
    }
    z = structure(builder, inputs["gamma"])
    op = z.owner.op
    feature = builder.dim("feature", range(op.slots))
    inputs["z"] = builder.add("z", z, [row, feature])
    builder.deterministic("n_active", count_used(inputs["z"]))
    linear = Linear(
        op.many_valued,
        op.most_effects,
        scale,
        mean,
        intercept_sd,
        bool(per_column),
        WIDE * sd / design.std(0),
    )
    effect = builder.dim("value", range(op.most_effects)) if op.many_valued else feature
    effects = EffectsRV.create(linear.effects_law, inputs)
    inputs["effects"] = builder.add("effects", effects, [effect, column])
    if intercept:
        rv = InterceptRV.create(linear.intercept_law, inputs | {"mean": pt.constant(mean)})
        inputs["intercept"] = builder.add("intercept", rv, [column])
    if per_column:
        builder.dims["noise_sd"] = ["column"]
    if design.size:
        inputs |= add_covariates(
            builder, cells.covariates, linear.covariate_effects_law, inputs, "column"
        )
    if n_factors:
        inputs |= _add_factors(builder, linear, inputs, n_factors, sd)
    builder.observe(LinearRV.create(linear, inputs), [row, column], table.values)
    details = Details(
        all_columns=cells.table.names,
        standardize=bool(options.standardize),
        scale=scale.tolist(),
        intercept_prior=None if mean is None else (mean.tolist(), intercept_sd),
        covariates=cells.covariates.columns if design.size else (),
        chose_factors=options.n_factors == "auto" and n_factors > 0,
    )
    slots = [op.slots, op.most_effects]
    return builder.finish(table, slots=slots, size=op.size, details=details._asdict())


def _n_factors(table: Table, design: np.ndarray, options: Options, prior_for: PriorFor) -> int:
    """Return the number of factors to make room for, and say so if the user did not choose it."""
    if options.n_factors != "auto":
        n_factors = usable_factors(table, options.n_factors)
        if cause := collinearity(table, n_factors, options.noise_per_column):
            raise ValueError(
                f"The columns are collinear: {cause}. Continuous factors would explain it with no "
                "noise at all. Drop it."
            )
        return n_factors
    if n_factors := factors_needed(table, design, options, prior_for):
        added = " and an intercept" if options.intercept is None else ""
        warn(
            "The table has smooth variation, which features alone would cut into steps. So the "
            f"model has room for {counted(n_factors, 'continuous factor')}{added}; see "
            "bnp.factors. Set n_factors= (--factors) to choose for yourself, or to 0 for none.",
            DataWarning,
        )
    return n_factors


def _add_factors(
    builder: Builder, linear: Linear, inputs: dict[str, TensorVariable], n: int, size: float
) -> dict[str, TensorVariable]:
    names = builder.labels["factor"] = list(range(n))
    row, column = builder.dim_name("row"), builder.dim_name("column")
    factor = builder.dim("factor", names)
    sd = builder.hyper("loading_sd", loading_prior(n, size), {factor: n}, summarised=False)
    loadings = TermRV.create(linear.loadings_law, inputs | {"loading_sd": sd})
    ones = pt.constant(np.ones((inputs["z"].type.shape[0], n)))
    scores = TermRV.create(centred_law, {"sd": ones})
    return {
        "loadings": builder.add("loadings", loadings, [factor, column]),
        "factor_scores": builder.add("factor_scores", scores, [row, factor]),
    }


def _intercept_prior(
    given: tuple[ArrayLike, float] | None, table: Table, intercept: bool, sd: float
) -> tuple[np.ndarray | None, float]:
    if given is None:
        return (np.nanmean(table.values, axis=0) if intercept else None), sd
    if not isinstance(given, tuple | list) or len(given) != 2:
        raise ValueError("intercept_prior must be a pair (mean, sd).")
    label, shape = "intercept_prior's mean", (len(table.columns),)
    mean = check_hyper(label, check_array(label, given[0]), FINITE, shape)
    return np.full(shape, mean), check_number("intercept_prior's sd", given[1], POSITIVE)


def arguments(part: LinearResult) -> Arguments:
    """Return what a result's model was built from."""
    given = {key: getattr(part.details, key) for key in ("standardize", "intercept_prior")}
    given |= {"n_factors": part.n_factors, "noise_per_column": part.noise_per_column}
    if (known := part.covariates).columns:
        given["covariates"] = known.to_frame()
    given |= as_read(part.columns + known.columns)
    return part.table.to_frame(), {**part.description.fixed, **given}
