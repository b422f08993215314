"""Each model's default fit in a new process, from import to summary, with and without caches.

Set BNP_RELEASE to a checkout of a release, and that is timed too.
"""

import common  # isort: skip

import os
import subprocess
import sys
import tempfile
from pathlib import Path

MODELS = {
    "Mixture, Old Faithful": "bnp.dp_mixture(data.faithful())",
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


def cold_and_warm(model, root):
    with tempfile.TemporaryDirectory() as folder:
        caches = {
            "PYTHONPATH": os.pathsep.join([str(root), str(root / "benchmarks")]),
            "PYTHONPYCACHEPREFIX": os.path.join(tempfile.gettempdir(), "bnp-bytecode"),
            "PYTHONDONTWRITEBYTECODE": "",  # An installed package has its bytecode.
            "NUMBA_CACHE_DIR": folder,
            "PYTENSOR_FLAGS": f"base_compiledir={folder}",
        }

        def run(program):
            command = [sys.executable, "-P", "-W", "ignore", "-c", program]
            subprocess.run(command, env=os.environ | caches, check=True)

        run("import bnp_models as bnp; bnp.sample, bnp.summary")
        return [common.seconds(lambda: run(PROGRAM.format(model)), n) for n in (1, 2)]


if __name__ == "__main__":
    roots = [Path(__file__).parents[1], *map(Path, filter(None, [os.environ.get("BNP_RELEASE")]))]
    common.header("Default fit; the release's", "First time, s", "Afterwards, s")
    for name, model in MODELS.items():
        if all(word in name for word in sys.argv[1:]):
            times = zip(*(cold_and_warm(model, root.resolve()) for root in roots), strict=True)
            common.row(name, *("; ".join(f"{each:.1f}" for each in pair) for pair in times))
