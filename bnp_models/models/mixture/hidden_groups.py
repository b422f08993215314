"""Split clusters that hide two groups under their trends. Only tuning does this.

In many correlated columns, a proposal that seats one row at a time follows the strongest trend, and
so never finds a gap that lies across it.
"""

import numpy as np
import pandas as pd
from scipy.special import entr

from bnp_models.families.likelihood import Likelihood
from bnp_models.moves.directions import two_groups
from bnp_models.moves.hyperpriors import WishartPrior
from bnp_models.moves.sampler import Priors

FEWEST_COLUMNS, ROWS_PER_COLUMN = 5, 4
AXES = (2, 4, 8, 16)  # How many principal components each hunt looks at.
STEPS = 8
MOST_POOLING = 200  # Rows for each column, which is well inside its prior.
SMALLEST_SHARE, LEAST_GAIN = 0.08, 0.05  # Of the rows, and in nats a row.


def split_hidden_groups(
    rng: np.random.Generator, likelihood: Likelihood, priors: Priors, z: np.ndarray, most: int
) -> bool:
    """Relabel `z`, with at most so many clusters. Tell whether any was split."""
    group = likelihood.weighted_group
    places = likelihood.places[list(group.positions)]
    x, before = likelihood.blocks.filled[places].T, len(used := np.unique(z))
    for k in used if len(places) >= FEWEST_COLUMNS else ():
        rows, free = np.flatnonzero(z == k), np.setdiff1d(np.arange(most), z)
        if len(rows) > ROWS_PER_COLUMN * len(places) and len(np.unique(z)) < most:
            z[rows[_second_group(rng, x[rows])]] = free[0]
    if len(np.unique(z)) == before:
        return False
    # The groups were judged with one covariance. Under hyperparameters that suited their union,
    # each would pay for a covariance of its own, and they would merge at once.
    share_one_covariance(likelihood, priors, z, MOST_POOLING)
    return True


def share_one_covariance(likelihood: Likelihood, priors: Priors, z: np.ndarray, most: int) -> None:
    """Make the shared covariance that within clusters, with `most` pooling for each column."""
    group = likelihood.weighted_group
    places = likelihood.places[list(group.positions)]
    x, weights = likelihood.blocks.filled[places].T, likelihood.blocks.filled[places[-1] + 1]
    shared, pooling = group.hyper_name("covariance"), group.hyper_name("pooling")
    if isinstance(prior := priors.get(shared), WishartPrior) and pooling in priors:
        left = x - pd.DataFrame(x).groupby(z).transform("mean").to_numpy()
        likelihood.set(shared, (left.T * weights) @ left / len(x) + 1.01 * np.diag(prior.floor))
        likelihood.set(pooling, min(4 * len(x), most * len(places)))


def _second_group(rng: np.random.Generator, x: np.ndarray) -> np.ndarray:
    """Return the rows beyond a valley that is deep enough to pay for a second mean, if any is."""
    x = x - x.mean(0)
    axes, sizes, _ = np.linalg.svd(x / (x.std(0) + 1e-300), full_matrices=False)
    axes, found = axes[:, sizes > 1e-6 * sizes[0]], np.zeros(len(x), bool)
    best = LEAST_GAIN + (x.shape[1] + 1) / 2 * np.log(len(x)) / len(x)
    for n_axes in (each for each in AXES if each < 2 * axes.shape[1]):
        side = two_groups(rng, axes[:, :n_axes]).astype(bool)
        for _ in range(STEPS):  # Cut Fisher's discriminant half-way between the two means.
            if not SMALLEST_SHARE < side.mean() < 1 - SMALLEST_SHARE:
                break
            along = axes @ (side @ axes)
            gain = -np.log(max(1 - along.var() / side.var(), 1e-12)) / 2
            if (gain := gain - entr(side.mean()) - entr(1 - side.mean())) > best:
                best, found = gain, side
            side = along > (along[side].mean() + along[~side].mean()) / 2
    return found
