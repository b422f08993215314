import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
import xarray as xr

import bnp_models as bnp
from bnp_models.data.table import as_table

X = np.array([[11.0, -2], [35, 4], [20, 7], [14, 0]])


def read_only():
    array = X.copy()
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    "data",
    [
        X.astype(int),
        X.astype("float32"),
        np.asfortranarray(X),
        read_only(),
        X.tolist(),
        pd.DataFrame(X).astype("Int64"),
        pd.DataFrame(X).astype("Float32"),
        pd.DataFrame(X).astype(str),
        pl.DataFrame(X),
        xr.DataArray(X),
        xr.Dataset({"a": ("i", X[:, 0]), "b": ("i", X[:, 1])}),
    ],
    ids=lambda data: type(data).__name__,
)
def test_flavours_give_one_table(data):
    table = as_table(data)
    np.testing.assert_array_equal(table.values, X)
    assert [column.type for column in table.columns] == ["real", "real"]
    assert not np.shares_memory(table.values, np.asarray(data) if hasattr(data, "flags") else X)


def test_types_are_inferred_and_can_be_overridden():
    frame = bnp.datasets.penguins().assign(eggs=np.arange(344) % 4, tagged=np.arange(344) % 2)
    assert list(bnp.column_types(frame)["type"]) == [
        *["categorical"] * 2, *["positive"] * 4, "binary", "real", "ordinal", "binary"
    ]  # fmt: skip
    table = as_table(frame, {"year": "categorical", "species": "ignore"})
    assert "species" not in table.names
    assert table.columns[6].levels == (2007, 2008, 2009)


def test_every_spelling_of_missing_is_nan():
    frame = pd.DataFrame(
        {
            "text": ["a", "b", " ", "c"],
            "flag": pd.array([True, False, None, True]),
            "whole": pd.array([10, 20, None, 35]),
            "category": pd.Categorical(["x", "y", None, "z"]),
        }
    )
    before = frame.copy()
    for data in (frame, pl.DataFrame({"s": ["a", "b", None, "c"], "b": [True, False, None, True]})):
        missing = np.isnan(as_table(data).values)
        assert missing[2].all()
        assert missing.sum() == missing.shape[1]
    pd.testing.assert_frame_equal(frame, before)


def test_identifiers_and_constants_are_left_out_aloud():
    frame = bnp.datasets.faithful().assign(
        number=np.delete(np.arange(1, 275), [7, 99]), name=[f"e{i}" for i in range(272)], site=4.5
    )
    with pytest.warns(bnp.DataWarning, match="'number'.*identifier.*'name'.*'site' .constant"):
        assert as_table(frame).names == ["eruptions", "waiting"]


@pytest.mark.parametrize(
    ("data", "types", "message"),
    [
        ({"a": [1.5, np.inf, 2]}, None, "'a' has the infinite value inf in row 1"),
        ({"a": [1.5, 1e200]}, None, "'a' has the huge value"),
        ({"a": [1.5, "oops", 2, 3]}, None, "'a' is numeric, but has the text 'oops' in row 1"),
        ({"a": [1.5, 2], "b": [None, None]}, None, "'b' has no values"),
        ({"a": [1.5, 2]}, "count", "'a' is a count, but has 1.5"),
        ({"a": [1, 2, 3]}, "binary", "'a' is binary, but has 3"),
        ({"a": [1.5, 2]}, {"b": "real"}, "types names 'b'"),
        ({"a": [1.5, 2]}, {"a": "float"}, "column 'a' must be one of"),
        ({"a": pd.to_datetime(["2020", "2021"])}, None, "'a' holds datetime"),
        ({"a": [[1], [2]]}, None, "'a' holds lists"),
        (pd.DataFrame(X, columns=["a", "a"]), None, "'a' appears twice"),
        (np.empty((0, 3)), None, "empty"),
        ([], None, "empty"),
        ([[1.0]], None, "at least two"),
        ([[1, 2], [3]], None, "different lengths"),
        (np.ones((2, 2, 2)), None, "two dimensions"),
        (scipy.sparse.csr_array(X), None, "sparse"),
        ("table.csv", None, "not the path"),
    ],
)
def test_bad_data_is_named(data, types, message):
    with pytest.raises((ValueError, TypeError), match=message):
        as_table(data, types)


def test_flags_come_back_as_they_went_in():
    frame = pd.DataFrame({"ill": [0, 1, 1], "old": [True, False, True], "sex": ["f", "m", "m"]})
    pd.testing.assert_frame_equal(as_table(frame).as_given(), frame.astype({"sex": "category"}))
