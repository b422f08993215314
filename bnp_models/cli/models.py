"""How the command builds and summarises each model."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import bnp_models as bnp
from bnp_models import interrupts
from bnp_models.errors import DataWarning, warn
from bnp_models.families.family import spread
from bnp_models.inputs.graph import as_edge_list
from bnp_models.inputs.scales import warn_if_dominated
from bnp_models.inputs.table import Table, as_real_table
from bnp_models.mad_bayes.columns import columns_checked
from bnp_models.posterior.result import component
from bnp_models.report.estimates import Estimate, estimate_findings
from bnp_models.report.files import Folder, write_netcdf, write_table
from bnp_models.report.findings import Findings, feature_findings, mixture_findings
from bnp_models.report.network import network_findings
from bnp_models.report.views import view_findings

SAMPLING = {f"--{name}": name for name in ("draws", "tune", "chains", "cores", "thin")}
Fit = Callable[[int, Folder], tuple[Findings, dict[str, Any]]]


class Recipe(NamedTuple):
    """A model's name in prose, its name in the library, and its names for the command's options."""

    title: str
    function: str
    arguments: dict[str, str]
    findings: Callable[..., Findings]


_LINEAR = SAMPLING | {"--cap": "max_features", "--standardize": "standardize", "--image-shape": ""}
_MAD = {"--penalty": "penalty", "--cores": "n_threads", "--standardize": "standardize"}
MODELS = {
    "dp-mixture": Recipe(
        "a Dirichlet-process mixture",
        "dp_mixture",
        SAMPLING | {"--cap": "max_clusters", "--type": "types"},
        mixture_findings,
    ),
    "ibp": Recipe(
        "a linear-Gaussian IBP",
        "ibp_linear_gaussian",
        _LINEAR | {"--intercept": "intercept"},
        feature_findings,
    ),
    "sparse-crp": Recipe(
        "a product of sparse CRPs", "sparse_crp_product", _LINEAR, feature_findings
    ),
    "views": Recipe(
        "views under sparse CRPs",
        "sparse_crp_views",
        SAMPLING | {"--cap": "max_views", "--type": "types"},
        view_findings,
    ),
    "network": Recipe(
        "a sparse-CRP network model",
        "sparse_crp_network",
        SAMPLING | {"--cap": "max_features", "--directed": "directed"},
        network_findings,
    ),
    "dp-means": Recipe(
        "DP-means",
        "DPMeans",
        _MAD | {"--components": "n_clusters", "--cap": "max_clusters"},
        estimate_findings,
    ),
    "bp-means": Recipe(
        "BP-means",
        "BPMeans",
        _MAD | {"--components": "n_components", "--cap": "max_features", "--image-shape": ""},
        estimate_findings,
    ),
}


def prepare(model: str, data: Any, options: dict[str, Any]) -> Fit:
    """Check the data and the options that were given.

    Return a function of the seed and the output folder. It fits, saves the result before anything
    else can fail, and returns the findings and the settings that it used.
    """
    recipe = MODELS[model]
    given = {
        key: value for key, value in options.items() if value is not None and value is not False
    }
    for option in given.keys() - recipe.arguments.keys():
        raise ValueError(f"{option} does not apply to --model {model}.")
    shape = [given.pop("--image-shape")] if "--image-shape" in given else []
    arguments = {recipe.arguments[option]: value for option, value in given.items()}
    data = as_edge_list(data) if model == "network" else data
    plan = _plan_sampling if "--draws" in recipe.arguments else _plan_estimate
    fit = plan(getattr(bnp, recipe.function), data, dict(arguments))

    def run(seed: int, folder: Folder) -> tuple[Findings, dict[str, Any]]:
        result, table = fit(seed, folder)
        if table is None:
            return recipe.findings(result), arguments
        columns = ", ".join(f"{column.name} ({column.type})" for column in table.columns[:60])
        columns += f" and {len(table.columns) - 60:,} more" * (len(table.columns) > 60)
        return recipe.findings(result, *shape), arguments | {"columns": columns}

    return run


def _plan_sampling(factory: Any, data: Any, arguments: dict[str, Any]) -> Any:
    options = {key: arguments.pop(key) for key in SAMPLING.values() if key in arguments}
    model = factory(data, **arguments)

    def fit(seed: int, folder: Folder) -> tuple[Any, Table | None]:
        # The checks come with the findings, once the draws are safe.
        idata = bnp.sample(model, random_seed=seed, compute_convergence_checks=False, **options)
        folder.save("posterior.nc", lambda to: write_netcdf(idata, to))
        if interrupts.terminated.is_set():  # The next signal will be a kill.
            raise KeyboardInterrupt("Terminated.")
        part = component(idata)
        return idata, part.table if "columns" in part.spec else None

    return fit


def _plan_estimate(estimator: Any, data: Any, arguments: dict[str, Any]) -> Any:
    whole = as_real_table(data)
    complete = ~np.isnan(whole.values).any(1)
    if not complete.any():
        raise ValueError("Every row has a missing cell, and this model needs complete rows.")
    if not complete.all():
        warn(f"{np.sum(~complete)} rows have missing cells and get no label.", DataWarning)
    table = Table(whole.values[complete], whole.columns, whole.rows[complete])
    origin, scale = np.zeros(len(table.columns)), np.ones(len(table.columns))
    if arguments.pop("standardize", False):
        origin, scale = table.values.mean(0), spread(table.values)
    else:
        warn_if_dominated(table, "--standardize")

    def fit(seed: int, folder: Folder) -> tuple[Any, Table]:
        with columns_checked():
            fitted = estimator(random_state=seed, **arguments).fit((table.values - origin) / scale)
        estimate = Estimate(fitted, table, whole.rows, complete, origin, scale)
        components = estimate.components.rename_axis("component")
        folder.save("components.csv", lambda to: write_table(components, to))
        return estimate, table

    return fit
