"""Queries about 1,000 rows of 10 columns, and about 10,000, beside the fit and beside a release.

Set BNP_RELEASE to a checkout of a release. It then answers for the same saved result, so the gaps
between the two answers are Monte Carlo error alone.
"""

import common  # isort: skip

import os
import pickle
import resource
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

import bnp_models as bnp

N_ROWS, MISSING = 1000, 0.1
MODELS = {
    "Mixture": ("dp_mixture", lambda n: bnp.datasets.make_blobs(n, 4, 10, random_seed=1)),
    "Views": ("sparse_crp_views", lambda n: bnp.datasets.make_views(n, random_seed=1)),
    "Product": (
        "sparse_crp_product",
        lambda n: bnp.datasets.make_factors(n, n_columns=10, random_seed=1),
    ),
}


def ask(idata, new, query):
    """Return the means of the cells that a query fills, and their standard deviations."""
    if query == "predict":
        found = bnp.predict(idata, new.iloc[:, 1:]).isel(column=0)
        return found["mean"].values, found["sd"].values
    return bnp.impute(idata, new if query == "impute new" else None).to_numpy(float), None


def timed(folder, query, n_rows):
    """Run in a process of its own, which may be the release's."""
    idata, new = xr.load_datatree(folder / "fit.nc"), pd.read_pickle(folder / "new.pkl")
    ask(idata.isel(draw=slice(5)), new[:20], query)  # To compile.
    start = time.perf_counter()
    answer = ask(idata, new[:n_rows], query)
    seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    (folder / "answer.pkl").write_bytes(pickle.dumps((seconds, peak / 1e6, answer[0])))


def fit(folder, factory):
    table = pd.read_pickle(folder / "table.pkl")
    bnp.sample(getattr(bnp, factory)(table), draws=5, tune=5, quiet=True)
    start = time.perf_counter()
    idata = bnp.sample(getattr(bnp, factory)(table), random_seed=1, quiet=True)
    (folder / "answer.pkl").write_bytes(pickle.dumps(time.perf_counter() - start))
    idata.to_netcdf(folder / "fit.nc")


def run(root, folder, *arguments):
    command = [sys.executable, __file__, "--", folder, *map(str, arguments)]
    subprocess.run(command, env=os.environ | {"PYTHONPATH": str(root)}, check=True)
    return pickle.loads((folder / "answer.pkl").read_bytes())


def measure(name, folder, here, release):
    factory, make = MODELS[name]
    whole = pd.DataFrame(make(11 * N_ROWS)[0]).select_dtypes("float").iloc[:, :10]
    whole = whole.rename(columns=str)
    gappy = whole.mask(np.random.default_rng(1).random(whole.shape) < MISSING)
    gappy[:N_ROWS].to_pickle(folder / "table.pkl")
    fit_seconds = run(here, folder, factory)
    if release:
        run(release, folder, factory)
    for query in ("predict", "impute new", "impute fitted"):
        (whole if query == "predict" else gappy)[N_ROWS:].to_pickle(folder / "new.pkl")
        seconds, _, ours = run(here, folder, query, N_ROWS)
        cells = [f"{name}, {query}", f"{fit_seconds:.1f}", f"{seconds:.2f}", "", "", ""]
        if release:
            before, _, theirs = run(release, folder, query, N_ROWS)
            gaps = np.abs(ours - theirs) / whole.std().values[: 10 if ours.ndim > 1 else 1]
            cells[3:5] = (
                f"{before:.0f}; **{before / seconds:.0f}**",
                f"{np.sqrt(np.mean(gaps[gaps > 0] ** 2)):.3f}",
            )
        if query != "impute fitted":
            longer, memory, _ = run(here, folder, query, 10 * N_ROWS)
            cells[5] = f"{longer / seconds:.1f}; {memory:.1f}"
        common.row(*cells)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    if sys.argv[1:2] == ["--"]:
        folder, what, *n_rows = sys.argv[2:]
        timed(Path(folder), what, int(n_rows[0])) if n_rows else fit(Path(folder), what)
        sys.exit()
    release = os.environ.get("BNP_RELEASE")
    titles = "Release, s; factor", "Gap, in columns' sds", "Ten times the rows: factor; peak GB"
    common.header("Model and query", "Fit, s", "Query, s", *titles)
    for name in MODELS:
        if all(word in name for word in sys.argv[1:]):
            with tempfile.TemporaryDirectory() as folder:
                measure(name, Path(folder), Path(__file__).parents[1], release)
