"""How much chains differ, which R-hat cannot say.

R-hat has no scale. Where a posterior is nearly certain, one stray row that lingers in one chain
raises it as much as two clusters that another chain has merged.
"""

import itertools
from typing import NamedTuple

import numpy as np
import xarray as xr
from scipy.optimize import linear_sum_assignment

from bnp_models.diagnostics.quantities import SHARE_OF_FEATURE, feature_quantities
from bnp_models.results.component import Component
from bnp_models.results.kinds import FeaturesResult
from bnp_models.results.summaries.draws import as_partitions, fewest_rows, overlap
from bnp_models.results.summaries.matching import chains_with
from bnp_models.results.summaries.partition import estimate

FEWEST_DRAWS, MOST_DRAWS, MOST_LABELS = 20, 200, 10**7  # Of each chain, for its own estimate.
SHARE_OF_CLUSTER = 0.05  # Fewer rows than this are a shift of its boundary.
SHARE_OF_TABLE = 0.1  # So many rows matter however they are scattered.


class Difference(NamedTuple):
    """What differs between chains, in a sentence, and whether it changes the conclusions."""

    text: str
    matters: bool


def difference(part: Component, key: str) -> Difference:
    """Compare the chains in the structure whose distance is the quantity `key`."""
    if not isinstance(part, FeaturesResult):
        return _partitions(part.z)
    found = {
        name: values.reshape(*part.z.shape[:2], -1).mean(1)
        for name, values in feature_quantities(part).items()
    }
    gap = np.ptp(found[key], axis=0).max()
    if text := part.describe_gap(key, gap):
        return Difference(text, True)
    counts = ", ".join(f"{each:.1f}" for each in found["n_substantial"][:, 0])
    text = (
        f"The chains average {counts} features that cover {SHARE_OF_FEATURE:.0%} of the rows, and "
        f"differ by about {gap:.2g} features per row."
    )
    if (matters := gap >= SHARE_OF_FEATURE) and part.matches_by_chain:
        chains = [chains_with(part, each.draws) for each in part.recurring(any_chain=True)]
        shared = chains.count(part.n_chains)
        text += (
            f" Features found by every chain: {shared}; by only some: {len(chains) - shared}. "
            "bnp.features(idata, any_chain=True) says which."
        )
    return Difference(text, matters)


def _partitions(z: xr.DataArray) -> Difference:
    most = min(max(MOST_LABELS // z.shape[-1], FEWEST_DRAWS), MOST_DRAWS)
    estimates = [estimate(as_partitions(chain, most)) for chain in z.values]
    pairs = itertools.combinations_with_replacement(range(len(estimates)), 2)
    compared = {pair: _misplaced(*(estimates[c] for c in pair)) for pair in pairs}
    worst = max(compared, key=compared.__getitem__)
    (matters, n_rows), (first, second) = compared[worst], z["chain"].values[list(worst)]
    if not n_rows:
        return Difference("Every chain gives the same estimate of the partition.", False)
    counts = ", ".join(str(each.max() + 1) for each in estimates)
    return Difference(
        f"Taken alone, the chains estimate {counts} clusters, and chains {first} and {second} "
        f"place {n_rows:,} of {z.shape[-1]:,} rows differently.",
        matters,
    )


def _misplaced(one: np.ndarray, other: np.ndarray) -> tuple[bool, int]:
    """Tell if two partitions differ in more than stray rows, and count the rows that differ."""
    counts = overlap(as_partitions(one), other)
    ours, theirs = counts.sum(1), counts.sum(0)
    counts[linear_sum_assignment(counts, maximize=True)] = 0
    fewest = min(fewest_rows(ours), fewest_rows(theirs))
    blocks = counts >= np.maximum(fewest, SHARE_OF_CLUSTER * np.minimum.outer(ours, theirs))
    return bool(blocks.any() or counts.sum() > SHARE_OF_TABLE * len(one)), int(counts.sum())
