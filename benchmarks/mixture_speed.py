"""The mixture beside NIMBLE and Lace, on one thread, and a default fit from a new process."""

import common  # isort: skip

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import arviz_stats
import numpy as np
import pandas as pd
from mixture_recovery import eight_clusters

import bnp_models as bnp


def galaxies():
    y = bnp.datasets.galaxies()["velocity"] / 1000
    model = bnp.dp_mixture(y, base=bnp.NormalInverseGamma(mean=20, kappa=0.05, shape=2, scale=2))
    idata = bnp.sample(model, chains=1, draws=20_000, random_seed=1, quiet=True)
    counts = idata.posterior["n_clusters"].values
    ours = arviz_stats.ess(counts) / idata.posterior.attrs["sampling_time"]
    common.report(
        "Galaxies, ESS/s of the number of clusters", f"{ours:.0f} (mean {counts.mean():.2f})"
    )
    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(f"{folder}/y.txt", y)
        command = ["Rscript", str(Path(__file__).with_name("galaxies.R")), f"{folder}/y.txt"]
        run = shutil.which("Rscript") and subprocess.run(command, capture_output=True, text=True)
    if not run or "no package called" in run.stderr:
        return common.skip("NIMBLE", "Put conda-forge's r-nimble on the PATH.")
    if run.returncode:
        raise RuntimeError(run.stderr)
    elapsed, *counts = map(float, run.stdout.split("RESULT")[1].split())
    theirs = arviz_stats.ess(np.array([counts])) / elapsed
    common.report("  NIMBLE", f"{theirs:.0f} (mean {np.mean(counts):.2f}); {ours / theirs:.0f}x")


def large_table():
    x, _ = eight_clusters(0)
    draw = common.running_step(bnp.dp_mixture(x, base=bnp.NormalInverseGamma()), 300)
    per_row = 1e9 / 200 / len(x)
    ours = common.seconds(lambda: draw(200)) * per_row
    common.report("N = 10,000, D = 5, diagonal: ns per row of a whole draw", f"{ours:.0f}")
    try:
        from lace import Engine, RowKernel, StateTransition
    except ImportError:
        return common.skip("Lace", "Run with `uv run --with pylace`.")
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
    theirs = common.seconds(lambda: engine.update(200, transitions=moves, quiet=True)) * per_row
    common.report("  Lace, without split-merge", f"{theirs:.0f}; {theirs / ours:.1f}x")


def first_fit():
    code = "import bnp_models as b; b.sample(b.dp_mixture(b.datasets.galaxies()), quiet=True)"
    with tempfile.TemporaryDirectory() as folder:
        caches = {"NUMBA_CACHE_DIR": folder, "PYTENSOR_FLAGS": f"base_compiledir={folder}"}

        def fit():
            subprocess.run([sys.executable, "-c", code], env=os.environ | caches, check=True)

        cold, warm = common.seconds(fit, 1), common.seconds(fit, 3)
    common.report("Default galaxy fit with import, s", f"{cold:.1f} cold, {warm:.1f} warm")


if __name__ == "__main__":
    galaxies()
    large_table()
    first_fit()
