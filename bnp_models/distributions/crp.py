"""The Chinese restaurant process as a PyMC distribution."""

import math
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bnp_models.distributions.labels import label_dtype
from bnp_models.distributions.structure import StructureRV, rows_from
from bnp_models.errors import CapWarning, warn
from bnp_models.inputs.arguments import (
    DISCOUNT,
    Domain,
    check_array,
    check_count,
    check_crp,
    is_symbolic,
)
from bnp_models.processes.seating import seat, seat_within


def in_order_of_appearance(labels: Any, sizes: Any) -> Any:
    """Tell, symbolically, whether each line numbers its clusters as they first occur."""
    n_lines, n = labels.shape
    by_label = pt.argsort(labels * n + pt.arange(n), axis=1)
    starts = pt.minimum(pt.cumsum(sizes, axis=1) - sizes, n - 1).astype("int64")
    first_seen = pt.where(sizes > 0, by_label[pt.arange(n_lines)[:, None], starts], n)
    return pt.all(first_seen[:, 1:] >= first_seen[:, :-1])


class CRPRV(StructureRV):
    """Labels of a partition. `option` says whether they are in order of first appearance."""

    name = "crp"
    signature = "(),()->(n)"
    _print_name = ("CRP", "\\operatorname{CRP}")

    def draw(self, rng: np.random.Generator, first: float, second: float) -> np.ndarray:
        concentration, discount = check_crp(first, second)
        z = seat(rng, self.n, concentration + discount, discount, 0)
        if z.max() >= self.slots:
            warn(
                f"The prior wants more than max_clusters={self.slots} clusters. Its draws are "
                "conditioned on fitting; raise max_clusters to see the whole prior.",
                CapWarning,
            )
            z = seat_within(rng, self.n, concentration + discount, discount, self.slots)
        return z if self.option else rng.permutation(self.slots)[z]

    def log_probability(self, z: Any, first: Any, second: Any) -> Any:
        c, d = first, second
        valid = pt.all((z >= 0) & (z < self.slots))
        sizes = pt.zeros(self.slots)[pt.clip(z, 0, self.slots - 1)].inc(1.0)
        n_clusters = pt.sum(sizes > 0)
        later = pt.arange(1, self.slots)
        log_eppf = (
            pt.sum(pt.log(pt.where(later < n_clusters, c + later * d, 1.0)))
            + pt.sum(pt.gammaln(pt.maximum(sizes, 1) - d) - pt.gammaln(1 - d))
            - pt.sum(pt.log(c + pt.arange(1, self.n)))
        )
        if self.option:
            return pt.where(valid & in_order_of_appearance(z[None], sizes[None]), log_eppf, -np.inf)
        log_labellings = math.lgamma(self.slots + 1) - pt.gammaln(self.slots - n_clusters + 1.0)
        return pt.where(valid, log_eppf - log_labellings, -np.inf)

    def in_range(self, first: Any, second: Any) -> tuple[Any, str]:
        return DISCOUNT.contains(second) & (first > -second), "0 <= discount < 1, c > -discount"

    def start(self) -> np.ndarray:
        # One cluster, in the last slot. Nobody writes that by hand, so a step can tell the
        # default start, which it disperses, from a user's initvals, which it keeps.
        return np.full(self.n, 0 if self.option else self.slots - 1, self.dtype)


def check_crp_arguments(concentration: Any, discount: Any) -> None:
    """Check whichever of the two are numbers."""
    if not is_symbolic(discount):
        check_array("discount", discount, DISCOUNT)
    if concentration is None or is_symbolic(concentration):
        return
    if is_symbolic(discount):
        check_array("concentration", concentration, Domain("finite and above -discount", low=-1))
    else:
        for pair in np.broadcast(concentration, discount):
            check_crp(*pair)


class CRP(pm.Discrete):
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

    Notes
    -----
    Partitions with more than `max_clusters` clusters are cut off. ``logp`` keeps the process's
    own probabilities for the rest, so a posterior is the exact one conditioned on fitting. Draws
    are conditioned on fitting too, with a `CapWarning` when that matters.

    Any likelihood may use the labels, and ``pm.sample`` finds an exact step for it. The step is
    fast if each observation sees one row's label. It also updates parameters such as ``mu``, of
    length `max_clusters`, whose empty slots then hold draws from their prior.

    Examples
    --------
    >>> import bnp_models as bnp, pymc as pm
    >>> z = bnp.CRP.dist(concentration=1.0, n=3)
    >>> round(float(pm.math.exp(pm.logp(z, [0, 0, 1])).eval()), 4)
    0.1667
    """

    rv_type = CRPRV
    rv_op = staticmethod(StructureRV.apply)

    @classmethod
    def dist(
        cls,
        concentration: Any,
        discount: Any = 0.0,
        *,
        n: int | None = None,
        max_clusters: int | None = None,
        **kwargs: Any,
    ) -> Any:
        """Create the variable outside a model."""
        check_crp_arguments(concentration, discount)
        n = rows_from(n, kwargs.get("shape"), axis=-1)
        slots = n if max_clusters is None else check_count("max_clusters", max_clusters)
        op = CRPRV(n, slots, option=max_clusters is None, dtype=label_dtype(slots))
        return super().dist([concentration, discount], op=op, **kwargs)
