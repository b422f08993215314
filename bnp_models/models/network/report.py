"""What a fit of a network found."""

import numpy as np
import pandas as pd
import xarray as xr

from bnp_models.models.network.figures import matrices
from bnp_models.models.network.links import link_probabilities, network_component
from bnp_models.posterior.features import features
from bnp_models.posterior.result import Component
from bnp_models.report.findings import (
    Findings,
    Listing,
    Picture,
    counted,
    diagnose,
    feature_table,
    label_table,
    minority_listing,
)

MOST_PAIRS = 10


def findings(idata: xr.DataTree) -> Findings:
    """Summarise a network model."""
    found = features(idata)
    diagnostics, pictures = diagnose(idata)
    table = feature_table(found)
    part, p = network_component(idata, None), link_probabilities(idata).values
    meaning = (
        "Each feature is an attribute of the nodes. Support is the share of draws that have it, "
        "and n_chains counts the chains that found it. "
        "Size counts the nodes outside its commonest value."
    )
    absent = "The pairs without a link to which the model gives the highest probability of one."
    caption = "The links, with nodes sorted by their attributes, and what the model makes of them."
    return Findings(
        f"{counted(len(table), 'attribute')} of {counted(len(found), 'node')}",
        label_table(found, "feature"),
        [
            diagnostics,
            *minority_listing(idata),
            Listing("Features", meaning, table),
            Listing("Likeliest absent links", absent, _likeliest_absent(part, p)),
        ],
        [Picture(caption, lambda: matrices(part, found.values.T, p)), *pictures],
    )


def _likeliest_absent(part: Component, p: np.ndarray) -> pd.DataFrame:
    counts_once = np.tri(len(p), dtype=bool).T | part.spec["directed"]
    i, j = np.nonzero((part.observed == 0) & counts_once)
    top = np.argsort(-p[i, j], kind="stable")[:MOST_PAIRS]
    i, j = i[top], j[top]
    return pd.DataFrame({"source": part.rows[i], "target": part.rows[j], "probability": p[i, j]})
