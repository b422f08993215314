"""How the command builds and summarises each model."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

import bnp_models as bnp
from bnp_models import interrupts
from bnp_models.cli.choices import CHOICES, SAMPLING
from bnp_models.data.arguments import check_choice
from bnp_models.data.codes import chosen_codes, without_codes
from bnp_models.data.columns import UNORDERED
from bnp_models.data.graph import as_edge_list
from bnp_models.data.scales import warn_if_dominated
from bnp_models.data.table import Table, as_real_table
from bnp_models.errors import DataWarning, warn
from bnp_models.families.family import spread
from bnp_models.mad_bayes.columns import columns_checked
from bnp_models.report import setting
from bnp_models.report.estimates import Estimate, estimate_findings
from bnp_models.report.files import Folder, write_netcdf, write_table
from bnp_models.report.findings import Findings
from bnp_models.report.page import Setting
from bnp_models.report.write import setting_of
from bnp_models.results.component import any_component

REPORT_OPTIONS = ("--image-shape", "--outcome")  # No model has both.
KNOWN_COLUMNS = ("--groups", "--sequences", "--time", "--frequencies")  # They are not modelled.
Fit = Callable[[int, Folder], tuple[Findings, Setting]]


def prepare(model: str, data: pd.DataFrame, options: dict[str, Any], all_columns: list[str]) -> Fit:
    """Check the data and the options that were given.

    Return a function of the seed and the output folder. It fits, saves the result before anything
    else can fail, and returns the findings and how they came about.
    """
    choice = CHOICES[model]
    given = {key: each for key, each in options.items() if each is not None and each is not False}
    if foreign := [option for option in given if option not in choice.options]:
        raise ValueError(f"{foreign[0]} does not apply to --model {model}.")
    if "--groups" in choice.options.keys() - given.keys():
        raise ValueError(f"--model {model} needs --groups COLUMN, which says each row's group.")
    for_report = [given.pop(option) for option in REPORT_OPTIONS if option in given]
    arguments = {choice.options[option]: value for option, value in given.items()}
    if choice.record and choice.record.reads_edges:
        data = as_edge_list(data)
    known = [*(options.get("--covariates") or []), *map(options.get, KNOWN_COLUMNS)]
    others = [name for name in all_columns if name not in known]
    plan = _plan_sampling if choice.record else _plan_estimate
    fit = plan(getattr(bnp, choice.function), data, dict(arguments), for_report, others)

    if (outcome := options.get("--outcome")) is not None:
        reading = {key: arguments.get(key) for key in ("types", "missing")}
        types = bnp.column_types(data, **reading).drop(known, errors="ignore")
        numeric = types.index[~types["type"].isin([*UNORDERED, "ignore"])]
        check_choice("--outcome", outcome, numeric)
    return fit


def _plan_sampling(
    factory: Callable[..., Any],
    data: pd.DataFrame,
    arguments: dict[str, Any],
    for_report: list[object],
    columns: list[str],
) -> Fit:
    options = {key: arguments.pop(key) for key in SAMPLING.values() if key in arguments}
    model = factory(data, **arguments)

    def fit(seed: int, folder: Folder) -> tuple[Findings, Setting]:
        # The checks come with the findings, once the draws are safe.
        idata = bnp.sample(model, random_seed=seed, compute_convergence_checks=False, **options)
        folder.save("posterior.nc", lambda to: write_netcdf(idata, to))
        if interrupts.terminated.is_set():  # The next signal will be a kill.
            raise KeyboardInterrupt("Terminated.")
        part = any_component(idata)
        used = set(part.column_names)
        unused = [name for name in columns if name not in used]
        return part.record.load("report")(part, *for_report), setting_of(part, model, unused)

    return fit


def _plan_estimate(
    factory: Callable[..., Any],
    data: pd.DataFrame,
    arguments: dict[str, Any],
    for_report: list[Any],
    columns: list[str],
) -> Fit:
    grouping = [arguments.pop("groups")] if "groups" in arguments else []
    codes = chosen_codes(arguments.pop("missing", None), data)
    data = data.assign(**{g: without_codes(data[g], codes.pop(g, ())) for g in grouping})
    whole = as_real_table(data.drop(columns=grouping), arguments.pop("types", None), codes)
    complete = ~np.isnan(whole.values).any(1) & data[grouping].notna().all(axis=1).to_numpy()
    if not complete.any():
        raise ValueError("Every row has a missing cell, and this model needs complete rows.")
    if not complete.all():
        warn(f"{np.sum(~complete)} rows have missing cells and get no label.", DataWarning)
    table = Table(whole.values[complete], whole.columns, whole.rows[complete])
    groups = {"groups": data[grouping[0]].to_numpy()[complete]} if grouping else {}
    origin, scale = np.zeros(len(table.columns)), np.ones(len(table.columns))
    if arguments.pop("standardize", False):
        origin, scale = table.values.mean(0), spread(table.values)
    else:
        warn_if_dominated(table, "--standardize")

    def fit(seed: int, folder: Folder) -> tuple[Findings, Setting]:
        with columns_checked():
            fitted = factory(random_state=seed, **arguments)
            fitted.fit((table.values - origin) / scale, **groups)
        estimate = Estimate(fitted, table, whole.rows, complete, origin, scale)
        components = estimate.components.rename_axis("component")
        folder.save("components.csv", lambda to: write_table(components, to))
        used = set(table.names)
        listing = setting.columns(whole, unused=[name for name in columns if name not in used])
        rows = setting.rows(table, list(whole.rows[~complete]))
        made = Setting(rows, [listing], {"bnp-models": bnp.__version__})
        return estimate_findings(estimate, *for_report), made

    return fit
