"""What a fit of an IBP or a sparse product found."""

import numpy as np
import xarray as xr

from bnp_models.figures.features import effects
from bnp_models.posterior.features import features
from bnp_models.report.findings import (
    Findings,
    Listing,
    Picture,
    counted,
    diagnose,
    feature_pictures,
    feature_table,
    label_table,
)


def findings(idata: xr.DataTree, image_shape: tuple[int, ...] | None = None) -> Findings:
    """Summarise an IBP or a sparse product."""
    found = features(idata)
    diagnostics, chain_pictures = diagnose(idata)
    table = feature_table(found)
    strengths = abs(found.attrs["effects"]).fillna(0)
    names = strengths["column"].values
    largest = strengths.max("value") if "value" in strengths.dims else strengths
    table["largest effects on"] = [", ".join(names[np.argsort(-e)[:3]]) for e in largest.values]
    meaning = (
        "Support is the share of draws that have the feature. Size counts the rows whose value of "
        "it is not 0."
    )
    return Findings(
        f"{counted(len(table), 'feature')} in {counted(len(found), 'row')}",
        label_table(found, "feature"),
        [diagnostics, Listing("Features", meaning, table)],
        [
            *feature_pictures(found, image_shape),
            Picture("What each feature adds to a row.", lambda: effects(found)),
            *chain_pictures,
        ],
    )
