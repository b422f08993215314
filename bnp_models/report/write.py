"""The report of any result, as one HTML file."""

import os
import warnings
from collections.abc import Sequence
from pathlib import Path

import pymc as pm
import xarray as xr

import bnp_models
from bnp_models.errors import warn
from bnp_models.models.own import report as own
from bnp_models.report import page, setting
from bnp_models.report.files import write_whole
from bnp_models.results.component import Component, any_component
from bnp_models.sampling.rebuild import rebuild


def write_report(
    idata: xr.DataTree,
    path: str | os.PathLike[str] = "report.html",
    *,
    model: pm.Model | None = None,
    title: str | None = None,
    command: str = "",
    overwrite: bool = False,
    name: str | None = None,
) -> Path:
    """Write a report that someone else can read, as one HTML file.

    It begins with a verdict: what was found, how sure that is, whether the chains agree, and
    whether data simulated from the fit look like the real data. The evidence follows, and then the
    priors, the columns, the rows and the meaning of each term.

    Parameters
    ----------
    idata : xarray.DataTree
        The result of sampling any model of this package, or your own model with one of its priors.
    path : str or path, default "report.html"
        The file to write.
    model : pymc.Model, optional
        The model, if you wrote its likelihood or a prior. The report then lists your priors, and
        can check your likelihood.
    title : str, optional
        The page's heading. Default: the name of the model.
    command : str, optional
        The command or code that repeats the run, with its seed. A result does not record that.
    overwrite : bool, default False
        Whether to replace a file that exists.
    name : str, optional
        Which component, if the model has several.

    Returns
    -------
    pathlib.Path
        The file.

    Examples
    --------
    >>> import bnp_models as bnp
    >>> idata = bnp.sample(bnp.dp_mixture(bnp.datasets.faithful()), random_seed=1, quiet=True)
    >>> bnp.write_report(idata, "faithful.html").name
    'faithful.html'
    """
    part, file = any_component(idata, name), Path(path)
    if file.is_dir() or not file.parent.is_dir():
        raise OSError(f"Cannot write {file}. It must name a file in a folder that exists.")
    if file.exists() and not overwrite:
        raise FileExistsError(f"{file} exists. Pass overwrite=True or another path.")
    if model is not None and part.z.name not in model.named_vars:
        raise ValueError(f"The model has no variable {part.z.name!r}, so it is not this result's.")
    seen = list[str]()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        if part.record.has_factory:
            findings = part.record.load("report")(part)
            if part.has_own_likelihood:
                check = own.check_observed(part, model)
                findings.sections.append(check._replace(question="Does the outcome's model fit?"))
        else:
            findings = part.record.load("report")(part, model)
        made = setting_of(part, model)._replace(command=command)
    for each in {str(each.message): each for each in caught}.values():
        warn(str(each.message), each.category)
        if issubclass(each.category, UserWarning):
            seen.append(str(each.message))
    title = title or f"Fit of {part.record.title}"
    html = page.render(findings, title, made, seen)
    write_whole(file, lambda to: to.write_text(html, "utf-8"))
    return file


def setting_of(
    part: Component, model: pm.Model | None = None, unused: Sequence[str] = ()
) -> page.Setting:
    """Describe what went into a sampled fit. `unused` names the columns that it did not model."""
    if model is None and part.record.has_factory and not part.description.user_priors:
        with warnings.catch_warnings(action="ignore"):  # The data were judged at the fit.
            model = rebuild([part])
    listings, rows = [setting.priors(part, model)], ""
    if part.columns:
        listings.insert(0, setting.columns(part.table, part, unused))
        rows = setting.rows(part.table)
    if part.record.instead_of_labels:
        rows = f"The result keeps {len(part.rows):,} random rows, which the next table describes."
    return page.Setting(rows, listings, {**setting.run(part), "bnp-models": bnp_models.__version__})
