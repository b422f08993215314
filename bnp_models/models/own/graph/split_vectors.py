"""Observed vectors with NaN in some cells, which PyMC makes into a variable of their own.

Its density has the drawn cells in it, and those would hold a row's label in place. So we use the
marginal density of the other cells, and then draw the missing ones given them.
"""

from typing import Self

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import PartialObservedRV
from pymc.distributions.multivariate import MvStudentTRV
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.basic import MvNormalRV

from bnp_models._pymc.graph import observed_values


def holds_split_vectors(rv: TensorVariable) -> bool:
    """Tell whether a variable has the observed cells of such vectors, or their missing ones."""
    op = rv.owner and rv.owner.op
    return isinstance(op, PartialObservedRV) and op.ndim_supp > 0


class SplitVectors:
    """Vectors of any law that are each missing whole, or else normal or Student-t ones."""

    def __init__(self, model: pm.Model, unobserved: TensorVariable) -> None:
        self.model, self.unobserved = model, unobserved
        self.observed = unobserved.owner.outputs[0]
        law, mask = unobserved.owner.inputs
        self.missing = np.asarray(mask.eval(mode="FAST_COMPILE"))
        cells = self.missing.reshape(*self.missing.shape[: -law.owner.op.ndim_supp], -1)
        self.gone = cells.all(-1)
        self.is_cut = bool(np.any(cells.any(-1) & ~self.gone))
        if self.is_cut:
            self._condition(law)

    @classmethod
    def of(cls, model: pm.Model, rv: TensorVariable) -> Self | None:
        """Return the vectors whose missing cells this variable holds, if it does."""
        return cls(model, rv) if holds_split_vectors(rv) else None

    def _condition(self, law: TensorVariable) -> None:
        if not isinstance(law.owner.op, MvNormalRV | MvStudentTRV):
            name = self.observed.name.removesuffix("_observed")
            raise ValueError(
                f"Some vectors of {name!r} are partly missing, and the cells that PyMC draws for "
                "them would hold their labels in place. Only MvNormal and MvStudentT allow that. "
                "Give the observed cells a likelihood of their own, or make those vectors all NaN."
            )
        *nu, self.mean, self.cov = law.owner.op.dist_params(law.owner)
        self.nu, self.seen = nu[0] if nu else None, ~self.missing
        y = np.zeros(self.missing.shape)
        y[self.seen] = observed_values(self.model, self.observed)
        # With the identity in the missing cells' place, every vector's matrix has one size.
        both = self.seen[..., :, None] & self.seen[..., None, :]
        self.root = pt.linalg.cholesky(pt.switch(both, self.cov, np.eye(y.shape[-1])))
        self.whitened = self._whiten(y - self.mean)

    def _whiten(self, x: TensorVariable) -> TensorVariable:
        seen = pt.switch(self.seen, x, 0.0)
        return pt.linalg.solve_triangular(self.root, seen, lower=True, b_ndim=1)

    def log_density(self, joint: TensorVariable) -> TensorVariable:
        """Return that of each vector's observed cells, given that of all its cells."""
        if not self.is_cut:
            return pt.switch(self.gone.ravel(), 0.0, joint)
        p, square, nu = self.seen.sum(-1), (self.whitened**2).sum(-1), self.nu
        log_volume = pt.log(pt.diagonal(self.root, axis1=-2, axis2=-1)).sum(-1)
        if nu is None:
            kernel = -(square + p * np.log(2 * np.pi)) / 2
        else:
            kernel = pt.gammaln((nu + p) / 2) - pt.gammaln(nu / 2) - p * pt.log(nu * np.pi) / 2
            kernel -= (nu + p) / 2 * pt.log1p(square / nu)
        return self.model.replace_rvs_by_values([kernel - log_volume])[0]

    def draw(self) -> TensorVariable:
        """Return a random expression for the missing cells, given the observed ones."""
        if not self.is_cut:
            return self.unobserved
        noise = pm.MvNormal.dist(np.zeros(self.missing.shape), self.cov)
        noise -= self._regress(self._whiten(noise))
        if self.nu is not None:
            spread = self.nu + (self.whitened**2).sum(-1)
            noise *= pt.sqrt(spread / pm.ChiSquared.dist(self.nu + self.seen.sum(-1)))[..., None]
        return (self.mean + self._regress(self.whitened) + noise)[self.missing]

    def _regress(self, whitened: TensorVariable) -> TensorVariable:
        """Return cov[:, seen] @ inv(cov[seen, seen]) @ x[seen], from the whitened x."""
        solved = pt.linalg.solve_triangular(self.root.mT, whitened, lower=False, b_ndim=1)
        return (self.cov * solved[..., None, :]).sum(-1)
