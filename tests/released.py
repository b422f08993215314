"""What is asked of each result in ``saved/``, and the hand-written models that some of them need.

``saved/v2-answers.json`` holds what release 0.2 answered.
"""

import numpy as np
import pymc as pm

import bnp_models as bnp
from bnp_models.results.component import component

TRUTH = np.arange(30) % 2
X = 8 * np.eye(2)[TRUTH] + np.random.default_rng(0).normal(size=(30, 2))


def own_crp():
    with pm.Model(coords={"case": range(100, 130)}) as model:
        z = bnp.CRP("z", pm.Gamma("c", 1, 1), max_clusters=8, dims="case")
        pm.Normal("y", pm.Normal("mu", 0, 5, shape=8)[z], 1, observed=X[:, 0], dims="case")
    return model


def own_mfm():
    with pm.Model() as model:
        z = bnp.MFM("z", n=30, max_clusters=8)
        pm.Normal("y", pm.Normal("mu", 0, 5, shape=(8, 2))[z], 1, observed=X)
    return model


def own_ibp():
    with pm.Model() as model:
        z = bnp.IBP("z", 0.3, n=30, max_features=8)
        pm.Normal("y", z @ pm.Normal("w", 0, 5, shape=(8, 2)), 1, observed=X)
    return model


def own_product():
    with pm.Model() as model:
        z = bnp.SparseCRPProduct("z", 0.3, 0.1, n=30, max_features=4, max_values=12)
        w = pm.Normal("w", 0, 5, shape=(4, 12, 2))
        pm.Normal("y", w[np.arange(4), z].sum(1), 1, observed=X)
    return model


def outcome():
    with bnp.dp_mixture(X, max_clusters=8, name="m") as model:
        rate = pm.LogNormal("rate", 1, 1, dims="m_cluster")
        pm.Poisson("visits", rate[model["m::z"]], observed=1 + 6 * TRUTH)
    return model


BY_HAND = {each.__name__: each for each in (own_crp, own_mfm, own_ibp, own_product, outcome)}
PARTITIONS = {"mixture", "mixed", "wide", "mfm", "hdp", "own_crp", "own_mfm", "outcome"}


def _in_the_tables_order(described, idata):
    """The answers were saved by position, with the columns as the data had them."""
    if not described.attrs["separation"]:
        return described
    names = ["size (data)" if name == "size" else name for name in component(idata).column_names]
    own = dict(zip([name for name in described if name in names], names, strict=True))
    ends = ("", "_lower", "_upper")
    moved = {old + end: new + end for old, new in own.items() for end in ends}
    return described[[moved.get(name, name) for name in described]]


def answers(name, idata):
    """Return arrays of numbers, by the function that gave them."""
    found = {"summary": bnp.summary(idata)["mean"]}
    if name == "topics":
        found["topics"] = bnp.topics(idata)["weight"]
    elif name in PARTITIONS:
        found |= {
            "partition": bnp.partition(idata),
            "similarity": bnp.similarity(idata).sum(axis=0),
        }
        described = _in_the_tables_order(bnp.describe_clusters(idata), idata)
        found["describe_clusters"] = described.select_dtypes("number")
        found["weights"] = bnp.weights(idata, random_seed=1).max(axis=-1).mean()
    else:
        found["features"] = bnp.features(idata)
    if name == "network":
        found["link_probabilities"] = bnp.link_probabilities(idata).sum(axis=0)
    elif not name.startswith("own") and name != "topics":
        found["score"] = bnp.score(idata)
    return {key: np.asarray(value, float) for key, value in found.items()}
