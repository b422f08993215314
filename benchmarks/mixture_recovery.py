"""Does the default mixture find the answer from a cold start? It takes a number of seeds."""

import common  # isort: skip

import sys
import warnings

import numpy as np
from scipy.spatial.distance import pdist
from sklearn.metrics import adjusted_rand_score as ari
from sklearn.mixture import BayesianGaussianMixture

import bnp_models as bnp

SEEDS = range(1000, 1010)


def eight_clusters(seed):
    """Return 10,000 rows in 5 dimensions, from clusters at least 7 standard deviations apart."""
    rng = np.random.default_rng(seed)
    while pdist(centres := 5 * rng.normal(size=(8, 5))).min() < 7:
        pass
    truth = rng.integers(8, size=10_000)
    return centres[truth] + rng.normal(size=(10_000, 5)), truth


def fit(data, seed):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        idata = bnp.sample(bnp.dp_mixture(data), random_seed=seed, quiet=True)
    return idata, any(issubclass(warning.category, UserWarning) for warning in caught)


def planted():
    scores = []
    for seed in SEEDS[:5]:
        x, truth = eight_clusters(seed)
        scores += [ari(truth, z) for z in fit(x, seed)[0].posterior["z"].values[:, -1]]
    found = f"{np.sum(np.array(scores) >= 0.99)} of {len(scores)} (lowest {min(scores):.3f})"
    common.report("8 clusters: chains whose last draw has ARI >= 0.99", found)


def real_tables():
    penguins = bnp.datasets.penguins()
    measurements = penguins.iloc[:, 2:6]
    tables = {"galaxies": bnp.datasets.galaxies(), "faithful": bnp.datasets.faithful()}
    for name, data in (tables | {"penguins": measurements}).items():
        fits, warned = zip(*(fit(data, seed) for seed in SEEDS), strict=True)
        summaries = [bnp.summary(idata) for idata in fits]
        r_hat = max(table["r_hat"].max() for table in summaries)
        ess = min(table["ess_bulk"].min() for table in summaries)
        worst = f"R-hat {r_hat:.3f}, ESS {ess:.0f}, {sum(warned)} warned"
        common.report(f"{name}: the worst of {len(SEEDS)} seeds", worst)
    scores = [ari(penguins["species"], bnp.partition(idata)) for idata in fits]
    common.report("penguins: ARI with species", f"{min(scores):.3f} to {max(scores):.3f}")
    complete = measurements.dropna()
    scaled = (complete - complete.mean()) / complete.std()
    peers = (BayesianGaussianMixture(n_components=10, max_iter=2000, random_state=s) for s in SEEDS)
    scores = [ari(penguins["species"][complete.index], peer.fit_predict(scaled)) for peer in peers]
    common.report("  scikit-learn's variational mixture", f"{min(scores):.3f} to {max(scores):.3f}")


def three_gaussians():
    for factory, count in ((bnp.mfm_mixture, "n_components"), (bnp.dp_mixture, "n_clusters")):
        shares = []
        for rng in map(np.random.default_rng, SEEDS[:5]):
            x = rng.normal(np.array([[0, 0], [5, 0], [0, 5]])[rng.integers(3, size=2000)])
            idata = bnp.sample(
                factory(x), random_seed=rng, quiet=True, compute_convergence_checks=False
            )
            shares.append(float((idata.posterior[count] == 3).mean()))
        common.report(f"3 Gaussians: P({count} = 3)", f"{min(shares):.2f} to {max(shares):.2f}")


if __name__ == "__main__":
    SEEDS = SEEDS[: int(sys.argv[1])] if sys.argv[1:] else SEEDS
    planted()
    real_tables()
    three_gaussians()
