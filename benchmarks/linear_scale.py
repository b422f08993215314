"""A draw costs time in proportion to N, whatever M is, and a diagonal mixture's to D."""

import common  # isort: skip

import numpy as np

import bnp_models as bnp
from bnp_models.datasets import make_blobs, make_factors, make_shapes

IBP, PRODUCT = (bnp.ibp_linear_gaussian, make_shapes), (bnp.sparse_crp_product, make_factors)


def per_row(factory, make, n, **options):
    """Return microseconds per row of a whole draw, for a chain that starts at the truth."""
    x, truth = make(n, random_seed=1)
    draw, repeats = common.running_step(factory(x, **options), 0, start=truth["z"]), 200_000 // n
    draw(max(repeats // 10, 8))
    return 1e6 * common.seconds(lambda: draw(repeats), 3) / repeats / n


def per_row_of_mixture(n_columns, n=1000):
    # The same evidence per column, so that every chain holds the same eight clusters.
    x, _ = make_blobs(n, 8, n_columns, separation=3 * n_columns**0.5, random_seed=1)
    draw = common.running_step(bnp.dp_mixture(x, base=bnp.NormalInverseGamma()))
    return 1e6 * common.seconds(lambda: draw(20), 3) / 20 / n


if __name__ == "__main__":
    common.header("µs per row of a draw", "")
    for name, model in (("IBP", IBP), ("Product", PRODUCT)):
        times = ", ".join(f"{per_row(*model, n):.1f}" for n in (1000, 10_000, 100_000))
        common.row(f"{name} at N = 1,000, 10,000 and 100,000", times)
    pairs = [[per_row(*PRODUCT, 1000, M=M) for M in (1000, 1e9)] for _ in range(3)]
    common.row("Product at M = 1,000 and 10⁹", ", ".join(f"{t:.2f}" for t in np.min(pairs, axis=0)))
    times = ", ".join(f"{per_row_of_mixture(d):.1f}" for d in (10, 100, 1000))
    common.row("Diagonal mixture at D = 10, 100 and 1,000", times)
