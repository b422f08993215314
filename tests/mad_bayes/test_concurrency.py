"""Optimistic concurrency control against the serial algorithms, and on a real cluster."""

import os
import signal

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from distributed import Client, LocalCluster
from reference.mad_bayes import bp_means_pass, dp_means_pass

import bnp_models as bnp
from bnp_models.datasets import make_blobs, make_shapes
from bnp_models.mad_bayes.cluster_steps import ClusterPass
from bnp_models.mad_bayes.feature_steps import FeaturePass
from bnp_models.mad_bayes.occ import run_pass
from bnp_models.mad_bayes.rows import DaskRows

BLOBS = make_blobs(3000, 12, 3, separation=4, random_seed=1)[0]
SHAPES = make_shapes(3000, noise_sd=0.2, random_seed=1)[0]
MODELS = pytest.mark.parametrize(
    ("estimator", "x", "output"),
    [
        (bnp.DPMeans(12, init=BLOBS[:1], max_iter=8, verbose=False), BLOBS, "labels_"),
        (bnp.BPMeans(4.0, n_init=4, random_state=0, verbose=False), SHAPES, "allocation_"),
    ],
    ids=["dp", "bp"],
)


def test_a_dp_means_pass_is_the_serial_one_on_the_equivalent_order():
    rows, centres = DaskRows(da.from_array(BLOBS, (25, 2))), BLOBS[:1]
    state, order, late_openings = run_pass(rows, ClusterPass(centres, 9.0, 1000)), [], 0
    for blocks in rows.epochs():  # In each epoch, the rows that are proposed come last.
        known = dp_means_pass(BLOBS, centres, 9.0, order)[0]
        epoch = np.arange(25 * blocks.start, 25 * blocks.stop)
        far = ((BLOBS[epoch, None] - known) ** 2).sum(2).min(1) > 9
        order += [*epoch[~far], *epoch[far]]
        late_openings += blocks.start > 0 and far.sum() > 1
    serial, labels = dp_means_pass(BLOBS, centres, 9.0, order)
    assert late_openings >= 2
    np.testing.assert_array_equal(state.components, serial)
    np.testing.assert_array_equal(state.sizes, np.bincount(labels))
    assert state.objective() == pytest.approx(
        ((BLOBS - serial[labels]) ** 2).sum() + 9 * len(serial)
    )


def test_a_bp_means_pass_is_the_serial_one():
    x, features = SHAPES[:600], SHAPES[:2]
    state = run_pass(DaskRows(da.from_array(x, (3, 36))), FeaturePass(features, 7.0, 200))
    serial, z = bp_means_pass(x, features, 7.0)
    assert z[:, -1].argmax() > 12  # Features opened after the first epoch too.
    np.testing.assert_allclose(state.components, serial, atol=1e-12)
    np.testing.assert_array_equal(state.gram, z.T @ z)
    assert state.squares == pytest.approx(((x - z @ serial) ** 2).sum())


@MODELS
@pytest.mark.thorough
def test_the_number_of_workers_does_not_matter(estimator, x, output):
    results = []
    for options in ({"scheduler": "synchronous"}, {"scheduler": "threads", "num_workers": 3}):
        with dask.config.set(options):
            lazy = getattr(estimator.fit(da.from_array(x, (400, -1))), output)
            assert isinstance(lazy, da.Array)
            results.append((estimator.components_, lazy.compute(), estimator.objective_))
    np.testing.assert_equal(*results)


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
@pytest.mark.thorough
def test_xarray_from_zarr_gives_the_in_memory_answer(tmp_path, capsys):
    x = SHAPES.astype("float32")
    xr.Dataset({"x": (("row", "column"), x)}).chunk(row=500).to_zarr(tmp_path / "x.zarr")
    lazy = xr.open_zarr(tmp_path / "x.zarr")["x"]
    for estimator in (bnp.DPMeans(4.0, random_state=0), bnp.BPMeans(n_init=4, random_state=0)):
        expected = estimator.fit(x).components_
        estimator.set_params(verbose=True).fit(lazy)
        assert "Pass 1" in capsys.readouterr().err
        assert estimator.components_.dtype == "float32"
        np.testing.assert_allclose(estimator.components_, expected, atol=1e-5)
        np.testing.assert_array_equal(estimator.transform(lazy).compute(), estimator.transform(x))


def test_a_dask_frame_from_parquet_keeps_its_column_names(tmp_path):
    frame = pd.DataFrame(BLOBS, columns=list("abc")).astype("Float64")
    frame.to_parquet(tmp_path / "x.parquet")
    lazy = dd.read_parquet(tmp_path / "x.parquet").repartition(npartitions=3)
    fit = bnp.DPMeans(12, random_state=0, verbose=False).fit(lazy)
    np.testing.assert_array_equal(fit.labels_.compute(), fit.predict(frame))
    with pytest.raises(ValueError, match="same order"):
        fit.predict(lazy[["b", "a", "c"]])


def test_a_missing_cell_in_a_lazy_array_is_named():
    x = BLOBS.copy()
    x[2500, 1] = np.nan
    with pytest.raises(ValueError, match="Column 1 of X has NaN"):
        bnp.DPMeans(12).fit(da.from_array(x, (400, -1)))


@pytest.fixture(scope="module")
def client():
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, processes=True, **options) as cluster, Client(cluster) as client:
        yield client


@pytest.mark.filterwarnings("ignore")
@MODELS
@pytest.mark.thorough
def test_losing_a_worker_in_mid_run_changes_nothing(client, monkeypatch, estimator, x, output):
    lazy = da.from_array(x, (200, -1))
    with dask.config.set(scheduler="synchronous"):
        expected = estimator.fit(lazy).components_, getattr(estimator, output).compute()
    client.wait_for_workers(2)
    address, pid = next(iter(client.run(os.getpid).items()))
    calls, ordinary = [], DaskRows.map

    def map_and_kill(self, function, arguments):
        calls.append(function)
        if len(calls) == 3:  # After the sample and an epoch, with blocks held on both workers.
            os.kill(pid, signal.SIGKILL)
        return ordinary(self, function, arguments)

    monkeypatch.setattr(DaskRows, "map", map_and_kill)
    estimator.fit(lazy.persist())
    np.testing.assert_equal((estimator.components_, getattr(estimator, output).compute()), expected)
    assert len(calls) > 3
    assert address not in client.run(os.getpid)
