"""These lean on Numba's insides, so they tell when a new Numba has moved them."""

import os
import subprocess
import sys

import pytest

from bnp_models.compiling import closure, decorators
from bnp_models.kernels.mixture.sweep import sweep

KERNELS = """
import numpy as np
from bnp_models.compiling import compiled, lean

@lean
def pick(x, i):
    return x[i]

@compiled
def outer(i):
    return pick(np.arange(9.0)[:3], i)

print(outer(int(__import__("sys").argv[1])), outer.stats.cache_hits.total())
"""


@pytest.fixture
def run(tmp_path):
    (tmp_path / "kernels.py").write_text(KERNELS)
    usual = {key: value for key, value in os.environ.items() if not key.startswith("NUMBA_")}

    def run(index, **variables):
        command = [sys.executable, tmp_path / "kernels.py", str(index)]
        done = subprocess.run(command, env=usual | variables, capture_output=True, text=True)
        return done.stdout.strip() or done.stderr

    return run


def test_numba_still_reads_our_cache_stamp():
    index = sweep._cache._cache_file
    assert decorators._fingerprint(sweep.__module__) in index._source_stamp
    assert "_source_stamp" in type(index)._load_index.__code__.co_names


def test_a_callee_gets_no_machine_code_of_its_own():
    inner = closure(lambda x: x + 1)
    assert closure(lambda x: 2 * inner(x))(3) == 8
    (result,) = inner._callee.overloads.values()
    assert not result.library.get_pointer_to_function(result.fndesc.llvm_func_name)
    assert inner(3) == 4


def test_the_cache_is_used_but_never_hides_bounds_checking(run):
    assert [run(1), run(1)] == ["1.0 0", "1.0 1"]
    assert "IndexError" in run(5, NUMBA_BOUNDSCHECK="1")


def test_kernels_run_where_no_folder_is_writable(run, tmp_path):
    blocked = tmp_path / "__pycache__"
    blocked.touch()  # Unlike permissions, this stops the superuser too.
    homes = dict.fromkeys(("HOME", "XDG_CACHE_HOME"), str(blocked))
    assert [run(2, **homes), run(2, **homes)] == ["2.0 0", "2.0 0"]
