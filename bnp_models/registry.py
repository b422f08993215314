"""The one table of models. The dispatcher, `resume`, the queries and the command all read it.

Each folder in `bnp_models.models` lists its records as ``MODELS``. A record only names its parts,
so reading the table imports neither PyMC nor Numba.
"""

import functools
import importlib
import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

type Part = Literal[
    "prior",
    "result",
    "step",
    "arguments",
    "report",
    "predictive",
    "advice",
    "quantities",
    "score",
    "simulate",
    "replicates",
    "restore",
    "describe",
    "label",
    "resume",
]


@dataclass(frozen=True, kw_only=True)
class Model:
    """What the rest of the package knows of a model. Parts are written "module:name"."""

    name: str  # Of its public factory, and in its results.
    command: str = ""  # The value of --model.
    title: str  # In a sentence.
    folder: str  # The package that the parts are in.
    prior: str = ""  # The class of its labels' variable, in `bnp_models.priors`.
    result: str  # (idata, description) -> its subclass of `Component`
    step: str = ""  # (model, the variables on offer, the observed variable) -> its Gibbs step
    arguments: str = ""  # (a result's component) -> the data and the arguments that built it
    report: str  # (component) -> Findings
    predictive: str | None = None  # (component) -> Predictive
    advice: str | None = None  # (component) -> what to try when chains disagree, or ""
    quantities: str | None = None  # (component) -> what `summary` shows, if not the usual
    # The next three are for models whose rows cannot be taken one at a time.
    score: str | None = None  # (component, new data, tolerance) -> what `score` gives
    simulate: str | None = None  # (component, rng, n, paths, given) -> what `simulate` gives
    replicates: str | None = None  # (component, rng) -> the data drawn again
    restore: str | None = None  # (component, a draw) -> the free variables that it does not store
    # The next three, and `instead_of_labels`, are for a result that keeps no labels.
    describe: str | None = None  # (component, a tail's probability) -> `describe_clusters`
    label: str | None = None  # (component, data) -> what `partition` gives
    resume: str | None = None  # (component, rng, draws, data, cores) -> a longer result
    instead_of_labels: str = ""
    instead_of_rows: str = ""  # The refusal of functions that summarise or predict rows.
    instead_of_queries: str = "This model has no predictive for new rows."
    instead_of_exchanging: str = ""  # The refusal of functions that ignore the rows' order.
    size: str | None = None  # The factory's argument for K or M.
    caps: tuple[str, ...]  # Its arguments for the lengths that a result calls "slots".
    dims: Mapping[str, tuple[str, ...]]  # Of each array that is not a family's. See results.axes.
    options: Mapping[str, str] = field(default_factory=dict)  # The command's, as its arguments.
    has_factory: bool = True  # Else no function of its name builds it, as if it is hand-written.
    reads_edges: bool = False  # Whether a file is a list of edges, and not a table.

    def load(self, part: Part) -> Any:
        """Import one part."""
        package = "bnp_models.priors" if part == "prior" else self.folder
        return pkgutil.resolve_name(f"{package}.{getattr(self, part)}")


def models() -> dict[str, Model]:
    """Return every factory's model by name."""
    return {name: model for name, model in _records().items() if model.has_factory}


@functools.cache
def _records() -> dict[str, Model]:
    package = importlib.import_module("bnp_models.models")
    found = pkgutil.iter_modules(package.__path__, f"{package.__name__}.")
    folders = [importlib.import_module(each.name) for each in found if each.ispkg]
    return {model.name: model for folder in folders for model in folder.MODELS}


def find(name: str) -> Model:
    """Return the model that a result or a variable names."""
    if name not in _records():
        raise ValueError(f"This bnp-models has no model {name!r}. Upgrade bnp-models.")
    return _records()[name]
