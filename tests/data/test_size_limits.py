"""What no memory would hold is refused at once, with its size."""

import gzip
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import bnp_models as bnp
from bnp_models.data import sizes

X = np.random.default_rng(0).normal(size=(20, 2))


@pytest.mark.parametrize(
    ("make", "key"),
    [
        (lambda **size: bnp.dp_mixture(X, **size), "max_clusters"),
        (lambda **size: bnp.mfm_mixture(X, **size), "max_clusters"),
        (lambda **size: bnp.mfm_mixture(X, **size), "components"),
        (lambda **size: bnp.sparse_crp_views(X, **size), "max_views"),
        (lambda **size: bnp.ibp_linear_gaussian(X, **size), "max_features"),
        (lambda **size: bnp.sparse_crp_product(X, **size), "max_values"),
        (lambda **size: bnp.sparse_crp_network(1 - np.eye(3), **size), "max_features"),
        (lambda **size: bnp.hdp_topics([[1, 2]], **size), "max_topics"),
        (lambda **size: bnp.CRP.dist(1.0, n=5, **size), "max_clusters"),
        (lambda **size: bnp.MFM.dist(n=5, **size), "components"),
        (lambda **size: bnp.IBP.dist(1.0, n=5, **size), "max_features"),
    ],
)
def test_a_huge_cap_is_refused(make, key):
    with pytest.raises(ValueError, match=f"{key} is 10,000,000, and the limit is 100,000"):
        make(**{key: 10**7})


@pytest.fixture
def small_limit(monkeypatch):
    monkeypatch.setattr(sizes, "MOST_BYTES", 10**6)


def test_a_gzipped_file_is_measured_without_unpacking_it_all(tmp_path):
    # gzip's own record of the size would be that of the last member.
    (tmp_path / "a.gz").write_bytes(gzip.compress(b"1.5,2.5\n" * 10**6) * 500)
    with pytest.raises(ValueError, match=r"expands to about [34]\.\d GB"):
        bnp.read_table(tmp_path / "a.gz")


@pytest.mark.usefixtures("small_limit")
def test_parquet_and_workbooks_are_measured_first(tmp_path):
    (tmp_path / "parts").mkdir()
    pd.DataFrame({"x": np.zeros(200_000)}).to_parquet(tmp_path / "parts" / "a.parquet")
    note = pa.DictionaryArray.from_arrays([0] * 1000, ["a long note " * 1000])
    pq.write_table(pa.table({"note": note}), tmp_path / "b.parquet", store_schema=False)
    with zipfile.ZipFile(tmp_path / "c.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", " " * 2_000_000)
    for name in ("parts", "parts/a.parquet", "b.parquet", "c.xlsx"):
        with pytest.raises(ValueError, match="expands to about"):
            bnp.read_table(tmp_path / name)


@pytest.mark.parametrize(
    ("cell", "size"), [("B1048576", "1,048,576 rows"), ("XFD1048576", "17179869184 cells")]
)
def test_a_stray_cell_far_from_a_sheets_table_is_refused(tmp_path, cell, size):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["A2"], book.active[cell] = "x", 1.5, 2.5
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(ValueError, match=size):
        bnp.read_table(tmp_path / "a.xlsx")
