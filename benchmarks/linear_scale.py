"""A draw costs time in proportion to N, whatever M is, and a diagonal mixture's to D."""

import common  # isort: skip

import numpy as np

import bnp_models as bnp
from bnp_models.datasets import make_blobs, make_factors, make_shapes

IBP, PRODUCT = (bnp.ibp_linear_gaussian, make_shapes), (bnp.sparse_crp_product, make_factors)


def per_row(factory, make, n, **options):
    """Return microseconds per row of a whole draw, for a chain that starts at the truth."""
    x, truth = make(n, random_seed=1)
    model = factory(x, n_factors=0, **options)
    draw, repeats = common.running_step(model, 0, start=truth["z"]), 200_000 // n
    draw(max(repeats // 10, 8))
    return 1e6 * common.seconds(lambda: draw(repeats), 3) / repeats / n


def with_factors(factory, n, n_columns, missing=0.0):
    """Return microseconds per row without factors and with five, on the same four features."""
    times = []
    for r, trends in ((0, []), (5, [2, 2])):
        x, truth = make_factors(n, (2, 2, 2, 2), n_columns, trends=trends, random_seed=1)
        x[np.random.default_rng(1).random(x.shape) < missing] = np.nan
        options = {"intercept": True} if factory is bnp.ibp_linear_gaussian else {}
        model = factory(x, n_factors=r, **options)
        draw, repeats = common.running_step(model, 0, start=truth["z"]), max(30_000 // n, 2)
        draw(8)
        times.append(1e6 * common.seconds(lambda: draw(repeats), 3) / repeats / n)  # noqa: B023
    return f"{times[0]:.1f}, {times[1]:.1f} ({times[1] / times[0]:.1f} times)"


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
    common.header("Rows × columns", "IBP: µs per row with 0 and 5 factors", "Product")
    sizes = (100, 30), (1000, 30), (10_000, 30), (100_000, 30), (1000, 300), (1000, 3000)
    for size in (*sizes, (1000, 30, 0.1)):
        name = f"{size[0]:,} × {size[1]:,}" + ", 10% missing" * (len(size) == 3)
        common.row(name, *(with_factors(factory, *size) for factory, _ in (IBP, PRODUCT)))
