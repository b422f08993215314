"""A row that the model rules out gets no ordinary answer, and changes no other row's."""

import functools

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from cases import quick

import bnp_models as bnp

pytestmark = pytest.mark.filterwarnings(
    "ignore::bnp_models.ConvergenceWarning", "ignore:Some predictions"
)
RNG = np.random.default_rng(0)
PEOPLE = pd.DataFrame(
    {
        "age": RNG.uniform(18, 70, 60),
        "change": RNG.normal(size=60),
        "share": RNG.beta(4, 4, 60),
        "visits": RNG.poisson(4, 60) ** 2,
        "rating": RNG.integers(1, 6, 60),
        "job": RNG.choice(["fixed", "freelance", "none"], 60),
    }
)
NUMBERS = ["age", "change", "share"]
ANYWHERE = [("change", np.inf), ("change", "n/a"), ("change", -1e200), ("job", "student")]
RANGES = [("age", -30), ("share", 1.5), ("visits", -1), ("visits", 2.5), ("rating", 7)]
MODELS = {
    "mixture": lambda: bnp.dp_mixture(PEOPLE),
    "hdp": lambda: bnp.hdp_mixture(PEOPLE, groups=[0, 1] * 30),
    "views": lambda: bnp.sparse_crp_views(PEOPLE),
    "ibp": lambda: bnp.ibp_linear_gaussian(
        PEOPLE[[*NUMBERS, "job"]], covariates="job", standardize=True
    ),
}
SLOW = pytest.mark.thorough


@functools.cache
def fitted(name):
    return quick(MODELS[name](), 5, 30, 1)


def with_cells(rows, cells):
    """Return two good rows around a copy for each bad cell, with labels that repeat."""
    odd = [rows[:1].assign(**{column: value}) for column, value in cells]
    return pd.concat([rows[1:2], *odd, rows[2:3]])


def asked(query, *given, **options):
    with pytest.warns(bnp.DataWarning, match="rules out") as told:
        found = query(*given, **options)
    (message,) = (str(each.message) for each in told if "rules out" in str(each.message))
    return found, message


@pytest.mark.parametrize(
    "name", ["mixture", *(pytest.param(name, marks=SLOW) for name in list(MODELS)[1:])]
)
def test_the_other_rows_are_answered_as_if_alone(name):
    idata, columns = fitted(name), [*NUMBERS, "job"] if name == "ibp" else list(PEOPLE)
    cells = ANYWHERE + {"ibp": [], "views": RANGES[2:4]}.get(name, RANGES)
    rows = PEOPLE[columns].assign(share=np.nan)
    mixed, good, bad = with_cells(rows, cells), [0, -1], slice(1, -1)
    scores, message = asked(bnp.score, idata, mixed)
    assert all(f"'{column}' has" in message and str(value) in message for column, value in cells)
    assert (scores[bad] == -np.inf).all()
    xr.testing.assert_identical(scores[good], bnp.score(idata, rows[1:3]))
    found = asked(bnp.predict, idata, mixed)[0]
    xr.testing.assert_identical(found.isel(row=good), bnp.predict(idata, rows[1:3]))
    assert found[["membership", "mean", "novelty"]].isel(row=bad).to_dataarray().isnull().all()
    assert (found["label"][bad] == -1).all()
    filled, sure = asked(bnp.impute, idata, mixed, return_uncertainty=True)[0]
    assert list(filled["share"].iloc[good]) == list(bnp.impute(idata, rows[1:3])["share"])
    pd.testing.assert_frame_equal(filled.iloc[bad].astype(object), mixed.iloc[bad].astype(object))
    assert len(sure) == 2


@pytest.mark.parametrize("cell", [("age", -30), ("job", "student")])
def test_a_row_alone_gets_the_same_answer(cell):
    idata, row = fitted("mixture"), PEOPLE[:1].assign(**dict([cell]), share=np.nan)
    assert asked(bnp.score, idata, row)[0].item() == -np.inf
    assert asked(bnp.predict, idata, row)[0]["membership"].isnull().all()
    assert asked(bnp.impute, idata, row, return_uncertainty=True)[0][0][cell[0]].item() == cell[1]
    assert bnp.predict(idata, row, columns=cell[0])["membership"].sum() == pytest.approx(1)


@pytest.mark.parametrize(
    "query",
    [
        lambda idata, given: bnp.simulate(idata, 2, given=given, random_seed=1).to_xarray()[
            "share"
        ],
        lambda idata, given: bnp.density(idata, "share", given, grid=3)["mean"],
        lambda idata, given: bnp.weights(idata, given=given),
    ],
    ids=["simulate", "density", "weights"],
)
def test_nothing_is_conditioned_on_an_impossible_row(query):
    found = asked(query, fitted("mixture"), {"age": [-30, 30]})[0]
    assert found.sel(row=0).isnull().all()
    assert found.sel(row=1).notnull().all()
    with pytest.raises(ValueError, match="'age' has -30 in row 0"):
        query(fitted("mixture"), {"age": -30})


@pytest.mark.parametrize("cell", [("age", 0), ("share", 0), ("share", 1)])
def test_the_end_of_a_range_is_possible_but_far_from_these_data(cell):
    idata, column = fitted("mixture"), cell[0]
    rows = pd.concat([PEOPLE[:1].assign(**dict([cell])), PEOPLE])
    scores = bnp.score(idata, rows, columns=column).values
    assert -np.inf < scores[0] < scores[1:].min() - 1


@SLOW
@pytest.mark.parametrize("cell", [-1, 0.5, np.nan])
def test_a_document_with_a_cell_that_is_no_count(cell):
    counts = np.array([[9, 8, 0, 0], [0, 0, 7, 9]] * 10, float)
    idata, new = quick(bnp.hdp_topics(counts), 10, 30, 1), counts[:3].copy()
    new[1, 0] = cell
    with pytest.warns(bnp.DataWarning, match="'x0' in document 1"):
        scores, weights = bnp.score(idata, new), bnp.topics(idata, counts=new)["weight"]
    assert scores[1] == -np.inf
    assert scores[[0, 2]].values == pytest.approx(bnp.score(idata, new[::2]).values, abs=1)
    assert list(weights.isnull().all("topic")) == [False, True, False]


FEW = PEOPLE[["age", "change", "share"]][:15].assign(age=np.linspace(0.7, 4, 15) ** 1.1)
SMALL = {
    "mixture": bnp.dp_mixture,
    "rounded": lambda rows: bnp.dp_mixture(rows.round(1)),
    "views": bnp.sparse_crp_views,
    "lags": lambda rows: bnp.hdp_hmm(rows, lags=1),
    "wide": lambda rows: bnp.dp_mixture(
        rows.join(
            pd.DataFrame(np.random.default_rng(1).normal(size=(len(rows), 50))).add_prefix("x")
        )
    ),
}


@pytest.mark.parametrize(
    "name", ["mixture", *(pytest.param(name, marks=SLOW) for name in list(SMALL)[1:])]
)
@pytest.mark.filterwarnings("ignore:The new rows lack")
def test_a_range_that_few_rows_suggest_is_not_binding(name):
    idata = quick(SMALL[name](FEW), 20, 50, 1)
    for column, value, end in [("age", -0.3, 0), ("share", 1.2, 1), ("share", -0.1, 0)]:
        beyond, further = ({column: [x], "change": [np.nan]} for x in (value, 2 * value - end))
        found = bnp.score(idata, beyond).item()
        assert -np.inf < found < bnp.score(idata, FEW[[column]]).min()
        assert -np.inf < bnp.score(idata, further).item() < found - 0.1
        filled = bnp.impute(idata, pd.DataFrame(beyond))
        assert filled[column].item() == value
        assert np.isfinite(filled["change"].item())
    assert asked(bnp.score, idata, {"age": -999})[0].item() == -np.inf
    assert bnp.simulate(idata, 200, random_seed=1)["age"].min() >= 0


def test_limits_that_reach_below_such_a_range_keep_their_meaning():
    idata = quick(bnp.dp_mixture(FEW[["age"]]), 5, 30, 1)
    below, within = (bnp.score(idata, {"age": [pd.Interval(low, 1.5)]}) for low in (-5.0, 0.0))
    assert below.item() == pytest.approx(within.item(), abs=0.1)


@pytest.mark.filterwarnings("ignore:The new rows lack")
def test_a_scale_may_go_on_past_an_end_that_few_rows_reach(tmp_path):
    rows = PEOPLE[["change"]].assign(rating=np.repeat([2, 3, 4, 5], [3, 17, 20, 20]))
    quick(bnp.dp_mixture(rows), 20, 50, 1).to_netcdf(path := tmp_path / "fit.nc")
    found = asked(bnp.score, xr.load_datatree(path), {"rating": [2, 1, 0, -1, 1.5, 6]})[0].values
    assert found[0] > found[1] > found[2] > -np.inf
    assert (found[3:] == -np.inf).all()


@pytest.mark.parametrize(
    ("rows", "types"),
    [(FEW, {"age": "positive"}), (FEW.assign(age=[0, *FEW["age"][1:]]), None)],
    ids=["declared", "reached"],
)
def test_a_range_that_is_declared_or_reached_binds_few_rows_too(rows, types):
    idata = quick(bnp.dp_mixture(rows, types=types), 5, 30, 1)
    assert asked(bnp.score, idata, FEW[:1].assign(age=-0.3))[0].item() == -np.inf
