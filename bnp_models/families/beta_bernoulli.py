"""Binary columns. In each column,

probability ~ Beta(a, b)
x ~ Bernoulli(probability)
"""

import math
from dataclasses import dataclass
from types import ModuleType, SimpleNamespace

import numpy as np

from bnp_models._jit import lean
from bnp_models.data.arguments import Hyper
from bnp_models.data.columns import Column
from bnp_models.families.family import TINY, Family, Law
from bnp_models.families.moments import add_totals, log_beta
from bnp_models.moves.blocks import Kernels
from bnp_models.moves.hyperpriors import Defaults, LogNormalPrior


@lean
def _posterior(prior: np.ndarray, stats: np.ndarray) -> tuple[float, float]:
    (a, b, _), (n, ones) = prior, stats
    return a + ones, b + (n - ones)


@lean
def _add_bernoulli(p: float, q: float, x: np.ndarray, out: np.ndarray) -> None:
    log_p, log_q = math.log(p), math.log(q)
    for i in range(len(out)):
        value = log_q + x[0, i] * (log_p - log_q)
        out[i] += 0.0 if math.isnan(value) else value


@lean
def _log_marginal(prior: np.ndarray, stats: np.ndarray) -> float:
    a, b, _ = prior
    return log_beta(*_posterior(prior, stats)) - log_beta(a, b)


@lean
def _log_predictive(prior: np.ndarray, stats: np.ndarray, x: np.ndarray, out: np.ndarray) -> None:
    a, b = _posterior(prior, stats)
    _add_bernoulli(a / (a + b), b / (a + b), x, out)


@lean
def _draw_atom(
    rng: np.random.Generator, prior: np.ndarray, stats: np.ndarray, atom: np.ndarray
) -> None:
    a, b = _posterior(prior, stats)
    atom[0] = min(max(rng.beta(a, b), TINY), 1 - 2.0**-53)


@lean
def _log_likelihood(prior: np.ndarray, atom: np.ndarray, x: np.ndarray, out: np.ndarray) -> None:
    _add_bernoulli(atom[0], 1 - atom[0], x, out)


@lean
def _draw_cells(
    rng: np.random.Generator, prior: np.ndarray, stats: np.ndarray, x: np.ndarray, row: int
) -> None:
    a, b = _posterior(prior, stats)
    x[0, row] = rng.random() * (a + b) < a


@dataclass(frozen=True, eq=False)
class BetaBernoulli(Family):
    """Base measure for binary columns.

    Each parameter takes a number, one number per column, or a PyMC variable or ``.dist()``.

    Parameters
    ----------
    a, b : optional
        The probability of a column's second value (1, True, or the later label in sorted
        order) is Beta(a, b). Default: both learned, with median 1.

    Examples
    --------
    >>> import bnp_models as bnp
    >>> base = bnp.BetaBernoulli(a=0.5, b=0.5)
    >>> model = bnp.dp_mixture([[0, 1], [1, 1], [1, 0]], base=base)
    >>> "cluster_probability" in model.named_vars
    True
    """

    a: Hyper = None
    b: Hyper = None

    column_type = "binary"
    atoms = {"cluster_probability": ("column",)}
    defaults_apart = {"a": LogNormalPrior(0.25, 0.5), "b": LogNormalPrior(0.25, 0.5)}
    kernels = Kernels(
        add_totals, _log_marginal, _log_predictive, _draw_atom, _log_likelihood, _draw_cells
    )

    @staticmethod
    def n_stats(columns: tuple[Column, ...]) -> int:
        return 2

    @staticmethod
    def defaults(values: np.ndarray) -> Defaults:
        return {"a": LogNormalPrior(1.0, 1.0), "b": LogNormalPrior(1.0, 1.0)}

    @staticmethod
    def atom_law(laws: ModuleType, name: str, given: SimpleNamespace) -> Law:
        return laws.standard("Beta", alpha=given.a, beta=given.b)

    @staticmethod
    def cell_law(laws: ModuleType, given: SimpleNamespace) -> Law:
        return laws.standard("Bernoulli", p=given.cluster_probability)
