"""How much chains differ, which R-hat cannot say.

R-hat has no scale. Where a posterior is nearly certain, one stray row that lingers in one chain
raises it as much as two clusters that another chain has merged.
"""

import itertools
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.special import logsumexp

from bnp_models.diagnostics.quantities import SHARE_OF_FEATURE, feature_quantities
from bnp_models.results.component import Component
from bnp_models.results.kinds import FeaturesResult
from bnp_models.results.queries.averaging import predictive_of
from bnp_models.results.summaries.draws import as_partitions, evenly, fewest_rows, overlap
from bnp_models.results.summaries.matching import chains_with
from bnp_models.results.summaries.partition import estimate
from bnp_models.results.summaries.recurrence import draws_to_compare, in_every_chain

SHARE_OF_CLUSTER = 0.05  # Fewer rows than this are a shift of its boundary.
SHARE_OF_TABLE = 0.1  # So many rows matter however they are scattered.
MOST_PARTIAL = 0.2  # With more of the rows, the chains do not share a main structure.
PREDICTED_ROWS, PREDICTING_DRAWS = 60, 30  # Of each chain.
ALIKE_PREDICTIONS = 0.25  # In the log probability of a typical cell.


class Difference(NamedTuple):
    """What differs between chains, in a sentence, and whether it changes the conclusions."""

    part: Component
    text: str
    matters: bool
    is_partial: bool = False  # Whether most of the structure is shared all the same.


def difference(part: Component, key: str) -> Difference:
    """Compare the chains in the structure whose distance is the quantity `key`."""
    if not isinstance(part, FeaturesResult):
        return _partitions(part)
    found = {
        name: values.reshape(*part.z.shape[:2], -1).mean(1)
        for name, values in feature_quantities(part).items()
    }
    gap = np.ptp(found[key], axis=0).max()
    if text := part.describe_gap(key, gap):
        return Difference(part, text, True)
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
    return Difference(part, text, matters)


def predictions(part: Component) -> str:
    """Say whether the chains predict alike, by hiding one cell in each of some rows."""
    if not (part.record.predictive and part.columns) or part.n_chains < 2:
        return ""
    if part.record.instead_of_exchanging:  # Its rows have no density of their own.
        return ""
    try:
        model = predictive_of(part.idata, part.name)
    except ValueError:  # Some rows or variables were left out of the result.
        return ""
    is_seen = ~np.isnan(model.table.values[:, : model.n_modelled])
    rng, rows = np.random.default_rng(0), np.flatnonzero(is_seen.any(1))
    rows = rows[evenly(len(rows), PREDICTED_ROWS)]
    whole, n_draws = model.table.values[rows], part.z.shape[1]
    rest, found = whole.copy(), []
    rest[np.arange(len(rows)), (rng.random(is_seen[rows].shape) + is_seen[rows]).argmax(1)] = np.nan
    for chain in range(part.n_chains):
        draws = chain * n_draws + evenly(n_draws, PREDICTING_DRAWS)
        both = [[model.seat(d, x, rows).log_density for x in (whole, rest)] for d in draws]
        found.append(logsumexp(np.subtract(*np.swapaxes(both, 0, 1)), axis=0))
    gap = max(np.median(abs(a - b)) for a, b in itertools.combinations(found, 2))
    verdict = "agree" if gap < ALIKE_PREDICTIONS else "differ too"
    return (
        f"Their predictions {verdict}: for half the cells tried, any two chains' probabilities "
        f"given the rest of the row are within {np.expm1(gap):.0%}."
    )


def _partitions(part: Component) -> Difference:
    z, most = part.z, draws_to_compare(part.z)
    estimates = [estimate(as_partitions(chain, most)) for chain in z.values]
    pairs = itertools.combinations_with_replacement(range(len(estimates)), 2)
    compared = {pair: _misplaced(*(estimates[c] for c in pair)) for pair in pairs}
    worst = max(compared, key=compared.__getitem__)
    (matters, n_rows), (first, second) = compared[worst], z["chain"].values[list(worst)]
    if not n_rows and in_every_chain(z, estimates[0])[estimates[0]].mean() < 0.5:
        text = "Their draws cut the rows in so many ways that no cluster recurs in all of them."
        return Difference(part, text, True)
    if not n_rows:
        return Difference(part, "Every chain gives the same estimate of the partition.", False)
    counts = ", ".join(str(each.max() + 1) for each in estimates)
    text = (
        f"Taken alone, the chains estimate {counts} clusters, and chains {first} and {second} "
        f"place {n_rows:,} of {z.shape[-1]:,} rows differently."
    )
    if not matters:
        return Difference(part, text, False)
    labels = estimate(as_partitions(z, most * len(z)))
    shared = in_every_chain(z, labels)
    text += (
        f" Every chain found {shared.sum()} of the {len(shared)} clusters of bnp.partition, which "
        f"hold {shared[labels].mean():.0%} of the rows; its every_chain says which."
    )
    is_partial = n_rows <= MOST_PARTIAL * len(labels) and shared[labels].mean() >= 0.5
    return Difference(part, text, True, is_partial)


def _misplaced(one: np.ndarray, other: np.ndarray) -> tuple[bool, int]:
    """Tell if two partitions differ in more than stray rows, and count the rows that differ."""
    counts = overlap(as_partitions(one), other)
    ours, theirs = counts.sum(1), counts.sum(0)
    counts[linear_sum_assignment(counts, maximize=True)] = 0
    fewest = min(fewest_rows(ours), fewest_rows(theirs))
    blocks = counts >= np.maximum(fewest, SHARE_OF_CLUSTER * np.minimum.outer(ours, theirs))
    return bool(blocks.any() or counts.sum() > SHARE_OF_TABLE * len(one)), int(counts.sum())
