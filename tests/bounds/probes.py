"""Tests that pass only if indices are checked. ``test_bounds.py`` runs them with the kernels' own.

Each reads past the end of a view but inside its array, so it is harmless without the check.
"""

import numpy as np
import pytest
from cases import CASES, likelihood_of
from numba import types

from bnp_models import _jit as compiling
from bnp_models.moves import blocks as table

SHORT = np.arange(9.0)[:3]
SIGNATURE = types.float64(types.float64[::1], types.int64)
KINDS = pytest.mark.parametrize("kind", ["compiled", "lean", "inlined", "summing", "closure"])


def picker(kind):
    def pick(x, i):
        return x[i]

    pick.__qualname__ += f"_{kind}"  # The store would take one kind for another.
    return getattr(compiling, kind)(pick)


def assert_checked(call):
    assert call(SHORT, 2) == 2
    with pytest.raises(IndexError):
        call(SHORT, 3)


@KINDS
def test_a_kernel_that_python_calls(kind):
    assert_checked(picker(kind))


@KINDS
def test_a_kernel_that_another_calls(kind):
    pick = picker(kind)
    assert_checked(compiling.closure(lambda x, i: pick(x, i)))


def test_a_formula():
    pick = picker("formula")
    assert_checked(compiling.closure(lambda x, i: pick(x, i)))


def test_a_kernel_that_is_called_through_its_address():
    address, call = compiling.address_of(picker("lean"), SIGNATURE), compiling.indirect(SIGNATURE)
    caller = compiling.closure(lambda address, x, i: call(address, (x, i)))
    assert_checked(lambda x, i: caller(address, x, i))


def test_a_family_as_the_moves_call_it():
    likelihood, _ = likelihood_of(CASES["binary"].x[:, :1], CASES["binary"].base)
    blocks, totals, three_rows = likelihood.blocks, np.zeros(likelihood.n_stats), np.zeros((2, 3))
    table.log_predictive(blocks, totals, three_rows[:1], np.empty(3))
    with pytest.raises(IndexError):
        table.log_predictive(blocks, totals, three_rows[:1], np.empty(4))
