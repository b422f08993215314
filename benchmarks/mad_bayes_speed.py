"""DP-means beside scikit-learn's Lloyd, on 64 clusters in float32."""

import os
import warnings

os.environ["OMP_NUM_THREADS"] = "2"  # The most that the comparison uses; it limits them itself.

import common
import numpy as np
from sklearn.cluster import KMeans
from threadpoolctl import threadpool_limits

import bnp_models as bnp
from bnp_models.mad_bayes.cluster_steps import ClusterPass
from bnp_models.mad_bayes.occ import run_pass
from bnp_models.mad_bayes.rows import Rows


def iteration(x, centres, threads, bounds):
    rows = Rows(x, threads)
    hints = [np.full(size, -1, np.int32) for size in rows.sizes] if bounds else None
    return common.seconds(
        lambda: run_pass(rows, ClusterPass(centres, 200.0, 999, hints=hints)).improved(), 9
    )


def lloyd(x, threads):
    """Return the time that one more iteration adds, from a poor start that keeps it running."""
    with threadpool_limits(threads, "openmp"):
        fits = [KMeans(64, init=x[:64], n_init=1, max_iter=n, tol=0) for n in (1, 11)]
        short, long = (common.seconds(lambda fit=fit: fit.fit(x), 3) for fit in fits)
    return (long - short) / (fits[1].n_iter_ - fits[0].n_iter_)


def dp_means():
    x, truth = bnp.datasets.make_blobs(10**6, 64, 16, separation=12, random_seed=1)
    x, centres = x.astype("float32"), truth["cluster_mean"].astype("float32")
    for threads in (1, 2):
        theirs = lloyd(x, threads)
        for name, bounds in (("with bounds", True), ("searching every centre", False)):
            task = f"DP-means, 10⁶ × 16, {threads} thread{'s' * (threads > 1)}: ms per pass {name}"
            ours = iteration(x, centres, threads, bounds)
            common.compare(task, 1e3 * ours, "scikit-learn's Lloyd", 1e3 * theirs)


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "Number of distinct clusters")  # Lloyd's poor start.
    dp_means()
