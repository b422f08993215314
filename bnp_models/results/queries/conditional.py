"""The law of some columns given others, one draw at a time, for credible bands."""

import numpy as np
from scipy.special import logsumexp, softmax

from bnp_models.results.queries.averaging import batches
from bnp_models.results.queries.predictive import Predictive
from bnp_models.results.summaries.draws import evenly

BAND_DRAWS = 400
BAND_POINTS = 100  # Quantiles of a cell's predictive, at which each draw's mean is worked out.


def conditional_draws(
    model: Predictive, x: np.ndarray, columns: list[int], points: np.ndarray, most: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return some draws' log densities of `points` given the rows `x`, and those draws' weights.

    `points` is rows by points by `columns`. The results are draws by rows, by points for the first.
    """
    # Each row's last copy has the given cells alone, so that a ratio shares the random weights.
    copies = np.repeat(x[:, None], points.shape[1] + 1, axis=1)
    copies[:, :-1, columns] = points
    draws = evenly(model.n_draws, most)
    flat = copies.reshape(-1, x.shape[1])
    joint = [model.log_random_density(np.random.default_rng(draw), draw, flat) for draw in draws]
    log_p = np.reshape(joint, (len(draws), *copies.shape[:2]))
    if not np.isfinite(log_p[..., -1]).all():
        raise ValueError(
            "The density of the given cells is too extreme to divide by. Give fewer of them, or "
            "values nearer to the data."
        )
    return log_p[..., :-1] - log_p[..., -1:], softmax(log_p[..., -1], axis=0)


def mean_band(
    model: Predictive,
    x: np.ndarray,
    column: int,
    samples: np.ndarray,
    limits: np.ndarray,
    tail: float,
) -> np.ndarray:
    """Return the ends of a credible interval for the mean of a missing cell in each row.

    `samples` are from the predictive, which is the average of the draws' densities. So a draw's
    own mean is theirs, weighted by its density over that average. They count as no further out
    than `limits`.
    """
    levels = (np.arange(BAND_POINTS) + 0.5) / BAND_POINTS
    points, ends = np.quantile(samples, levels, 1, method="nearest").T, np.empty((2, len(x)))
    for at in batches(np.full(len(x), 4 * BAND_DRAWS * BAND_POINTS)):
        log_p, weights = conditional_draws(model, x[at], [column], points[at, :, None], BAND_DRAWS)
        log_weights = np.log(np.maximum(weights, 1e-300))[..., None]
        ratios = softmax(log_p - logsumexp(log_p + log_weights, 0), axis=2)
        means = (ratios * np.clip(points[at], *limits[:, at])).sum(2)
        means += np.clip(samples[at], *limits[:, at]).mean(1) - np.average(means, 0, weights)
        ends[:, at] = np.quantile(
            means, [tail, 1 - tail], 0, weights=weights, method="inverted_cdf"
        )
    return ends
