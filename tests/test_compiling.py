"""The store of compiled code."""

import gc
import math
import os
import pickle
import subprocess
import sys
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pytest
from pytensor.link.numba.dispatch.basic import numba_funcify_and_cache_key

from bnp_models._jit import address_of, closure, fingerprint, fingerprints, store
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
    usual["NUMBA_CACHE_DIR"] = str(tmp_path / "cache")

    def run(index, script="kernels.py", **variables):
        command = [sys.executable, tmp_path / script, str(index)]
        done = subprocess.run(command, env=usual | variables, capture_output=True, text=True)
        return done.stdout.strip() or done.stderr

    return run


def test_the_cache_is_used_but_never_hides_bounds_checking(run):
    assert [run(1), run(1)] == ["1.0 0", "1.0 1"]
    assert "IndexError" in run(5, NUMBA_BOUNDSCHECK="1")


def test_kernels_run_where_no_folder_is_writable(run, tmp_path):
    blocked = tmp_path / "cache"
    blocked.touch()  # Unlike permissions, this stops the superuser too.
    assert [run(2), run(2)] == ["2.0 0", "2.0 0"]


def test_a_damaged_file_is_compiled_again_and_old_code_never_returns(run, tmp_path):
    assert run(1) == "1.0 0"
    (first,) = (tmp_path / "cache/bnp-models").iterdir()
    (tmp_path / "kernels.py").write_text(KERNELS.replace("x[i]", "x[i] + 5"))
    assert run(1) == "6.0 0"
    (second,) = set(first.parent.iterdir()) - {first}
    for content in (second.read_bytes()[:-100], first.read_bytes()):
        second.write_bytes(content)
        assert run(1) == "6.0 0"
    assert run(1) == "6.0 1"


def test_a_copy_of_the_source_elsewhere_shares_the_store(run, tmp_path):
    assert run(1) == "1.0 0"
    (tmp_path / "clone").mkdir()
    (tmp_path / "clone/kernels.py").write_text(KERNELS)
    assert run(1, script="clone/kernels.py") == "1.0 1"


def test_bundled_kernels_serve_only_a_processor_that_can_run_them(run, tmp_path):
    portable = {"NUMBA_CPU_NAME": store.PORTABLE_CPU, "NUMBA_CPU_FEATURES": ""}
    bundling = (
        "import os, pathlib; from bnp_models._jit import store\n"
        "store.BUNDLED = pathlib.Path(__file__).with_name('bundled')\n"
        "store._NEEDS = os.environ.get('NEEDS', '').split()\n"
    )
    (tmp_path / "kernels.py").write_text(bundling + KERNELS)
    assert run(1, **portable) == "1.0 0"
    (tmp_path / "cache/bnp-models").rename(tmp_path / "bundled")
    assert [run(1), run(1, NEEDS="no-such-instructions")] == ["1.0 1", "1.0 0"]


def test_only_kernels_that_are_long_unused_are_forgotten(monkeypatch, tmp_path):
    monkeypatch.setattr(store, "folder", lambda: tmp_path)
    target, long_ago = ("a", "b", "c"), (time.time() - 2 * store.KEPT_FOR,) * 2
    for source in ("used", "unused"):
        store.write(source, target, source.encode())
    (tmp_path / "notes.txt").touch()
    for path in tmp_path.iterdir():
        os.utime(path, long_ago)
    store.read("used", target)
    store._forget_unused.cache_clear()
    store.write("new", target, b"new")
    assert [store.read(each, target) for each in ("used", "unused", "new")] == [
        b"used",
        None,
        b"new",
    ]
    assert (tmp_path / "notes.txt").exists()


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
import logging, os, sys, time
from bnp_models._jit import helper, job, side_by_side, store, telling_of_compiling, within_cores
from bnp_models.families.moments import log_beta

helper.usable_cores = lambda: 2
sys.executable = os.environ.get("PYTHON", sys.executable)
logging.basicConfig(level="INFO", stream=sys.stdout, format="%(message)s")
started = []
sys.addaudithook(lambda event, _: started.append(1) if event == "subprocess.Popen" else None)
jobs = [job(log_beta, 1.0, 1.0)]
with within_cores(int(sys.argv[1])), telling_of_compiling(), side_by_side(jobs):
    for _ in range(int(os.environ.get("PATIENCE", 0))):
        time.sleep(0.1 * log_beta.awaits_storing(jobs[0].types))
print(log_beta(1.0, 1.0), log_beta.stats.cache_hits.total(), len(started))
"""


@pytest.mark.thorough
def test_a_helper_fills_the_store_and_compiling_is_announced(run, tmp_path):
    (tmp_path / "kernels.py").write_text(SIDE_BY_SIDE)
    first, second = (run(2, PATIENCE="1200").splitlines() for _ in "ab")
    assert first[0].startswith("Compiling the sampler")
    assert (first[1:], second) == (["0.0 1 1"], ["0.0 1 0"])


@pytest.mark.thorough
def test_one_core_means_one_process(run, tmp_path):
    (tmp_path / "kernels.py").write_text(SIDE_BY_SIDE)
    assert run(1).splitlines()[-1] == "0.0 0 0"


@pytest.mark.thorough
@pytest.mark.parametrize("program", [None, "exit 1", "echo hello; exec sleep 3600"])
def test_a_helper_that_is_missing_fails_or_never_answers_is_done_without(run, tmp_path, program):
    (tmp_path / "kernels.py").write_text(SIDE_BY_SIDE)
    if program:
        (tmp_path / "host").write_text(f"#!/bin/sh\n{program}\n")
        (tmp_path / "host").chmod(0o755)
    assert run(2, PYTHON=str(tmp_path / "host")).splitlines()[-1] == "0.0 0 1"


FIT = """
import bnp_models as bnp
idata = bnp.sample(bnp.dp_mixture(bnp.datasets.faithful()), draws=100, random_seed=1, quiet=True)
print(idata.posterior["concentration"].sum().item())
"""


@pytest.mark.long
def test_three_first_fits_share_an_empty_store_and_survive_its_damage(run, tmp_path):
    (tmp_path / "kernels.py").write_text(FIT)
    with ThreadPoolExecutor(3) as pool:
        (answer,) = set(pool.map(run, range(3)))
    files = sorted((tmp_path / "cache/bnp-models").iterdir())
    for path, other in zip(files[::3], files[1::3], strict=False):
        path.write_bytes(other.read_bytes())
        other.write_bytes(other.read_bytes()[:1000])
    assert float(answer) == float(run(0)) > 0


AFTER_COMPILING = """
import bnp_models as bnp
from bnp_models._jit import store
from bnp_models.cli import app

app(["compile", "--cores", "1"], standalone_mode=False)
before, data = set(store.folder().iterdir()), bnp.datasets
for model in (
    bnp.dp_mixture(data.penguins()),
    bnp.mfm_mixture(data.galaxies()),
    bnp.hdp_mixture(data.penguins(), "island"),
    bnp.ibp_linear_gaussian(data.make_scenes(40)[0]),
    bnp.sparse_crp_product(data.make_factors()[0]),
    bnp.sparse_crp_views(data.votes()),
    bnp.sparse_crp_network(data.les_miserables()),
):
    bnp.summary(bnp.sample(model, draws=5, tune=40, quiet=True))
print(len(set(store.folder().iterdir()) - before))
"""


@pytest.mark.long
def test_the_compile_command_leaves_nothing_for_a_first_fit(run, tmp_path):
    (tmp_path / "kernels.py").write_text(AFTER_COMPILING)
    assert run(0).splitlines()[-1] == "0"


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
