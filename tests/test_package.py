import subprocess
import sys

import bnp_models as bnp
from bnp_models.compiling import decorators
from bnp_models.kernels.mixture.sweep import sweep


def test_every_public_name_loads_and_is_documented():
    for name in bnp.__all__:
        assert getattr(bnp, name).__doc__


def test_help_does_not_import_pymc():
    code = "import sys, bnp_models.cli; assert not {'pymc', 'numba'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_importing_any_distribution_registers_the_step():
    code = (
        "import bnp_models.distributions.crp, pymc;"
        "assert any(step.name == 'bnp' for step in pymc.STEP_METHODS)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_numba_still_reads_our_cache_stamp():
    index = sweep._cache._cache_file
    assert decorators._fingerprint(sweep.__module__) in index._source_stamp
    assert "_source_stamp" in type(index)._load_index.__code__.co_names


def test_bundled_tables():
    assert bnp.datasets.penguins().shape == (344, 8)
    assert bnp.datasets.faithful().shape == (272, 2)
    assert bnp.datasets.galaxies()["velocity"][77] == 26960
