"""The cache of compiled code."""

import gc
import math
import os
import pickle
import subprocess
import sys
import weakref

import numba
import numpy as np
import pytest
from pytensor.link.numba.dispatch.basic import numba_funcify_and_cache_key

from bnp_models._jit import address_of, closure, fingerprint, fingerprints
from bnp_models._jit.vector_math import exp
from bnp_models._pymc import counts, labels

KERNELS = """
import numpy as np
from bnp_models._jit import compiled, lean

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


def test_the_cache_is_used_but_never_hides_bounds_checking(run):
    assert [run(1), run(1)] == ["1.0 0", "1.0 1"]
    assert "IndexError" in run(5, NUMBA_BOUNDSCHECK="1")


def test_kernels_run_where_no_folder_is_writable(run, tmp_path):
    blocked = tmp_path / "__pycache__"
    blocked.touch()  # Unlike permissions, this stops the superuser too.
    homes = dict.fromkeys(("HOME", "XDG_CACHE_HOME"), str(blocked))
    assert [run(2, **homes), run(2, **homes)] == ["2.0 0", "2.0 0"]


def test_a_full_disk_costs_only_the_cache(run, tmp_path):
    limit = "import resource as r; r.setrlimit(r.RLIMIT_FSIZE, (3000, 3000))"
    assert run(1) == "1.0 0"
    changed = KERNELS.replace("x[i]", "x[i] + 5")
    (tmp_path / "kernels.py").write_text(changed.replace("\n@lean", f"{limit}\n@lean"))
    assert [run(1), run(1)] == ["6.0 0", "6.0 0"]


def test_a_constant_from_another_file_is_part_of_the_key(monkeypatch, tmp_path):
    def key(constant):
        package = tmp_path / constant / "bnp_models"
        (package / "deep").mkdir(parents=True)
        (package / "deep/numbers.py").write_text(f"TINY = {constant}")
        (package / "deep/__init__.py").write_text("from bnp_models.deep.numbers import TINY")
        (package / "kernel.py").write_text("from bnp_models.deep import (\n    TINY,\n)")
        monkeypatch.setattr(fingerprints, "ROOT", package.parent)
        return fingerprint(eval(compile("lambda: 0", package / "kernel.py", "eval")))

    assert key("1") != key("2")


def test_pytensors_cache_of_our_operations_has_a_version(monkeypatch):
    for module, op in ((counts, counts.CountUsed(1)), (labels, labels.Widen())):
        before = numba_funcify_and_cache_key(op)[1]
        monkeypatch.setattr(module, "fingerprint", lambda _: 1)
        assert numba_funcify_and_cache_key(op)[1] not in (None, before)


SIDE_BY_SIDE = """
import logging, sys
from bnp_models._jit import helper, job, side_by_side, telling_of_compiling
from bnp_models.families.moments import log_beta
from bnp_models._jit.vector_math import exp

helper.usable_cores = lambda: 2
if sys.argv[1] == "1":
    sys.executable = "no such program"
logging.basicConfig(level="INFO", stream=sys.stdout, format="%(message)s")
with telling_of_compiling(), side_by_side([job(log_beta, 1.0, 1.0)]):
    print(exp(0.0))
print(len(log_beta.overloads))
print(log_beta(1.0, 1.0), log_beta.stats.cache_hits.total(), exp.stats.cache_hits.total())
"""


@pytest.mark.thorough
def test_a_helper_fills_the_cache_and_compiling_is_announced(run, tmp_path):
    (tmp_path / "kernels.py").write_text(SIDE_BY_SIDE)
    first, second = (run(0, NUMBA_CACHE_DIR=str(tmp_path / "cache")).splitlines() for _ in "ab")
    assert first[0].startswith("Compiling the sampler")
    assert first[1:] == ["1.0", "1", "0.0 1 0"]
    assert second == ["1.0", "1", "0.0 1 1"]


@pytest.mark.thorough
def test_what_a_helper_fails_to_compile_is_compiled_here(run, tmp_path):
    (tmp_path / "kernels.py").write_text(SIDE_BY_SIDE)
    assert run(1, NUMBA_CACHE_DIR=str(tmp_path / "cache")).splitlines()[-1] == "0.0 0 0"


def test_a_function_that_is_not_ours_can_call_a_kernel_that_calls_others():
    inner = closure(lambda x: exp(x) + 1)
    assert numba.njit(lambda x: 2 * inner(x))(0.0) == 4 == closure(lambda x: 2 * inner(x))(0.0)


def test_a_kernel_lends_no_copy_of_its_callees_to_other_code():
    """LLVM changes how those copies are called, so code that got one by name would crash."""
    inner = closure(lambda x, unused: math.lgamma(x) + np.sort(np.ones(9) * x).sum(), True)
    kernel = closure(lambda x: inner(x, 0.0) + inner(x + 1, 0.0) + inner(x + 2, 0.0), True)
    assert kernel(1.0) == pytest.approx(54 + math.log(2))
    assert numba.njit(lambda x: inner(x, 1.0) + inner(x + 1, 2.0))(1.0) == 27
    (result,) = kernel.overloads.values()
    copies = [f for f in result.library.get_defined_functions() if f.linkage.name == "internal"]
    assert copies
    assert all(".in." in each.name for each in copies)


def test_a_kernel_lives_as_long_as_its_address_may_be_called():
    kernel = numba.njit(lambda x: x / 2)
    address_of(kernel, numba.float64(numba.float64))
    alive = weakref.ref(kernel)
    del kernel
    gc.collect()
    assert alive() is not None


def test_another_process_can_unpickle_a_kernel():
    program = "import pickle, sys; print(pickle.load(sys.stdin.buffer)(0.0))"
    done = subprocess.run(
        [sys.executable, "-c", program], input=pickle.dumps(exp), capture_output=True
    )
    assert done.stdout.strip() == b"1.0", done.stderr


def test_compiling_leaves_the_garbage_collector_as_it_was():
    assert closure(lambda x: x + 1)(1) == 2
    assert gc.get_freeze_count() == 0
