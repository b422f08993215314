"""Does the network model find planted attributes, and does it predict held-out links?

Everything is at its default. Each planted case is 5 graphs with 4 chains each, and every chain is
judged alone. Real graphs are fitted with and without sociabilities. Words on the command line
choose the cases whose names have them all.
"""

import common  # isort: skip

import sys
import warnings
from functools import partial
from itertools import product

import networkx as nx
import numpy as np
from scipy.special import expit, logit
from sklearn.metrics import roc_auc_score

import bnp_models as bnp
from bnp_models.data.graph import as_graph
from bnp_models.datasets import les_miserables, make_network

SEEDS = range(4000, 4005)
HELD_OUT = 0.2


def random_weights(random_seed):
    """Draw a directed graph whose weights come from the prior, and so are not assortative."""
    rng = np.random.default_rng(random_seed)
    z = rng.integers((3, 3), size=(150, 2))
    log_odds = -1 + sum(rng.normal(0, 1.5, (3, 3))[labels][:, labels] for labels in z.T)
    return (rng.random((150, 150)) < expit(log_odds)) & ~np.eye(150, dtype=bool), z


def with_hubs(random_seed):
    """Draw the generator's default attributes, among nodes whose sociabilities have sd 1."""
    truth, rng = make_network(random_seed=random_seed)[1], np.random.default_rng([random_seed, 1])
    sociability = rng.normal(size=150)
    log_odds = logit(truth["link_probabilities"]) + sociability[:, None] + sociability
    links = np.triu(rng.logistic(size=log_odds.shape) < log_odds, 1)
    return links | links.T, truth["z"]


def planted(**design):
    return lambda random_seed: make_network(**design, random_seed=random_seed)


CASES = {
    "2 x 3, the generator's defaults": planted(),
    "2 x 2, strengths 1.5 and 3": planted(levels=(2, 2), strength=(1.5, 3)),
    "2 x 3, directed, strength 1.5": planted(strength=1.5, directed=True),
    "3 x 4, strengths -3 and 3": planted(levels=(3, 4), strength=(-3, 3), bias=-1.5),
    "3 x 3, directed, random weights": random_weights,
    "2 x 3, with hubs": with_hubs,
    "No attributes": planted(levels=(), bias=-2),
}
REAL = {"Les Miserables": les_miserables, "Karate club": nx.karate_club_graph}
MODELS = {"default": None, "sociability_sd=0": 0}


def sample(model, seed):
    return bnp.sample(model, random_seed=seed, quiet=True, compute_convergence_checks=False)


def recovery(make):
    recovered, r_hats = 0, []
    for seed in SEEDS:
        links, truth = make(random_seed=seed)
        idata = sample(bnp.sparse_crp_network(links), seed)
        recovered += sum(bool(bnp.check_recovery(idata.isel(chain=[c]), truth)) for c in range(4))
        r_hats.append(bnp.summary(idata)["r_hat"].max())
    return f"{recovered} of {4 * len(SEEDS)}; worst R-hat {max(r_hats):.3f}"


def prediction(graph, seed, sociability_sd):
    """Hide a share of all pairs, linked or not, and rank them."""
    links, rng = as_graph(graph()).links, np.random.default_rng(seed)
    pairs = np.transpose(np.triu_indices(len(links), 1))
    hidden = rng.permutation(pairs)[: round(HELD_OUT * len(pairs))]
    (i, j), known = hidden.T, np.nan_to_num(links)
    known[i, j] = known[j, i] = 0
    adamic_adar = known / np.log(np.maximum(known.sum(0), 2)) @ known
    idata = sample(
        bnp.sparse_crp_network(links, unobserved=hidden, sociability_sd=sociability_sd), seed
    )
    scores = bnp.link_probabilities(idata).values, adamic_adar
    ours, theirs = (roc_auc_score(links[i, j], score[i, j]) for score in scores)
    table = bnp.summary(idata)
    active, substantial, values = table["mean"][["n_active", "n_substantial", "n_values"]]
    by_chain = [bnp.link_probabilities(idata.isel(chain=[c])).values[i, j] for c in range(4)]
    return (
        f"AUC {ours:.3f}; Adamic-Adar {theirs:.3f}; {active:.1f} attributes, {substantial:.1f} "
        f"substantial, {values:.1f} values; worst R-hat {table['r_hat'].max():.2f}; "
        f"chains' probabilities differ by {np.std(by_chain, axis=0, ddof=1).mean():.4f}"
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore", bnp.ConvergenceWarning)  # R-hat is reported below.
    warnings.simplefilter("ignore", bnp.DataWarning)  # The club's edges have weights.
    jobs = {name: partial(recovery, make) for name, make in CASES.items()}
    for (name, graph), seed, (model, sd) in product(REAL.items(), SEEDS, MODELS.items()):
        jobs[f"{name}, split {seed}, {model}"] = partial(prediction, graph, seed, sd)
    for name, job in jobs.items():
        if all(word in name for word in sys.argv[1:]):
            common.report(name, job())
