"""Categorical columns. In each column,

    frequencies ~ Dirichlet(concentration, ..., concentration)
    x ~ Categorical(frequencies)

The statistics are the count of each level.
"""

import math
from dataclasses import dataclass
from types import ModuleType, SimpleNamespace

import numpy as np

from bnp_models._jit import lean
from bnp_models.data.arguments import Hyper
from bnp_models.data.columns import Column
from bnp_models.families.family import TINY, Family, Law
from bnp_models.moves.blocks import Kernels
from bnp_models.moves.hyperpriors import Defaults, LogNormalPrior

_TABULATED = 16  # With up to this many levels per call, each log is taken once.


@lean
def _add_rows(
    prior: np.ndarray, x: np.ndarray, rows: np.ndarray, z: np.ndarray, stats: np.ndarray
) -> None:
    for row in rows:
        if not math.isnan(x[0, row]):
            stats[z[row], int(x[0, row])] += 1.0


@lean
def add_categorical(weights: np.ndarray, extra: float, x: np.ndarray, out: np.ndarray) -> None:
    """Add the log probability of each cell, where level l has weight ``weights[l] + extra``."""
    total = extra * len(weights)
    for weight in weights:
        total += weight
    if len(weights) <= min(_TABULATED, len(out)):
        for level in range(len(weights)):
            log_p = math.log((weights[level] + extra) / total)
            for i in range(len(out)):
                out[i] += log_p if x[0, i] == level else 0.0
    else:
        for i in range(len(out)):
            if not math.isnan(x[0, i]):
                out[i] += math.log((weights[int(x[0, i])] + extra) / total)


@lean
def _log_marginal(prior: np.ndarray, stats: np.ndarray) -> float:
    (concentration, _), n, total = prior, 0.0, 0.0
    unseen = math.lgamma(concentration)
    for count in stats:
        if count > 0:
            n += count
            total += math.lgamma(concentration + count) - unseen
    mass = concentration * len(stats)
    return total + math.lgamma(mass) - math.lgamma(mass + n)


@lean
def _log_predictive(prior: np.ndarray, stats: np.ndarray, x: np.ndarray, out: np.ndarray) -> None:
    concentration, _ = prior
    add_categorical(stats, concentration, x, out)


@lean
def draw_dirichlet(
    rng: np.random.Generator, weights: np.ndarray, extra: float, out: np.ndarray
) -> None:
    """Draw from the Dirichlet law with parameters ``weights + extra``."""
    # Gamma(a) = Gamma(a + 1) * U^(1/a), taken in logs because small shapes underflow.
    largest, total = -math.inf, 0.0
    for level in range(len(out)):
        shape = extra + weights[level]
        out[level] = math.log(rng.standard_gamma(shape + 1)) + math.log(1 - rng.random()) / shape
        largest = max(largest, out[level])
    for level in range(len(out)):
        out[level] = max(math.exp(out[level] - largest), TINY)
        total += out[level]
    for level in range(len(out)):
        out[level] /= total


@lean
def _draw_atom(
    rng: np.random.Generator, prior: np.ndarray, stats: np.ndarray, atom: np.ndarray
) -> None:
    draw_dirichlet(rng, stats, prior[0], atom)


@lean
def _log_likelihood(prior: np.ndarray, atom: np.ndarray, x: np.ndarray, out: np.ndarray) -> None:
    add_categorical(atom, 0.0, x, out)


@lean
def draw_level(rng: np.random.Generator, weights: np.ndarray, extra: float) -> int:
    """Draw an index in proportion to ``weights + extra``."""
    left, level = extra * len(weights), 0
    for weight in weights:
        left += weight
    left *= rng.random()
    for weight in weights[:-1]:
        left -= extra + weight
        level += left >= 0
    return level


@lean
def _draw_cells(
    rng: np.random.Generator, prior: np.ndarray, stats: np.ndarray, x: np.ndarray, row: int
) -> None:
    x[0, row] = draw_level(rng, stats, prior[0])


@dataclass(frozen=True, eq=False)
class DirichletCategorical(Family):
    """Base measure for categorical columns.

    Parameters
    ----------
    concentration : optional
        Prior weight of each level: a number, one number per column, or a PyMC variable or
        ``.dist()``. Default: learned, with median 1.

    Examples
    --------
    >>> import bnp_models as bnp
    >>> base = bnp.DirichletCategorical(concentration=1)
    >>> model = bnp.dp_mixture(bnp.datasets.penguins()[["island"]], base=base)
    >>> "cluster_frequencies" in model.named_vars
    True
    """

    concentration: Hyper = None

    column_type = "categorical"
    atoms = {"cluster_frequencies": ("level",)}
    defaults_apart = {"concentration": LogNormalPrior(0.4, 0.5)}
    kernels = Kernels(
        _add_rows, _log_marginal, _log_predictive, _draw_atom, _log_likelihood, _draw_cells
    )

    @staticmethod
    def n_stats(columns: tuple[Column, ...]) -> int:
        return len(columns[0].levels)

    @staticmethod
    def defaults(values: np.ndarray) -> Defaults:
        return {"concentration": LogNormalPrior(1.0, 1.0)}

    @staticmethod
    def atom_law(laws: ModuleType, name: str, given: SimpleNamespace) -> Law:
        return laws.dirichlets(given.concentration, [len(c.levels) for c in given.columns])

    @staticmethod
    def cell_law(laws: ModuleType, given: SimpleNamespace) -> Law:
        return laws.categoricals(given.cluster_frequencies, [c.cells for c in given.columns])
