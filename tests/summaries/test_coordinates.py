"""A result is read by its coordinates, and a subset that cannot be answered is refused."""

import functools
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from pitfalls.subjects import LINKS, SHORT_SEARCH, TRUTH, X, build, fit, grouping

import bnp_models as bnp
from bnp_models.results.component import components
from bnp_models.sampling.matching import in_model_order, last_point
from bnp_models.sampling.rebuild import rebuild

pytestmark = [pytest.mark.thorough, pytest.mark.filterwarnings(SHORT_SEARCH)]
ROWS = [f"r{i}" for i in range(30)]
NUMBERS = pd.DataFrame(X * [1, 2], ROWS, ["b", "a"])
MIXED = NUMBERS.assign(kind=np.array(["x", "y", "z"])[TRUTH * (1 + np.arange(30) % 4 // 2)])
DATA = {
    "mixture": MIXED,
    "views": MIXED,
    "ibp": NUMBERS,
    "product": NUMBERS,
    "network": pd.DataFrame(LINKS, ROWS, ROWS),
}
AGAIN = {"quiet": True, "cores": 1, "compute_convergence_checks": False, "random_seed": 1}


@functools.cache
def fitted(name):
    return fit(build(name, DATA[name]), chains=2)


def scrambled(idata, rows=True):
    """Shuffle every dimension and the order of them, differently in each group."""
    rng = np.random.default_rng(0)

    def scramble(group):
        dims = [dim for dim in group.dims if rows or dim != "row"]
        group = group.isel({dim: rng.permutation(group.sizes[dim]) for dim in dims})
        return group.transpose(*reversed(list(group.dims)))

    return idata.map_over_datasets(scramble)


def answers(name, idata):
    """Return what does not depend on the order of the rows, by row label."""
    found = {"summary": bnp.summary(idata)["mean"].sort_index().to_xarray()}
    if name == "network":
        found["links"] = bnp.link_probabilities(idata)
    else:
        found["left out"] = bnp.score(idata)
        found["new"] = bnp.score(idata, DATA[name][::7])
    if name == "mixture":
        found["similarity"] = bnp.similarity(idata)
    if name == "views":
        found["dependence"] = bnp.dependence(idata)
    if name in ("ibp", "product"):
        found["effects"] = abs(bnp.features(idata).attrs["effects"])
    return {key: each.sortby(list(each.dims)) for key, each in found.items()}


@pytest.mark.parametrize("name", DATA)
def test_no_order_changes_an_answer(name):
    wanted, found = answers(name, fitted(name)), answers(name, scrambled(fitted(name)))
    for key in wanted:
        xr.testing.assert_allclose(found[key], wanted[key], rtol=1e-7)


def test_labels_stay_with_their_rows():
    idata, other = fitted("mixture"), scrambled(fitted("mixture"))
    labels = bnp.partition(idata)
    assert grouping(bnp.partition(other).sel(row=ROWS)) == grouping(labels)
    pd.testing.assert_frame_equal(
        bnp.describe_clusters(other, labels), bnp.describe_clusters(idata, labels)
    )
    assert bnp.check_recovery(other, labels).recovered


@pytest.mark.parametrize("name", DATA)
def test_a_reordered_result_resumes_as_the_original_does(name):
    idata, model = fitted(name), build(name, DATA[name])
    wanted = bnp.resume(idata, 2, **AGAIN).posterior.to_dataset()
    for other, given in ((scrambled(idata, rows=False), None), (scrambled(idata), model)):
        found = bnp.resume(other, 2, model=given, **AGAIN)
        xr.testing.assert_allclose(found.posterior.to_dataset(), wanted)
        assert found.sample_stats.sizes["draw"] == 22


@pytest.mark.parametrize("name", ["product", "network"])
def test_tables_keep_their_effects_when_sorted_rows_are_resumed(name):
    def log_likelihood(idata):
        model = rebuild(components(idata))
        point = last_point(in_model_order(idata, model), model, 0)
        return model.compile_logp(mode="FAST_COMPILE")(point)

    backwards = fitted(name).isel(row=slice(None, None, -1))
    assert log_likelihood(backwards) == pytest.approx(log_likelihood(fitted(name)))


def test_a_users_prior_follows_its_own_labels():
    with pm.Model(coords={"mine": ["second", "first"]}) as model:
        scale = pm.Data("scale", [0.3, 30.0], dims="mine")
        bnp.dp_mixture(NUMBERS, base=bnp.NormalInverseGamma(scale=scale))
    idata = fit(model)
    xr.testing.assert_allclose(bnp.score(idata.isel(mine=[1, 0])), bnp.score(idata))
    with pytest.raises(ValueError, match="lacks 'first'"):
        bnp.score(idata.isel(mine=[0]))


@pytest.mark.parametrize(
    ("name", "selection", "query", "message"),
    [
        ("mixture", {"row": slice(20)}, bnp.score, "subset of the rows"),
        ("mixture", {"row": slice(20)}, bnp.resume, "subset of the rows"),
        ("mixture", {"row": [0, *range(29)]}, bnp.score, "or from repeats"),
        ("mixture", {"row": 0}, bnp.partition, "has the dimensions"),
        ("mixture", {"column": [0, 2]}, bnp.score, "lacks 'a'"),
        ("mixture", {"column": 0}, bnp.impute, "has the dimensions"),
        ("mixture", {"real_column": [1]}, bnp.score, "lacks 'b'"),
        ("views", {"feature": [0]}, bnp.dependence, "lacks 1"),
        ("ibp", {"feature": slice(5)}, bnp.features, "lacks 5"),
        ("product", {"row": slice(20)}, bnp.features, "subset of the rows"),
        ("product", {"value": slice(2)}, bnp.features, "lacks 2"),
        ("network", {"row": slice(20)}, bnp.link_probabilities, "subset of the rows"),
    ],
)
def test_a_subset_that_cannot_be_answered_is_refused(name, selection, query, message):
    with pytest.raises(ValueError, match=message):
        query(fitted(name).isel(selection))


def test_a_subset_that_can_be_answered_is():
    some = fitted("mixture").isel(row=slice(10), column=[0])
    assert grouping(bnp.partition(some)) == grouping(TRUTH[:10])
    assert bnp.describe_clusters(fitted("mixture").isel(row=slice(10)))["size"].sum() == 10


@pytest.mark.parametrize("change", [lambda z: z + 30, lambda z: z - 30, lambda z: z.where(z.draw)])
def test_impossible_labels_reach_no_kernel(change):
    idata = fitted("mixture").copy()
    idata["posterior"]["z"] = change(idata["posterior"]["z"])
    with pytest.raises(ValueError, match="whole numbers from 0 to 29"):
        bnp.score(idata)


def test_repeated_row_labels_cannot_be_matched_across_groups():
    idata = fit(build("mixture", NUMBERS.set_axis(np.arange(30) // 2)))
    backwards = idata.isel(row=slice(None, None, -1))
    np.testing.assert_allclose(bnp.score(backwards), bnp.score(idata)[::-1])
    idata["posterior"] = backwards["posterior"]
    with pytest.raises(ValueError, match="repeated labels"):
        bnp.score(idata)


@pytest.mark.parametrize("name", DATA)
def test_a_reordered_result_of_format_version_1(name):
    idata = xr.load_datatree(Path(__file__).parents[1] / f"saved/v1-{name}.nc")
    query = bnp.link_probabilities if name == "network" else bnp.score
    total = float(query(scrambled(idata, rows=False)).sum())
    assert total == pytest.approx(idata.attrs["checksum"], rel=1e-4)


def test_hand_written_features_know_their_rows():
    with pm.Model(coords={"who": ROWS[:4], "what": list("abcd")}) as model:
        bnp.IBP("held", 1.0, K=4, dims=("who", "what"))
    idata = pm.sample(20, tune=5, chains=1, model=model, **AGAIN)
    pd.testing.assert_frame_equal(bnp.summary(scrambled(idata)), bnp.summary(idata))
    assert bnp.features(scrambled(idata), name="held").dims == ("who", "feature")
