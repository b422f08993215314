"""How often each chain has each cluster of an estimate."""

import numpy as np
import xarray as xr

from bnp_models.results.summaries.draws import as_partitions, overlap
from bnp_models.results.summaries.matching import ALIKE

FEWEST_DRAWS, MOST_DRAWS, MOST_LABELS = 20, 200, 10**7  # Of each chain.


def draws_to_compare(z: xr.DataArray) -> int:
    """Return how many of a chain's draws stand for it."""
    return int(min(max(MOST_LABELS // z.shape[-1], FEWEST_DRAWS), MOST_DRAWS))


def recurrence(z: xr.DataArray, labels: np.ndarray, joins: bool = False) -> np.ndarray:
    """Return the share of each chain's draws that have each cluster, as chains by clusters.

    A draw has it if, of the rows in either it or one of the draw's clusters, most are in both. If
    it `joins`, all the draw's clusters that lie mostly in it count as one.
    """
    sizes, found = np.bincount(labels), []
    for chain in z.values:
        draws = as_partitions(chain, draws_to_compare(z))
        shared, theirs = overlap(draws, labels), draws.sizes[:, None]
        if joins:
            is_part = 2 * shared > theirs
            shared, theirs = draws.total(shared * is_part), draws.total(theirs * is_part)
        is_alike = shared > ALIKE * (theirs + sizes - shared)
        found.append((is_alike if joins else draws.total(is_alike * 1) > 0).mean(0))
    return np.array(found)


def in_every_chain(z: xr.DataArray, labels: np.ndarray, joins: bool = False) -> np.ndarray:
    """Tell for each cluster whether every chain has it in at least half its draws."""
    return np.asarray(recurrence(z, labels, joins).min(0) >= 0.5)
