"""DP-means beside scikit-learn's Lloyd, and BP-means on the tabletop scores.

Usage: mad_bayes_speed.py [SCORES.csv]. Without the file, generated scenes stand in.
"""

import os
import sys
import warnings

os.environ["OMP_NUM_THREADS"] = "2"  # The most that the comparison uses; it limits them itself.

import common
import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score as ari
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
        common.report(
            f"N = 1e6, D = 16, K = 64, {threads} thread(s): Lloyd, s per iteration", f"{theirs:.3f}"
        )
        for name, bounds in (("searching every centre", False), ("with distance bounds", True)):
            ours = iteration(x, centres, threads, bounds)
            common.report(f"  DP-means, {name}", f"{ours:.3f}; {theirs / ours:.1f}x")
    fit = bnp.DPMeans(random_state=0)
    elapsed = common.seconds(lambda: fit.fit(x), 2)
    outcome = f"{elapsed:.1f} s, K = {fit.n_clusters_}, ARI {ari(truth['z'], fit.labels_):.4f}"
    common.report("  a whole fit with every default", outcome)


def bp_means(x):
    residuals = [bnp.BPMeans(n_components=k, random_state=0).fit(x).residual_ for k in range(1, 9)]
    common.report("BP-means: residuals for K = 1 to 8", " ".join(f"{r:.1f}" for r in residuals))
    fit = bnp.BPMeans(20, n_init=1000, random_state=0, n_threads=2)
    elapsed = common.seconds(lambda: fit.fit(x), 3)
    outcome = f"{elapsed:.2f} s, K = {fit.n_components_}, objective {fit.objective_:.1f}"
    common.report("  penalty 20, 1,000 restarts, two threads", outcome)
    common.report("  rows per feature", fit.allocation_.sum(0))


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "Number of distinct clusters")  # Lloyd's poor start.
    dp_means()
    scenes = bnp.datasets.make_scenes(random_seed=1)[0]
    bp_means(np.loadtxt(sys.argv[1], delimiter=",") if sys.argv[1:] else scenes)
