"""How columns were recorded: steps, scales, spikes, censored cells, and tables of patterns."""

import re

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris

import bnp_models as bnp
from bnp_models.data.steps import step_of
from bnp_models.models.mixture.bases import read_with_bases

RNG = np.random.default_rng(0)
NORMAL, NOISE = RNG.normal(size=(2, 400))
PATTERNS = pd.DataFrame({"a": [*"xxyy"], "b": [*"pqpq"], "n": [30, 2, 0, 7]})


def column_of(cells):
    return read_with_bases({"x": cells, "noise": NOISE[: len(cells)]}, None, None)[0].columns[0]


@pytest.mark.parametrize("seed", range(20))
def test_a_step_is_found_in_any_unit(seed):
    rng = np.random.default_rng(seed)
    places = rng.normal(0, 10 ** rng.uniform(0.3, 3), rng.integers(30, 500)).round()
    unit = 10 ** rng.uniform(-8, 4)
    x = (places + rng.uniform(-100, 100)) * unit
    for stored in (x, x.astype(np.float32).astype(float)):
        assert step_of(stored) == pytest.approx(unit, rel=0.005)
    assert step_of(rng.normal(size=len(x)) * unit) == 0


@pytest.mark.parametrize(
    ("cells", "step", "n_levels", "spikes"),
    [
        (NORMAL, 0, 0, ()),
        ((5 + NORMAL).round(1), 0.1, 0, ()),
        ((170 + 9 * NORMAL).round() / 2.54, 1 / 2.54, 0, ()),
        ((3 + NORMAL).round().clip(1, 5), 0, 5, ()),
        (RNG.integers(2018, 2024, 400), 0, 6, ()),
        (RNG.integers(1960, 2020, 400), 0, 60, ()),
        (RNG.choice([0.1, 0.316, 1, 3.16], 400), 0, 4, ()),
        (RNG.poisson(12, 400), 1, 0, ()),
        (load_iris().data[:, 3], 0.1, 0, ()),
        (RNG.choice([1, 2, 3, 22, 23, 24], 400), 1, 0, ()),
        (np.exp(NORMAL) * (NOISE > 0), 0, 0, (0,)),
        ((85 + 15 * NORMAL).round().clip(None, 100), 1, 0, (100,)),
        (np.where(NOISE > 0.5, 40, (35 + 10 * NORMAL).round(1)), 0.1, 0, (40,)),
        (np.where(NOISE > 0, 6, RNG.integers(1, 13, 400)), 0, 12, (6,)),
        ((3 + 0.45 * NORMAL).round().clip(1, 5), 0, None, ()),
    ],
)
def test_each_kind_of_column_is_told(cells, step, n_levels, spikes):
    found = column_of(cells).recording
    assert (found.step, found.spikes) == (pytest.approx(step, rel=1e-3), spikes)
    assert n_levels in (None, len(found.values))


def test_a_common_end_is_closed_and_a_rare_one_leaves_room():
    counts = RNG.poisson(1.0, 400)
    assert column_of(counts).recording.ceiling > counts.max()
    assert column_of(RNG.integers(1, 13, 400)).recording[1:3] == (1, 12)


def test_one_stray_cell_does_not_change_a_scale():
    ratings = (3 + NORMAL).round().clip(1, 5)
    plain, stray = (column_of(x).recording for x in (ratings, np.r_[3.4, ratings[1:]]))
    assert abs(np.subtract.outer(plain.cuts, stray.cuts)).min(1).max() < 0.02


def test_every_spelling_of_a_limit_is_the_same_window():
    lead = np.exp(NORMAL).round(2).astype(object)
    spellings = "<0.5", " < .5", pd.Interval(-np.inf, 0.5, "neither")
    (window,) = {column_of(np.where(lead < 0.5, each, lead)).windows for each in spellings}
    assert window[0][1:] == (-np.inf, 0.5, "neither")
    found = bnp.column_types({"x": np.where(lead < 2, "<2", lead)}).loc["x"]
    assert found["type"] == "positive"
    assert re.fullmatch("steps of 0.01 from .* to .*; censored", found["recorded"])


def test_one_top_code_is_censored_and_grades_are_not():
    (window,) = column_of(np.resize(["0", "1", "2", "3+"], 400)).windows
    assert window[1:] == (3, np.inf, "left")
    assert column_of(np.resize(["0", "1+", "2+", "3+"], 400)).labelled


def test_a_censored_side_has_room_for_what_it_hides():
    times = np.exp(3 + NORMAL).round(1)
    found = column_of(np.where(times > 20, ">20", times.astype(object))).recording
    assert times.max() < found.ceiling < 20 * times.max()


def test_no_step_comes_from_chance_or_from_single_precision():
    assert step_of(np.r_[3.7, 120.5, np.zeros(148)]) == 0
    assert step_of((5 + NORMAL / 9).astype(np.float32).astype(float)) == 0


def test_levels_that_a_scale_skips_have_next_to_no_share():
    cuts = column_of(np.resize([4, 6, 8], 32)).recording.cuts
    assert cuts[1] - cuts[0] < 1e-3 < cuts[2] - cuts[1]


def test_brackets_are_intervals_and_labels_stay_labels():
    brackets = pd.cut(NORMAL, [-np.inf, -1, 0, 2, np.inf])
    assert len(column_of(brackets.astype(object)).windows) == 4
    assert len(column_of(brackets).levels) == 4
    for labels in (["<18", "18-64", ">64"], ["<=50", ">50"]):
        assert column_of(np.resize(labels, 400)).labelled


def test_a_file_keeps_its_limits_under_any_decimal_mark(tmp_path):
    (path := tmp_path / "a.csv").write_text(
        "lead;n\n<0,5;1\n< 0,5;2\n1,25;3\n>=1.000,5;4\n", "utf-8"
    )
    assert bnp.read_table(path)["lead"].tolist() == ["<0.5", "<0.5", 1.25, ">=1000.5"]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda x: bnp.dp_mixture(x, base=bnp.NormalInverseGamma()), "Only the default base"),
        (bnp.ibp_linear_gaussian, "Only the mixtures and views"),
        (lambda x: bnp.dp_mixture(x.replace(3.5, "ND")), "has the text 'ND' in row 3"),
    ],
)
def test_limits_that_cannot_be_used_are_refused(build, message):
    with pytest.raises(ValueError, match=message):
        build(pd.DataFrame({"x": ["<1", 1.5, 2.5, 3.5]}))


@pytest.mark.parametrize("factory", [bnp.dp_mixture, bnp.mfm_mixture])
@pytest.mark.parametrize("given", ["n", PATTERNS["n"], PATTERNS["n"][::-1]])
def test_frequencies_repeat_the_rows(factory, given):
    model = factory(PATTERNS, frequencies=given)
    assert model.coords["row"] == (0,) * 30 + (1,) * 2 + (3,) * 7
    assert model.coords["column"] == ("a", "b")


def test_frequencies_repeat_the_groups_too():
    model = bnp.hdp_mixture(PATTERNS[["a", "b"]], "a", frequencies=[30, 2, 0, 7])
    assert np.bincount(model["groups"].get_value().astype(int)).tolist() == [32, 7]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (None, "Pass frequencies='n'"),
        ([1.5, 1, 1, 1], "survey weight"),
        ([1, -1, 1, 1], "row 1 has -1"),
        ([1, None, 1, 1], "row 1 has"),
        ([0, 0, 0, 0], "add up to 0"),
        ([1e12, 1, 1, 1], "from 1 to 5,000,000"),
        ([1, 2], "has 2 rows"),
        ("count", "must name a column"),
    ],
)
def test_bad_frequencies_are_refused(given, message):
    with pytest.raises(ValueError, match=message):
        bnp.dp_mixture(PATTERNS, frequencies=given)


def test_a_count_that_is_a_measurement_is_modelled():
    assert "n" in bnp.dp_mixture(PATTERNS, types={"n": "count"}).coords["column"]
    assert "n" in bnp.dp_mixture(pd.concat([PATTERNS, PATTERNS.assign(n=5)])).coords["column"]


def test_a_few_exact_ties_among_unique_cells_are_a_spike():
    """On a holiday a price stays, and its return is exactly 0."""
    returns = np.log(bnp.datasets.stock_indices()[["FTSE"]]).diff().dropna()
    assert 0.01 < np.mean(returns == 0) < 0.04
    assert bnp.column_types(returns).loc["FTSE", "recorded"].endswith("spike at 0")
    assert "spike" not in bnp.column_types(returns[returns["FTSE"] != 0]).loc["FTSE", "recorded"]
