"""How the command builds and summarises each model."""

from collections.abc import Callable
from typing import Any, NamedTuple

import bnp_models as bnp
from bnp_models.report.findings import Findings, feature_findings, mixture_findings


class Recipe(NamedTuple):
    """A model's name in prose, its factory, and what the command's options are called there."""

    title: str
    factory: Callable[..., Any]
    arguments: dict[str, str]
    findings: Callable[..., Findings]


_LINEAR = {"--cap": "max_features", "--standardize": "standardize", "--image-shape": ""}
MODELS = {
    "dp-mixture": Recipe(
        "Dirichlet-process mixture",
        bnp.dp_mixture,
        {"--cap": "max_clusters", "--type": "types"},
        mixture_findings,
    ),
    "ibp": Recipe(
        "linear-Gaussian IBP",
        bnp.ibp_linear_gaussian,
        _LINEAR | {"--intercept": "intercept"},
        feature_findings,
    ),
    "sparse-crp": Recipe(
        "product of sparse CRPs", bnp.sparse_crp_product, _LINEAR, feature_findings
    ),
}


def build(model: str, data: Any, options: dict[str, Any]) -> Any:
    """Call a model's factory with the options that were given, refusing any that do not apply."""
    recipe, given = MODELS[model], {option: value for option, value in options.items() if value}
    for option in given.keys() - recipe.arguments.keys():
        raise ValueError(f"{option} does not apply to --model {model}.")
    arguments = {recipe.arguments[option]: value for option, value in given.items()}
    return recipe.factory(data, **{key: value for key, value in arguments.items() if key})
