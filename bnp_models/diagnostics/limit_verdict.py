"""Compare simulated counts of non-degenerate restaurants with the theory."""

import math
from collections.abc import Mapping
from typing import Any

import arviz_stats
import numpy as np
import pandas as pd
import xarray as xr

from bnp_models.processes.counts import CountLaw
from bnp_models.processes.sparse_crp import harmonic, restaurant_count

# A default check makes about a hundred comparisons, so it rejects a true law about once in a
# thousand runs.
Z_LIMIT = 4.5
LEAST_ESS = 150
MOST_R_HAT = 1.05
COARSEST = 0.2  # Unless an error this large, relative to the mean, would show, nothing is decided.


def gap_terms(n: int, gamma: float, discount: float) -> tuple[float, float]:
    """Return a and b, where limit - mean lies between a / M - b / M^2 and a / M.

    They are terms of a series in 1 / M that alternates, so each bounds what follows it.
    """
    inverse = 1 / (np.arange(1, n) - discount)
    h1, h2, h3 = harmonic(n - 1, discount), np.sum(inverse**2), np.sum(inverse**3)
    return gamma**2 * (h1**2 + h2) / 2, gamma**3 * (h1**3 + 3 * h1 * h2 + 2 * h3) / 6


def judge(
    counts: Mapping[tuple[str, float], np.ndarray],
    n: int,
    gamma: float,
    discount: float,
    sizes: list[float],
) -> xr.Dataset:
    """Judge counts, keyed by (route, M) and shaped (chain, draw)."""
    laws = {M: restaurant_count(n, gamma, discount, M) for M in sizes}
    limit, (constant, second) = gamma * harmonic(n - 1, discount), gap_terms(n, gamma, discount)
    rows = {}
    for (route, M), drawn in counts.items():
        row = _compare(drawn, laws[M])
        # Where the gap to the limit must lie, against where the simulation puts it.
        low, high, gap = constant / M - second / M**2, constant / M, limit - row["mean"]
        noise = Z_LIMIT * row["mcse"]
        if row["verdict"] == "undecided":
            row["gap_verdict"] = "undecided"
        elif low - noise <= gap <= high + noise:
            row["gap_verdict"] = "confirmed" if low > noise else "undecided"
        else:
            row["gap_verdict"] = row["verdict"] = "rejected"
        rows[route, M] = row
    routes = list(dict.fromkeys(route for route, _ in counts))
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis(["route", "M"])
    result = table.to_xarray().reindex(route=routes, M=sizes)
    for name in ("verdict", "gap_verdict"):
        result[name] = result[name].fillna("not run").astype(str)
    values = np.arange(max(drawn.max() for drawn in counts.values()) + 2)
    frequency = np.full((len(routes), len(sizes), len(values)), np.nan)
    for (route, M), drawn in counts.items():
        tally = np.bincount(drawn.ravel(), minlength=len(values))
        frequency[routes.index(route), sizes.index(M)] = tally / drawn.size
    result = result.assign_coords(n_active=values).assign(
        frequency=(("route", "M", "n_active"), frequency),
        exact_pmf=(("M", "n_active"), [laws[M].pmf(values) for M in sizes]),
        exact_mean=("M", [laws[M].mean() for M in sizes]),
        exact_gap=("M", [limit - laws[M].mean() for M in sizes]),
        limit=limit,
        gap_constant=constant,
    )
    return result.assign_attrs(n=n, gamma=gamma, discount=discount, **_conclusion(rows, limit))


def _compare(drawn: np.ndarray, law: CountLaw) -> dict[str, Any]:
    """Test the mean, and the distribution function at the law's deciles and in its tails."""
    draws, varies = drawn.astype(float), drawn.min() < drawn.max()
    ess = _ess(draws)
    mcse = float(arviz_stats.mcse(draws)) if varies else law.std() / math.sqrt(ess)
    with np.errstate(all="ignore"):
        r_hat = float(arviz_stats.rhat(draws)) if len(draws) > 1 and varies else math.nan
    # Never less than the law's own error, as a rare count may be absent from a short run.
    mean_z = (draws.mean() - law.mean()) / max(mcse, law.std() / math.sqrt(ess), 1 / ess)
    law_z = 0.0
    for cut in np.unique(law.ppf([0.02, *np.arange(0.1, 0.95, 0.1), 0.98])):
        p, below = float(law.cdf(cut)), (drawn <= cut).astype(float)
        size = _ess(below)
        # On the arcsine scale a proportion's error is the same everywhere, even near 0 and 1.
        shift = math.asin(math.sqrt(below.mean())) - math.asin(math.sqrt(p))
        if min(p, 1 - p) * size >= 10:
            law_z = max(law_z, 2 * math.sqrt(size) * abs(shift))
    if ess < LEAST_ESS or r_hat > MOST_R_HAT:
        verdict = "undecided"
    elif max(abs(mean_z), law_z) > Z_LIMIT:
        verdict = "rejected"
    else:
        verdict = "confirmed" if Z_LIMIT * mcse <= COARSEST * law.mean() else "undecided"
    found = {"mean": draws.mean(), "mcse": mcse, "ess": ess, "r_hat": r_hat}
    return found | {"mean_z": mean_z, "law_z": law_z, "verdict": verdict}


def _ess(draws: np.ndarray) -> float:
    if len(draws) == 1 or draws.min() == draws.max():  # One "chain" holds independent draws.
        return float(draws.size)
    return min(float(arviz_stats.ess(draws, method="mean")), draws.size)


def _conclusion(rows: Mapping[tuple[str, float], dict[str, Any]], limit: float) -> dict[str, str]:
    def where(verdict: str, key: str = "verdict") -> str:
        return ", ".join(f"{r} at M = {M:g}" for (r, M), row in rows.items() if row[key] == verdict)

    if where("rejected"):
        message = f"The counts contradict the theory: {where('rejected')}."
        return {"verdict": "rejected", "message": message}
    if where("undecided"):
        message = f"Too few draws to decide for {where('undecided')}. Raise draws."
        return {"verdict": "undecided", "message": message}
    message = f"Every route follows the exact law, whose mean tends to {limit:.6g}. "
    if seen := where("confirmed", "gap_verdict"):
        message += f"The gap to the limit is within the bounds from its 1/M expansion in {seen}."
    else:
        message += "At these M the 1/M gap is not resolved from noise or from its next term."
    return {"verdict": "confirmed", "message": message}
