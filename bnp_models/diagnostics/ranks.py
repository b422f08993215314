"""The verdict of simulation-based calibration: are the truths' ranks uniform?"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import arviz_stats
import numpy as np
import pandas as pd
import xarray as xr

FALSE_ALARMS = 0.01  # The chance that a right sampler fails, over all quantities.
LEAST_DRAWS = 8  # After thinning.
SLOW_REPLICATES = 0.8  # Draws are thinned to suit this quantile of the autocorrelation times.


@dataclass(frozen=True, repr=False)
class Calibration:
    """What `check_calibration` found.

    Attributes
    ----------
    verdict : {"passed", "failed", "undecided"}
        Undecided means that nothing failed, but chains mixed too slowly to judge some quantity.
    table : pandas.DataFrame
        For each quantity, the ``p_value`` of ArviZ's uniformity test, the ``draws`` left after
        thinning, and its own ``verdict``. It fails below 0.01 over the number of quantities.
    ranks : xarray.DataTree
        The group ``prior_sbc`` has the ranks, scaled to (0, 1), as ``arviz.plot_ecdf_pit`` takes.
    """

    verdict: str
    table: pd.DataFrame
    ranks: xr.DataTree

    def __bool__(self) -> bool:
        return self.verdict == "passed"

    def __repr__(self) -> str:
        advice = " Raise thin or draws." if self.verdict == "undecided" else ""
        n = self.ranks["prior_sbc"].sizes["draw"]
        return f"Calibration {self.verdict} on {n} replicates.{advice}\n{self.table.round(4)}"


def judge_ranks(rng: np.random.Generator, series: Mapping[str, np.ndarray]) -> Calibration:
    """Judge each quantity. Its `series` holds, for each replicate, the truth and then the draws."""
    ranks, kept = xr.Dataset(), {}
    for name, values in series.items():
        # Draws that are alike would crowd the ranks towards both ends.
        truth, draws = values[:, :1], values[:, 1 :: _spacing(values[:, 1:].astype(float))]
        # The truth takes a random place among the draws that tie with it.
        place = (draws < truth).sum(1) + rng.random(len(truth)) * (1 + (draws == truth).sum(1))
        ranks[name] = ("chain", "draw"), [place / (draws.shape[1] + 1)]
        kept[name] = draws.shape[1]
    p_values = ranks.azstats.uniformity_test(dim=("chain", "draw"), method="pot_c")[0]
    table = pd.DataFrame({"p_value": p_values.to_pandas(), "draws": kept})
    table["verdict"] = np.select(
        [table["p_value"] < FALSE_ALARMS / len(table), table["draws"] < LEAST_DRAWS],
        ["failed", "undecided"],
        "passed",
    )
    verdict = next(v for v in ("failed", "undecided", "passed") if v in set(table["verdict"]))
    return Calibration(verdict, table, xr.DataTree.from_dict({"prior_sbc": ranks}))


def _spacing(draws: np.ndarray) -> int:
    """Return how far apart draws must be to be nearly independent."""
    moving = draws[draws.min(1) < draws.max(1)]
    if not len(moving):
        return 1
    sizes = arviz_stats.ess(moving[:, None], method="bulk", chain_axis=1, draw_axis=2)
    return math.ceil(2 * np.nanquantile(draws.shape[1] / sizes, SLOW_REPLICATES))
