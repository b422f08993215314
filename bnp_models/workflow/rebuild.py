"""Make a model again from the description that its factories left in a result."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
import pymc as pm

from bnp_models.inputs.table import quoted
from bnp_models.models.ibp import ibp_linear_gaussian
from bnp_models.models.mixture import dp_mixture
from bnp_models.models.network import sparse_crp_network
from bnp_models.models.sparse_product import sparse_crp_product
from bnp_models.models.views import sparse_crp_views
from bnp_models.posterior.result import Component

# Each factory, and its arguments for the sizes that a description calls "size" and "slots".
FACTORIES: dict[str, tuple[Any, str | None, tuple[str, ...]]] = {
    "dp_mixture": (dp_mixture, None, ("max_clusters",)),
    "ibp_linear_gaussian": (ibp_linear_gaussian, "K", ("max_features",)),
    "sparse_crp_product": (sparse_crp_product, "M", ("max_features", "max_values")),
    "sparse_crp_views": (sparse_crp_views, "M", ("max_views", "max_clusters")),
    "sparse_crp_network": (sparse_crp_network, "M", ("max_features", "max_values")),
}


def rebuild(parts: Sequence[Component]) -> Any:
    """Return the model, unless some of it was the user's own."""
    if not parts or any(part.kind not in FACTORIES for part in parts):
        raise ValueError("A result does not store a hand-written model. Pass it as model=.")
    with pm.Model(model=None) as model:
        for part in parts:
            if part.spec["user_priors"]:
                raise ValueError(
                    f"A result does not store your prior on {quoted(part.spec['user_priors'])}. "
                    "Pass the model as model=."
                )
            factory, size, caps = FACTORIES[part.kind]
            data, arguments = _arguments(part)
            arguments |= dict(zip(caps, part.spec["slots"], strict=False))
            factory(data, name=part.spec["name"], **arguments, **{size: part.size} if size else {})
    return model


def _arguments(part: Component) -> tuple[Any, dict[str, Any]]:
    fixed = dict(part.spec["fixed"])
    if part.kind == "sparse_crp_network":
        links = pd.DataFrame(part.observed, part.rows, part.rows)
        return links, fixed | {k: part.spec[k] for k in ("directed", "bias_prior")}
    if "groups" in part.spec:
        bases = [
            group.family(**{h: fixed.pop(group.hyper_name(h), None) for h in group.family.hypers()})
            for group in part.groups
        ]
        fixed |= {"base": bases, "types": {column.name: column.type for column in part.columns}}
    else:
        fixed |= {key: part.spec[key] for key in ("standardize", "intercept_prior")}
        if not part.spec["sparse"]:
            fixed["intercept"] = part.spec["intercept_prior"] is not None
    return part.table.to_frame(), fixed
