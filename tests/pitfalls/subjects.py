"""Every model on small data with a known answer, so that one test can run on them all."""

import functools

import numpy as np
import pymc as pm
from cases import quick
from reference.partitions import canonical

import bnp_models as bnp

TRUTH = np.arange(30) % 2
X = 8 * np.eye(2)[TRUTH] + np.random.default_rng(0).normal(size=(30, 2))
LINKS = (TRUTH[:, None] == TRUTH) - np.eye(30)
TABLES = {
    "mixture": bnp.dp_mixture,
    "ibp": functools.partial(bnp.ibp_linear_gaussian, intercept=True),
    "product": bnp.sparse_crp_product,
    "views": bnp.sparse_crp_views,
}
FEATURES = ["ibp", "product", "views", "network"]
OWN = ["own crp", "own ibp", "own product"]
ESTIMATORS = [bnp.DPMeans, bnp.HardHDP, bnp.BPMeans]
SHORT_SEARCH = "ignore:With tune=.* cut short:bnp_models.ConvergenceWarning"


def own(name, x=X, scale=1.0, shift=0.0, slots=8, first=0.3):
    """Write a Gaussian model by hand, with `x` and the priors both in the given units."""
    n, columns = x.shape
    with pm.Model() as model:
        if name == "own crp":
            z = bnp.CRP("z", first, n=n, max_clusters=slots)
            mean = pm.Normal("w", 0, 5 * scale, shape=(slots, columns))[z]
        elif name == "own ibp":
            z = bnp.IBP("z", first, n=n, max_features=slots)
            mean = z @ pm.Normal("w", 0, 5 * scale, shape=(slots, columns))
        else:
            z = bnp.SparseCRPProduct("z", first, 0.1, n=n, max_features=slots, max_values=3 * slots)
            w = pm.Normal("w", 0, 5 * scale, shape=(slots, min(n, 3 * slots), columns))
            mean = w[np.arange(slots), z].sum(1)
        pm.Normal("y", shift + mean, scale, observed=scale * x + shift)
    return model


def build(name, data=None, /, **options):
    """Build a model, by default of two groups of rows."""
    if name == "network":
        return bnp.sparse_crp_network(LINKS if data is None else data, **options)
    make = TABLES.get(name) or functools.partial(own, name)
    return make(X if data is None else data, **options)


def fit(model, draws=20, tune=100, chains=1, **options):
    return quick(model, draws, tune, chains, **options)


@functools.cache
def fitted(name):
    return fit(build(name))


def estimate(idata):
    return bnp.partition(idata) if idata.posterior["z"].ndim == 3 else bnp.features(idata)


def grouping(labels):
    """Return the partition into rows whose labels all agree."""
    labels = np.asarray(labels).reshape(len(labels), -1)
    return canonical(np.unique(labels, axis=0, return_inverse=True)[1])


def estimated(estimator, data, **options):
    return estimator(n_init=3, random_state=0, **options).fit(data)


def groups_of(fit):
    return grouping(fit.allocation_ if isinstance(fit, bnp.BPMeans) else fit.labels_)


def answers(idata):
    """Return what each summary and query says, as flat arrays."""
    found = {
        "summary": bnp.summary(idata)["mean"],
        "estimate": estimate(idata),
        "similarity": bnp.similarity(idata),
    }
    if "weights" in idata.posterior:
        found["links"] = bnp.link_probabilities(idata)
    elif "w" not in idata.posterior:
        new = bnp.simulate(idata, 3, random_seed=1)
        gaps = new.mask(np.eye(*new.shape, dtype=bool))
        found |= {
            "simulate": new,
            "score": bnp.score(idata, new),
            "left out": bnp.score(idata),
            "membership": bnp.predict(idata, gaps)["membership"],
            "impute": bnp.impute(idata, gaps),
        }
    return {key: np.ravel(value).astype(float) for key, value in found.items()}


def assert_finite(idata):
    assert [key for key, value in answers(idata).items() if not np.isfinite(value).all()] == []
