"""Every stage from data to report, at each benchmark's size and at ten times its rows.

Two chains of 100 draws follow 100 of tuning. Words on the command line choose the models.
"""

import common  # isort: skip

import sys
import tempfile
from pathlib import Path

from measured import measure

import bnp_models as bnp
from bnp_models import datasets
from bnp_models.cli.choices import CHOICES
from bnp_models.report import files, page

CASES = {  # The command's name for the model, its rows, and a table of that many.
    "Mixture, D = 5": ("dp-mixture", 10_000, lambda n: datasets.make_blobs(n, 8, 5, random_seed=1)),
    "IBP, D = 36": ("ibp", 1000, lambda n: datasets.make_shapes(n, random_seed=1)),
    "Product, D = 20": ("sparse-crp", 1000, lambda n: datasets.make_factors(n, random_seed=1)),
    "Views, D = 50": (
        "views",
        10_000,
        lambda n: datasets.make_views(n, (2, 3, 4, 5, 6), 9, 5, random_seed=1),
    ),
    "Network": ("network", 150, lambda n: datasets.make_network(n, random_seed=1)),
}


def stages(name, n, draws):
    choice, data = CHOICES[CASES[name][0]], CASES[name][2](n)[0]
    factory, options = getattr(bnp, choice.function), {"random_seed": 1, "quiet": True}
    yield
    idata = bnp.sample(
        common.textbook(factory)(data),
        chains=2,
        draws=draws,
        tune=draws,
        compute_convergence_checks=False,
        **options,
    )
    yield
    findings = choice.record.load("report")(idata)
    yield
    with tempfile.TemporaryDirectory() as folder:
        files.write_netcdf(idata, Path(folder, "posterior.nc"))
        files.write_table(findings.labels, Path(folder, "labels.csv"))
        page.render(findings, name, {}, [])
    yield


def job(name, n):
    for _ in stages(name, CASES[name][1] // 5, 20):  # Load the kernels and the fonts.
        pass
    yield from stages(name, n, 100)


if __name__ == "__main__":
    common.header("Model", "Rows", "Sampling, s", "Summaries, s", "Files and report, s", "Peak, GB")
    for name, (_, n, _) in CASES.items():
        if not sys.argv[1:] or any(word in name for word in sys.argv[1:]):
            runs = [measure(job, name, size) for size in (n, 10 * n)]
            columns = zip(*([*times, peak] for times, peak, _ in runs), strict=True)
            common.row(name, f"{n:,}; {10 * n:,}", *(f"{a:.1f}; {b:.1f}" for a, b in columns))
