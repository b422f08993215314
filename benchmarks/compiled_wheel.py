"""Each factory's first fit from the wheel that carries kernels, in a new environment."""

import common  # isort: skip

import os
import subprocess
import tempfile
from pathlib import Path

MODELS = {
    "dp_mixture": "data.penguins().iloc[:, :7]",
    "mfm_mixture": "data.galaxies()",
    "hdp_mixture": "data.penguins().iloc[:, 1:6], 'island'",
    "ibp_linear_gaussian": "data.make_shapes(random_seed=1)[0]",
    "sparse_crp_product": "data.make_factors(random_seed=1)[0]",
    "sparse_crp_views": "data.votes()",
    "sparse_crp_network": "data.les_miserables()",
    "hdp_topics": "np.random.default_rng(1).poisson(np.kron(np.eye(3), np.ones((20, 30))))",
}
PROGRAM = """
import bnp_models as bnp, bnp_models.datasets as data, numpy as np
bnp.summary(bnp.sample(bnp.{}({}), draws=100, tune=100, random_seed=1, quiet=True))
"""


def install(folder):
    """Build the wheel and install it. Return the new environment's Python."""
    building = os.environ | {"HATCH_BUILD_HOOKS_ENABLE": "1"}
    root, python = Path(__file__).parents[1], folder / "venv/bin/python"
    subprocess.run(["uv", "build", "-q", "--wheel", "-o", folder, root], env=building, check=True)
    (wheel,) = folder.glob("*.whl")
    common.report("The wheel, MB", f"{wheel.stat().st_size / 1e6:.1f}")
    subprocess.run(["uv", "venv", "-q", folder / "venv"], check=True)
    command = ["uv", "pip", "install", "-q", "--compile-bytecode", "--python", python, wheel]
    subprocess.run(command, check=True)
    return python


def first_and_second(python, program):
    with tempfile.TemporaryDirectory() as folder:
        caches = {"NUMBA_CACHE_DIR": folder, "PYTENSOR_FLAGS": f"base_compiledir={folder}"}
        command, settings = [python, "-P", "-W", "ignore", "-c", program], os.environ | caches
        times = [
            common.seconds(lambda: subprocess.run(command, env=settings, check=True), 1)
            for _ in range(2)
        ]
        return *(f"{each:.1f}" for each in times), len(list(Path(folder).rglob("*.kernel")))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        python = install(Path(folder))
        first_and_second(python, "import pymc, arviz")  # So that the files have been read once.
        common.header("Factory", "First fit, s", "Second, s", "Kernels compiled")
        for factory, arguments in MODELS.items():
            common.row(factory, *first_and_second(python, PROGRAM.format(factory, arguments)))
