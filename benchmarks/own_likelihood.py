"""Do the three hand-written models of docs/own-likelihood.md find their truth?"""

import common  # isort: skip

import numpy as np
import pymc as pm
from sklearn.metrics import adjusted_rand_score as ari

import bnp_models as bnp

SEEDS = (1000, 2002)
SLOTS = 20


def regressions(rng, n=300):
    """Return a model, the true labels, and the true value of one label-free parameter."""
    truth, x = rng.integers(3, size=n), rng.uniform(-2, 2, n)
    y = np.array([-3, 0, 3])[truth] + np.array([1, -1.5, 0.5])[truth] * x + rng.normal(0, 0.3, n)
    with pm.Model() as model:
        z = bnp.CRP("z", pm.Gamma("concentration", 1, 1), n=n, max_clusters=SLOTS)
        intercept = pm.Normal("intercept", 0, 3, shape=SLOTS)
        slope = pm.Normal("slope", 0, 2, shape=SLOTS)
        pm.Normal("y", intercept[z] + slope[z] * x, pm.HalfNormal("sigma", 1), observed=y)
    return model, truth, ("sigma", 0.3)


def student(rng, n=300):
    truth = rng.integers(3, size=n)
    y = np.array([-8, 0, 9])[truth] + np.array([1, 0.5, 1])[truth] * rng.standard_t(3, n)
    with pm.Model() as model:
        z = bnp.CRP("z", pm.Gamma("concentration", 1, 1), n=n, max_clusters=SLOTS)
        centre = pm.Normal("centre", 0, 10, shape=SLOTS)
        scale = pm.LogNormal("scale", 0, 0.5, shape=SLOTS)
        pm.StudentT("y", pm.Gamma("nu", 2, 0.2), mu=centre[z], sigma=scale[z], observed=y)
    return model, truth, ("nu", 3)


def random_effects(rng, n=60, visits=10):
    truth, group = rng.integers(3, size=n), np.repeat(np.arange(n), visits)
    x = rng.normal(size=len(group))
    counts = rng.poisson(np.exp(np.array([0, 1.2, 2.2])[truth[group]] + 0.4 * x))
    with pm.Model() as model:
        z = bnp.CRP("z", pm.Gamma("concentration", 1, 1), n=n, max_clusters=SLOTS)
        effect = pm.Normal("effect", pm.Normal("mean", 0, 2), pm.HalfNormal("sd", 2), shape=SLOTS)
        rate = pm.math.exp(effect[z[group]] + pm.Normal("beta", 0, 1) * x)
        pm.Poisson("counts", rate, observed=counts)
    return model, truth, ("beta", 0.4)


def recovery(case):
    """Use a plain ``pm.sample``, with its default draws and tuning."""
    for seed in SEEDS:
        model, truth, (name, value) = case(np.random.default_rng(seed))
        options = {"chains": 4, "cores": 2, "quiet": True, "compute_convergence_checks": False}
        idata = pm.sample(model=model, random_seed=seed, **options)
        table, labels = bnp.summary(idata), bnp.partition(idata)
        divergences = int(np.sum(idata.sample_stats.get("diverging", 0)))
        common.report(
            f"{case.__name__}, seed {seed}: {name} is {value}, estimated as "
            f"{table.loc[name, 'mean']:.3f} ± {table.loc[name, 'sd']:.3f}",
            f"{len(np.unique(labels))} clusters, ARI {ari(truth, labels):.3f}, "
            f"R-hat {table['r_hat'].max():.3f}, ESS {table['ess_bulk'].min():.0f}, "
            f"{divergences} divergences, {idata.posterior.attrs['sampling_time']:.0f} s",
        )


CASES = {"Regressions": regressions, "Student-t": student, "Random effects": random_effects}

if __name__ == "__main__":
    for each in CASES.values():
        recovery(each)
