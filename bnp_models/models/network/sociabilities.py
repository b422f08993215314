"""Updates of all the sociabilities together. ``nodes.py`` updates each by itself."""

import math

import numpy as np

from bnp_models._jit import compiled, summing
from bnp_models._jit.vector_math import exp, total
from bnp_models.models.network.laplace import safe_share
from bnp_models.models.network.pairs import Pairs, log_likelihood
from bnp_models.models.network.regression import present_log_odds
from bnp_models.models.network.state import SLICE_WIDTH, Network
from bnp_models.moves.draws import log_uniform
from bnp_models.moves.hyperpriors import log_hyperprior


@compiled
def trade_with_bias(rng: np.random.Generator, net: Network) -> None:
    """Move along the line on which the bias gains what all the nodes lose. Only priors change."""
    times = 2 / len(net.signs)  # That a pair's log odds hold one direction's sociabilities.
    for each in net.sociability:
        precision = len(each) / net.sociability_sd**2 + (times / net.bias_sd) ** 2
        pull = total(each) / net.sociability_sd**2
        pull -= times * (net.bias[0] - net.bias_mean) / net.bias_sd**2
        shift = pull / precision + rng.standard_normal() / math.sqrt(precision)
        net.bias[0] += times * shift
        for node in range(len(each)):
            each[node] -= shift


@compiled
def _log_scale(
    sd: float, prior: np.record, standard: np.ndarray, pairs: Pairs, log_odds: np.ndarray
) -> float:
    """Set the sociabilities to `sd` times `standard`, and return the log density of `sd`."""
    if sd <= 0:
        return -math.inf
    flat = pairs.sociability.ravel()
    for i in range(len(flat)):
        flat[i] = sd * standard[i]
    return log_hyperprior(prior, math.log(sd)) - math.log(sd) + log_likelihood(pairs, log_odds)


@compiled
def rescale(rng: np.random.Generator, net: Network, prior: np.record, sd: float) -> float:
    """Slice-sample the sociabilities' `sd`, and scale them with it. Return the new one.

    Where the links say little, small sociabilities and a small sd would hold each other in place.
    """
    (pairs, log_odds), standard = present_log_odds(net), net.sociability.ravel().copy()
    precision = 1.0
    for i, information in enumerate(net.information.ravel()):
        standard[i] /= sd
        precision += information * standard[i] ** 2
    level = _log_scale(sd, prior, standard, pairs, log_odds) + log_uniform(rng)
    if not math.isfinite(level):
        raise FloatingPointError("The sampler's weights overflowed. Check the priors' scales.")
    width = SLICE_WIDTH / math.sqrt(precision)
    low = sd - width * rng.random()
    high = low + width
    while True:
        new = low + (high - low) * rng.random()
        if _log_scale(new, prior, standard, pairs, log_odds) >= level:
            return new
        low, high = (new, high) if new < sd else (low, new)


@summing
def _degree_misfit(
    signs: np.ndarray, own: float, cells: np.ndarray, partners: np.ndarray
) -> tuple[float, float]:
    """Return a node's links less their expected number, and that number's variance."""
    excess, variance = 0.0, 0.0
    for j in range(len(signs)):
        absent = 1 / (1 + min(own * partners[j], 1e300) * cells[j])
        p = 1 - absent if signs[j] != 0 else 0.0
        excess += (1.0 if signs[j] > 0 else 0.0) - p
        variance += p * absent
    return excess, variance


@compiled
def climb(net: Network) -> np.ndarray:
    """Take each sociability a step of Newton's to its mode, for the search. Return curvatures."""
    (pairs, log_odds), (n_ways, n_nodes) = present_log_odds(net), net.sociability.shape
    curvature, cells, partners = np.empty((n_ways, n_nodes)), np.empty(n_nodes), np.empty(n_nodes)
    for way, own in enumerate(net.sociability):
        for j in range(n_nodes):
            partners[j] = exp(net.sociability[n_ways - 1 - way, j])
        for g in range(len(pairs.cell)):
            for j, h in enumerate(pairs.group):
                cells[j] = exp(log_odds[pairs.cell[h, g] if way else pairs.cell[g, h]])
            for node in pairs.members[pairs.starts[g] : pairs.starts[g + 1]]:
                signs = net.signs[way, node]
                excess, variance = _degree_misfit(signs, exp(own[node]), cells, partners)
                curvature[way, node] = variance + 1 / net.sociability_sd**2
                step = (excess - own[node] / net.sociability_sd**2) / curvature[way, node]
                own[node] += safe_share(abs(step)) * step
                partners[node] = exp(net.sociability[n_ways - 1 - way, node])
        mean = total(own) / n_nodes
        net.bias[0] += 2 / n_ways * mean
        for node in range(n_nodes):
            own[node] -= mean
    return curvature
