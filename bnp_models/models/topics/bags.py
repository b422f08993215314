"""Split and merge topics by whole tables (Wang and Blei, 2012), with the flat mixture's move.

Given the tables, the topics are a CRP mixture whose rows are those tables. So this is a family, in
the sense of ``families/family.py``, for a row that is a bag of words:

``prior``
    The smoothing, the number of terms, and then every word, table by table.
``x``
    Where each table's words start and stop in `prior`.
``stats``
    A topic's count of each term that occurs, and then their sum.
"""

import math

import numpy as np

from bnp_models._jit import address_of, lean
from bnp_models.models.topics.tables import Tables
from bnp_models.models.topics.words import Topics
from bnp_models.moves import blocks
from bnp_models.moves.blocks import LAYOUT, SIGNATURES, Blocks
from bnp_models.moves.partitions.groups import log_rising
from bnp_models.moves.partitions.state import Clusters


@lean
def add_rows(
    prior: np.ndarray, x: np.ndarray, rows: np.ndarray, z: np.ndarray, stats: np.ndarray
) -> None:
    """Add each table's words to its topic."""
    for row in rows:
        for at in range(int(x[0, row]), int(x[1, row])):
            stats[z[row], int(prior[at])] += 1
        stats[z[row], -1] += x[1, row] - x[0, row]


@lean
def log_marginal(prior: np.ndarray, stats: np.ndarray) -> float:
    """Return the log probability of a topic's words."""
    smoothing, n_terms = prior[0], prior[1]
    total, log_gamma = -log_rising(n_terms * smoothing, stats[-1]), math.lgamma(smoothing)
    for count in stats[:-1]:
        total += math.lgamma(count + smoothing) - log_gamma if count else 0.0
    return total


@lean
def log_predictive(prior: np.ndarray, stats: np.ndarray, x: np.ndarray, out: np.ndarray) -> None:
    """Guide a proposal. It is the predictive if a table's equal words are adjacent."""
    smoothing = prior[0]
    for row in range(len(out)):
        start, stop, product, run = int(x[0, row]), int(x[1, row]), 1.0, 0
        for at in range(start, stop):
            run = run + 1 if at > start and prior[at] == prior[at - 1] else 0
            product *= stats[int(prior[at])] + smoothing + run
            if not 1e-200 < product < 1e200:
                out[row], product = out[row] + math.log(product), 1.0
        out[row] += math.log(product)
        out[row] -= log_rising(stats[-1] + prior[1] * smoothing, stop - start)


def as_mixture(topics: Topics, tables: Tables, smoothing: float) -> tuple[Blocks, Clusters]:
    """Return the tables as a mixture's rows, whose labels are ``tables.z`` itself."""
    prior = np.concatenate([[smoothing, topics.n_terms], tables.words])
    x, rows = 2.0 + np.array([tables.starts[:-1], tables.starts[1:]]), np.arange(len(tables.z))
    sizes = np.bincount(tables.z, minlength=len(topics.sizes))
    stats, layout = np.zeros((len(sizes), len(topics.first) + 1)), np.zeros(1, LAYOUT)
    layout["x_to"], layout["prior_to"], layout["stats_to"] = len(x), len(prior), stats.shape[1]
    for kernel in (add_rows, log_marginal, log_predictive):
        layout[kernel.__name__] = address_of(kernel, getattr(SIGNATURES, kernel.__name__))
    found = Blocks(layout, prior, x, x, np.zeros(len(rows), bool))
    blocks.add_rows(found, rows, tables.z, stats)
    return found, Clusters(tables.z, sizes, stats, np.empty((len(sizes), 0)), rows)
