"""The product of sparse Chinese restaurant processes."""

import math

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from bnp_models._pymc.labels import label_dtype
from bnp_models.data.arguments import DISCOUNT, POSITIVE, Hyper, check_cap, check_size
from bnp_models.moves.features.process import Process
from bnp_models.priors.features import FeaturesRV
from bnp_models.priors.partitions import in_order_of_appearance
from bnp_models.processes.seating import new_table_weight
from bnp_models.processes.sparse_crp import restaurant_count, simulate_sparse_crps


class SparseCRPProductRV(FeaturesRV):
    """Table labels, in order of first appearance within each restaurant."""

    name = "sparse_crp_product"
    _print_name = ("SparseCRPProduct", "\\operatorname{SparseCRPProduct}")
    domains = {"gamma": POSITIVE, "discount": DISCOUNT}
    many_valued = True
    simulate, count_law = staticmethod(simulate_sparse_crps), staticmethod(restaurant_count)

    @staticmethod
    def process(
        n_rows: int, size: float, most_effects: int, gamma: float, discount: float
    ) -> Process:
        return Process(
            gamma=gamma,
            mass_per_gamma=1.0,
            start=1 - discount,
            discount_base=discount,
            discount_slope=0.0,
            n_blank=0,
            n_rows=n_rows,
            size=size,
            most_effects=most_effects,
        )

    def log_probability(
        self, z: TensorVariable, gamma: TensorVariable, d: TensorVariable
    ) -> TensorVariable:
        width = min(self.n, self.most_effects)
        labels = pt.clip(z, 0, width - 1)
        cells = (np.arange(self.slots) * width + labels).ravel()
        sizes = pt.zeros(self.slots * width)[cells].inc(1.0).reshape((self.slots, width))
        active = pt.sum(sizes > 0, axis=1) > 1
        tables = (sizes > 0) & active[:, None]
        weights = new_table_weight(gamma / self.size, d, np.arange(2, width))
        openings = pt.where(tables[:, 2:], weights, 1.0)
        joinings = pt.gammaln(pt.maximum(sizes, 1) - d) - pt.gammaln(1 - d)
        total = self._log_placements(active.sum(), gamma, 1 - d, self.n - 1)
        total += pt.log(openings).sum() + pt.where(tables, joinings, 0.0).sum()
        valid = pt.all(pt.eq(z, labels)) & in_order_of_appearance(labels.T, sizes)
        return pt.where(valid & (tables.sum() <= self.most_effects), total, -np.inf)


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

    References
    ----------
    Gal, Iwata and Ghahramani. An infinite product of sparse Chinese restaurant processes. Talk.

    Examples
    --------
    >>> import bnp_models as bnp
    >>> import pymc as pm
    >>> z = bnp.SparseCRPProduct.dist(2.0, 0.3, n=10, max_features=30)
    >>> pm.draw(z, random_seed=1).shape
    (10, 30)
    """

    rv_type = SparseCRPProductRV
    rv_op = staticmethod(SparseCRPProductRV.apply)

    @classmethod
    def dist(
        cls,
        gamma: Hyper,
        discount: Hyper,
        *,
        n: int | None = None,
        M: float = math.inf,
        max_features: int | None = None,
        max_values: int | None = None,
        **kwargs: object,
    ) -> TensorVariable:
        """Create the variable outside a model."""
        M = check_size("M", M)
        n, slots = SparseCRPProductRV.shape_of((gamma, discount), n, M, max_features, kwargs)
        most = max(n, 2) * slots
        most = most if max_values is None else min(check_cap("max_values", max_values, 2), most)
        dtype = label_dtype(min(n, most))
        op = SparseCRPProductRV(n=n, slots=slots, size=M, most_effects=most, dtype=dtype)
        op.note_width(max_features, kwargs)
        return super().dist([gamma, discount], op=op, **kwargs)
