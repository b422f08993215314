"""What a fit of an IBP or a sparse product found."""

import numpy as np
import pandas as pd
import xarray as xr

from bnp_models.models.linear.result import LinearResult
from bnp_models.plots.features import effects
from bnp_models.report import counts
from bnp_models.report.chains import verdict
from bnp_models.report.features import (
    HOW_TO_READ,
    feature_pictures,
    feature_table,
    label_table,
    minority_listing,
)
from bnp_models.report.findings import FOUND, Findings, Listing, Picture, Section
from bnp_models.report.fit_check import check_table
from bnp_models.report.words import counted, listed
from bnp_models.results.summaries.features import features

MOST_EFFECTS = 60  # Of covariates, in the table.
_IBP = (
    "Each row either holds a hidden feature or lacks it, and each feature adds its own amount to "
    "every column. An Indian buffet process is the prior, with no bound on the number of features."
)
_PRODUCT = (
    "Each row has one value of each hidden feature, and each value adds its own amount to every "
    "column. A product of sparse Chinese restaurant processes is the prior, with no bound on the "
    "number of features or of values."
)


def findings(part: LinearResult, image_shape: tuple[int, ...] | None = None) -> Findings:
    """Summarise an IBP or a sparse product."""
    found = features(part.idata, name=part.name)
    table, labels = feature_table(found), label_table(found, "feature")
    table["largest effects on"] = _largest(part, found.attrs["effects"])
    listings = [Listing("Features", HOW_TO_READ, table)]
    headline = counted(len(table), "feature")
    text = counts.describe_features(found, "feature", "row")
    model = f"{_PRODUCT if part.many_valued else _IBP} These effects and the noise are normal."
    if part.details.standardize:
        model += " The columns are put on one scale."
    if part.n_factors:
        own = part.factors()
        listings.append(_factor_listing(part, own))
        needed = own["scores"].values[:, own["needed"].values]
        labels = labels.assign(**{f"factor_{k}": scores for k, scores in enumerate(needed.T)})
        headline += f" and {counted(needed.shape[1], 'continuous factor')}"
        text += f" Trends in the data take {counted(needed.shape[1], 'continuous factor')}."
        model += " A continuous factor is a hidden normal number in each row, with linear effects."
    if part.details.chose_factors:
        model += (
            f" Room for {counted(part.n_factors, 'factor')} was added by default, because features "
            "alone would have cut smooth variation into steps."
        )
    if part.details.covariates:
        listings.append(_covariate_listing(part))
        model += f" Known predictors have linear effects: {listed(part.covariates.names)}."
    pictures = [
        *feature_pictures(found, image_shape, part),
        Picture("What each term adds to a row.", lambda: effects(part.idata, name=part.name)),
    ]
    sections = verdict(
        part,
        Section(FOUND, text, [*listings, *minority_listing(part)], pictures),
        counts.feature_spread(part, found, "feature", "row"),
        check_table(part),
    )
    return Findings(f"{headline} in {counted(len(found), 'row')}", labels, model, sections)


def _largest(part: LinearResult, values: xr.DataArray) -> list[str]:
    """Name the three columns on which each feature or factor does most, relative to their noise."""
    if (noise := part.comparable_units()) is not None:
        values = values / noise
    sizes, names = abs(values).fillna(0), values["column"].values
    sizes = sizes.max("value") if "value" in sizes.dims else sizes
    return [", ".join(names[np.argsort(-each)[:3]]) for each in sizes.values]


def _factor_listing(part: LinearResult, own: xr.Dataset) -> Listing:
    table = own[["strength", "needed"]].to_dataframe()
    table["largest loadings on"] = _largest(part, own["loadings"])
    meaning = "Strength is the standard deviation along the factor, over the noise's."
    return Listing("Continuous factors", meaning, table)


def _covariate_listing(part: LinearResult) -> Listing:
    draws = part.flat("covariate_effects").reshape(len(part.flat("z")), -1)
    covariates = part.description.labels["covariate"]
    lower, upper = np.quantile(draws, [0.05, 0.95], axis=0)
    table = pd.DataFrame(
        {"effect": draws.mean(0), "lower": lower, "upper": upper},
        [f"{covariate} on {column}" for covariate in covariates for column in part.column_names],
    )
    meaning = (
        "What one unit of a number adds to a column, or what a label adds beyond the first level, "
        "with a 90% interval."
    )
    if firsts := [f"{c.name}={c.levels[0]}" for c in part.covariates.columns if c.levels]:
        meaning += f" First levels: {', '.join(firsts)}."
    if len(table) > MOST_EFFECTS:
        meaning += f" These are the {MOST_EFFECTS} clearest of {len(table):,}."
        table = table.iloc[np.sort(np.argsort(-abs(draws.mean(0)) / draws.std(0))[:MOST_EFFECTS])]
    return Listing("Covariates", meaning, table)
