"""The features of many draws, in a form that neither their order nor their labels can affect."""

from typing import NamedTuple

import numpy as np

from bnp_models._jit import compiled
from bnp_models.results.summaries.draws import renumber

NEARLY_ALL = 0.95


class FeatureDraws(NamedTuple):
    """Every distinct feature, and its occurrences, which are sorted by draw and then feature."""

    distinct: np.ndarray  # Features by rows, sorted.
    draw: np.ndarray
    slot: np.ndarray
    feature: np.ndarray  # Index into `distinct`.
    n_draws: int
    oriented: bool  # Whether 0 and 1 differ in meaning, as in an IBP with no intercept.

    @property
    def sizes(self) -> np.ndarray:
        """The size of each distinct feature."""
        return feature_sizes(self.distinct, self.oriented)


def feature_sizes(features: np.ndarray, oriented: bool) -> np.ndarray:
    """Count each feature's holders, or the rows outside its commonest value."""
    if oriented:
        return features.sum(1)
    return np.array([len(labels) - np.bincount(labels).max() for labels in features], int)


def feature_draws(z: np.ndarray, oriented: bool) -> FeatureDraws:
    """Collect the non-empty features of `z`, which is draws by rows by slots."""
    seen: dict[bytes, int] = {}
    found = []
    for draw, matrix in enumerate(z):
        slots = np.flatnonzero(matrix.any(0))
        features = np.ascontiguousarray(matrix.T[slots])
        if not oriented and len(slots):
            features = renumber(features, int(features.max()) + 1)[0].T
        for slot, labels in zip(slots, features, strict=True):
            if labels.any():
                found.append((draw, slot, seen.setdefault(labels.tobytes(), len(seen))))
    keys = sorted(seen)
    distinct = np.frombuffer(b"".join(keys), z.dtype).reshape(len(keys), z.shape[1])
    draws, slots, index = np.array(found, int).reshape(-1, 3).T
    index = np.argsort([seen[key] for key in keys])[index].astype(int)
    order = np.lexsort((index, draws))
    return FeatureDraws(distinct, draws[order], slots[order], index[order], len(z), oriented)


def agreement(features: np.ndarray, other: np.ndarray, oriented: bool) -> np.ndarray:
    """Score each of `features` against one other: 1 if they are the same, about 0 by chance.

    It is Cohen's kappa for oriented features, and otherwise the adjusted Rand index.
    """
    tables, n = overlaps(features, other, 2).astype(float), len(other)
    ours, theirs = tables.sum(2), tables.sum(1)
    if oriented:
        same, chance = np.trace(tables, axis1=1, axis2=2) / n, (ours * theirs).sum(1) / n**2
        # Chance would explain any agreement between features that nearly every row holds.
        everywhere = np.minimum(ours[:, 1], theirs[:, 1]) >= NEARLY_ALL * n
        return np.where(everywhere, same, (same - chance) / np.maximum(1 - chance, 1e-12))
    both, first, second = ((c * (c - 1)).reshape(len(c), -1).sum(1) for c in (tables, ours, theirs))
    chance = first * second / max(n * (n - 1), 1)
    room = (first + second) / 2 - chance
    return np.divide(both - chance, room, out=np.ones(len(room)), where=room > 0)


def overlaps(features: np.ndarray, other: np.ndarray, least: int = 1) -> np.ndarray:
    """Return each feature's contingency table with `other`, with at least `least` values a side."""
    shape = max(int(features.max(initial=0)) + 1, least), max(int(other.max()) + 1, least)
    return _overlaps(np.array(features, order="C", copy=None), other.astype(np.int64), *shape)


@compiled
def _overlaps(features: np.ndarray, other: np.ndarray, height: int, width: int) -> np.ndarray:
    tables = np.zeros((len(features), height, width), np.int32)
    for f in range(len(features)):
        for row in range(len(other)):
            tables[f, features[f, row], other[row]] += 1
    return tables


def best_in_each_draw(draws: FeatureDraws, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Given a score per occurrence, return each draw's best occurrence, or -1, and its score."""
    order, best = np.lexsort((-scores, draws.draw)), np.full(draws.n_draws, -1)
    present, first = np.unique(draws.draw[order], return_index=True)
    best[present] = order[first]
    return best, np.append(scores, 0.0)[best]


def structure_distance(draws: FeatureDraws, anchor: int) -> np.ndarray:
    """Return each draw's distance from one of them.

    Each feature of either counts its share of the rows, times its disagreement with the most
    alike feature of the other.
    """
    shares, distance = draws.sizes / draws.distinct.shape[1], np.zeros(draws.n_draws)
    closest = np.zeros(len(draws.feature))
    for feature in draws.feature[draws.draw == anchor]:
        scores = agreement(draws.distinct, draws.distinct[feature], draws.oriented)[draws.feature]
        distance += shares[feature] * (1 - np.maximum(best_in_each_draw(draws, scores)[1], 0))
        closest = np.maximum(closest, scores)
    return distance + np.bincount(draws.draw, shares[draws.feature] * (1 - closest), draws.n_draws)
