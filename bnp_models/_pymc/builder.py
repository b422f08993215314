"""What every factory does: name things, take hyperparameters three ways, describe itself."""

import json
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import SymbolicRandomVariable
from pymc.distributions.shape_utils import change_dist_size
from pymc.pytensorf import rvs_in_graph
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.op import RandomVariable

from bnp_models._pymc.learned import learned
from bnp_models._pymc.recipes import SummedOutRV
from bnp_models._pymc.structure import as_float
from bnp_models.data.arguments import Domain, check_array, is_symbolic
from bnp_models.data.row_labels import exact
from bnp_models.data.table import Table
from bnp_models.moves.hyperpriors import Hyperprior
from bnp_models.results.description import Description, OwnAxis
from bnp_models.results.format import FORMAT_VARIABLE, FORMAT_VERSION


def check_hyper(
    name: str, value: TensorVariable, domain: Domain, shape: tuple[int, ...] = ()
) -> TensorVariable:
    """Check a hyperparameter as given. It may leave out leading axes of `shape`."""
    if value is None:
        return None
    if not is_symbolic(value):
        value = check_array(name, value, domain)
    found = value.type.shape if is_symbolic(value) else value.shape
    wanted = shape[len(shape) - len(found) :]
    pairs = zip(found, wanted, strict=False)
    if len(found) > len(shape) or any(a not in (b, None) for a, b in pairs):
        expected = f"a number or have shape {shape}" if shape else "a single number"
        raise ValueError(f"{name} must be {expected}, got shape {found}.")
    return value


class Builder:
    """Add one component to the model in context, or to a new model."""

    def __init__(self, kind: str, name: str, keys: Sequence[str] = ()) -> None:
        if not isinstance(name, str) or "/" in name:
            raise ValueError(f"name must be text without a slash, got {name!r}.")
        self.model = pm.Model.get_context(error_if_none=False) or pm.Model()
        self._prefix = f"{name}::" if name else ""
        for key in ("z", "y", *keys):  # Before anything is added, so that nothing is left over.
            if self.model.name_for(self._prefix + key) in self.model.named_vars:
                raise ValueError(
                    f"The model already has a variable {self._prefix + key!r}. Give this "
                    "component its own name=."
                )
        name = self.model.name_for(self._prefix + "_").removesuffix("_").removesuffix("::")
        self._dim_prefix = name.replace("::", "_") + "_" if name else ""
        self.variables: dict[str, TensorVariable] = {}
        self.kind, self.name = kind, name
        # These become the fields of the same names in the `Description`.
        self.fixed: dict[str, Any] = {}
        self.hypers: list[str] = []
        self.user_priors: list[str] = []
        self.own_axes: dict[str, list[OwnAxis]] = {}
        self.dims: dict[str, list[str]] = {}
        self.labels: dict[str, list[Any]] = {}

    def dim_name(self, name: str) -> str:
        """Return a dimension's full name."""
        return self._dim_prefix + name

    def dim(self, name: str, labels: Iterable[Hashable]) -> str:
        """Add a dimension and return its full name."""
        self.model.add_coord(self.dim_name(name), exact(labels))
        return self.dim_name(name)

    def observe(self, rv: TensorVariable, dims: Sequence[str], data: np.ndarray) -> None:
        """Register the likelihood as "y", marked so that the dispatcher can find its step."""
        rv.owner.op.factory = self.kind
        # As a constant, so that PyMC does not split the variable at its missing cells.
        self.add("y", rv, dims, pt.constant(np.array(data, float)))

    def add(
        self,
        key: str,
        rv: TensorVariable,
        dims: Sequence[str] = (),
        observed: TensorVariable | None = None,
    ) -> TensorVariable:
        """Register an unregistered variable, with no transform."""
        self.variables[key] = self.model.register_rv(
            rv, self._prefix + key, observed=observed, dims=tuple(dims), default_transform=None
        )
        return self.variables[key]

    def constant(self, key: str, values: np.ndarray, dims: Sequence[str]) -> TensorVariable:
        """Add known values that a result must keep."""
        name = self._prefix + key
        self.variables[key] = pm.Data(name, values, dims=tuple(dims), model=self.model)
        return pt.specify_shape(self.variables[key], values.shape)

    def deterministic(
        self, key: str, expression: TensorVariable, dims: Sequence[str] = ()
    ) -> TensorVariable:
        """Record an expression in the trace."""
        name = self._prefix + key
        self.variables[key] = pm.Deterministic(name, expression, self.model, dims=tuple(dims))
        return self.variables[key]

    def summarise(self, key: str, value: TensorVariable) -> None:
        """Record a quantity that follows from the others, and give it a row in summaries."""
        if isinstance(value.owner.op, SummedOutRV):
            self.add(key, value)
        else:
            self.deterministic(key, value)
        self.hypers.append(key)

    def hyper(
        self,
        key: str,
        value: TensorVariable,
        dims: Mapping[str, int] | None = None,
        summarised: bool = True,
    ) -> TensorVariable:
        """Return a hyperparameter's tensor, from a number, a default prior or a user's prior."""
        dims = dims or {}
        if not (is_symbolic(value) or isinstance(value, Hyperprior)):
            self.fixed[key] = np.asarray(value, float).tolist()
            return as_float(value)
        if summarised:
            self.hypers.append(key)
        if isinstance(value, Hyperprior):
            return self.add(key, learned(value, tuple(dims.values())), list(dims))
        self.user_priors.append(key)
        own_dims = tuple(dims)[len(dims) - value.ndim :] if value.ndim <= len(dims) else None
        known = set(self.model.named_vars.values())
        if value not in known:
            op = value.owner.op if value.owner else None
            is_dist = isinstance(op, RandomVariable | SymbolicRandomVariable)
            _require_registered(key, value, is_dist, known)
            if is_dist:  # A copy, so that one .dist() can serve several hyperparameters.
                value = change_dist_size(value, (), expand=True)
                value = self.model.register_rv(value, self._prefix + key, dims=own_dims)
            else:
                value = pm.Deterministic(self._prefix + key, value, self.model, dims=own_dims)
        self.variables[key] = value
        if value.ndim:  # Nothing else would say which of the user's entries is which column's.
            self.own_axes[key] = self._axes_of(value)
        return as_float(value)

    def _axes_of(self, variable: pt.TensorVariable) -> list[OwnAxis]:
        """Return the dimensions that a variable will have in a result, with their labels."""
        dims, axes = self.model.named_vars_to_dims.get(variable.name, [None] * variable.ndim), []
        for at, (dim, length) in enumerate(zip(dims, variable.type.shape, strict=True)):
            labels = pd.Index(list(self.model.coords.get(dim) or range(length or 0)))
            axes.append((dim or f"{variable.name}_dim_{at}", list(map(str, labels)) or None))
        return axes

    def finish(self, table: Table | None = None, size: float = np.inf, **fields: Any) -> pm.Model:
        """Store the `Description` that makes results self-contained, and return the model."""
        description = Description(
            model=self.kind,
            name=self.name,
            variables={key: variable.name for key, variable in self.variables.items()},
            size=None if np.isinf(size) else size,
            fixed=self.fixed,
            hypers=self.hypers,
            user_priors=self.user_priors,
            own_axes=self.own_axes,
            n_rows=self.variables["z"].type.shape[0],
            n_row_labels=pd.Index(list(self.model.coords[self.dim_name("row")])).nunique(),
            columns=() if table is None else table.columns,
            dims=self.dims,
            labels=self.labels,
            **fields,
        )
        dim = self.dim("bnp_description", [description.to_json()])
        pm.Data(self._prefix + FORMAT_VARIABLE, [FORMAT_VERSION], dims=dim, model=self.model)
        return self.model


def descriptions(model: pm.Model) -> list[Description]:
    """Return what `Builder.finish` stored for each factory in a model."""
    stored = (labels[0] for dim, labels in model.coords.items() if dim.endswith("bnp_description"))
    return [Description.of(json.loads(each)) for each in stored]


def _require_registered(
    key: str, value: TensorVariable, is_dist: bool, known: set[TensorVariable]
) -> None:
    upstream = set(ancestors([value], blockers=known))
    stray = (rvs_in_graph([value]) & upstream) - known
    # A .dist() such as a truncated one has nameless variables inside it.
    if any(rv.name or not is_dist for rv in stray):
        raise ValueError(
            f"{key} is built from a random variable that is not in this model. Pass a single "
            ".dist(), or call the factory inside the `with pm.Model():` block that defines it."
        )
