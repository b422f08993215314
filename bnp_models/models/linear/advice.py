"""What to try when the chains of a linear feature model disagree."""

import numpy as np

from bnp_models.data.arguments import MOST_FACTORS
from bnp_models.data.covariates import expanded
from bnp_models.models.linear.evidence import leading_axes
from bnp_models.models.linear.reading import (
    USUAL_FACTORS,
    collinearity,
    usable_factors,
)
from bnp_models.models.linear.result import LinearResult
from bnp_models.results.summaries.matching import chains_with

MARGIN = 1.25  # Over the largest eigenvalue of independent noise, by the Marchenko-Pastur law.


def advice(part: LinearResult) -> str:
    """Suggest continuous factors if the data call for them, or else return nothing."""
    needed = {"noise_sd", "loadings"} & part.variables.keys()
    if not all(map(part.has, needed)):  # They were left out of var_names.
        return ""
    x, room = part.observed, part.n_factors
    if room >= (most := usable_factors(part.table, MOST_FACTORS)):
        return ""
    if room:
        if np.median(part.factor_strengths()[:, -1]) < part.least_strength:
            return ""
        return (
            f"All {room} continuous factors are in use, and features may be standing in for more. "
            f"Try n_factors={min(2 * room + 1, most)} (--factors)."
        )
    share, usual = _leading_share(part, x)
    room = min(USUAL_FACTORS, most)
    if share < MARGIN * usual or collinearity(part.table, room, part.noise_per_column):
        return ""
    # The default sees only a sample of the table and only strong trends, and can be turned off.
    return (
        "The residuals are correlated: beside the features that every chain found, one direction "
        f"holds {share:.0%} of their variance, where noise would hold {usual:.0%}. This model has "
        "no continuous factors, so it cuts such variation into features. "
        f"Try n_factors={room} (--factors)."
    )


def _leading_share(part: LinearResult, x: np.ndarray) -> tuple[float, float]:
    """Return the share of the residuals' variance on their first axis, and that of pure noise."""
    known, n_chains = part.covariates, part.n_chains
    shared = [each.labels for each in part.recurring() if chains_with(part, each.draws) == n_chains]
    values = [labels[:, None] == np.arange(1, labels.max() + 1) for labels in shared]
    design = np.hstack([np.ones((len(x), 1)), expanded(known.values, known.columns), *values])
    errors = np.empty_like(x)
    for pattern in np.unique(missing := np.isnan(x), axis=1).T:
        same = np.flatnonzero((missing == pattern[:, None]).all(0))
        effects = np.linalg.lstsq(design[~pattern], x[np.ix_(~pattern, same)])[0]
        errors[:, same] = np.nan_to_num(x[:, same] - design @ effects)
    errors /= part.noise_by_column().mean(0)
    if (free := len(x) - design.shape[1]) < 2 or not errors.any():
        return 0.0, 1.0
    share = leading_axes(errors, 1)[0][0] / np.vdot(errors, errors)
    return share, (free**-0.5 + x.shape[1] ** -0.5) ** 2
