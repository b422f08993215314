"""What a fit of a hand-written model found."""

import math
import warnings

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from bnp_models._pymc.predictions import PredictionError
from bnp_models.report import atoms, counts, fit_check
from bnp_models.report.chains import verdict
from bnp_models.report.features import HOW_TO_READ, feature_pictures, feature_table, label_table
from bnp_models.report.findings import FOUND, Findings, Listing, Section
from bnp_models.report.words import counted, listed
from bnp_models.results.component import Component, components
from bnp_models.results.kinds import FeaturesResult
from bnp_models.results.summaries.draws import evenly
from bnp_models.results.summaries.features import features
from bnp_models.results.summaries.partition import partition

MOST_DRAWS = 100
_MODEL = "The model was written by hand. Its variable {!r} holds each row's {}."
_ROWS = " A row here is whatever has a label, which may be a group of observations."


def findings(part: Component, model: pm.Model | None) -> Findings:
    """Summarise the labels of a prior that has the user's likelihood below it."""
    if not isinstance(part, FeaturesResult):
        found = partition(part.idata, name=part.name)
        headline, text = counts.describe_partition(found.values, part=part)
        labels, noun = found.to_dataframe()[["cluster", "certainty", "every_chain"]], "cluster"
        table = labels.groupby("cluster")["certainty"].agg(size="size", certainty="mean")
        how = "Each cluster's number of rows, and their certainty."
        listing = Listing("Clusters", how, counts.mark_clusters(table, found.values, part=part))
        listings = [listing, *atoms.of_clusters(part, found.values)]
        first, sure = Section(FOUND, text, listings), counts.cluster_spread(part, found)
    else:
        found = features(part.idata, name=part.name)
        labels, noun = label_table(found, "feature"), "features"
        headline = f"{counted(found.sizes['feature'], 'feature')} in {counted(len(found), 'row')}"
        listings = [Listing("Features", HOW_TO_READ, feature_table(found))]
        text = counts.describe_features(found, "feature", "row")
        first = Section(FOUND, text, listings + atoms.of_features(part), feature_pictures(found))
        sure = counts.feature_spread(part, found, "feature", "row")
    sections = verdict(part, first, sure, check_observed(part, model))
    return Findings(headline, labels, _MODEL.format(part.z.name, noun) + _ROWS, sections)


def check_observed(part: Component, model: pm.Model | None) -> Section:
    """Draw the user's largest observed variable again, with any of the same length, and compare."""
    if model is None:
        return fit_check.not_checked("A result does not store your likelihood. Pass model=.")
    observed = part.idata.children.get("observed_data", xr.DataTree()).dataset
    ours = {each.variables.get("y") for each in components(part.idata)}
    every = [rv.name for rv in model.observed_RVs if rv.name in set(observed) - ours]
    if not every:
        return fit_check.not_checked("The model has no observed variable that could be simulated.")
    n_rows = len(observed[max(every, key=lambda name: observed[name].size)])
    names = [name for name in every if len(observed[name]) == n_rows]
    n_chains, n_draws = part.z.shape[:2]
    width = sum(observed[name].size for name in names) // n_rows
    wanted = min(MOST_DRAWS, math.ceil(fit_check.n_simulated(width) / n_rows))
    some = part.idata.isel(draw=evenly(n_draws, math.ceil(wanted / n_chains)))
    try:
        with warnings.catch_warnings():  # Long data need fewer draws than there are chains.
            warnings.filterwarnings("ignore", "Found chain dimension to be longer")
            drawn = pm.sample_posterior_predictive(
                some, model, var_names=names, random_seed=0, progressbar=False
            )["posterior_predictive"]
    except (NotImplementedError, PredictionError) as error:  # There is no right way to draw it.
        return fit_check.not_checked(str(error))
    real, simulated = {}, {}
    for name in names:
        own = observed[name].values.reshape(n_rows, -1)
        again = drawn[name].values.reshape(-1, own.shape[1])
        for j in range(own.shape[1]):
            key = f"{name}[{j}]" if own.shape[1] > 1 else name
            real[key], simulated[key] = own[:, j], np.asarray(again[:, j], float)
    source = "the same observations drawn again"
    found = fit_check.check_numbers(pd.DataFrame(real), pd.DataFrame(simulated), source)
    if others := [name for name in every if name not in names]:
        return found._replace(answer=f"{found.answer} Not checked: {listed(others)}.")
    return found
