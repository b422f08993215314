"""The IBP and the product of sparse CRPs as PyMC distributions.

Only features in use are stored, in `slots` columns, so K and M may be huge or infinite. The
features fall into the slots at random: a matrix with R of them in use has the probability of that
list of R, divided by C(slots, R). With as many slots as K, that is the plain finite model.
"""

import math
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bnp_models.distributions.crp import in_order_of_appearance
from bnp_models.distributions.labels import label_dtype
from bnp_models.distributions.structure import StructureRV, rows_from, width_from
from bnp_models.errors import CapWarning, warn
from bnp_models.inputs.arguments import (
    DISCOUNT,
    POSITIVE,
    check_array,
    check_count,
    check_size,
    is_symbolic,
)
from bnp_models.processes.ibp import feature_count, simulate_ibp
from bnp_models.processes.sparse_crp import restaurant_count, simulate_sparse_crps

SLOTS_WHEN_UNKNOWN = 100
MOST_REDRAWS = 10_000


def count_tables(z: Any) -> Any:
    """Return, symbolically, each restaurant's number of tables, or 0 if it is degenerate."""
    largest = z.max(0).astype("int64")
    return pt.where(largest > 0, largest + 1, 0)


class FeaturesRV(StructureRV):
    """A matrix of rows by slots. `option` holds K or M, and the most tables over all features."""

    signature = "(),()->(n,k)"
    sparse: bool

    @property
    def size(self) -> float:
        """K or M."""
        return self.option[0]

    @property
    def most_effects(self) -> int:
        """The storage for tables, or for an IBP's features."""
        return self.option[1]

    def _simulate(self, rng: np.random.Generator, first: float, second: float) -> np.ndarray:
        """Draw the features in use, however many."""
        simulate: Any = simulate_sparse_crps if self.sparse else simulate_ibp
        return simulate(self.n, first, second, self.size, random_seed=rng)

    def _exceeded_cap(self, used: np.ndarray) -> str | None:
        """Name the cap that these features do not fit in, if any."""
        if used.shape[1] > self.slots:
            return f"max_features={self.slots}"
        n_effects = used.max(0).sum() + self.sparse * used.shape[1]
        return f"max_values={self.most_effects}" if n_effects > self.most_effects else None

    def draw(self, rng: np.random.Generator, first: float, second: float) -> np.ndarray:
        for attempt in range(MOST_REDRAWS):
            used = self._simulate(rng, first, second)
            if (cap := self._exceeded_cap(used)) is None:
                z = np.zeros(self.core_shape, self.dtype)
                z[:, rng.permutation(self.slots)[: used.shape[1]]] = used
                return z
            if attempt == 0:
                advice = "Its draws are conditioned on fitting; raise that to see the whole prior."
                warn(f"The prior wants more than {cap}. {advice}", CapWarning)
        raise ValueError(f"No draw of the prior fits in {cap}. Raise it, or lower gamma.")

    def _log_placements(self, n_active: Any, mass: Any, start: Any, n_steps: int) -> Any:
        """The terms that both laws share; see `bnp_models.processes.counts`."""
        inverse, step, slot = (
            1 / (start + np.arange(n_steps)),
            mass / self.size,
            np.arange(self.slots),
        )
        exposure = inverse.sum() if math.isinf(self.size) else pt.log1p(step * inverse).sum() / step
        ways = np.concatenate(
            [[0], np.cumsum(np.log((1 - slot / self.size) / (self.slots - slot)))]
        )
        each = pt.log(mass) - pt.log(start + step + np.arange(n_steps)).sum()
        return (
            pt.constant(ways)[n_active]
            + n_active * each
            - mass * (1 - n_active / self.size) * exposure
        )


class IBPRV(FeaturesRV):
    """A binary matrix."""

    name = "ibp"
    sparse = False
    _print_name = ("IBP", "\\operatorname{IBP}")

    def log_probability(self, z: Any, first: Any, second: Any) -> Any:
        mass, theta, sizes = first * second, second, pt.clip(z.sum(0), 0, self.n).astype("float64")
        step = mass / self.size
        taken = pt.gammaln(pt.maximum(sizes, 1) + step) - pt.gammaln(1 + step)
        passed = pt.gammaln(self.n - sizes + theta) - pt.gammaln(theta)
        total = self._log_placements(pt.sum(sizes > 0), mass, theta, self.n)
        total += pt.where(sizes > 0, taken + passed, 0.0).sum()
        return pt.where(pt.all(pt.eq(z, 0) | pt.eq(z, 1)), total, -np.inf)

    def in_range(self, first: Any, second: Any) -> tuple[Any, str]:
        return (first > 0) & (second > 0), "gamma > 0, theta > 0"


class SparseCRPProductRV(FeaturesRV):
    """Table labels, in order of first appearance within each restaurant."""

    name = "sparse_crp_product"
    sparse = True
    _print_name = ("SparseCRPProduct", "\\operatorname{SparseCRPProduct}")

    def log_probability(self, z: Any, first: Any, second: Any) -> Any:
        gamma, d, width = first, second, min(self.n, self.most_effects)
        labels = pt.clip(z, 0, width - 1)
        cells = (np.arange(self.slots) * width + labels).ravel()
        sizes = pt.zeros(self.slots * width)[cells].inc(1.0).reshape((self.slots, width))
        active = pt.sum(sizes > 0, axis=1) > 1
        tables = (sizes > 0) & active[:, None]
        openings = pt.where(tables[:, 2:], gamma / self.size + d * np.arange(1, width - 1), 1.0)
        joinings = pt.gammaln(pt.maximum(sizes, 1) - d) - pt.gammaln(1 - d)
        total = self._log_placements(active.sum(), gamma, 1 - d, self.n - 1)
        total += pt.log(openings).sum() + pt.where(tables, joinings, 0.0).sum()
        valid = pt.all(pt.eq(z, labels)) & in_order_of_appearance(labels.T, sizes)
        return pt.where(valid & (tables.sum() <= self.most_effects), total, -np.inf)

    def in_range(self, first: Any, second: Any) -> tuple[Any, str]:
        return (first > 0) & DISCOUNT.contains(second), "gamma > 0, 0 <= discount < 1"


def _slots(count_law: Any, n: int, parameters: tuple[Any, Any], size: float, given: Any) -> int:
    """Return the storage asked for, or enough for all but one draw in a billion."""
    if given is not None:
        return int(min(check_count("max_features", given), size))
    if any(map(is_symbolic, parameters)):
        return int(min(SLOTS_WHEN_UNKNOWN, size))
    # The limit's count has the longer tail.
    needed = max(count_law(n, *pair).isf(1e-9) for pair in np.broadcast(*parameters))
    return int(min(max(needed, 1), size))


def _check(**parameters: tuple[Any, Any]) -> None:
    for name, (value, domain) in parameters.items():
        if not is_symbolic(value):
            check_array(name, value, domain)


class IBP(pm.Discrete):
    """The Indian buffet process: a random binary matrix of `n` rows by features.

    Parameters
    ----------
    gamma : tensor_like
        The mean number of features per row.
    theta : tensor_like, default 1
        Larger values make rows share fewer features.
    n : int, optional
        The number of rows. ``shape`` or ``dims`` may give it instead.
    K : int or math.inf, default math.inf
        If finite, K columns with Beta(theta * gamma / K, theta) frequencies.
    max_features : int, optional
        The matrix's width; unused columns are zero. Default: from ``shape`` or ``dims``, or else
        enough for all but one draw in a billion (100 if a parameter is a variable), at most K.

    Notes
    -----
    Features lie in the columns at random, so ``logp`` is `bnp_models.processes.log_efpf` minus the
    log of the number of ways to choose their columns. Wider matrices are cut off as in `CRP`.

    A likelihood may use the matrix as it does a `CRP`'s labels, for instance in ``z @ w``, where
    ``w`` has a line for each of the `max_features` columns.

    Examples
    --------
    >>> import bnp_models as bnp, pymc as pm
    >>> pm.draw(bnp.IBP.dist(gamma=2.0, n=5, K=8), random_seed=1).shape
    (5, 8)
    """

    rv_type = IBPRV
    rv_op = staticmethod(StructureRV.apply)

    @classmethod
    def dist(
        cls,
        gamma: Any,
        theta: Any = 1.0,
        *,
        n: int | None = None,
        K: float = math.inf,
        max_features: int | None = None,
        **kwargs: Any,
    ) -> Any:
        """Create the variable outside a model."""
        _check(gamma=(gamma, POSITIVE), theta=(theta, POSITIVE))
        n, K = rows_from(n, kwargs.get("shape"), axis=-2), check_size("K", K)
        given = width_from(max_features, kwargs.get("shape"), K)
        slots = _slots(feature_count, n, (gamma, theta), K, given)
        op = IBPRV(n, slots, option=(K, slots), dtype="int8")
        return super().dist([gamma, theta], op=op, **kwargs)


class SparseCRPProduct(pm.Discrete):
    """M restaurants that each seat `n` rows by CRP(-discount + gamma / M, discount).

    The value is a matrix of rows by restaurants. Each column numbers its tables in order of first
    appearance, so a degenerate restaurant, with one table, is a column of zeros.

    Parameters
    ----------
    gamma : tensor_like
        About ``gamma * H_d(n - 1)`` restaurants are not degenerate.
    discount : tensor_like
        In [0, 1). Larger values give restaurants more tables.
    n : int, optional
        The number of rows. ``shape`` or ``dims`` may give it instead.
    M : int or math.inf, default math.inf
        The number of restaurants. It does not affect storage or cost.
    max_features : int, optional
        The matrix's width, with the default of `IBP`.
    max_values : int, optional
        The most tables, summed over the non-degenerate restaurants. Default: no limit.

    Notes
    -----
    ``logp`` is `bnp_models.processes.log_product` minus the log of the number of ways to choose
    the columns that the non-degenerate restaurants lie in. Caps cut off as in `CRP`.

    A likelihood may use the matrix as it does a `CRP`'s labels, for instance in
    ``w[np.arange(max_features), z].sum(1)``, where the first two axes of ``w`` have the lengths
    `max_features` and ``min(n, max_values)``.
    """

    rv_type = SparseCRPProductRV
    rv_op = staticmethod(StructureRV.apply)

    @classmethod
    def dist(
        cls,
        gamma: Any,
        discount: Any,
        *,
        n: int | None = None,
        M: float = math.inf,
        max_features: int | None = None,
        max_values: int | None = None,
        **kwargs: Any,
    ) -> Any:
        """Create the variable outside a model."""
        _check(gamma=(gamma, POSITIVE), discount=(discount, DISCOUNT))
        n, M = rows_from(n, kwargs.get("shape"), axis=-2), check_size("M", M)
        given = width_from(max_features, kwargs.get("shape"), M)
        slots = _slots(restaurant_count, n, (gamma, discount), M, given)
        most = max(n, 2) * slots
        most = most if max_values is None else min(check_count("max_values", max_values, 2), most)
        op = SparseCRPProductRV(n, slots, option=(M, most), dtype=label_dtype(min(n, most)))
        return super().dist([gamma, discount], op=op, **kwargs)
