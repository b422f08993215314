"""The credible ball against brute force, and labels from other samplers."""

import itertools

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from reference.partitions import canonical
from sklearn.metrics import mutual_info_score

import bnp_models as bnp


def vi(a, b):
    return mutual_info_score(a, a) + mutual_info_score(b, b) - 2 * mutual_info_score(a, b)


def binder(a, b):
    pairs = itertools.combinations(range(len(a)), 2)
    return np.mean([(a[i] == a[j]) != (b[i] == b[j]) for i, j in pairs])


RNG = np.random.default_rng(0)
DRAWS = np.where(RNG.random((40, 9)) < 0.75, np.arange(9) // 3, RNG.integers(5, size=(40, 9)))


@pytest.mark.parametrize("loss", [vi, binder])
def test_the_ball_and_its_bounds_follow_their_definitions(loss):
    centre = bnp.partition(DRAWS, loss=loss.__name__).values
    drawn = [(round(loss(centre, z), 9), len(set(z)), canonical(z)) for z in DRAWS]
    for ci_prob in (0.1, 0.55, 0.95, 1):
        ball = bnp.credible_ball(DRAWS, ci_prob=ci_prob, loss=loss.__name__)
        radius = min(r for r, *_ in drawn if np.mean([d <= r for d, *_ in drawn]) >= ci_prob)
        inside = [each for each in drawn if each[0] <= radius]
        assert ball["radius"] == pytest.approx(radius)
        assert ball["probability"] == len(inside) / 40
        assert list(ball["estimate"]) == list(centre)
        for bound, sign in {"horizontal": 0, "upper": -1, "lower": 1}.items():
            distance, count, z = max(inside, key=lambda each: (sign * each[1], each[0]))
            found = ball.sel(bound=bound)
            assert (found["n_clusters"], canonical(found["labels"].values)) == (count, z)
            assert found["distance"] == pytest.approx(distance)


def test_a_ball_can_have_another_centre_or_no_width():
    draws = [[0, 0, 1, 1]] * 5
    assert bnp.credible_ball(draws)["radius"] == 0
    assert bnp.credible_ball(draws, [7, 7, 7, 7])["radius"] == pytest.approx(np.log(2))


FORMS = {
    "from one": DRAWS + 1,
    "chains": DRAWS.reshape(2, 20, 9),
    "negative": -DRAWS,
    "huge": DRAWS + 2**62 + 10 * np.arange(40)[:, None],
    "beyond 64 bits": DRAWS.astype(object) + 10**30,
    "floats": np.asfortranarray(DRAWS - 2.0),
    "lists": DRAWS.tolist(),
    "frame": pd.DataFrame(DRAWS, dtype="Int64"),
    "transposed": xr.DataArray(DRAWS.T, dims=["row", "draw"]),
}


@pytest.mark.parametrize("form", FORMS)
def test_bare_labels_give_what_a_result_does(form):
    posterior = xr.Dataset({"z": (("chain", "draw", "row"), DRAWS[None])}, {"row": range(9)})
    idata = xr.DataTree.from_dict({"posterior": posterior})
    for summarise in (bnp.partition, bnp.similarity, bnp.credible_ball):
        xr.testing.assert_identical(summarise(FORMS[form]), summarise(idata))


def test_a_frame_names_the_rows():
    frame = pd.DataFrame([[1, 1, 2], [1, 2, 2]], columns=list("abc"))
    assert bnp.similarity(frame).sel(row="a", other_row="b") == 0.5


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([0, 1, 1], r"shape \(3,\)"),
        (np.zeros((0, 3), int), r"shape \(0, 3\)"),
        ([[0, 1], [0]], "differ in length"),
        ([[0, 1.5]], "one is 1.5"),
        ([[0, np.inf]], "one is inf"),
        ([[0, np.nan]], "missing"),
        (np.ma.masked_equal([[0, 1]], 1), "missing"),
        ([["a", "b"]], "whole numbers"),
        ("fit.nc", "Got str"),
    ],
)
def test_what_is_not_labels_is_refused(labels, message):
    with pytest.raises((TypeError, ValueError), match=message):
        bnp.partition(labels)
