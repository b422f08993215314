"""Does the network model find planted attributes, and does it predict held-out links?

Everything is at its default. Each planted case is 5 graphs with 4 chains each, and every chain is
judged alone. Words on the command line choose the cases whose names have them all.
"""

import common  # isort: skip

import sys
import warnings

import numpy as np
from scipy.special import expit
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


def planted(**design):
    return lambda random_seed: make_network(**design, random_seed=random_seed)


CASES = {
    "2 x 3, the generator's defaults": planted(),
    "2 x 2, strengths 1.5 and 3": planted(levels=(2, 2), strength=(1.5, 3)),
    "2 x 3, directed, strength 1.5": planted(strength=1.5, directed=True),
    "3 x 4, strengths -3 and 3": planted(levels=(3, 4), strength=(-3, 3), bias=-1.5),
    "3 x 3, directed, random weights": random_weights,
    "No attributes": planted(levels=(), bias=-2),
}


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


def prediction(seed):
    """Hide a share of all pairs, linked or not, and rank them."""
    links, rng = as_graph(les_miserables()).links, np.random.default_rng(seed)
    pairs = np.transpose(np.triu_indices(len(links), 1))
    hidden = rng.permutation(pairs)[: round(HELD_OUT * len(pairs))]
    (i, j), known = hidden.T, np.nan_to_num(links)
    known[i, j] = known[j, i] = 0
    adamic_adar = known / np.log(np.maximum(known.sum(0), 2)) @ known
    idata = sample(bnp.sparse_crp_network(links, unobserved=hidden), seed)
    scores = bnp.link_probabilities(idata).values, adamic_adar
    ours, theirs = (roc_auc_score(links[i, j], score[i, j]) for score in scores)
    r_hat = bnp.summary(idata)["r_hat"].max()
    return f"AUC {ours:.3f}; Adamic-Adar {theirs:.3f}; worst R-hat {r_hat:.2f}"


if __name__ == "__main__":
    warnings.simplefilter("ignore", bnp.ConvergenceWarning)  # R-hat is reported below.
    jobs = {name: (recovery, make) for name, make in CASES.items()}
    jobs |= {f"Les Miserables, split {seed}": (prediction, seed) for seed in SEEDS}
    for name, (job, argument) in jobs.items():
        if all(word in name for word in sys.argv[1:]):
            common.report(name, job(argument))
