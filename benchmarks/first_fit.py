"""Each model's default fit in a new process, from import to summary, with and without caches."""

import common  # isort: skip

import os
import subprocess
import sys
import tempfile

MODELS = {
    "Mixture, galaxies": "bnp.dp_mixture(data.galaxies())",
    "IBP, 100 × 36": "bnp.ibp_linear_gaussian(data.make_shapes(random_seed=1)[0])",
    "Product, 300 × 20": "bnp.sparse_crp_product(data.make_factors(random_seed=1)[0])",
    "Views, 1,000 × 15": "bnp.sparse_crp_views(data.make_views(random_seed=1)[0])",
    "Network, 150 nodes": "bnp.sparse_crp_network(data.make_network(random_seed=1)[0])",
    "Hand-written regressions": "own.regressions(np.random.default_rng(1))[0]",
}
PROGRAM = """
import bnp_models as bnp, bnp_models.datasets as data, numpy as np, own_likelihood as own
bnp.summary(bnp.sample({}, random_seed=1, quiet=True))
"""


def cold_and_warm(model):
    with tempfile.TemporaryDirectory() as folder:
        paths = os.pathsep.join([os.path.dirname(__file__), os.environ.get("PYTHONPATH", "")])
        caches = {
            "PYTHONPATH": paths,
            "NUMBA_CACHE_DIR": folder,
            "PYTENSOR_FLAGS": f"base_compiledir={folder}",
        }
        command = [sys.executable, "-W", "ignore", "-c", PROGRAM.format(model)]
        return [
            common.seconds(lambda: subprocess.run(command, env=os.environ | caches, check=True), n)
            for n in (1, 2)
        ]


if __name__ == "__main__":
    common.header("Default fit", "First time, s", "Afterwards, s")
    for name, model in MODELS.items():
        if all(word in name for word in sys.argv[1:]):
            common.row(name, *(f"{each:.1f}" for each in cold_and_warm(model)))
