"""The IBP beside plain PyMC."""

import common  # isort: skip

import time

import numpy as np
import pymc as pm

import bnp_models as bnp
from bnp_models.datasets import make_shapes
from bnp_models.models.linear.design import Scales
from bnp_models.models.linear.rows import Moves, sweep_rows


def beside_pymc():
    x, _ = make_shapes(100, random_seed=1)
    fixed = {"K": 10, "gamma": 2.0, "noise_sd": 0.5, "effect_sd": 1.0}
    model = bnp.ibp_linear_gaussian(x, n_factors=0, **fixed)
    draw = common.running_step(model, 400)
    whole = common.seconds(lambda: draw(1000), 15)
    own = bnp.Gibbs(model=model).sampler
    own.load(draw() | fixed)
    state = own.rng, own.data, own.structure, own.process, Scales(0.5, 1.0), Moves(True, 0.0)
    sweep_rows(*state)
    rows = common.seconds(lambda: [sweep_rows(*state) for _ in range(1000)], 15)
    with pm.Model():
        z = pm.Bernoulli("z", pm.Beta("q", 2.0 / 10, 1.0, shape=10), shape=(100, 10))
        pm.Normal("y", z @ pm.Normal("effects", shape=(10, 36)), 0.5, observed=x)
        times = []
        options = {"chains": 1, "quiet": True, "compute_convergence_checks": False}
        pm.sample(200, tune=200, callback=lambda **_: times.append(time.perf_counter()), **options)
    theirs = 1e3 * np.median(np.diff(times[200:]))
    task, peer = "IBP, 100 × 36, K = 10: ms per", "Plain PyMC's draw"
    common.compare(f"{task} Gibbs sweep over z", rows, peer, theirs)
    common.compare(f"{task} draw, with structural moves and effects", whole, peer, theirs)


if __name__ == "__main__":
    beside_pymc()
