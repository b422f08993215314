"""Each model's default fit in a new process, from import to summary, with and without caches."""

import common  # isort: skip

import os
import subprocess
import sys
import tempfile

MODELS = {
    "Mixture, galaxies": "dp_mixture(data.galaxies())",
    "IBP, 100 × 36": "ibp_linear_gaussian(data.make_shapes(random_seed=1)[0])",
    "Product, 300 × 20": "sparse_crp_product(data.make_factors(random_seed=1)[0])",
    "Views, 1,000 × 15": "sparse_crp_views(data.make_views(random_seed=1)[0])",
    "Network, 150 nodes": "sparse_crp_network(data.make_network(random_seed=1)[0])",
}
PROGRAM = """
import bnp_models as bnp, bnp_models.datasets as data
bnp.summary(bnp.sample(bnp.{}, random_seed=1, quiet=True))
"""


def cold_and_warm(model):
    with tempfile.TemporaryDirectory() as folder:
        caches = {"NUMBA_CACHE_DIR": folder, "PYTENSOR_FLAGS": f"base_compiledir={folder}"}
        command = [sys.executable, "-W", "ignore", "-c", PROGRAM.format(model)]
        return [
            common.seconds(lambda: subprocess.run(command, env=os.environ | caches, check=True), n)
            for n in (1, 2)
        ]


if __name__ == "__main__":
    common.header("Default fit", "First time, s", "Afterwards, s")
    for name, model in MODELS.items():
        common.row(name, *(f"{each:.1f}" for each in cold_and_warm(model)))
