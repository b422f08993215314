"""The Indian buffet process."""

import math

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from bnp_models.data.arguments import POSITIVE, Hyper, check_size
from bnp_models.moves.features.process import Process
from bnp_models.priors.features import FeaturesRV
from bnp_models.processes.ibp import feature_count, simulate_ibp


class IBPRV(FeaturesRV):
    """A binary matrix. A row holds a feature that m others do with odds m + share : n_0 + theta."""

    name = "ibp"
    _print_name = ("IBP", "\\operatorname{IBP}")
    domains = {"gamma": POSITIVE, "theta": POSITIVE}
    n_blank = 1
    simulate, count_law = staticmethod(simulate_ibp), staticmethod(feature_count)

    @staticmethod
    def process(n_rows: int, size: float, most_effects: int, gamma: float, theta: float) -> Process:
        return Process(
            gamma=gamma,
            mass_per_gamma=theta,
            start=theta,
            discount_base=0.0,
            discount_slope=-1.0,
            n_blank=1,
            n_rows=n_rows,
            size=size,
            most_effects=most_effects,
        )

    def log_probability(
        self, z: TensorVariable, gamma: TensorVariable, theta: TensorVariable
    ) -> TensorVariable:
        mass, sizes = gamma * theta, pt.clip(z.sum(0), 0, self.n).astype("float64")
        step = mass / self.size
        taken = pt.gammaln(pt.maximum(sizes, 1) + step) - pt.gammaln(1 + step)
        passed = pt.gammaln(self.n - sizes + theta) - pt.gammaln(theta)
        total = self._log_placements(pt.sum(sizes > 0), mass, theta, self.n)
        total += pt.where(sizes > 0, taken + passed, 0.0).sum()
        return pt.where(pt.all(pt.eq(z, 0) | pt.eq(z, 1)), total, -np.inf)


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
    the first axis of ``w`` has the length `max_features`.

    References
    ----------
    Griffiths and Ghahramani (2011). The Indian buffet process: an introduction and review.

    Examples
    --------
    >>> import bnp_models as bnp, pymc as pm
    >>> pm.draw(bnp.IBP.dist(gamma=2.0, n=5, K=8), random_seed=1).shape
    (5, 8)
    """

    rv_type = IBPRV
    rv_op = staticmethod(IBPRV.apply)

    @classmethod
    def dist(
        cls,
        gamma: Hyper,
        theta: Hyper = 1.0,
        *,
        n: int | None = None,
        K: float = math.inf,
        max_features: int | None = None,
        **kwargs: object,
    ) -> TensorVariable:
        """Create the variable outside a model."""
        n, slots = IBPRV.shape_of((gamma, theta), n, K := check_size("K", K), max_features, kwargs)
        op = IBPRV(n=n, slots=slots, size=K, most_effects=slots, dtype="int8")
        op.note_width(max_features, kwargs)
        return super().dist([gamma, theta], op=op, **kwargs)
