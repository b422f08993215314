"""Find the features that recur across draws.

Features from a few draws are candidates. The one that recurs in most draws is taken first, and
claims its most alike feature in each draw; then the next, until none recurs in half the draws.
Each row's value is then put to a vote among the claimed features.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from bnp_models.processes.labels import largest_first
from bnp_models.results.component import Component
from bnp_models.results.summaries.feature_draws import (
    FeatureDraws,
    agreement,
    best_in_each_draw,
    feature_sizes,
    overlaps,
)

ALIKE = 0.6  # The agreement at which two features count as the same one.
CANDIDATE_DRAWS = 12
RANKING_DRAWS = 200


class Matched(NamedTuple):
    """An estimated feature, and the draws and slots in which it occurs."""

    labels: np.ndarray
    draws: np.ndarray
    slots: np.ndarray
    twins: np.ndarray | int = 1  # How many estimated features are this same one, in each draw.


def chains_with(part: Component, draws: np.ndarray, min_support: float = 0.5) -> int:
    """Count the chains of which at least `min_support` is among `draws`."""
    length = part.z.shape[1]
    return int(np.sum(np.bincount(draws // length) >= max(min_support * length, 1)))


def match_features(
    draws: FeatureDraws, min_support: float, min_size: int, n_groups: int
) -> list[Matched]:
    """Keep the features that have `min_support` in one of `n_groups` equal runs of draws."""
    length, n_offered = draws.n_draws // n_groups, max(CANDIDATE_DRAWS, 6 * n_groups)
    ranking = np.isin(draws.draw, np.linspace(0, draws.n_draws - 1, RANKING_DRAWS).astype(int))
    few = draws._replace(draw=draws.draw[ranking], feature=draws.feature[ranking])
    offered = np.isin(draws.draw, np.linspace(0, draws.n_draws - 1, n_offered).astype(int))
    offered &= (draws.sizes >= min_size)[draws.feature]
    candidates, compared = np.unique(draws.feature[offered]), draws.distinct[few.feature]
    scores = {c: agreement(compared, draws.distinct[c], draws.oriented) for c in candidates}
    free, found = np.ones(len(draws.feature), bool), []

    def recurrence(candidate: int) -> float:
        best = best_in_each_draw(few, scores[candidate] * free[ranking])[1]
        return float(best[best > ALIKE].sum())

    least = ALIKE * min_support * min(draws.n_draws, RANKING_DRAWS) / (2 * n_groups)
    while scores and recurrence(best := max(scores, key=recurrence)) > least:
        del scores[best]
        labels = vote(draws, _claim(draws, draws.distinct[best], free), draws.distinct[best])
        claimed = _claim(draws, labels, free)
        size = feature_sizes(labels[None], draws.oriented)[0]
        most = np.bincount(draws.draw[claimed] // length, minlength=1).max()
        if most >= max(min_support * length, 1) and size >= min_size:
            free[claimed] = False
            found.append((labels, claimed))
    kinds = np.unique(draws.draw * len(draws.distinct) + draws.feature, return_inverse=True)[1]
    twins = np.bincount(kinds, ~free)[kinds]
    return [Matched(labels, draws.draw[at], draws.slot[at], twins[at]) for labels, at in found]


def _claim(draws: FeatureDraws, labels: np.ndarray, free: np.ndarray) -> np.ndarray:
    """Return the free occurrence most like `labels` in each draw that has one alike."""
    scores = agreement(draws.distinct, labels, draws.oriented)[draws.feature] * free
    best, score = best_in_each_draw(draws, scores)
    return best[score > ALIKE]


def vote(draws: FeatureDraws, occurrences: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Give each row its commonest value, with values matched to those of `labels`."""
    index, repeats = np.unique(draws.feature[occurrences], return_counts=True)
    voters, rows, width = draws.distinct[index], np.arange(len(labels)), int(labels.max()) + 1
    votes = np.zeros((len(labels), width + 1))  # The last is for values with no match.
    for voter, weight, table in zip(voters, repeats, overlaps(voters, labels, 2), strict=True):
        value = np.arange(len(table))
        if not draws.oriented:
            value[:], (theirs, ours) = width, linear_sum_assignment(table, maximize=True)
            value[theirs] = ours
        votes[rows, value[voter]] += weight
    winners = votes[:, :width].argmax(1)
    return winners if draws.oriented else largest_first(winners)
