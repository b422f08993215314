"""The network model by brute force. States are those of `reference.features`."""

import functools

import numpy as np
from scipy import special, stats

from reference import features

NAN = np.nan
UNDIRECTED = np.array([[NAN, 1, 0, NAN], [1, NAN, 0, 0], [0, 0, NAN, 1], [NAN, 0, 1, NAN]])
DIRECTED = np.array([[NAN, 1, 1, NAN], [0, NAN, NAN, 1], [0, NAN, NAN, 0], [NAN, 0, 1, NAN]])
GRAPHS = {False: UNDIRECTED, True: DIRECTED}
BIAS = (-0.4, 0.7)  # Narrow and off centre, so that leaving its prior out would show.


def observed_pairs(links, directed):
    return [(i, j) for i, j in np.argwhere(~np.isnan(links)) if directed or i < j]


@functools.cache
def _normal_points(dimension):
    return stats.norm.ppf(stats.qmc.Sobol(dimension, seed=0).random(2**12))


def evidence(links, directed, state, weight_sd, sociability_sd):
    """Return p(links | state). The pairs' log odds are jointly normal, so average over them."""
    pairs = observed_pairs(links, directed)
    covariance = np.full((len(pairs), len(pairs)), BIAS[1] ** 2)
    for z in state:
        tables = [(z[i], z[j]) if directed else {z[i], z[j]} for i, j in pairs]
        covariance += weight_sd**2 * np.array([[a == b for a in tables] for b in tables])
    ends = [{("from", i), ("to", j)} if directed else {i, j} for i, j in pairs]
    covariance += sociability_sd**2 * np.array([[len(a & b) for a in ends] for b in ends])
    values, vectors = np.linalg.eigh(covariance)
    root = (vectors * np.sqrt(np.maximum(values, 0)))[:, ::-1]
    log_odds = BIAS[0] + root @ _normal_points(len(pairs)).T
    signs = np.array([2 * links[pair] - 1 for pair in pairs])
    return np.mean(1 / np.prod(1 + np.exp(-signs[:, None] * log_odds), axis=0))


def joint(links, directed, law, weight_sd, sociability_sd):
    sds = weight_sd, sociability_sd
    return {state: p * evidence(links, directed, state, *sds) for state, p in law.items()}


def prior(n, gamma, discount, size, most):
    return features.prior(n, gamma, discount, size, True, most)


def likelihood(links, directed, state, bias, weights, sociability):
    """Return p(links | all else). The parameters may be batches.

    `sociability` has a row for sending and then one for receiving, or one row for both.
    """
    p = 1.0
    for i, j in observed_pairs(links, directed):
        log_odds = bias + sum(w[..., z[i], z[j]] for z, w in zip(state, weights, strict=True))
        log_odds = log_odds + sociability[..., 0, i] + sociability[..., int(directed), j]
        p = p * special.expit(log_odds if links[i, j] else -log_odds)
    return p


def log_prior(directed, bias, weights, sociability, weight_sd, sociability_sd):
    """Return the log density of one draw's parameters."""
    total = stats.norm.logpdf(bias, *BIAS)
    total += stats.norm.logpdf(free_weights(directed, weights), 0, weight_sd).sum()
    return total + (sociability_sd and stats.norm.logpdf(sociability, 0, sociability_sd).sum())


def free_weights(directed, weights):
    return np.concatenate([w.ravel() if directed else w[np.triu_indices(len(w))] for w in weights])


def draw_parameters(rng, links, directed, state, weight_sd, sociability_sd, count):
    """Return exact posterior draws of (bias, weights, sociability) given a state, by rejection."""
    found, batch = [], 100 * count + 200
    while len(found) < count:
        bias = rng.normal(*BIAS, batch)
        weights = [rng.normal(0, weight_sd, (batch, max(z) + 1, max(z) + 1)) for z in state]
        if not directed:
            weights = [np.triu(w) + np.triu(w, 1).mT for w in weights]
        nodes = rng.normal(0, sociability_sd, (batch, 1 + directed, len(links)))
        kept = rng.random(batch) < likelihood(links, directed, state, bias, weights, nodes)
        found += [(bias[s], [w[s] for w in weights], nodes[s]) for s in np.flatnonzero(kept)]
    return found[:count]
