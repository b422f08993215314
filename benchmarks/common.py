"""What the benchmarks share. Import this first: it limits every library to one thread."""

import importlib.util
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

for variable in ("OMP", "OPENBLAS", "MKL", "RAYON"):
    os.environ.setdefault(f"{variable}_NUM_THREADS", "1")


def report(name, value):
    print(f"{name:<74}{value}", flush=True)


def row(*cells):
    """Print a line of a Markdown table."""
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(*cells):
    print()
    row(*cells)
    row(*["---"] * len(cells))


def _figure(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def compare(task, ours, peer, theirs, more_is_better=False):
    """Print a line of the table of peers. `theirs` is None for a peer that is missing."""
    if theirs is None:
        return row(task, _figure(ours), peer, "not installed", "")
    ratio = ours / theirs if more_is_better else theirs / ours
    row(task, _figure(ours), peer, _figure(theirs), f"**{ratio:.{ratio < 10:d}f}**")


def skip(peer, how):
    print(f"{peer} is not installed, so it is skipped. {how}", file=sys.stderr, flush=True)


def run_r(script, peer, *arguments):
    """Return the numbers that an R script prints after RESULT, or None if the peer is missing."""
    command = ["Rscript", Path(__file__).with_name(script), *map(str, arguments)]
    run = shutil.which("Rscript") and subprocess.run(command, capture_output=True, text=True)
    if not run or "no package called" in run.stderr:
        return skip(peer, f"Put conda-forge's r-{peer.lower()} on the PATH.")
    if run.returncode:
        raise RuntimeError(run.stderr)
    return [float(each) for each in run.stdout.split("RESULT")[1].split()]


def has_lace():
    if importlib.util.find_spec("lace") is None:
        return skip("Lace", "Run with `uv run --with pylace`.")
    return True


def seconds(function, repeats=5):
    """Return the fastest of several runs, which is the one least disturbed by other work."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


def running_step(model, warm_up=100, seed=0, start=None):
    """Return a function that makes one more draw, of one sweep, from a tuned chain."""
    import numpy as np

    import bnp_models as bnp

    step, point = bnp.Gibbs(model=model, sweeps=1), model.initial_point()
    if start is not None:
        point["z"][:, : start.shape[1]] = start
    step.setup_chain(np.random.default_rng(seed), warm_up, 10**9)
    for _ in range(warm_up):
        point, _ = step.step(point)
    step.stop_tuning()

    def draw(n=1):
        nonlocal point
        for _ in range(n):
            point, _ = step.step(point)
        return point

    return draw


def textbook(factory):
    """Give a mixture or views the textbook Gaussian for real columns. Others stay as they are."""
    import bnp_models as bnp

    def make(data):
        if factory not in (bnp.dp_mixture, bnp.sparse_crp_views):
            return factory(data)
        width = bnp.column_types(data)["type"].isin(["real", "positive", "proportion"]).sum()
        joint = factory is bnp.dp_mixture and 2 <= width <= 10
        base = bnp.NormalInverseWishart() if joint else bnp.NormalInverseGamma()
        return factory(data, base=[base] if width else None)

    return make
