"""Every stage from data to report, at each benchmark's size and at ten times its rows.

Two chains of 100 draws follow 100 of tuning. Words on the command line choose the models.
"""

import common  # isort: skip

import sys
import tempfile
from pathlib import Path

import numpy as np
import pymc as pm
from measured import measure
from own_likelihood import regressions

import bnp_models as bnp
from bnp_models import datasets
from bnp_models.models.own import report as own
from bnp_models.report import files, page
from bnp_models.report.write import setting_of
from bnp_models.results.component import any_component


def blobs(n):
    return datasets.make_blobs(n, 8, 5, random_seed=1)[0]


def views(n):
    return datasets.make_views(n, (2, 3, 4, 5, 6), 9, 5, random_seed=1)[0]


def corpus(n):
    """Return `n` documents of 100 words, from 20 topics."""
    rng = np.random.default_rng(1)
    mixed = rng.dirichlet(np.full(20, 0.1), n) @ rng.dirichlet(np.full(2000, 0.02), 20)
    return rng.multinomial(100, mixed)


def with_outcome(n):
    x, truth = datasets.make_blobs(n, 8, 5, random_seed=1)
    with bnp.dp_mixture(x) as model:
        mean = pm.Normal("mean", 0, 10, dims="cluster")[model["z"]]
        pm.Normal("outcome", mean, 1, observed=np.random.default_rng(1).normal(truth["z"]))
    return model


def made(factory, generator):
    return lambda n: factory(generator(n, random_seed=1)[0])


CASES = {  # The rows, and a model of that many.
    "Mixture, D = 5": (10_000, lambda n: bnp.dp_mixture(blobs(n))),
    "Mixture, textbook": (10_000, lambda n: common.textbook(bnp.dp_mixture)(blobs(n))),
    "MFM": (10_000, lambda n: bnp.mfm_mixture(blobs(n))),
    "HDP, groups of 100": (10_000, lambda n: bnp.hdp_mixture(blobs(n), np.arange(n) // 100)),
    "Mixture with an outcome": (1000, with_outcome),
    "Hand-written regressions": (1000, lambda n: regressions(np.random.default_rng(1), n)[0]),
    "Topics, 100 words a row": (200, lambda n: bnp.hdp_topics(corpus(n))),
    "IBP, D = 36": (1000, made(bnp.ibp_linear_gaussian, datasets.make_shapes)),
    "IBP with 3 factors": (
        1000,
        made(
            lambda x: bnp.ibp_linear_gaussian(x, intercept=False, n_factors=3), datasets.make_shapes
        ),
    ),
    "Product, D = 20": (1000, made(bnp.sparse_crp_product, datasets.make_factors)),
    "Views, D = 50": (3000, lambda n: bnp.sparse_crp_views(views(n))),
    "Network": (150, made(bnp.sparse_crp_network, datasets.make_network)),
}


def stages(name, n, draws):
    yield
    options = {"random_seed": 1, "quiet": True, "compute_convergence_checks": False}
    model = CASES[name][1](n)
    idata = bnp.sample(model, chains=2, draws=draws, tune=draws, **options)
    yield
    part = any_component(idata)
    findings = (
        part.record.load("report")(part) if part.record.has_factory else own.findings(part, model)
    )
    yield
    with tempfile.TemporaryDirectory() as folder:
        files.write_netcdf(idata, Path(folder, "posterior.nc"))
        files.write_table(findings.labels, Path(folder, "labels.csv"))
        page.render(findings, name, setting_of(part, model), [])
    yield


def job(name, n):
    for _ in stages(name, n if "written" in name or "outcome" in name else CASES[name][0] // 5, 20):
        pass  # Load the kernels and the fonts. PyTensor compiles again for each number of rows.
    yield from stages(name, n, 100)


if __name__ == "__main__":
    columns = "Sampling, s", "Summaries, s", "Files and report, s", "Peak, GB", "Times the time"
    common.header("Model", "Rows", *columns)
    for name, (n, _) in CASES.items():
        if not sys.argv[1:] or any(word in name for word in sys.argv[1:]):
            runs = [measure(job, name, size) for size in (n, 10 * n)]
            pairs = zip(*([*times, peak] for times, peak, _ in runs), strict=True)
            cells = [f"{a:.1f}; {b:.1f}" for a, b in pairs]
            common.row(
                name, f"{n:,}; {10 * n:,}", *cells, f"{sum(runs[1][0]) / sum(runs[0][0]):.1f}"
            )
