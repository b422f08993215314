"""How the command builds and summarises each model."""

from collections.abc import Callable
from typing import Any, NamedTuple

from bnp_models.models.mixture import dp_mixture
from bnp_models.posterior.result import component
from bnp_models.report.findings import Findings, mixture_findings


class Recipe(NamedTuple):
    """A model's name in prose, its factory given (data, types, cap), and its findings."""

    title: str
    build: Callable[[Any, dict[str, str], int | None], Any]
    findings: Callable[[Any], Findings]

    @staticmethod
    def describe_columns(idata: Any) -> str:
        """List the modelled columns with their types."""
        return ", ".join(f"{column.name} ({column.type})" for column in component(idata).columns)


MODELS = {
    "dp-mixture": Recipe(
        "Dirichlet-process mixture",
        lambda data, types, cap: dp_mixture(data, types=types, max_clusters=cap),
        mixture_findings,
    ),
}
