"""The numbers behind the density plot."""

import numpy as np
import pandas as pd
import pytest
from cases import quick

import bnp_models as bnp
from bnp_models.data.columns import Column
from bnp_models.models.mixture.density import _grid


@pytest.fixture(scope="module")
def idata():
    rng, truth = np.random.default_rng(0), np.arange(80) % 2
    x, y = rng.normal(6 * truth, size=(2, 80))
    frame = {
        "x": x,
        "mean": y,
        "n": rng.poisson(1 + 5 * truth),
        "kind": np.array(["a", "b"])[truth],
    }
    return quick(bnp.dp_mixture(pd.DataFrame(frame), types={"n": "count"}), 100)


@pytest.mark.parametrize("given", [{}, {"kind": "b"}, {"mean": 0.5, "n": 1}])
def test_the_mean_is_the_predictive_density(idata, given):
    found = bnp.density(idata, "x", given, grid=np.linspace(-8, 14, 111))
    assert found["mean"].integrate("x") == pytest.approx(1, abs=0.005)
    rows = pd.DataFrame({"x": found["x"], **given}).reindex(columns=["x", "mean", "n", "kind"])
    wanted = np.exp(bnp.score(idata, rows) - (bnp.score(idata, rows.assign(x=np.nan))))
    np.testing.assert_allclose(found["mean"], wanted, atol=0.015)
    peak = found.isel(x=found["mean"].values.argmax())
    assert 0.5 < peak["lower"] / peak["mean"] < 0.95 < 1.05 < peak["upper"] / peak["mean"] < 1.5


def test_two_columns_sum_to_one_columns_density(idata):
    both = bnp.density(idata, ["mean", "n"], grid={"mean": 20, "n": range(60)})
    assert both["mean"].sizes == {"mean (data)": 20, "n": 60}
    alone = bnp.density(idata, "mean", grid=20)
    np.testing.assert_allclose(both["mean"].sum("n"), alone["mean"], atol=1e-3)


def test_the_plot_draws_these_numbers(idata):
    ax = bnp.plots.density(idata, "n", given={"kind": "a"})
    found = bnp.density(idata, "n", given={"kind": "a"})
    np.testing.assert_array_equal(ax.lines[0].get_data(), [found["n"], found["mean"]])
    assert ax.get_title() == "Given kind = a"


def test_a_grid_stays_in_its_columns_range():
    cells = np.array([0.01, 0.5, 0.99])
    ends = {"real": [-0.088, 1.088], "positive": [0.001, 1.088], "proportion": [0.001, 0.999]}
    for kind, wanted in ends.items():
        np.testing.assert_allclose(_grid(Column("x", kind), cells, 2), wanted)
    assert list(_grid(Column("x", "ordinal", (1, 2, 5), True), cells, 300)) == [1, 2, 5]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": "kind"}, "A column must be one of"),
        ({"given": {"x": 1}}, "both in columns and in given"),
        ({"given": {"knid": "a"}}, "Each column of given"),
        ({"grid": 1}, "at least 2"),
        ({"grid": [0, np.nan]}, "finite"),
        ({"grid": {"n": 5}}, "Each key of grid"),
        ({"columns": "n", "grid": [0.5]}, "0.5, which the count column 'n' cannot be"),
    ],
)
def test_bad_requests_are_refused(idata, options, message):
    with pytest.raises(ValueError, match=message):
        bnp.density(idata, **{"columns": "x"} | options)


def test_columns_with_a_range_have_their_mass_inside_it():
    rng = np.random.default_rng(0)
    cells = rng.lognormal(size=60), rng.beta(2, 3, 60), rng.integers(1, 6, 60)
    types = {"dose": "positive", "part": "proportion", "rating": "ordinal"}
    idata = quick(bnp.dp_mixture(dict(zip(types, cells, strict=True)), types=types), 30)
    part = bnp.density(idata, "part", grid=np.linspace(-0.5, 1.5, 401))["mean"]
    assert part.sel(part=slice(0, 1)).integrate("part") == pytest.approx(1, abs=0.01)
    assert part[:101].max() == part[-101:].max() == 0
    assert bnp.density(idata, "dose")["dose"].min() > 0
    rating = bnp.density(idata, "rating", given={"dose": 1.0})["mean"]
    assert list(rating["rating"]) == [1, 2, 3, 4, 5]
    assert rating.sum() == pytest.approx(1)
    assert sum(
        bar.get_height() for bar in bnp.plots.density(idata, "rating").patches
    ) == pytest.approx(1)
    found = bnp.describe_clusters(idata).iloc[0]
    assert 1 < found["rating_lower"] < found["rating"] < found["rating_upper"] < 5
