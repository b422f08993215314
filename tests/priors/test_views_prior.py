"""Forward draws of views and their clusters, against enumeration."""

import collections

import pymc as pm
import pytest
from cases import MIXED, MIXED_BASES, MIXED_TYPES, assert_views
from reference import views as ref

import bnp_models as bnp


@pytest.fixture(scope="module")
def drawn():
    options = {"base": MIXED_BASES, "types": MIXED_TYPES, "M": 5, "gamma": 1.2, "discount": 0.4}
    model = bnp.sparse_crp_views(MIXED, **options)
    return pm.draw([model["z"], model["view"]], 9000, random_seed=1, mode="FAST_COMPILE")


def compare(drawn, gamma):
    exact = collections.Counter(ref.prior(4, 3, gamma, 0.4, 5))
    assert_views(list(map(ref.state_of, *drawn)), exact)


def test_draws_follow_the_law(drawn):
    compare(drawn, 1.2)


def test_a_wrong_gamma_is_caught(drawn):
    with pytest.raises(AssertionError, match="!="):
        compare(drawn, 1.5)
