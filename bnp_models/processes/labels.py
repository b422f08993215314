"""Labels in a form that depends on the partition alone."""

import numpy as np


def by_first_appearance(labels: np.ndarray) -> np.ndarray:
    """Number the clusters 0, 1, ... in the order of their first rows."""
    _, first, inverse = np.unique(labels, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[inverse]


def largest_first(labels: np.ndarray) -> np.ndarray:
    """Number the clusters by falling size, and equal ones by their first rows."""
    labels = by_first_appearance(labels)
    return np.argsort(np.argsort(-np.bincount(labels), kind="stable"))[labels]
