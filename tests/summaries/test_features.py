"""Effects, where a draw holds one feature several times."""

import numpy as np
import pytest
from cases import quick

import bnp_models as bnp

pytestmark = pytest.mark.filterwarnings("ignore::bnp_models.ConvergenceWarning")
ROWS = np.arange(40)


def blank(factory):
    """Return a result, and its labels and effects to fill in."""
    idata = quick(factory(np.random.default_rng(0).normal(size=(40, 1))), 10, 0, 1)
    z, effects = (idata.posterior[key].values[0] for key in ("z", "effects"))
    z[:], effects[:] = 0, 0
    return idata, z, effects[..., 0]


def test_a_repeated_restaurant_has_the_sum_of_its_effects():
    idata, z, effects = blank(bnp.sparse_crp_product)
    tables = np.repeat([0, 1, 2], [20, 12, 8])
    z[..., 1], z[..., 2], z[..., 4] = tables, ROWS % 3, 2 - tables
    effects[:, :9] = [1, 2, 4, 7, 8, 9, 30, 20, 10]
    found = bnp.features(idata)
    assert found["size"].values.tolist() == [26, 20]
    total = np.array([11, 22, 34])
    np.testing.assert_allclose(found.attrs["effects"][1, :, 0], total - total[tables].mean())


@pytest.mark.parametrize("sparse", [False, True], ids=["ibp", "product"])
def test_features_that_coincide_in_some_draws_count_their_effects_once(sparse):
    idata, z, effects = blank(bnp.sparse_crp_product if sparse else bnp.ibp_linear_gaussian)
    z[..., 0], z[..., 1] = ROWS >= 24, ROWS >= 24
    z[4:, 24:26, 1] = 0
    effects[:, [1, 3] if sparse else [0, 1]] = 3.0, 1.0
    found = bnp.features(idata).attrs["effects"].values[..., 0]
    steps = found[:, 1] - found[:, 0] if sparse else found
    # In four draws of ten, each has half of the sum.
    np.testing.assert_allclose(steps, [0.6 * 3 + 0.4 * 2, 0.6 * 1 + 0.4 * 2])
