import itertools

import numpy as np
import pymc as pm
import pytensor
import pytest
from cases import quick
from reference.compare import assert_frequencies, normalise
from reference.partitions import all_partitions, canonical, seating_probability

import bnp_models as bnp

PARTITIONS = all_partitions(4)
LABELLINGS = np.array(list(itertools.product(range(4), repeat=4)))


def law(c, d, most=4):
    return normalise({z: seating_probability(z, c, d) for z in PARTITIONS if max(z) < most})


@pytest.mark.parametrize(("c", "d"), [(1.0, 0.0), (-0.2, 0.5), (1e3, 0.99), (1e-3, 0.0)])
def test_logp_is_the_seating_probability(c, d):
    p = np.exp(pm.logp(bnp.CRP.dist(c, d, n=4), LABELLINGS).eval(mode="FAST_COMPILE"))
    exact = law(c, d)
    np.testing.assert_allclose(p, [exact.get(tuple(z), 0) for z in LABELLINGS])


def test_slot_labellings_share_a_partitions_probability():
    z = bnp.CRP.dist(0.7, 0.3, n=4, max_clusters=4)
    totals = dict.fromkeys(PARTITIONS, 0.0)
    for labels, log_p in zip(LABELLINGS, pm.logp(z, LABELLINGS).eval(), strict=True):
        totals[canonical(labels)] += np.exp(log_p)
    assert totals == pytest.approx(law(0.7, 0.3))
    assert pm.logp(z, [0, 0, 0, 4]).eval(mode="FAST_COMPILE") == -np.inf


@pytest.mark.parametrize("mode", [None, "FAST_COMPILE"])
def test_draws_follow_the_law_and_the_seed(mode):
    z = bnp.CRP.dist(0.7, 0.3, n=4, size=12_000)
    draws = pm.draw(z, random_seed=1, mode=mode)
    assert draws.dtype == np.int8
    assert_frequencies([tuple(row) for row in draws], law(0.7, 0.3))
    np.testing.assert_array_equal(draws, pm.draw(z, random_seed=1, mode="FAST_COMPILE"))


def test_capped_draws_are_conditioned_and_warn():
    with pytest.warns(bnp.CapWarning, match="max_clusters=2"):
        draws = pm.draw(bnp.CRP.dist(2, 0.3, n=4, max_clusters=2, size=12_000), random_seed=1)
    assert_frequencies([canonical(row) for row in draws], law(2, 0.3, most=2))


def test_the_step_samples_every_labelling_of_the_prior():
    with pm.Model(coords={"row": list("abc")}) as model:
        bnp.CRP("z", 0.7, 0.3, dims="row", max_clusters=3)
    labellings = list(itertools.product(range(3), repeat=3))
    exact = np.exp(pm.logp(model["z"], np.array(labellings)).eval(mode="FAST_COMPILE"))
    draws = quick(model, 8000).posterior["z"].values.reshape(-1, 3)
    assert_frequencies([tuple(row) for row in draws], dict(zip(labellings, exact, strict=True)))


def test_the_support_point_has_positive_probability():
    with pm.Model() as model:
        bnp.CRP("a", 1.0, n=300)
        bnp.CRP("b", 1.0, 0.5, shape=5, max_clusters=3)
    point = model.initial_point()
    assert (point["a"].dtype, point["b"].dtype) == (np.int16, np.int8)
    assert np.isfinite(model.compile_logp(mode="FAST_COMPILE")(point))


def test_the_concentration_has_a_gradient():
    c = pytensor.tensor.dscalar()
    slope = pytensor.grad(pm.logp(bnp.CRP.dist(c, n=3), [0, 0, 1]), c)
    assert slope.eval({c: 2.0}, mode="FAST_COMPILE") == pytest.approx(1 / 2 - 1 / 3 - 1 / 4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"concentration": 0, "n": 3}, "concentration must be positive"),
        ({"concentration": -0.5, "discount": 0.5, "n": 3}, "greater than -discount"),
        ({"concentration": 1, "discount": 1, "n": 3}, "discount must be"),
        ({"concentration": 1}, "number of rows"),
        ({"concentration": 1, "n": 3, "shape": 4}, "n is 3"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        bnp.CRP.dist(**arguments)
