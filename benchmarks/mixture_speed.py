"""The mixture beside NIMBLE and Lace, on one thread."""

import common  # isort: skip

import tempfile

import arviz_stats
import numpy as np
import pandas as pd
from mixture_recovery import eight_clusters

import bnp_models as bnp


def galaxies():
    y = bnp.datasets.galaxies()["velocity"] / 1000
    model = bnp.dp_mixture(y, base=bnp.NormalInverseGamma(mean=20, kappa=0.05, shape=2, scale=2))
    bnp.sample(model, chains=1, quiet=True, compute_convergence_checks=False)  # Load the kernels.
    idata = bnp.sample(model, chains=1, draws=20_000, random_seed=1, quiet=True)
    counts = idata.posterior["n_clusters"].values
    ours = arviz_stats.ess(counts) / idata.posterior.attrs["sampling_time"]
    task = "Mixture, galaxies: ESS/s of the number of clusters"
    common.compare(task, ours, "NIMBLE", nimble(y, counts), more_is_better=True)


def nimble(y, ours):
    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(f"{folder}/y.txt", y)
        found = common.run_r("galaxies.R", "NIMBLE", f"{folder}/y.txt")
    if not found:
        return None
    elapsed, *counts = found
    counts = np.array([counts])
    error = np.hypot(arviz_stats.mcse(counts), arviz_stats.mcse(ours))
    if abs(counts.mean() - ours.mean()) > 5 * error:
        raise RuntimeError(f"Mean counts differ: NIMBLE {counts.mean()}, ours {ours.mean()}.")
    return arviz_stats.ess(counts) / elapsed


def large_table():
    x, _ = eight_clusters(0)
    draw = common.running_step(bnp.dp_mixture(x, base=bnp.NormalInverseGamma()), 300)
    per_row = 1e9 / 200 / len(x)
    ours = common.seconds(lambda: draw(200)) * per_row
    theirs = lace(x) * per_row if common.has_lace() else None
    common.compare("Mixture, 10,000 × 5, diagonal: ns per row of a draw", ours, "Lace", theirs)


def lace(x):
    """Return the seconds of 200 iterations, without the split-merge that our draws include."""
    from lace import Engine, RowKernel, StateTransition

    frame = pd.DataFrame(x, columns=list("abcde")).rename_axis("ID")
    engine = Engine.from_df(frame, n_states=1, rng_seed=1, flat_columns=True)
    moves = [
        StateTransition.row_assignment(RowKernel.slice()),  # Its fastest row kernel.
        StateTransition.component_parameters(),
        StateTransition.view_prior_process_params(),
        StateTransition.feature_priors(),
    ]
    split_merge = StateTransition.row_assignment(RowKernel.sams())
    engine.update(300, transitions=[split_merge, *moves], quiet=True)
    return common.seconds(lambda: engine.update(200, transitions=moves, quiet=True))


if __name__ == "__main__":
    galaxies()
    large_table()
