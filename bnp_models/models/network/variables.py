"""The likelihood of the network model, as random variables.

The tables of all restaurants are laid end to end in slot order. With B the nodes' indicators of
their tables, and each restaurant's weights a block on the diagonal of W,

    log odds = bias + B W B' + the sociabilities of the row and of the column.

Entries of W outside the blocks are zero and add nothing to the density. In an undirected graph
only the upper triangles of W and of the links count, and the lower ones are copies.
"""

from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from bnp_models._pymc.recipes import RecipeRV
from bnp_models.families.family import Law
from bnp_models.priors.features import count_tables


class WeightsRV(RecipeRV):
    """What each pair of tables adds to the log odds of a link."""

    _print_name = ("NormalWeights", "\\operatorname{NormalWeights}")


class BiasRV(RecipeRV):
    """What every pair's log odds start from."""

    _print_name = ("NormalBias", "\\operatorname{NormalBias}")


class SociabilityRV(RecipeRV):
    """What each node adds to the log odds of all its links, or of all in one direction."""

    _print_name = ("NormalSociability", "\\operatorname{NormalSociability}")


class LinksRV(RecipeRV):
    """The adjacency matrix, given the structure, the weights, the bias and any sociabilities."""

    _print_name = ("BernoulliLinks", "\\operatorname{BernoulliLinks}")


class Links(NamedTuple):
    """The fixed parts of the likelihood."""

    n_nodes: int
    n_values: int
    directed: bool
    bias_mean: float
    bias_sd: float
    sociabilities: tuple[str, ...]  # The names of the inputs: none, one, or one for each direction.

    def _mirrored(self, matrix: TensorVariable, size: int) -> TensorVariable:
        return matrix if self.directed else pt.where(np.tri(size, dtype=bool), matrix.T, matrix)

    def _counted(self, size: int) -> np.ndarray:
        return ~np.tri(size, k=-1, dtype=bool) | self.directed

    def _in_blocks(self, z: TensorVariable) -> TensorVariable:
        ends, values = pt.cumsum(count_tables(z)), np.arange(self.n_values)
        slot = (values[:, None] >= ends).sum(1)
        return pt.eq(slot[:, None], slot) & (values < ends[-1])

    def weights_law(self, inputs: dict[str, TensorVariable]) -> Law:
        """Return the prior of the weights, given "z" and "weight_sd"."""
        used, shape = self._in_blocks(inputs["z"]), (self.n_values, self.n_values)
        rv, counted = pm.Normal.dist(pt.zeros(shape), inputs["weight_sd"]), self._counted(shape[0])
        return Law(
            pt.specify_shape(pt.where(used, self._mirrored(rv, shape[0]), 0.0), shape),
            lambda value: pt.where(used & counted, pm.logp(rv, value), 0.0).sum(),
            pt.zeros(shape),
        )

    def bias_law(self, inputs: dict[str, TensorVariable]) -> Law:
        """Return the prior of the bias, given its "mean"."""
        rv = pm.Normal.dist(inputs["mean"], np.float64(self.bias_sd))
        return Law(rv, lambda value: pm.logp(rv, value), inputs["mean"])

    def sociability_law(self, inputs: dict[str, TensorVariable]) -> Law:
        """Return the prior of the sociabilities in one direction, given "sociability_sd"."""
        rv = pm.Normal.dist(pt.zeros(self.n_nodes), inputs["sociability_sd"])
        drawn = pt.specify_shape(rv, (self.n_nodes,))
        return Law(drawn, lambda value: pm.logp(rv, value).sum(), pt.zeros(self.n_nodes))

    def __call__(self, inputs: dict[str, TensorVariable]) -> Law:
        """Return the law of the links."""
        z, n, n_tables = inputs["z"], self.n_nodes, count_tables(inputs["z"])
        value = pt.where(n_tables > 0, pt.cumsum(n_tables) - n_tables + z, -1)
        seats = pt.eq(value[:, :, None], np.arange(self.n_values)).sum(1).astype("float64")
        weights = pt.where(self._in_blocks(z), self._mirrored(inputs["weights"], self.n_values), 0)
        log_odds, pairs = inputs["bias"] + seats @ weights @ seats.T, ~np.eye(n, dtype=bool)
        if self.sociabilities:
            log_odds += inputs[self.sociabilities[0]][:, None] + inputs[self.sociabilities[-1]]

        def logp(links: TensorVariable) -> TensorVariable:
            seen = ~pt.isnan(links) & pairs & self._counted(n)
            signs = 2 * pt.where(seen, links, 0.0) - 1
            return -pt.where(seen, pt.softplus(-signs * log_odds), 0.0).sum()

        drawn = self._mirrored(pm.Bernoulli.dist(logit_p=log_odds), n) * pairs
        return Law(pt.specify_shape(drawn.astype("float64"), (n, n)), logp, pt.zeros((n, n)))
