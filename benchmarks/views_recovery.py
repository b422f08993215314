"""Do chains find three planted views from a cold start, with every default?"""

import common  # isort: skip

import warnings

import numpy as np

import bnp_models as bnp
from bnp_models.datasets import make_views

SEEDS = range(5000, 5010)
TABLES = {"real": {}, "mixed, 20% missing": {"mixed": True, "missing": 0.2}}


def recovery():
    for name, design in TABLES.items():
        recovered, within, between, noise, r_hats = 0, [], [], [], []
        for seed in SEEDS:
            table, truth = make_views(**design, random_seed=seed)
            idata = bnp.sample(
                common.textbook(bnp.sparse_crp_views)(table), random_seed=seed, quiet=True
            )
            checks = (bnp.check_recovery(idata.isel(chain=[c]), truth) for c in range(4))
            recovered += sum(map(bool, checks))
            view, found = truth["view"], bnp.dependence(idata).values
            together = (view[:, None] == view) & (view >= 0)
            within.append(found[together].min())
            between.append(found[np.outer(view >= 0, view >= 0) & ~together].max())
            noise.append((found - np.diag(found.diagonal()))[view < 0].max())
            r_hats.append(bnp.summary(idata)["r_hat"].max())
        common.report(f"Default fits, {name}: chains that recover", f"{recovered} of 40")
        common.report("  least dependence within a view", f"{min(within):.3f}")
        common.report("  most between views", f"{max(between):.3f}")
        common.report("  most for a noise column, in each fit", np.sort(noise).round(2))
        common.report("  worst R-hat", f"{max(r_hats):.3f}")


if __name__ == "__main__":
    warnings.simplefilter("ignore", bnp.ConvergenceWarning)  # R-hat is reported instead.
    recovery()
