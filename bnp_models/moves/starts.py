"""Starting points from MAD-Bayes. Each chain draws its own penalty, so they stay dispersed."""

import numpy as np

from bnp_models._jit import RNG, Job, job

PENALTY_JITTER = 0.15  # Standard deviation of the log penalty.
FEATURES_TO_COMPARE = 8  # More would cost more than the tuning that a start saves.
SHUFFLED_SHARE = 0.05  # Of the rows, which take another row's labels.


def shuffled(rng: np.random.Generator, z: np.ndarray) -> np.ndarray:
    """Give a few rows another row's labels."""
    rows = np.arange(len(z))
    return z[np.where(rng.random(len(z)) < SHUFFLED_SHARE, rng.permutation(rows), rows)]


def partition_start(
    rng: np.random.Generator, x: np.ndarray, slots: int, groups: np.ndarray | None = None
) -> np.ndarray:
    """Return labels from DP-means, or the hard HDP, on standardised columns. Cells may be NaN."""
    from bnp_models.mad_bayes.clouds import find_clouds
    from bnp_models.mad_bayes.columns import columns_checked
    from bnp_models.mad_bayes.dp_means import DPMeans
    from bnp_models.mad_bayes.hard_hdp import LOCAL_SHARE, HardHDP
    from bnp_models.mad_bayes.nearest import label_rows

    spread = np.nanstd(x, axis=0)
    x = np.ascontiguousarray(
        np.nan_to_num((x - np.nanmean(x, axis=0)) / np.where(spread, spread, 1))
    )
    centres, penalty, _ = find_clouds(rng, x, len(x), n_init=1, n_threads=1)
    penalty *= rng.lognormal(0, PENALTY_JITTER)
    options = {"n_init": 1, "max_iter": 10, "max_clusters": len(x), "n_threads": 1}
    with columns_checked():
        if groups is None:
            fit: DPMeans | HardHDP = DPMeans(
                penalty, init=centres, verbose=False, random_state=rng, **options
            ).fit(x)
        else:
            penalties = LOCAL_SHARE * penalty, (1 - LOCAL_SHARE) * penalty
            fit = HardHDP(*penalties, random_state=rng, **options).fit(x, groups=groups)
    kept = fit.components_[: max(slots // 2, 1)]
    labels = label_rows(x, kept)
    if groups is not None:  # A row's group had a say in its label.
        labels = np.where(fit.labels_ < len(kept), fit.labels_, labels)
    return shuffled(rng, labels)


def feature_start_kernels() -> list[Job]:
    """List the slow kernels of `feature_start`."""
    from bnp_models.mad_bayes.encoding import encode
    from bnp_models.mad_bayes.feature_search import _build

    x = np.empty((0, 0))
    return [job(encode, x, x), job(_build, RNG, x, x, 0.0, 0)]


def feature_start(rng: np.random.Generator, x: np.ndarray, slots: int, centred: bool) -> np.ndarray:
    """Return a binary matrix from BP-means, with at most `slots` columns."""
    from bnp_models.mad_bayes.bp_means import START_ROWS, BPMeans
    from bnp_models.mad_bayes.columns import columns_checked
    from bnp_models.mad_bayes.feature_search import Sample
    from bnp_models.mad_bayes.occ import PenaltyTooSmallError
    from bnp_models.mad_bayes.rows import Rows

    sample = Rows(x).sample(rng, START_ROWS)
    gap, noise = Sample(sample).choose_penalty(rng, FEATURES_TO_COMPARE)
    if gap < noise:  # No feature stands out, so there is no start to offer.
        return np.zeros((len(x), 0), int)
    penalty, slots = gap * len(x) / len(sample), min(slots, 2 * FEATURES_TO_COMPARE)
    options = {"n_init": 20, "max_iter": 10, "max_features": slots, "n_threads": 1}
    penalty *= rng.lognormal(0, PENALTY_JITTER)
    try:
        with columns_checked():
            z = BPMeans(penalty, verbose=False, random_state=rng, **options).fit(x).allocation_
    except PenaltyTooSmallError:
        return np.zeros((len(x), 0), int)
    return z[:, ~z.all(0) | (not centred)]
