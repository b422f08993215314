"""What went into a fit: its priors, its columns and its rows."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import pymc as pm
from numpy.typing import ArrayLike
from pymc.distributions.shape_utils import change_dist_size
from pymc.printing import str_for_dist
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable

from bnp_models._pymc.learned import LearnedRV
from bnp_models._pymc.structure import StructureRV
from bnp_models.data.recording import in_words
from bnp_models.data.table import Table, spelled
from bnp_models.moves import hyperpriors
from bnp_models.report.findings import Listing
from bnp_models.report.words import counted, listed, readable
from bnp_models.results.component import Component

MOST_COLUMNS, MOST_NUMBERS = 200, 4
PRIOR_DRAWS, MOST_ELEMENTS = 10_000, 1000
# The families that do the default's work, by the name that users know.
_DEFAULTS = {
    "CorrelatedStudent": "PooledStudentT",
    "LaggedStudent": "PooledStudentT, with lags",
    "FactorColumns": "PooledStudentT, through factors",
    "UnpooledStudent": "PooledStudentT, not pooled",
    "IndependentNormal": "PooledStudentT, with independent normal columns",
}
_LAWS = {
    hyperpriors.GammaPrior: "Gamma, with shape {} and rate {}",
    hyperpriors.LogNormalPrior: "Log-normal, with median {} and a standard deviation of {} in logs",
    hyperpriors.ShiftedLogNormalPrior: "Log-normal above a floor, with median {} and floor {}",
    hyperpriors.RootInverseGammaPrior: "Its square is inverse-gamma, with shape {} and scale {}",
    hyperpriors.PowerPrior: "Beta({}, 1), scaled to end at {}",
    hyperpriors.WishartPrior: "Wishart, whose mean has the diagonal {}",
}


def priors(part: Component, model: pm.Model | None) -> Listing:
    """List every fixed hyperparameter, and every prior that `model` can tell."""
    laws, keys = {}, {name: key for key, name in part.variables.items()}
    for rv in model.basic_RVs if model else ():
        # The model's description in words covers a factory's other variables.
        theirs = keys.get(rv.name) in (None, *part.description.user_priors)
        if isinstance(op := rv.owner.op, LearnedRV):
            law = _LAWS[type(op.prior)].format(*map(_numbers, op.prior))
            laws[keys.get(rv.name, rv.name)] = law
        elif theirs and model:
            laws[rv.name] = _users_law(rv, model)
    laws |= {key: f"Fixed at {_numbers(value)}" for key, value in part.description.fixed.items()}
    laws.pop("log_component_prior", None)  # The table of components has it.
    for key, normal in part.normal_priors().items():
        laws[key] = "Normal, with mean {} and standard deviation {}".format(*map(_numbers, normal))
    how = "Several numbers are one for each column, in order. Default priors scale with the data."
    if model is None and part.description.user_priors:
        how += " The result does not store your own priors. Pass model= to list them."
    return Listing("Priors", how, pd.Series(laws, dtype=object).to_frame("prior"))


def _users_law(rv: TensorVariable, model: pm.Model) -> str:
    """Describe it by quantiles, since PyMC may keep parameters in another form."""
    op, inputs = rv.owner.op, rv.owner.inputs
    law = str_for_dist(rv, include_params=False).partition(" ~ ")[2]
    if rv in model.observed_RVs:
        law += " likelihood"
    if parents := set(ancestors(inputs, model.basic_RVs)) & set(model.basic_RVs):
        return f"{law}, which depends on {listed(sorted(each.name for each in parents))}"
    if isinstance(op, StructureRV):
        given = {key: x.eval(mode="FAST_COMPILE") for key, x in op.named(inputs).items()}
        return f"{law}, with {listed([f'{key} {_numbers(x)}' for key, x in given.items()])}"
    if rv in model.observed_RVs or math.prod(n or 1 for n in rv.type.shape) > MOST_ELEMENTS:
        return law
    many = change_dist_size(rv, PRIOR_DRAWS, expand=True)
    drawn = pm.draw(many, random_seed=0, mode="FAST_COMPILE")
    quantiles = np.quantile(drawn, [0.5, 0.05, 0.95])
    middle, lower, upper = (readable(float(f"{x:.2g}")) for x in quantiles)
    return f"{law}, with median {middle} and 90% from {lower} to {upper}, in simulation"


def _numbers(values: ArrayLike) -> str:
    flat = np.ravel(np.asarray(values, float))
    if np.all(flat == flat[0]):
        return readable(flat[0])
    first = ", ".join(map(readable, flat[:MOST_NUMBERS]))
    return f"({first}, …)" if len(flat) > MOST_NUMBERS else f"({first})"


def columns(table: Table, part: Component | None = None, unused: Sequence[str] = ()) -> Listing:
    """List the modelled columns with their types, and name the `unused` ones."""
    facts = {"type": [c.type for c in table.columns], "missing": np.isnan(table.values).sum(0)}
    found = pd.DataFrame(facts, pd.Index(table.names, name="column"))
    if part is not None and part.groups:
        bases = {
            c.name: group.family.__name__ for group in part.groups[::-1] for c in group.columns
        }
        found["base measure"] = [_DEFAULTS.get(bases[name], bases[name]) for name in found.index]
    if any(column.recording for column in table.columns):
        found["recorded"] = list(map(in_words, table.columns))
    how = "How each column was modelled, and its number of missing cells."
    if len(found) > MOST_COLUMNS:
        how += f" These are the first {MOST_COLUMNS} of {len(found):,}."
    if coded := [f"{spelled(c.missing)} in {c.name}" for c in table.columns if c.missing]:
        how += f" Read as missing: {listed(coded, 30)}."
    if len(unused):
        how += f" Not modelled: {listed(unused, 30)}."
    return Listing("Columns", how, found.head(MOST_COLUMNS))


def rows(table: Table, left_out: Sequence[object] = ()) -> str:
    """Say which rows were fitted, which had nothing in them, and which were `left_out`."""
    missing = np.isnan(table.values)
    empty, partial = table.rows[missing.all(1)], int((missing.any(1) & ~missing.all(1)).sum())
    text = [f"The fit used {counted(len(table.rows), 'row')}."]
    if len(left_out):
        text.append(f"Left out for missing cells: {_named(left_out)}.")
    if len(empty):
        text.append(
            f"No modelled column has data in {_named(empty)}. The label of such a row is a guess."
        )
    if partial:
        text.append(
            f"Some cells are missing in {counted(partial, 'row')}, whose other cells were used."
        )
    if len(text) == 1:
        text.append("None of them has a missing cell.")
    return " ".join(text)


def _named(labels: Sequence[object] | pd.Index) -> str:
    return f"{counted(len(labels), 'row')} ({listed(list(labels), 20)})"


def run(part: Component) -> Mapping[str, object]:
    """Return the size of the run, and its caps."""
    found = {"chains": part.n_chains, "draws of each": part.z.shape[1]}
    if tuning := part.idata["posterior"].attrs.get("tuning_steps"):
        found["tuning draws, discarded"] = tuning
    found |= dict(zip(part.record.caps, part.description.slots, strict=False))
    return found
