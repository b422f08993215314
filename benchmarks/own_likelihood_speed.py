"""Hand-written likelihoods beside PyMC's step for categorical labels."""

import common  # isort: skip

import numpy as np
import pymc as pm
from own_likelihood import CASES, SEEDS, SLOTS

import bnp_models as bnp
from bnp_models.models.own.moves.rows import reseat_rows


def speed(name, case, n=500):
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
    task, peer = f"{name}, N = {n}: ms per", "PyMC's pass"
    common.compare(f"{task} pass over the labels", 1e3 * ours, peer, 1e3 * theirs)
    common.compare(f"{task} sweep, with every parameter", 1e3 * whole, peer, 1e3 * theirs)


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
    for name, case in CASES.items():
        speed(name, case)
