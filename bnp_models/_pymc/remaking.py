"""Give a factory's part of a model other caps, in place.

PyMC's arrays have fixed sizes. So the factory's variables are taken out, and it is called again.
"""

import functools
import warnings
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
from pytensor.graph.traversal import ancestors

from bnp_models import registry
from bnp_models._pymc.builder import descriptions
from bnp_models._pymc.graph import observed_values
from bnp_models._pymc.pymc_internals import contents_of, keep_only, put_back
from bnp_models.errors import DataWarning
from bnp_models.results.description import Description


class Call(NamedTuple):
    """How a factory was called, and the names that this added to its model."""

    factory: Callable[..., pm.Model]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    variables: set[str]
    dims: set[str]

    @property
    def default_caps(self) -> list[str]:
        """The caps that the user did not choose."""
        caps = registry.find(self.factory.__name__).caps
        return [cap for cap in caps if self.kwargs.get(cap) is None]


def remakeable[**P](factory: Callable[P, pm.Model]) -> Callable[P, pm.Model]:
    """Have a factory record its `Call`."""

    @functools.wraps(factory)
    def recorded(*args: P.args, **kwargs: P.kwargs) -> pm.Model:
        before = pm.Model.get_context(error_if_none=False) or pm.Model()
        variables, dims = set(before.named_vars), set(before.coords)
        model = factory(*args, **kwargs)
        added = model.named_vars.keys() - variables, model.coords.keys() - dims
        _mark_latest(model, Call(recorded, args, kwargs, *added))
        return model

    return recorded


def _mark_latest(model: pm.Model, call: Call) -> None:
    """Keep the call on the variables' Ops, which a model's copies share."""
    z, y = (model.named_vars[descriptions(model)[-1].variables[key]] for key in "zy")
    z.owner.op.default_caps, y.owner.op.call = call.default_caps, call


def _call_of(model: pm.Model, described: Description) -> Call | None:
    y = model.named_vars.get(described.variables["y"])
    return getattr(y.owner.op, "call", None) if y in model.observed_RVs else None


def default_caps(model: pm.Model, described: Description) -> dict[str, int]:
    """Return the caps in a component's description that the user of `model` did not choose."""
    sizes = dict(zip(registry.find(described.model).caps, described.slots, strict=False))
    call = _call_of(model, described)
    return {cap: sizes[cap] for cap in call.default_caps} if call else {}


def remake(
    model: pm.Model,
    described: Description,
    caps: Mapping[str, int],
    accept: Callable[[pm.Model], bool] = lambda _: True,
) -> bool:
    """Give a component these `caps`, if that changes its sizes and nothing else. Tell if it did."""
    if (call := _call_of(model, described)) is None or model.parent is not None:
        return False
    made = {each for name, each in model.named_vars.items() if name in call.variables}
    others = [each for each in model.named_vars.values() if each not in made]
    dims = {dim for each in others for dim in model.named_vars_to_dims.get(each.name, ())}
    if dims & call.dims or not made.isdisjoint(ancestors(others)):
        return False
    before, essence, done = contents_of(model), _essence(model), False
    try:
        keep_only(model, others, model.coords.keys() - call.dims)
        with model, warnings.catch_warnings(action="ignore", category=DataWarning):  # Said before.
            call.factory(*call.args, **call.kwargs | {**caps, "name": described.name})
        _mark_latest(model, call)
        # The user may have changed the table since the call, or the model with pm.do.
        done = descriptions(model)[-1].slots != described.slots and _essence(model) == essence
        done = done and accept(model)
    except ValueError:  # The factory has a limit of its own.
        done = False
    finally:
        if not done:
            put_back(model, before)
    return done


def _essence(model: pm.Model) -> dict[str, object]:
    """Return what must not depend on the caps: each variable's role, and the data."""
    found: dict[str, object] = {name: rv in model.free_RVs for name, rv in model.named_vars.items()}
    found |= {rv.name: observed_values(model, rv).tobytes() for rv in model.observed_RVs}
    return found | {each.name: np.asarray(each.eval()).tobytes() for each in model.data_vars}
