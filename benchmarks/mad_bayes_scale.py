"""The talk's sizes: DP-means on 134M rows and BP-means on 8M, from Zarr on Dask's local threads.

It needs 9 GB of temporary disk.
"""

import common  # isort: skip

import resource
import tempfile
import time

import dask.array as da
import numpy as np
from sklearn.base import clone

import bnp_models as bnp

CHUNK, COLUMNS = 2**20, 16


def clusters(rng):
    centres = bnp.datasets.make_blobs(1, 64, COLUMNS, separation=12, random_seed=1)[1][
        "cluster_mean"
    ]
    noise = rng.standard_normal((CHUNK, COLUMNS), "float32")
    return centres.astype("float32")[rng.integers(64, size=CHUNK)] + noise


def features(rng):
    effects = np.random.default_rng(1).standard_normal((8, COLUMNS), "float32")
    z = (rng.random((CHUNK, 8)) < 0.4).astype("float32")
    return z @ effects + 0.3 * rng.standard_normal((CHUNK, COLUMNS), "float32")


def run(name, estimator, make, n_chunks):
    def block(block_id=None):
        return make(np.random.default_rng([2, block_id[0]]))

    with tempfile.TemporaryDirectory() as folder:
        start, chunks = time.perf_counter(), ((CHUNK,) * n_chunks, (COLUMNS,))
        lazy = da.map_blocks(block, chunks=chunks, meta=np.empty((0, 0), "float32"))
        lazy.to_zarr(folder + "/x.zarr", compressors=None)
        common.report(
            f"{name}, {len(lazy):,} rows: generating, s", f"{time.perf_counter() - start:.0f}"
        )
        clone(estimator).set_params(n_init=1).fit(block([0])[:3000])  # Compile, or load the code.
        start = time.perf_counter()
        estimator.fit(da.from_zarr(folder + "/x.zarr"))
        elapsed = time.perf_counter() - start
        blocks = da.from_zarr(folder + "/x.zarr").map_blocks(lambda block: block[:1].copy())
        common.report("  one reading of the data, s", f"{common.seconds(blocks.compute, 2):.1f}")
    outcome = f"K = {len(estimator.components_)}, {estimator.n_iter_} iterations in {elapsed:.0f} s"
    common.report("  the whole fit, with its start", outcome)
    common.report("  peak memory so far, GB", f"{resource.getrusage(0).ru_maxrss / 1e6:.1f}")


if __name__ == "__main__":
    run("BP-means", bnp.BPMeans(random_state=0, verbose=False), features, 8)
    run("DP-means", bnp.DPMeans(100, random_state=0, verbose=False), clusters, 128)
