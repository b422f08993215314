"""Simulation-based calibration of the core models, and of a broken sampler."""

import common  # isort: skip

import multiprocessing
import sys

import numpy as np
import pymc as pm

import bnp_models as bnp
from bnp_models.models.mixture import sampler as mixture

REPLICATES = 500
X = np.random.default_rng(0).normal(size=(10, 2))
X[0, 0] = np.nan
WIDER = np.column_stack([X, np.random.default_rng(1).normal(size=10)])
RANGED = np.column_stack(
    [np.exp(X[:, 0]), 1 / (1 + np.exp(X[:, 1])), np.arange(10) % 4, X[::-1, 1]]
)
# The default prior draws many proportions that round to 1, and the truth is then lost. So these lie
# far from 1, and a fixed kappa keeps the clusters near them.
RANGED[:, 1] *= 0.02
NEAR = bnp.PooledStudentT(kappa=0.5)
TYPES = {"x0": "positive", "x1": "proportion", "x2": "ordinal"}


def broken():
    """Open new clusters with 1.5 times the right weight."""
    sweep = mixture.sweep

    def wrong(rng, blocks, clusters, urn, *rest):
        sweep(rng, blocks, clusters, urn._replace(opening=1.5 * urn.opening), *rest)

    mixture.sweep = wrong
    mixture.MixtureSampler.kernels = lambda _: []  # A plain function cannot be compiled ahead.
    return bnp.dp_mixture(X, concentration=1, base=bnp.NormalInverseWishart())


def with_outcome():
    with bnp.dp_mixture(X, base=bnp.NormalInverseGamma()) as model:
        rate = pm.Gamma("rate", 2, pm.Gamma("b", 4, 8), dims="cluster")
        pm.Poisson("counts", rate[model["z"]], observed=np.arange(10))
    return model


CASES = {
    "Mixture": lambda: bnp.dp_mixture(X),
    "Mixture with ranges": lambda: bnp.dp_mixture(RANGED, types=TYPES, base=NEAR),
    "MFM": lambda: bnp.mfm_mixture(X),
    "HDP": lambda: bnp.hdp_mixture(X, np.arange(10) % 3, base=bnp.NormalInverseGamma()),
    "Topics": lambda: bnp.hdp_topics(np.arange(16).reshape(4, 4) % 3),
    "Outcome": with_outcome,
    "IBP": lambda: bnp.ibp_linear_gaussian(X, n_factors=0, max_features=60),
    "Product": lambda: bnp.sparse_crp_product(X, n_factors=0, max_features=60),
    "IBP with factors": lambda: bnp.ibp_linear_gaussian(
        WIDER, intercept=False, n_factors=2, max_features=60
    ),
    "Product with factors, a covariate and a noise per column": lambda: bnp.sparse_crp_product(
        WIDER, n_factors=2, covariates=np.arange(10), noise_per_column=True, max_features=60
    ),
    "Mixture with a wrong weight": broken,
}
# Replicates and draws. The default's hyperparameters need longer chains.
LONGER = {"Mixture": (250, 1000), "Mixture with ranges": (150, 1000), "MFM": (250, 1000)}
LONGER |= {"HDP": (200, 400), "Topics": (200, 200), "Outcome": (200, 400)}
LONGER |= {name: (100, 700) for name in CASES if "factors" in name}
LONGER["IBP with factors"] = 150, 700


def judge(name):
    replicates, draws = LONGER.get(name, (REPLICATES, 500))
    options = {"draws": draws, "tune": 100, "random_seed": 8000, "progressbar": False}
    result = bnp.check_calibration(CASES[name](), replicates, **options)
    p, draws = result.table["p_value"], result.table["draws"]
    return (
        name,
        f"{result.verdict}; least p {p.min():.2g} of {len(p)}; at least {draws.min()} draws",
    )


if __name__ == "__main__":
    chosen = [name for name in CASES if all(word in name for word in sys.argv[1:])]
    with multiprocessing.get_context("spawn").Pool(maxtasksperchild=1) as pool:
        for line in pool.imap(judge, chosen):
            common.report(*line)
