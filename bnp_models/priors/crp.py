"""The Chinese restaurant process."""

import math
from typing import cast

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from bnp_models._jit import Kernel, lean
from bnp_models.data.arguments import (
    DISCOUNT,
    FINITE,
    Domain,
    Hyper,
    check_array,
    check_crp,
    is_symbolic,
)
from bnp_models.moves.draws import slice_sampler
from bnp_models.moves.hyperpriors import log_hyperprior
from bnp_models.moves.partitions.urn import Urn
from bnp_models.priors.observed import Partition
from bnp_models.priors.partitions import PartitionRV
from bnp_models.processes import seating
from bnp_models.processes.seating import new_table_weight

WIDTH = 3.0  # Of a slice's first bracket. It affects the cost, never the result.


@lean
def _log_concentration(
    log_c: float, prior: np.record, d: float, n_rows: int, n_tables: int
) -> float:
    c = math.exp(log_c)
    total = log_hyperprior(prior, log_c) + math.lgamma(c + 1) - math.lgamma(c + n_rows)
    for k in range(1, n_tables):
        total += math.log(new_table_weight(c + d, d, k))
    return total


_slice = slice_sampler(_log_concentration)


@lean
def update_concentration(
    rng: np.random.Generator,
    values: np.ndarray,
    hyperpriors: np.ndarray,
    n_rows: int,
    n_tables: int,
    opening: np.ndarray,
) -> None:
    """Slice c among the `values` c and d, given the number of tables. It renews `opening`."""
    c, d = values
    c = values[0] = math.exp(_slice(rng, math.log(c), WIDTH, (hyperpriors[0], d, n_rows, n_tables)))
    for k in range(len(opening)):
        opening[k] = new_table_weight(c + d, d, k)


class CRPRV(PartitionRV):
    """V(K) = (c + d) (c + 2 d) ... (c + (K - 1) d) / (c + 1)_{N - 1}."""

    name = "crp"
    signature = "(),()->(n)"
    _print_name = ("CRP", "\\operatorname{CRP}")
    domains = {"concentration": FINITE, "discount": DISCOUNT}
    own_update = cast(Kernel, staticmethod(update_concentration))

    @staticmethod
    def urn(n_rows: int, most: int, concentration: float, discount: float) -> Urn:
        if concentration <= -discount:
            check_crp(concentration, discount)
        tables = np.arange(most + 1.0)
        return Urn(discount, new_table_weight(concentration + discount, discount, tables))

    @staticmethod
    def rest_weight(
        rng: np.random.Generator, n_rows: int, n_tables: int, concentration: float, discount: float
    ) -> float:
        return new_table_weight(concentration + discount, discount, n_tables)

    def log_v(
        self, n_tables: TensorVariable, c: TensorVariable, d: TensorVariable
    ) -> tuple[TensorVariable, TensorVariable]:
        later = pt.arange(1, self.slots)
        openings = pt.where(later < n_tables, new_table_weight(c + d, d, later), 1.0)
        return pt.log(openings).sum() - pt.log(c + pt.arange(1, self.n)).sum(), d

    def seat(self, rng: np.random.Generator, concentration: float, discount: float) -> np.ndarray:
        c, d = check_crp(concentration, discount)
        return seating.seat(rng, self.n, c + d, d, 0)

    def seat_within(
        self, rng: np.random.Generator, concentration: float, discount: float
    ) -> np.ndarray:
        return seating.seat_within(rng, self.n, concentration + discount, discount, self.slots)

    def in_range(self, **parameters: TensorVariable) -> tuple[TensorVariable, str]:
        c, d = parameters.values()
        return DISCOUNT.contains(d) & (c > -d), "0 <= discount < 1, c > -discount"


def check_crp_arguments(concentration: Hyper, discount: Hyper) -> None:
    """Check whichever of the two are numbers."""
    if not is_symbolic(discount):
        check_array("discount", discount, DISCOUNT)
    if concentration is None or is_symbolic(concentration):
        return
    if is_symbolic(discount):
        check_array("concentration", concentration, Domain("finite and above -discount", low=-1))
    else:
        for pair in np.broadcast(np.asarray(concentration), np.asarray(discount)):
            check_crp(*pair)


class CRP(Partition):
    r"""The Chinese restaurant process: a random partition of `n` rows, as one label per row.

    A partition with cluster sizes :math:`n_1, \dots, n_K` has probability

    .. math:: \frac{\prod_{i=1}^{K-1} (c + i d) \prod_k (1 - d)_{n_k - 1}}{(c + 1)_{n - 1}},

    where :math:`(a)_m = a (a + 1) \cdots (a + m - 1)`.

    Parameters
    ----------
    concentration : tensor_like
        The parameter c, greater than ``-discount``. Larger values give more clusters.
    discount : tensor_like, default 0
        The parameter d, in [0, 1). Zero gives the Dirichlet process; otherwise Pitman-Yor.
    n : int, optional
        The number of rows. ``shape`` or ``dims`` may give it instead.
    max_clusters : int, optional
        Left out, clusters are numbered in order of first appearance, so each partition has one
        labelling and ``logp`` is the formula above. Given, labels index that many slots, and a
        partition's probability is shared equally among its labellings. Use this to index
        parameters, as in ``mu[z]``.
    observed : array_like, optional
        Known labels, of any kind and in any order. Whole numbers are kept, if they fit in
        `max_clusters`. Categories become their codes, and other labels are numbered from 0 in
        order of first appearance.

    Notes
    -----
    Partitions with more than `max_clusters` clusters are cut off. ``logp`` keeps the process's
    own probabilities for the rest, so a posterior is the exact one conditioned on fitting. Draws
    are conditioned on fitting too, with a `CapWarning` when that matters.

    Any likelihood may use the labels, and ``pm.sample`` finds an exact step for it. The step is
    fast if each observation sees one row's label. It also updates parameters such as ``mu``, of
    length `max_clusters`, whose empty slots then hold draws from their prior.

    References
    ----------
    Pitman (1995). Exchangeable and partially exchangeable random partitions.

    Examples
    --------
    >>> import bnp_models as bnp, pymc as pm
    >>> z = bnp.CRP.dist(concentration=1.0, n=3)
    >>> round(float(pm.math.exp(pm.logp(z, [0, 0, 1])).eval()), 4)
    0.1667
    """

    rv_type = CRPRV
    rv_op = staticmethod(CRPRV.apply)

    @classmethod
    def dist(
        cls,
        concentration: Hyper,
        discount: Hyper = 0.0,
        *,
        n: int | None = None,
        max_clusters: int | None = None,
        **kwargs: object,
    ) -> TensorVariable:
        """Create the variable outside a model."""
        check_crp_arguments(concentration, discount)
        op = CRPRV.of(n, max_clusters, kwargs)
        return super().dist([concentration, discount], op=op, **kwargs)
