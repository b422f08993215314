"""Quantiles of cells, from their parts in all the draws."""

import numpy as np
from scipy.optimize.elementwise import bracket_root, find_root
from scipy.special import ndtri

from bnp_models.families.gamma_poisson import LARGEST_RATE
from bnp_models.results.queries.laws import LONGEST_WALK, cdf, count_quantiles

JUMP = 1e-7  # In standard deviations: how nearly a quantile is found where the law jumps.
SAMPLES = 4000  # Of a count that is too large for its probabilities to be added up.


def by_cell(parts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the parts in the order of their cells, those cells, and where each one's begin."""
    counts = np.bincount(parts["cell"])
    cells = np.flatnonzero(counts)
    starts = np.append(0, np.cumsum(counts[cells]))
    return parts.take(np.argsort(parts["cell"], kind="stable")), cells, starts


def of_continuous(
    parts: np.ndarray,
    starts: np.ndarray,
    warps: np.ndarray,
    levels: np.ndarray,
    mean: np.ndarray,
    sd: np.ndarray,
) -> np.ndarray:
    """Solve for cells by levels. On the scale of normal scores the equation is nearly linear."""
    step = np.maximum(sd, 1e-12 * np.abs(mean) + 1e-300)

    def misfit(scores: np.ndarray, at: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        at = at.astype(np.int64).ravel()
        below = cdf(parts, starts, warps, at, mean[at] + step[at] * scores.ravel())
        return ndtri(below.clip(1e-16, 1 - 1e-16)).reshape(scores.shape) - wanted

    given = np.arange(len(mean))[:, None], ndtri(levels)
    guess = np.tile(given[1], (len(mean), 1))
    ends = bracket_root(misfit, guess - 0.5, guess + 0.5, args=given).bracket
    scores = find_root(misfit, ends, args=given, tolerances={"fatol": 1e-5, "xatol": JUMP}).x
    return mean[:, None] + step[:, None] * scores


def of_counts(parts: np.ndarray, starts: np.ndarray, levels: np.ndarray, seed: int) -> np.ndarray:
    """Return cells by levels."""
    found = count_quantiles(parts, starts, levels)
    for c in np.flatnonzero(np.isnan(found).any(1)):
        own, rng = parts[starts[c] : starts[c + 1]], np.random.default_rng(seed)
        shares = np.cumsum(own["share"])
        own = own.take(shares.searchsorted((np.arange(SAMPLES) + 0.5) / SAMPLES * shares[-1]))
        r, a, gamma = own["scale"], own["dof"], rng.standard_gamma
        rates = gamma(r) * gamma(a) / gamma(1 + r * a / own["centre"])
        drawn = np.quantile(rng.poisson(rates.clip(0, LARGEST_RATE)), levels, method="nearest")
        found[c] = np.fmin(found[c], np.maximum(drawn, LONGEST_WALK + 1))
    return found
