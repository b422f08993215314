import subprocess
import sys

import bnp_models as bnp


def test_every_public_name_loads_and_is_documented():
    for name in bnp.__all__:
        assert getattr(bnp, name).__doc__


def test_help_does_not_import_pymc():
    code = "import sys, bnp_models.cli; assert not {'pymc', 'numba'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_mathematics_does_not_import_pymc():
    code = (
        "import sys, bnp_models as bnp;"
        "bnp.log_eppf([2, 1], 1.0), bnp.expected_restaurants(9, 1, 0.4);"
        "bnp.processes.simulate_crp(5, 1.0);"
        "assert not {'pymc', 'pytensor', 'arviz'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_importing_any_distribution_registers_the_step():
    code = (
        "import bnp_models.priors.crp, pymc;"
        "assert any(step.name == 'bnp' for step in pymc.STEP_METHODS)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_bundled_tables():
    assert bnp.datasets.penguins().shape == (344, 8)
    assert bnp.datasets.faithful().shape == (272, 2)
    assert bnp.datasets.galaxies()["velocity"][77] == 26960
