"""Checks on the settings that the estimators share."""

import numpy as np
from sklearn.base import BaseEstimator

from bnp_models.data.arguments import POSITIVE, Domain, Seed, check_count, check_number


def generator(random_state: Seed | np.random.RandomState) -> np.random.Generator:
    """Return a generator for scikit-learn's ``random_state``. None leaves NumPy's own alone."""
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31)
    return np.random.default_rng(random_state)


def check_penalty(name: str, value: object) -> float | None:
    """Return a penalty, or None if it is to be chosen."""
    return None if value is None else check_number(name, value, POSITIVE)


def check_descent(estimator: BaseEstimator) -> tuple[int, float]:
    """Return ``max_iter`` and ``tol``."""
    tol = check_number("tol", estimator.tol, Domain("at least 0", low=0, closed=True))
    return check_count("max_iter", estimator.max_iter), tol


def check_wanted(name: str, value: object, n_rows: int) -> int | None:
    """Return the number of components that the user asked for, if any."""
    wanted = None if value is None else check_count(name, value)
    if wanted and wanted > n_rows:
        raise ValueError(f"{name}={wanted} is more than n_samples={n_rows}.")
    return wanted


def component_limit(name: str, given: object, n_rows: int, usual: int, share: float) -> int:
    """Return how many components may open before the penalty counts as too small."""
    if given is not None:
        return check_count(name, given)
    return min(usual, int(share * n_rows)) if n_rows >= 40 else usual
