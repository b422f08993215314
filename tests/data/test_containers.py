"""Masks and names survive whatever holds the data, and files that are no table say so."""

import gzip
import pickle

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import xarray as xr

import bnp_models as bnp
from bnp_models.data.frames import as_frame
from bnp_models.data.graph import as_graph
from bnp_models.data.new_rows import frame_like

X = np.random.default_rng(0).normal(size=(12, 2))
FRAME = pd.DataFrame(X, range(100, 112), ["length", "width"])
HIDDEN = np.arange(24).reshape(12, 2) == 15
MASKED = np.ma.array(np.where(HIDDEN, -999, X), mask=HIDDEN)
LAZY = da.from_array(MASKED, chunks=(5, 1))
LATE_MASK = da.concatenate([da.from_array(X[:5]), LAZY[5:]])


class Stream:
    """A frame known only by its Arrow interface."""

    def __init__(self, frame):
        self.__arrow_c_stream__ = pa.table(frame).__arrow_c_stream__


@pytest.mark.parametrize("data", [LAZY, LATE_MASK, xr.DataArray(LAZY), list(MASKED)])
def test_masked_cells_are_missing_or_refused(data):
    np.testing.assert_equal(as_frame(data).values, np.where(HIDDEN, np.nan, X))
    fitted = bnp.DPMeans(100.0, n_init=1).fit(X)
    for call in (fitted.predict, fitted.transform, bnp.DPMeans(100.0).fit, bnp.BPMeans().fit):
        with pytest.raises(ValueError, match=r"Column 1 .*masked"):
            np.asarray(call(data))


def test_masks_reach_new_rows_datasets_and_networks():
    assert frame_like(LAZY, ["a", "b"])["b"].isna().sum() == 1
    assert as_frame(xr.Dataset({"b": ("row", LAZY[:, 1])}))["b"].isna().sum() == 1
    links = da.from_array(np.ma.masked_equal([[0, 1, 9], [1, 0, 0], [9, 0, 0]], 9))
    for graph in (links, xr.DataArray(links)):
        assert np.isnan(as_graph(graph).links[0, 2])


@pytest.mark.parametrize(
    "wrap", [lambda frame: dd.from_pandas(frame, 2), pa.table, pa.record_batch, Stream]
)
def test_frames_keep_their_names(wrap):
    pd.testing.assert_frame_equal(as_frame(wrap(FRAME)), FRAME)
    assert list(frame_like(wrap(FRAME[["width"]]), list(FRAME))) == ["width"]
    assert list(bnp.DPMeans(100.0, n_init=1).fit(wrap(FRAME)).feature_names_in_) == list(FRAME)
    edges = pd.DataFrame({"source": ["a", "b"], "target": ["b", "c"]})
    graph = as_graph(wrap(edges), unobserved=wrap(edges[:1]))
    assert list(graph.nodes) == ["a", "b", "c"]
    assert np.isnan(graph.links[0, 1])


def test_a_lone_column_is_a_table():
    pd.testing.assert_frame_equal(as_frame(dd.from_pandas(FRAME, 2)["width"]), FRAME[["width"]])
    for column in (pa.array(X[:, 0]), pa.chunked_array([X[:, 0]])):
        np.testing.assert_equal(as_frame(column).values, X[:, :1])


@pytest.mark.parametrize(
    ("name", "write", "message"),
    [
        ("a.nc", lambda to: FRAME.to_xarray().to_netcdf(to, engine="h5netcdf"), "netCDF or HDF5"),
        ("a.nc", lambda to: FRAME.to_xarray().to_netcdf(to, engine="scipy"), "netCDF"),
        ("a.npy", lambda to: np.save(to, X), "binary"),
        ("a.npy", lambda to: np.save(to, np.arange(500)), "binary"),
        ("a.npz", lambda to: np.savez(to, X), "archive"),
        ("a.feather", FRAME.to_feather, "binary"),
        ("a.gz", lambda to: to.write_bytes(gzip.compress(pickle.dumps(FRAME))), "binary"),
    ],
)
def test_a_binary_file_is_called_no_table(tmp_path, name, write, message):
    write(tmp_path / name)
    with pytest.raises(ValueError, match=f"{message}.*not a table"):
        bnp.read_table(tmp_path / name)


def test_text_with_control_codes_is_not_called_binary(tmp_path):
    for content in (
        ("a,b\n" + "привет😀,мир\n" * 3000).encode("utf-16"),
        b"a,b\nx\x02y,1\nz\xe9,2\n",
    ):
        (tmp_path / "a.csv").write_bytes(content)
        assert list(bnp.read_table(tmp_path / "a.csv")) == ["a", "b"]


def test_a_parquet_folder_is_read_and_any_other_refused(tmp_path):
    with pytest.raises(ValueError, match="folder with no files"):
        bnp.read_table(tmp_path)
    frame = FRAME.reset_index(drop=True).assign(note=[None] + ["a"] * 11, year=range(12))
    frame.to_parquet(tmp_path, partition_cols=["year"])
    (tmp_path / "_SUCCESS").touch()
    (tmp_path / ".part.crc").write_bytes(b"crc")
    pd.testing.assert_frame_equal(
        bnp.read_table(tmp_path), frame.where(frame.notna(), np.nan), check_dtype=False
    )
    FRAME.to_parquet(tmp_path / "other.parquet")
    with pytest.raises(ValueError, match="different columns"):
        bnp.read_table(tmp_path)
    FRAME.to_csv(tmp_path / "labels.csv")
    with pytest.raises(ValueError, match=r"folder with 'labels\.csv'"):
        bnp.read_table(tmp_path)


@pytest.mark.parametrize("state", ["hidden", "veryHidden"])
def test_a_hidden_sheet_is_read_only_by_name(tmp_path, state):
    with pd.ExcelWriter(path := tmp_path / "a.xlsx") as writer:
        FRAME[["width"]].to_excel(writer, sheet_name="lookup", index=False)
        FRAME.to_excel(writer, sheet_name="data", index=False)
        writer.book.active, writer.book["lookup"].sheet_state = 1, state
    assert list(bnp.read_table(path)) == ["length", "width"]
    assert list(bnp.read_table(path, sheet="lookup")) == ["width"]
    with pytest.raises(ValueError, match="'data' or the hidden 'lookup'"):
        bnp.read_table(path, sheet="other")
