"""Large fits, with their checks and their estimate. Words on the command line choose them."""

import common  # isort: skip

import sys

from measured import measure
from sklearn.metrics import adjusted_rand_score as ari

import bnp_models as bnp
from bnp_models.datasets import make_blobs, make_factors, make_views


def sampled(factory, data, truth, **options):
    yield
    idata = bnp.sample(common.textbook(factory)(data), random_seed=1, quiet=True, **options)
    recovered = bool(bnp.check_recovery(idata, truth))
    yield f"{'Recovered' if recovered else 'Missed'}; a {idata.nbytes / 1e6:,.0f} MB result"


def mixture():
    x, truth = make_blobs(10**6, 8, 10, random_seed=1)
    return sampled(bnp.dp_mixture, x, truth["z"], draws=250, tune=50, thin=2)


def product():
    return sampled(bnp.sparse_crp_product, *make_factors(1000, random_seed=1))


def views():
    return sampled(
        bnp.sparse_crp_views, *make_views(10_000, (2, 3, 4, 5, 6), 9, 5, random_seed=5000)
    )


def dp_means(n):
    x, truth = make_blobs(n, 64, 16, separation=12, random_seed=1)
    x, fit = x.astype("float32"), bnp.DPMeans(random_state=0, verbose=False)
    fit.fit(x[:10_000])  # Load the kernels.
    yield
    fit.fit(x)
    yield f"{fit.n_clusters_} clusters, ARI {ari(truth['z'][:10_000], fit.labels_[:10_000]):.3f}"


CASES = {
    "Mixture, 10⁶ × 10, `draws=250, tune=50, thin=2`": (mixture,),
    "Product, 1,000 × 20": (product,),
    "Views, 10,000 × 50": (views,),
    "DP-means, 10⁶ × 16": (dp_means, 10**6),
    "DP-means, 10⁷ × 16": (dp_means, 10**7),
}

if __name__ == "__main__":
    common.header("Fit", "Seconds", "Peak, GB", "Outcome")
    for name, job in CASES.items():
        if all(word in name for word in sys.argv[1:]):
            (elapsed,), peak, outcome = measure(*job)
            common.row(name, f"{elapsed:.1f}", f"{peak:.1f}", outcome)
