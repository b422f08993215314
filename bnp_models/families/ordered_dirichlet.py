"""Ordinal columns. A cluster leans towards the low or the high levels, by one of seven amounts:

    lean ~ a standard normal, on a grid
    expected_l proportional to shares_l * exp(tilt * lean * rank_l)
    cluster_shares ~ Dirichlet(concentration * expected)
    x ~ Categorical(cluster_shares)

rank_l is the level's mid-rank under `shares`, scaled to a variance near one. So a cluster's rows at
one level also speak for the levels beside it, and with enough rows any shape can be learned. The
statistics are the count of each level, and the posterior is again a mixture over the grid.
"""

import math
from dataclasses import dataclass
from types import ModuleType, SimpleNamespace

import numpy as np

from bnp_models._jit import compiled
from bnp_models._jit.vector_math import add_multiple, exp
from bnp_models.data.arguments import Hyper
from bnp_models.data.columns import Column
from bnp_models.families.dirichlet_categorical import (
    DirichletCategorical,
    add_categorical,
    draw_dirichlet,
    draw_level,
)
from bnp_models.families.family import Family, Law
from bnp_models.moves.hyperpriors import Defaults, LogNormalPrior

LEANS = np.linspace(-2.25, 2.25, 7)
CHANCES = np.exp(-(LEANS**2) / 2) / np.exp(-(LEANS**2) / 2).sum()
_LOG_CHANCES = np.log(CHANCES)


@compiled
def _posterior(prior: np.ndarray, stats: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """Return each lean's probability and Dirichlet parameters, and the log marginal."""
    (concentration, tilt), shares = prior[:2], prior[2:-1]
    chances, weights = _LOG_CHANCES.copy(), np.empty((len(LEANS), len(stats)))
    whole, n_rows, largest, total = 0.0, 0.0, -math.inf, 0.0
    for level in range(len(stats)):
        whole, n_rows = whole + shares[level], n_rows + stats[level]
    for g, own in enumerate(weights):
        below, mass = 0.0, 0.0
        for level, share in enumerate(shares):
            rank = math.sqrt(12) * ((below + share / 2) / whole - 0.5)
            own[level] = share * exp(tilt * LEANS[g] * rank) + 1e-100
            below, mass = below + share, mass + own[level]
        for level, count in enumerate(stats):
            before = own[level] * concentration / mass
            own[level] = before + count
            chances[g] += math.lgamma(own[level]) - math.lgamma(before) if count else 0.0
        largest = max(largest, chances[g])
    for g in range(len(LEANS)):
        chances[g] = exp(chances[g] - largest)
        total += chances[g]
    log_marginal = largest + math.log(total) + math.lgamma(concentration)
    return chances, weights, log_marginal - math.lgamma(concentration + n_rows)


@compiled
def _log_marginal(prior: np.ndarray, stats: np.ndarray) -> float:
    return _posterior(prior, stats)[2]


@compiled
def _log_predictive(prior: np.ndarray, stats: np.ndarray, x: np.ndarray, out: np.ndarray) -> None:
    (chances, weights, _), average = _posterior(prior, stats), np.zeros(len(stats))
    for g, own in enumerate(weights):
        add_multiple(average, chances[g], own)
    add_categorical(average, 0.0, x, out)


@compiled
def _draw_atom(
    rng: np.random.Generator, prior: np.ndarray, stats: np.ndarray, atom: np.ndarray
) -> None:
    chances, weights, _ = _posterior(prior, stats)
    draw_dirichlet(rng, weights[draw_level(rng, chances, 0.0)], 0.0, atom)


@compiled
def _draw_cells(
    rng: np.random.Generator, prior: np.ndarray, stats: np.ndarray, x: np.ndarray, row: int
) -> None:
    chances, weights, _ = _posterior(prior, stats)
    x[0, row] = draw_level(rng, weights[draw_level(rng, chances, 0.0)], 0.0)


@dataclass(frozen=True, eq=False)
class OrderedDirichlet(Family):
    """Base measure for ordinal columns, such as ratings. Neighbouring levels inform each other.

    Each parameter takes a number, one number per column, or a PyMC variable or ``.dist()``.

    Parameters
    ----------
    concentration : optional
        How closely a cluster's shares follow a smooth lean to one end, as a number of rows.
        Default: learned, with median 10.
    tilt : optional
        How far clusters lean. At 1, their centres vary about as much as the cells do. Default: 1.
    shares : optional
        Of a cluster that does not lean: one number for each level of each column, end to end.
        Default: those of the data, with one more row at each level.

    Examples
    --------
    >>> import bnp_models as bnp
    >>> model = bnp.dp_mixture({"rating": [1, 2, 5, 5, 4, 1]}, base=bnp.OrderedDirichlet(tilt=2))
    >>> model.coords["ordinal_level"]
    ('rating=1', 'rating=2', 'rating=3', 'rating=4', 'rating=5')
    """

    concentration: Hyper = None
    tilt: Hyper = None
    shares: Hyper = None

    column_type = "ordinal"
    atoms = {"cluster_shares": ("level",)}
    hyper_dims = {"shares": ("level",)}
    kernels = DirichletCategorical.kernels._replace(
        log_marginal=_log_marginal,
        log_predictive=_log_predictive,
        draw_atom=_draw_atom,
        draw_cells=_draw_cells,
    )

    @staticmethod
    def n_stats(columns: tuple[Column, ...]) -> int:
        return len(columns[0].levels)

    @classmethod
    def defaults_for(cls, columns: tuple[Column, ...], values: np.ndarray, views: bool) -> Defaults:
        counts = [
            1 + (x[:, None] == column.cells).sum(0)
            for column, x in zip(columns, values.T, strict=True)
        ]
        return {
            "concentration": LogNormalPrior(5.0, 0.5) if views else LogNormalPrior(10.0, 1.0),
            "tilt": 1.0,
            "shares": np.concatenate([each / each.sum() for each in counts]),
        }

    @staticmethod
    def atom_law(laws: ModuleType, name: str, given: SimpleNamespace) -> Law:
        n_levels = [len(column.levels) for column in given.columns]
        tilts = given.tilt * LEANS[:, None, None]
        return laws.tilted_dirichlets(given.concentration, given.shares, tilts, CHANCES, n_levels)

    @staticmethod
    def cell_law(laws: ModuleType, given: SimpleNamespace) -> Law:
        return laws.categoricals(given.cluster_shares, [c.cells for c in given.columns])
