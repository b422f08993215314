"""A cap that the user did not choose never becomes the answer."""

import cloudpickle
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from pitfalls.subjects import LINKS, SHORT_SEARCH, X, fit, grouping

import bnp_models as bnp
from bnp_models._pymc.builder import descriptions
from bnp_models.sampling import growing

pytestmark = pytest.mark.filterwarnings(SHORT_SEARCH)
TRUTH = np.arange(180) % 60
MANY = 50.0 * TRUTH + np.random.default_rng(0).normal(0, 0.2, 180)
BASE = bnp.NormalKnownVariance(1500, 1000, 1)


def many_groups(factory=bnp.dp_mixture, data=MANY, **options):
    return factory(data, base=BASE, **options)


def slots(model):
    return descriptions(model)[0].slots


@pytest.mark.parametrize(
    "make",
    [
        many_groups,
        lambda: many_groups(concentration=pm.Gamma.dist(2, 0.1), name="m"),
        lambda: many_groups(bnp.hdp_mixture, groups=np.arange(180) // 90),
        lambda: cloudpickle.loads(cloudpickle.dumps(many_groups().copy())),
    ],
    ids=["dp", "own prior", "hdp", "pickled copy"],
)
@pytest.mark.thorough
def test_sixty_groups_are_found_from_a_default_of_fifty(make):
    model = make()
    assert slots(model) == [50]
    idata = fit(model)
    assert grouping(bnp.partition(idata)) == grouping(TRUTH)
    assert slots(model) == [100]
    options = {"quiet": True, "cores": 1, "compute_convergence_checks": False}
    assert bnp.resume(idata, 2, model=make(), **options).posterior.sizes["draw"] == 22


# The constants that set each default, and data that need more than one slot.
OTHERS = {
    "ibp_linear_gaussian": ("linear.ibp", ["USUAL_SLOTS"], X),
    "sparse_crp_product": ("linear.sparse_product", ["USUAL_SLOTS"], X),
    "sparse_crp_network": ("network.factory", ["USUAL_SLOTS"], LINKS),
    "sparse_crp_views": ("views.factory", ["FEWEST_SLOTS", "MOST_SLOTS"], X),
    "hdp_topics": ("topics.factory", ["MOST_DEFAULT_SLOTS"], 6 * (X > 4)),
}


@pytest.mark.thorough
@pytest.mark.parametrize("name", OTHERS)
def test_every_other_default_grows_until_it_has_room(name, monkeypatch):
    module, constants, data = OTHERS[name]
    for each in constants:
        monkeypatch.setattr(f"bnp_models.models.{module}.{each}", 1)
    model = getattr(bnp, name)(data)
    assert slots(model)[0] == 1
    assert not fit(model).sample_stats["cap_reached"].any()
    assert slots(model)[0] > 1


@pytest.mark.thorough
def test_the_draws_are_the_same_on_two_cores_and_in_a_second_run():
    first = fit(model := many_groups(), chains=2).posterior.to_dataset()
    xr.testing.assert_equal(first, fit(model, chains=2).posterior.to_dataset())
    xr.testing.assert_equal(first, fit(many_groups(), chains=2, cores=2).posterior.to_dataset())


def test_a_chosen_cap_stays():
    with pytest.warns(bnp.CapWarning, match="max_clusters=50"):
        fit(model := many_groups(max_clusters=50), 50)
    assert slots(model) == [50]


@pytest.mark.parametrize("obstacle", ["memory", "plain", "variable below", "changed table"])
def test_a_default_that_cannot_grow_stops_the_run(obstacle, monkeypatch):
    table = pd.DataFrame({"x": MANY})
    with many_groups(data=table) as model:
        if obstacle == "memory":
            monkeypatch.setattr(growing, "MOST_BYTES", 1000)
        elif obstacle == "variable below":
            pm.Deterministic("twice", 2 * model["n_clusters"])
        elif obstacle == "changed table":
            table.loc[0, "x"] = 1.0
    before, sample = dict(model.named_vars), pm.sample if obstacle == "plain" else bnp.sample
    with pytest.raises(ValueError, match="default cap max_clusters=50 is full"):
        sample(model=model, draws=50, tune=100, chains=1, quiet=True, random_seed=1)
    assert model.named_vars == before
    assert len(model.coords["cluster"]) == 50


def test_a_hand_written_priors_default_is_known_as_one():
    assert bnp.IBP.dist(1.0, n=5).owner.op.default_caps == ("max_features",)
    assert not bnp.IBP.dist(1.0, n=5, max_features=3).owner.op.default_caps
    assert not bnp.SparseCRPProduct.dist(1.0, 0.1, shape=(5, 3)).owner.op.default_caps
