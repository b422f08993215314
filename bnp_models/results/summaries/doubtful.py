"""Give a doubtful row its likeliest cluster.

A row that is in no cluster half the time costs least if it stands alone, although the draws almost
never leave it so. Such a cluster of one only hedges between others, so the row is moved back.
"""

import numpy as np

from bnp_models.processes.labels import by_first_appearance
from bnp_models.results.summaries.draws import Partitions, overlap

DOUBTFUL = 1 / 3  # A row that this share of the draws keep in its cluster stays there.
MOST_ROUNDS = 10


def seat_doubtful_rows(draws: Partitions, labels: np.ndarray) -> np.ndarray:
    """Move each row that few draws keep in its cluster to the one that most draws put it in."""
    for _ in range(MOST_ROUNDS):  # A move changes the clusters that the draws are compared with.
        votes, moved = _counts_for(draws, labels), labels.copy()
        for rows, drawn in draws.in_chunks():
            own = votes[drawn, labels[rows, None]].sum(1)
            for at in np.flatnonzero(own < DOUBTFUL * draws.n_draws):
                if (tally := votes[drawn[at]].sum(0)).max() > own[at]:
                    moved[rows[at]] = tally.argmax()
        if np.array_equal(moved, labels):
            break
        labels = by_first_appearance(moved)
    return labels


def _counts_for(draws: Partitions, labels: np.ndarray) -> np.ndarray:
    """Tell which estimated clusters each cluster of each draw is most like, by Jaccard's index.

    So a few stray rows count for an outlier among them, and half of a large cluster for the whole.
    """
    shared = overlap(draws, labels)
    likeness = shared / (draws.sizes[:, None] + np.bincount(labels) - shared)
    return likeness == likeness.max(1, keepdims=True)
