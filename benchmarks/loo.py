"""Leave-one-out from one fit, against refits without each of a few rows."""

import common  # isort: skip

import time
import warnings
from functools import partial

import arviz as az
import numpy as np

import bnp_models as bnp
from bnp_models.datasets import galaxies, make_factors, make_shapes, make_views

REFITS = 6
IBP = partial(bnp.ibp_linear_gaussian, n_factors=0)
PRODUCT = partial(bnp.sparse_crp_product, n_factors=0)
CASES = {
    "Mixture, galaxies": (common.textbook(bnp.dp_mixture), galaxies().to_numpy(float)),
    "IBP, four shapes": (IBP, make_shapes(100, random_seed=7000)[0]),
    "Product, factors": (PRODUCT, make_factors(100, random_seed=7000)[0]),
    "Views": (
        common.textbook(bnp.sparse_crp_views),
        make_views(100, random_seed=7000)[0].to_numpy(),
    ),
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")  # Pareto's k is reported below.
    for name, (factory, x) in CASES.items():
        idata, start = bnp.sample(factory(x), random_seed=1, quiet=True), time.perf_counter()
        bnp.compute_log_likelihood(idata)
        elapsed, found = time.perf_counter() - start, az.loo(idata, pointwise=True)
        elpd, k = found.elpd_i.values, found.pareto_k.values
        rows = np.argsort(elpd)[np.linspace(0, len(x) - 1, REFITS).astype(int)]  # Worst to best.
        gaps = []
        for row in rows:
            model = factory(np.delete(x, row, axis=0))
            refit = bnp.sample(model, chains=2, draws=500, tune=500, random_seed=2, quiet=True)
            gaps.append(elpd[row] - bnp.score(refit, x[[row]]).item())
        text = f"mean gap {np.mean(gaps):.3f}, largest {np.abs(gaps).max():.3f}; "
        text += f"rows' sd {elpd.std():.1f}; k > 0.7 in {np.sum(k > 0.7)}; {elapsed:.1f} s"
        common.report(name, text)
