"""What the two linear-Gaussian factories share: the data's checks and the likelihood."""

from collections.abc import Callable
from itertools import compress

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from pytensor.tensor import TensorVariable

from bnp_models.bridge.builder import Builder, check_hyper
from bnp_models.bridge.counts import count_used
from bnp_models.errors import DataWarning, warn
from bnp_models.families.family import spread
from bnp_models.families.hyperpriors import GammaPrior, LogNormalPrior, RootInverseGammaPrior
from bnp_models.inputs.arguments import (
    FINITE,
    POSITIVE,
    Hyper,
    TableLike,
    check_array,
    check_number,
    is_symbolic,
)
from bnp_models.inputs.scales import warn_if_dominated
from bnp_models.inputs.table import ROWS_TO_JUDGE, Table, as_real_table, quoted
from bnp_models.models.linear.variables import EffectsRV, InterceptRV, Linear, LinearRV
from bnp_models.posterior.result import Arguments, Component
from bnp_models.processes.counts import CountLaw


def default_slots(
    usual: int, count_law: Callable[..., CountLaw], n: int, gamma: Hyper, shape: Hyper
) -> int:
    """Return the usual storage, or more if a fixed prior expects many features."""
    if gamma is None or is_symbolic(gamma) or is_symbolic(shape):
        return usual
    return int(np.clip(count_law(n, gamma, shape).mean(), usual, 5 * usual))


def read(data: TableLike, intercept: bool, standardize: bool) -> Table:
    """Validate the data of a model that has one noise scale."""
    table = as_real_table(data)
    if intercept and len(table.rows) < 2:
        raise ValueError("A model with an intercept needs at least 2 rows, and data has 1.")
    if not standardize:
        warn_if_dominated(table, "standardize=True")
    _warn_if_binary(table.values)
    return table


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


def build(
    kind: str,
    name: str,
    table: Table,
    structure: Callable[[Builder, TensorVariable], TensorVariable],
    hypers: dict[str, Hyper],
    intercept_prior: tuple[ArrayLike, float] | None,
    intercept: bool,
    standardize: bool,
) -> pm.Model:
    """Add the prior that `structure` returns given gamma, and the likelihood below it."""
    hypers = {key: check_hyper(key, value, POSITIVE) for key, value in hypers.items()}
    all_columns, table = table.names, _varying(table)
    scale = spread(table.values) if standardize else np.ones(len(table.columns))
    x = table.values / scale
    size = float(np.sqrt(np.nanmean(x**2))) or 1.0
    sd = float(np.sqrt(np.nanvar(x, axis=0).mean()))
    sd = sd if sd > 1e-14 * size else size
    defaults = {
        "gamma": GammaPrior(1, 1),
        "noise_sd": LogNormalPrior(0.5 * sd, 1.2),
        # Effects near zero would let any number of idle features in.
        "effect_sd": RootInverseGammaPrior(3.0, 1.5 * (sd if intercept else size) ** 2),
    }
    mean, intercept_sd = _intercept_prior(intercept_prior, table, intercept, 10 * sd)

    builder = Builder(kind, name, ["effects", "intercept", "n_active"])
    inputs = {k: builder.hyper(k, defaults[k] if v is None else v) for k, v in hypers.items()}
    z = structure(builder, inputs["gamma"])
    op, row = z.owner.op, builder.dim("row", table.rows)
    column, line = builder.dim("column", table.names), builder.dim("feature", range(op.slots))
    inputs["z"] = builder.add("z", z, [row, line])
    builder.deterministic("n_active", count_used(inputs["z"]))
    linear = Linear(op.many_valued, op.most_effects, scale, mean, intercept_sd)
    line = builder.dim("value", range(op.most_effects)) if op.many_valued else line
    effects = EffectsRV.create(linear.effects_law, inputs)
    inputs["effects"] = builder.add("effects", effects, [line, column])
    if intercept:
        rv = InterceptRV.create(linear.intercept_law, {"mean": pt.constant(mean)})
        inputs["intercept"] = builder.add("intercept", rv, [column])
    builder.observe(LinearRV.create(linear, inputs), [row, column], table.values)
    return builder.finish(
        table,
        slots=[op.slots, op.most_effects],
        sparse=op.many_valued,
        all_columns=all_columns,
        size=None if np.isinf(op.size) else op.size,
        standardize=bool(standardize),
        scale=scale.tolist(),
        intercept_prior=None if mean is None else [mean.tolist(), intercept_sd],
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
    return part.table.to_frame(), part.spec["fixed"] | given
