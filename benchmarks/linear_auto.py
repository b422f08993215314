"""How often does n_factors="auto" add factors to planted features, without and with a trend?

Each table has a random size, noise, model and options. Only the models are built, not sampled.
"""

import common  # isort: skip

import warnings

import numpy as np
import pandas as pd

import bnp_models as bnp
from bnp_models.datasets import make_factors

SEEDS = {0: range(5000, 5400), 3: range(6000, 6060), 6: range(7000, 7060), 20: range(8000, 8060)}


def planted(rng, n, n_columns, noise_sd):
    """Return a factory, a table from its model, and the dimensions that the features span."""
    if rng.random() < 0.5:
        levels = rng.integers(2, 7, rng.integers(1, 5))
        x = make_factors(n, levels.tolist(), n_columns, noise_sd=noise_sd, random_seed=rng)[0]
        return bnp.sparse_crp_product, x, (levels - 1).sum()
    k = rng.choice([1, 2, 3, 5, 8, 12, 20])
    z = rng.random((n, k)) < rng.uniform(0.02, 0.6, k)
    return bnp.ibp_linear_gaussian, rng.normal(z @ rng.normal(size=(k, n_columns)), noise_sd), k


def trial(seed, strength):
    """Build a model of a table with a trend of this many times the noise."""
    rng, options = np.random.default_rng(seed), {}
    n, n_columns = rng.choice([25, 50, 100, 300, 2000]), rng.choice([2, 3, 5, 8, 15, 40, 150])
    noise_sd = rng.choice([0.01, 0.1, 0.3, 0.5, 1, 2])
    factory, x, rank = planted(rng, n, n_columns, noise_sd)
    axis = rng.normal(size=n_columns)
    x += np.outer(rng.normal(0, strength * noise_sd, n), axis / np.linalg.norm(axis))
    if (kind := rng.random()) < 0.15:
        x, options = x * rng.lognormal(0, 2, n_columns), {"noise_per_column": True}
    elif kind < 0.3:
        options = {"covariates": rng.normal(size=(n, 2))}
        x += options["covariates"] @ rng.normal(0, 2, (2, n_columns))
    if rng.random() < 0.25 and n_columns > 2:
        x[rng.random(x.shape) < 0.2] = np.nan
    added = "loadings" in factory(x, **options).named_vars
    return {"added": added, "crowded": rank >= n_columns, "few rows": n < 100}


if __name__ == "__main__":
    warnings.simplefilter("ignore", bnp.DataWarning)
    groups = "100 rows or more", "25 or 50 rows", "No spare column"
    common.header("Trend over noise", *groups)
    for strength, seeds in SEEDS.items():
        found = pd.DataFrame([trial(seed, strength) for seed in seeds])
        group = np.where(found["crowded"], 2, found["few rows"])
        added = [found["added"][group == each] for each in range(len(groups))]
        common.row(str(strength), *(f"{each.sum()} of {len(each)}" for each in added))
