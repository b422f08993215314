"""Hand-written likelihoods: do three models find their truth, and how fast is a sweep?

Run ``python own_likelihood.py [recovery] [speed]``. The models are those of docs/own-likelihood.md.
"""

import common  # isort: skip

import sys

import numpy as np
import pymc as pm
from sklearn.metrics import adjusted_rand_score as ari

import bnp_models as bnp
from bnp_models.kernels.general.rows import reseat_rows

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


def speed(case, n=500):
    """`CategoricalGibbsMetropolis` updates labels alone, so time ours alone and with the rest."""
    rng = np.random.default_rng(SEEDS[0])
    model = case(rng, n)[0]
    step = bnp.Gibbs(model=model, sweeps=1)
    point = model.initial_point()
    step.setup_chain(rng, 400, 10**9)
    for _ in range(400):
        point, _ = step.step(point)

    def draw():
        nonlocal point
        for _ in range(50):
            point, _ = step.step(point)

    def labels():
        for _ in range(50):
            reseat_rows(rng, step.target, state, step.prior, 0, 1.0)

    whole = common.seconds(draw) / 50
    state = step.layout.pack(point)
    ours, theirs = common.seconds(labels) / 50, categorical_gibbs(model, point)
    title = f"{case.__name__}, N = {n}"
    common.report(f"{title}: CategoricalGibbsMetropolis, labels", f"{1e3 * theirs:.1f} ms")
    common.report("  ours, labels", f"{1e3 * ours:.3f} ms, {theirs / ours:.0f} times faster")
    common.report("  ours, every variable", f"{1e3 * whole:.2f} ms, {theirs / whole:.0f} times")


def categorical_gibbs(model, point):
    """Time PyMC's step on the same likelihood, below categorical labels with fixed weights."""
    with model.copy() as rival:
        pm.Categorical("labels", np.full(SLOTS, 1 / SLOTS), shape=point["z"].shape)
    rival = pm.do(rival, {"z": rival["labels"].astype(model["z"].dtype)}, prune_vars=True)
    point = {v.name: (point | {"labels": point["z"].astype(int)})[v.name] for v in rival.value_vars}
    step = pm.CategoricalGibbsMetropolis([rival["labels"]], model=rival, rng=SEEDS[0])
    step.step(point)
    return common.seconds(lambda: step.step(point))


if __name__ == "__main__":
    for part in (recovery, speed):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            for each in (regressions, student, random_effects):
                part(each)
