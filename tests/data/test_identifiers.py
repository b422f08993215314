"""Numbers that measure nothing are not modelled as measurements, and measurements are kept."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import bnp_models as bnp
from bnp_models.data.table import as_table

N = 200
RNG = np.random.default_rng(0)
REAL = pd.DataFrame(RNG.normal(size=(N, 2)), columns=["a", "b"])
DRAWN = RNG.choice(10**6, N, replace=False) + 10**5
DAYS = pd.Timestamp("2023-06-01") + pd.to_timedelta(RNG.integers(600, size=N), "D")
INCOME = RNG.lognormal(12, 0.5, N).round()


def type_of(name, cells):
    return bnp.column_types({name: cells})["type"].item()


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("x", np.sort(np.r_[DRAWN[:190], DRAWN[:10]])),
        ("x", DRAWN),
        ("x", RNG.choice(1000, N, replace=False)),
        ("x", 840_000 + np.arange(N) % 20 + 1000 * (np.arange(N) // 20)),
        ("x", pd.util.hash_array(np.arange(N))),
        *((name, DRAWN[:50].repeat(4) // 999) for name in ("ID", "userId", "Case No.", "patient")),
        ("patient", [f"P{i // 4}" for i in range(N)]),
        ("zip", RNG.integers(10_000, 10_060, N)),
        ("x", [f"{code:05}" for code in RNG.integers(40, size=N) * 2111]),
        *(
            ("x", DAYS.strftime(form).astype(int))
            for form in ("%Y%m%d", "%d%m%Y", "%y%m%d", "%Y%m")
        ),
        ("x", np.r_[DAYS[9:].strftime("%Y%m%d").astype(int), [99999999] * 9]),
    ],
)
def test_identifiers_postcodes_and_dates_are_left_out(name, cells):
    assert type_of(name, cells) == "ignore"


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("x", INCOME),
        ("x", np.sort(INCOME)),
        ("x", RNG.normal(5e6, 3e5, N).round()),
        ("x", np.cumsum(RNG.normal(2e6, 1e5, N)).round() + 1e8),
        ("x", RNG.integers(100, 900, N) * 1000),
        ("x", RNG.integers(0, 5000, N)),
        ("price", np.sort(DRAWN)),
        ("age", np.arange(N)),
        *((name, INCOME) for name in ("paid", "uric acid", "NO", "cell number", "num_patients")),
        ("case", RNG.integers(0, 6, N)),
    ],
)
def test_measurements_and_counts_are_kept(name, cells):
    assert type_of(name, cells) in ("positive", "real", "count", "ordinal")


def test_a_few_codes_are_labels(tmp_path):
    zips = np.resize(["90210", "10001", "02134"], 1500)
    frame = pd.DataFrame({"area": np.sort(zips)[::-1], "site_id": np.resize([3, 17, 40], 1500)})
    frame.assign(month="07").to_csv(tmp_path / "a.csv", index=False)
    read = bnp.read_table(tmp_path / "a.csv")
    assert read.pop("month").eq(7).all()
    levels = [column.levels for column in as_table(read).columns]
    assert levels == [("02134", "10001", "90210"), (3, 17, 40)]
    assert as_table(read, {"area": "real"}).values[-1, 0] == 2134


@pytest.mark.parametrize("make", [bnp.dp_mixture, bnp.sparse_crp_views, bnp.sparse_crp_product])
def test_a_model_leaves_one_out_unless_told_otherwise(make):
    frame = REAL.assign(patient=np.arange(N) // 10)
    with pytest.warns(bnp.DataWarning, match="'patient' .an identifier"):
        assert make(frame).coords["column"] == ("a", "b")
    assert make(frame, types={"patient": "real"}).coords["column"] == ("a", "b", "patient")


def test_covariates_that_measure_nothing():
    def effects(**column):
        return bnp.sparse_crp_product(REAL, covariates=column).coords["covariate"]

    assert effects(site_id=np.resize([3, 17, 40], N)) == ("site_id=17", "site_id=40")
    assert effects(trend=np.arange(N)) == ("trend",)
    with pytest.raises(ValueError, match=r"'day' measures nothing \(dates"):
        effects(day=DAYS.strftime("%Y%m%d").astype(int))


def test_a_polars_enum_keeps_its_order():
    levels = ("low", "mid", "high", "top")
    grade = pl.Series(["high", "low", None, "mid"] * 5, dtype=pl.Enum(levels))
    (column,) = as_table(pl.DataFrame({"grade": grade}), narrow=["categorical"]).columns
    assert (column.type, column.levels) == ("ordinal", levels)
