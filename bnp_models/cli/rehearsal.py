"""Tiny fits and queries of every model, which leave their kernels in the store.

A list of kernels would have to repeat the types of their arguments. Running them cannot drift.
"""

import contextlib
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

import bnp_models as bnp
from bnp_models import datasets
from bnp_models._jit import within_cores

N_ROWS = 60


def _mixed(n_columns: int = 3) -> pd.DataFrame:
    """Return a table with every type of column, and some gaps."""
    rng = np.random.default_rng(1)
    table = pd.DataFrame(datasets.make_blobs(N_ROWS, 2, n_columns, random_seed=1)[0])
    table = table.rename(columns=str).assign(
        count=rng.poisson(40, N_ROWS) * 2 + 1,
        rating=pd.Categorical(rng.integers(5, size=N_ROWS), ordered=True),
        debt=rng.lognormal(size=N_ROWS) * (rng.random(N_ROWS) < 0.6),
        flag=rng.choice(["no", "yes"], N_ROWS),
        kind=rng.choice(list("abc"), N_ROWS),
    )
    return table.mask(rng.random(table.shape) < 0.05)


def _fit(model: pm.Model, *summaries: Callable[[xr.DataTree], object], **more: Any) -> xr.DataTree:
    idata = bnp.sample(
        model, draws=6, tune=30, chains=2, cores=1, random_seed=1, quiet=True, **more
    )
    for summarise in (bnp.summary, *summaries):
        summarise(idata)
    return idata


def _fit_and_ask(model: pm.Model, rows: pd.DataFrame, *summaries: Any, **more: Any) -> None:
    idata = _fit(model, bnp.impute, bnp.score, bnp.simulate, *summaries, **more)
    for some in (rows[:1], rows[:9]):
        bnp.predict(idata, some, columns=str(rows.columns[0]))
        bnp.impute(idata, some, return_uncertainty=True)


def mixtures() -> None:
    """The default base measure, under each prior."""
    table, summaries = _mixed(), (bnp.describe_clusters, bnp.credible_ball, bnp.similarity)
    types = {"count": "count"}
    _fit_and_ask(bnp.dp_mixture(table, types=types), table, *summaries, bnp.density, bnp.weights)
    _fit(bnp.dp_mixture(table, discount=None), start="mad-bayes")
    _fit(bnp.dp_mixture(table, base=bnp.PooledStudentT(correlated=False)))
    _fit_and_ask(bnp.dp_mixture(wide := _mixed(41)), wide, bnp.factors)
    _fit(bnp.dp_mixture(table, covariates=np.linspace(0, 1, N_ROWS)))
    _fit_and_ask(bnp.dp_mixture(table.iloc[:, :3]), table.iloc[:, :3], bnp.density)
    _fit_and_ask(
        bnp.dp_mixture(table, base=bnp.PooledStudentT(intervals=False), types=types), table
    )
    _fit(bnp.mfm_mixture(table), bnp.weights)
    grouped = table.assign(site=np.arange(N_ROWS) % 3)
    _fit_and_ask(bnp.hdp_mixture(grouped, "site"), grouped, bnp.weights)
    for real in (bnp.NormalInverseWishart, bnp.NormalInverseGamma, bnp.NormalKnownVariance):
        model = bnp.dp_mixture(table, base=[real(), bnp.GammaPoisson()], types=types)
        _fit_and_ask(model, table)


def views() -> None:
    """Several clusterings of one table."""
    table = _mixed(6)
    _fit_and_ask(bnp.sparse_crp_views(table), table, bnp.features, bnp.dependence)


def _linear(factory: Callable[..., pm.Model], **more: Any) -> None:
    whole = pd.DataFrame(datasets.make_factors(N_ROWS, (2, 3), 8, random_seed=1)[0])
    whole = whole.rename(columns=str)
    _fit_and_ask(factory(whole), whole, bnp.features, **more)
    table = whole.mask(np.random.default_rng(1).random(whole.shape) < 0.05)
    _fit_and_ask(factory(table), table)
    table["age"] = np.linspace(0, 1, N_ROWS)
    model = factory(table, n_factors=2, covariates=["age"], noise_per_column=True)
    _fit_and_ask(model, table, bnp.factors)


def ibp() -> None:
    """The Indian buffet's linear model."""
    _linear(bnp.ibp_linear_gaussian, start="mad-bayes")
    _fit(bnp.ibp_linear_gaussian(datasets.make_shapes(N_ROWS, random_seed=1)[0]))


def product() -> None:
    """The product of sparse restaurants."""
    _linear(bnp.sparse_crp_product)


def network() -> None:
    """The same prior, under a network."""
    for directed in (False, True):
        links = datasets.make_network(30, directed=directed, random_seed=1)[0]
        _fit(bnp.sparse_crp_network(links), bnp.features, bnp.link_probabilities)


def topics() -> None:
    """Topics of documents."""
    counts = np.random.default_rng(1).poisson(np.kron(np.eye(2), np.full((10, 6), 5)) + 0.1)
    idata = _fit(bnp.hdp_topics(counts), bnp.topics)
    bnp.score(idata, counts[:3])


def sequences() -> None:
    """The hidden Markov model, without lags and with them."""
    for lags, table in ((0, _mixed()), (1, _mixed()), (0, _mixed().iloc[:, :1].dropna())):
        idata = _fit(bnp.hdp_hmm(table, lags=lags), bnp.impute, bnp.simulate, bnp.transitions)
        bnp.predict(idata, table[:9])
        bnp.score(idata, table[:9])


def own_models() -> None:
    """The moves of a hand-written model. PyTensor compiles each likelihood when it is met."""
    y = datasets.make_blobs(N_ROWS, 2, 1, random_seed=1)[0]
    with pm.Model() as model:
        z = bnp.CRP("z", pm.Gamma("concentration", 1, 1), n=N_ROWS, max_clusters=8)
        centre = pm.Normal("centre", 0, 5, shape=8)
        pm.Normal("y", centre[z], pm.HalfNormal("sigma"), observed=np.ravel(y))
    _fit(model, bnp.partition)


def mad_bayes() -> None:
    """The fast limits."""
    x = np.asarray(datasets.make_blobs(N_ROWS, 2, 3, random_seed=1)[0])
    for method in (bnp.DPMeans, bnp.BPMeans):
        method(n_threads=1, random_state=1).fit(x).transform(x)
    bnp.HardHDP(n_threads=1, random_state=1).fit(x, groups=np.arange(N_ROWS) % 3)


# The longest come first, and neighbours share few kernels.
REHEARSALS = {
    "mixtures": mixtures,
    "sparse-crp": product,
    "network": network,
    "hdp-hmm": sequences,
    "views": views,
    "hand-written models": own_models,
    "ibp": ibp,
    "MAD-Bayes": mad_bayes,
    "hdp-topics": topics,
}


def rehearse(name: str) -> str:
    """Run one in this process alone, and return its name."""
    with warnings.catch_warnings(), within_cores(1), contextlib.redirect_stdout(None):
        warnings.simplefilter("ignore")  # Nothing converges in so few draws.
        REHEARSALS[name]()
    return name
