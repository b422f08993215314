import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.graph import vectorize_graph

from bnp_models._pymc.counts import count_used

CASES = [
    (np.array([[127, -128, 127, 0], [3, 3, 3, 3]], "int8"), [3, 1]),
    (np.array([[[0, 2, 0], [0, 0, 1]], [[0, 0, 0], [0, 0, 0]]], "int16"), [2, 0]),
]


@pytest.mark.parametrize("mode", ["FAST_COMPILE", "NUMBA"])
@pytest.mark.parametrize(("draws", "counts"), CASES)
def test_counts_one_draw_and_many(mode, draws, counts):
    one, many = (pt.tensor(dtype=draws.dtype, shape=draws.shape[start:]) for start in (1, 0))
    outputs = [count_used(one), vectorize_graph(count_used(one), {one: many})]
    first, every = pytensor.function([one, many], outputs, mode=mode)(draws[0], draws)
    assert (first, every.tolist()) == (counts[0], counts)
