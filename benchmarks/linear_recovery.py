"""Do the two linear models find planted features from a cold start, with every default?

Each case is 10 data sets with 4 chains each, and every chain is judged alone. The cases with
factors have n_factors=5 and 250 draws. Arguments choose the cases whose names hold them.
"""

import common  # isort: skip

import sys
import warnings
from functools import partial

import numpy as np

import bnp_models as bnp
from bnp_models.datasets import make_factors, make_shapes

SEEDS = range(3000, 3010)
IBP, PRODUCT = bnp.ibp_linear_gaussian, bnp.sparse_crp_product


def noise(n, random_seed):
    return np.random.default_rng(random_seed).normal(size=(n, 20)), np.zeros((n, 0))


def correlated(n, random_seed):
    return make_factors(n, (), 8, trends=[2, 1, 0.5], random_seed=random_seed)[0], np.zeros((n, 0))


IBP_5, PRODUCT_5 = partial(IBP, intercept=False, n_factors=5), partial(PRODUCT, n_factors=5)
CASES = {
    "IBP, four shapes, N = 100": (IBP, make_shapes, [100]),
    "IBP, four shapes, N = 1000": (IBP, make_shapes, [1000]),
    "IBP, noise, N = 300": (IBP, noise, [300]),
    "Product, factors of 2, 3, 4, N = 300": (PRODUCT, make_factors, [300]),
    "Product, factors of 2, 3, 4, N = 1000": (PRODUCT, make_factors, [1000]),
    "Product, factors of 3, 3, 4, 5, 6, N = 300": (PRODUCT, make_factors, [300, (3, 3, 4, 5, 6)]),
    "Product, noise, N = 300": (PRODUCT, noise, [300]),
    "IBP, r = 5, four shapes, two trends": (IBP_5, partial(make_shapes, trends=[3, 3]), [100]),
    "IBP, r = 5, four shapes": (IBP_5, make_shapes, [100]),
    "IBP, r = 5, correlated normals": (IBP_5, correlated, [200]),
    "Product, r = 5, 2, 3, 4, two trends": (PRODUCT_5, partial(make_factors, trends=[3, 3]), [300]),
    "Product, r = 5, 2, 3, 4": (PRODUCT_5, make_factors, [300]),
    "Product, r = 5, correlated normals": (PRODUCT_5, correlated, [200]),
}

if __name__ == "__main__":
    warnings.simplefilter("ignore", bnp.ConvergenceWarning)  # R-hat is reported below.
    for name, (factory, make, arguments) in CASES.items():
        if not all(word in name for word in sys.argv[1:]):
            continue
        recovered, r_hats = 0, []
        for seed in SEEDS:
            x, truth = make(*arguments, random_seed=seed)
            draws = 250 if "r = 5" in name else 1000
            idata = bnp.sample(factory(x), draws=draws, random_seed=seed, quiet=True)
            recovered += sum(
                bool(bnp.check_recovery(idata.isel(chain=[c]), truth)) for c in range(4)
            )
            r_hats.append(bnp.summary(idata)["r_hat"].max())
        fine = sum(r_hat <= 1.05 for r_hat in r_hats)
        outcome = f"{recovered} of 40; R-hat <= 1.05 in {fine} of 10, worst {max(r_hats):.3f}"
        common.report(name, outcome)
