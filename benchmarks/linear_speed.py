"""The IBP beside plain PyMC, how both linear models scale, and a default fit's time and size."""

import common  # isort: skip

import time

import numpy as np
import pymc as pm

import bnp_models as bnp
from bnp_models.datasets import make_factors, make_shapes
from bnp_models.kernels.features.rows import Moves, sweep_rows
from bnp_models.kernels.features.state import Scales


def beside_pymc():
    x, _ = make_shapes(100, random_seed=1)
    fixed = {"K": 10, "gamma": 2.0, "noise_sd": 0.5, "effect_sd": 1.0}
    model = bnp.ibp_linear_gaussian(x, **fixed)
    draw = common.running_step(model, 400)
    whole = common.seconds(lambda: draw(1000))
    step = bnp.Gibbs(model=model)
    step.load(draw())
    state = step.rng, step.data, step.structure, step.process, Scales(0.5, 1.0), Moves(True, 0.0)
    sweep_rows(*state)
    rows = common.seconds(lambda: [sweep_rows(*state) for _ in range(1000)])
    with pm.Model():
        z = pm.Bernoulli("z", pm.Beta("q", 2.0 / 10, 1.0, shape=10), shape=(100, 10))
        pm.Normal("y", z @ pm.Normal("effects", shape=(10, 36)), 0.5, observed=x)
        times = []
        options = {"chains": 1, "quiet": True, "compute_convergence_checks": False}
        pm.sample(200, tune=200, callback=lambda **_: times.append(time.perf_counter()), **options)
    theirs = 1e3 * np.median(np.diff(times[200:]))
    common.report("IBP, N = 100, D = 36, K = 10: plain PyMC's draw, ms", f"{theirs:.1f}")
    common.report("  our Gibbs sweep over z", f"{rows:.3f}; {theirs / rows:.0f}x")
    common.report(
        "  our whole draw, with the structural moves", f"{whole:.3f}; {theirs / whole:.0f}x"
    )


def per_row(factory, make, n, **options):
    """Return microseconds per row of a whole draw, for a chain that starts at the truth."""
    x, truth = make(n, random_seed=1)
    draw, repeats = common.running_step(factory(x, **options), 0, start=truth["z"]), 200_000 // n
    draw(max(repeats // 10, 8))
    return 1e6 * common.seconds(lambda: draw(repeats), 3) / repeats / n


def scaling():
    sizes = 1000, 10_000, 100_000
    models = [
        ("IBP", bnp.ibp_linear_gaussian, make_shapes),
        ("Product", bnp.sparse_crp_product, make_factors),
    ]
    for name, factory, make in models:
        times = ", ".join(f"{per_row(factory, make, n):.1f}" for n in sizes)
        common.report(f"{name}: us per row at N = 1,000, 10,000, 100,000", times)
    pairs = [[per_row(*models[1][1:], 1000, M=M) for M in (1000, 1e9)] for _ in range(3)]
    times = np.min(pairs, axis=0)
    common.report("Product: us per row at M = 1,000, 1e9", ", ".join(f"{t:.2f}" for t in times))


def default_fit():
    model, start = bnp.sparse_crp_product(make_factors(1000, random_seed=1)[0]), time.perf_counter()
    idata = bnp.sample(model, random_seed=1, quiet=True)
    outcome = f"{time.perf_counter() - start:.0f} s, {idata.nbytes / 1e6:.0f} MB"
    common.report("Product, N = 1000, D = 20: default four-chain fit, two cores", outcome)


if __name__ == "__main__":
    beside_pymc()
    scaling()
    default_fit()
