"""Warnings about copied rows, dates, free text and binary tables, and silence about the rest."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris

import bnp_models as bnp
from bnp_models.cli.models import prepare
from bnp_models.data.table import as_table

RNG = np.random.default_rng(0)
REAL = pd.DataFrame(RNG.normal(size=(60, 3)), columns=list("abc"))
IRIS = pd.DataFrame(load_iris().data)
DAYS = pd.date_range("2024-01-05", periods=12, freq="797h")
FEATURE_MODELS = [bnp.ibp_linear_gaussian, bnp.sparse_crp_product]


@pytest.mark.parametrize(
    "read",
    [
        bnp.dp_mixture,
        bnp.sparse_crp_views,
        *FEATURE_MODELS,
        bnp.DPMeans(100.0, n_init=1).fit,
        lambda frame: prepare("dp-means", frame, {}, list(frame)),
    ],
)
def test_every_reader_of_tables_tells_of_a_join(read):
    with pytest.warns(bnp.DataWarning, match="120 of 180 rows repeat.*join") as caught:
        read(pd.concat([REAL] * 3))
    assert len(caught) == 1


@pytest.mark.parametrize("frame", [REAL, IRIS, bnp.datasets.penguins(), REAL.mask(REAL > 1.5)])
def test_any_join_is_noticed(frame):
    rng, n = np.random.default_rng(1), len(frame)
    for times in (2, rng.integers(1, 5, n), 1 + (np.arange(n) % 4 == 0)):
        rows = rng.permutation(np.repeat(np.arange(n), times))
        joined = frame.iloc[rows]
        order = rng.choice(10**6, len(rows), replace=False)
        for each in (joined, joined.assign(order=order), joined.assign(key=rows + 100)):
            with pytest.warns(bnp.DataWarning, match="repeat another row"):
                as_table(each, {"order": "real"} if "order" in each else None)


@pytest.mark.parametrize("n", [100, 5000])
def test_natural_ties_pass_in_silence(n):
    rng = np.random.default_rng(n)
    z, (a, b), trials = rng.normal(size=(n, 1)), rng.poisson(50, (2, n)), rng.integers(1, 30, n)
    for table in (
        IRIS,
        bnp.datasets.votes(),
        bnp.datasets.faithful(),
        z.round(2),
        np.c_[a, b, a + b],
        (z + 0.05 * rng.normal(size=(n, 3))).round(1),
        z.round(1) ** [1, 2, 3],
        np.log1p(rng.geometric(0.02, n)),
        np.c_[rng.binomial(trials, 0.4) / trials, trials],
        (z + rng.normal(3, 0.5, (n, 8))).round().clip(1, 5),
        rng.poisson(2, (n, 10)) * (z > 0),
        np.eye(20)[np.arange(n) % 20],
        (rng.random((5, 20)) < 0.5)[np.arange(n) % 5] ^ (rng.random((n, 20)) < 0.05),
    ):
        as_table(table, numbers="real")


@pytest.mark.parametrize(
    "spelling",
    [
        "%F",
        "%m/%d/%Y",
        "%d/%m/%y",
        "%d.%m.%Y",
        "%b %d, %Y",
        "%d %B %Y",
        "%Y-%m",
        "%b-%y",
        "%F %T",
        "%FT%TZ",
        "%H:%M",
        "%I:%M %p",
    ],
)
def test_dates_are_not_taken_for_categories_in_silence(spelling, tmp_path):
    frame = REAL.assign(visit=np.resize([*DAYS.strftime(spelling), None], 60))
    frame.to_csv(tmp_path / "a.csv", index=False)
    for each in (frame, bnp.read_table(tmp_path / "a.csv")):
        with pytest.warns(bnp.DataWarning, match="'visit' holds dates") as caught:
            as_table(each)
        assert len(caught) == 1
        assert "dates" in bnp.column_types(each).loc["visit", "reason"]
    as_table(frame, {"visit": "categorical"})
    as_table(frame.astype({"visit": "category"}))


def test_free_text_is_named():
    frame = REAL.assign(note=[f"Spoke to the owner about item {i % 40}" for i in range(60)])
    with pytest.warns(bnp.DataWarning, match="'note' holds free text"):
        as_table(frame)
    assert "free text" in bnp.column_types(frame[:30]).loc["note", "reason"]
    with pytest.raises(ValueError, match="'note' holds free text"):
        bnp.ibp_linear_gaussian(frame)


@pytest.mark.parametrize(
    "labels",
    [
        DAYS.month_name(),
        DAYS.day_name(),
        ["1-5", "6-12", "18-25", "26-35"],
        ["1st", "2nd", "3rd"],
        ["T1", "T2", "Market 3", "Mark 4"],
        ["1990-1999", "2000-2009", "2010-2019"],
        ["Strongly agree", "Neither agree nor disagree", "I do not wish to say"],
    ],
)
def test_ordinary_labels_pass_in_silence(labels):
    as_table(REAL.assign(label=np.resize(labels, 60)))


@pytest.mark.parametrize("factory", FEATURE_MODELS)
def test_a_gaussian_model_tells_of_a_binary_table(factory):
    flags = REAL > 0
    for table in (flags, flags.astype("boolean").mask(REAL > 1.5), flags.to_numpy(float)):
        with pytest.warns(bnp.DataWarning, match=r"only 0 and 1.*bnp\.IBP.*Bernoulli"):
            factory(table)
    factory(flags.assign(c=REAL["c"]), n_factors=0)
