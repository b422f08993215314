"""The step for the sparse product under the network likelihood."""

from collections.abc import Iterator

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable

from bnp_models.bridge.block import Point
from bnp_models.bridge.graph import observed_values, require_owned, require_private
from bnp_models.compiling import side_by_side
from bnp_models.models.feature_step import FeatureStep
from bnp_models.models.network.parameters import HYPERS
from bnp_models.models.network.restaurant_moves import restructure
from bnp_models.models.network.search import fit_weights, perturb, try_out
from bnp_models.models.network.state import Network, as_signs, new_weights
from bnp_models.models.network.sweep import MOVES, ROUND, sweep
from bnp_models.models.network.variables import BiasRV, WeightsRV
from bnp_models.priors.sparse_crp import SparseCRPProductRV

SEARCH_SHARE = 0.6  # Of tuning. The rest lets the chain forget the search.
LEAST_TUNE = 300


class NetworkStep(FeatureStep):
    """Nodes, whole restaurants, weights and hyperparameters."""

    hyper_order, metropolis = HYPERS, MOVES

    def __init__(
        self, model: pm.Model, offered: set[TensorVariable], links: TensorVariable
    ) -> None:
        self.likelihood, self._links_name = links.owner.op.recipe, links.name
        inputs = links.owner.op.named(links.owner.inputs)
        kinds = {"z": SparseCRPProductRV, "weights": WeightsRV, "bias": BiasRV}
        require_owned(offered, inputs, kinds)
        z, weights, bias = (inputs[key] for key in kinds)
        require_private(model, [z, weights, bias], [z, weights, bias, links])
        scales = {"weight_sd": weights.owner.op.named(weights.owner.inputs)["weight_sd"]}
        super().__init__(model, offered, z, [weights, bias], scales)
        self.weights_name, self.bias_name = weights.name, bias.name

        self.read_data(model)
        self.weights = new_weights(self.op.n, self.op.slots, self.op.most_effects)
        self.bias = np.zeros(1)
        with side_by_side(self._rehearse):  # Compile now, or every worker would do it alone.
            try_out(self.rng, self._network())

    def _rehearse(self) -> None:
        restructure(self.rng, self._network(), self.tally, ROUND)  # The slowest to compile.
        sweep(self.rng, self._network(), self.encoded, self.which, self.tally)

    def observed(self, model: pm.Model) -> list[TensorVariable]:
        return [model[self._links_name]]

    def read_data(self, model: pm.Model) -> None:
        seen = observed_values(model, model[self._links_name])
        if not self.likelihood.directed:  # As in the model's density, the upper triangle counts.
            seen = np.where(np.tri(len(seen), dtype=bool), seen.T, seen)
        seen = np.where(np.eye(len(seen), dtype=bool), np.nan, seen)
        self.signs = as_signs(seen, self.likelihood.directed)

    def _network(self) -> Network:
        state = self.signs, self.structure, self.weights, self.bias
        priors = self.hypers["weight_sd"], self.likelihood.bias_mean, self.likelihood.bias_sd
        return Network(*state, self.process, *priors)

    def _blocks(self, matrix: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield each restaurant's weights as the kernels hold them, and its block of `matrix`."""
        start = 0
        for slot in np.flatnonzero(self.structure.n_values):
            k = self.structure.n_values[slot]
            yield self.weights[slot, :k, :k], matrix[start : start + k, start : start + k]
            start += k

    def update(self, point: Point) -> tuple[Point, int]:
        self.load(point)
        matrix = point[self.weights_name]
        if not self.likelihood.directed:
            matrix = np.triu(matrix) + np.triu(matrix, 1).T
        for own, block in self._blocks(matrix):
            own[:] = block
        self.bias[0] = point[self.bias_name]
        # Zero weights would scramble the labels that the user gave.
        if self.iteration == 0 and not (self.resuming or matrix.any()):
            fit_weights(self._network())
        for _ in range(self.sweeps):
            if self.tune and self.iteration < SEARCH_SHARE * self.n_tune:
                perturb(self.rng, self._network())
            self.adopt(sweep(self.rng, self._network(), self.encoded, self.which, self.tally))
        values = self.labels_and_hypers()
        values[self.weights_name] = np.zeros_like(matrix)
        for own, block in self._blocks(values[self.weights_name]):
            block[:] = own
        return values | {self.bias_name: np.array(self.bias[0])}, self.cap_reached

    def least_tune(self) -> int:
        return min(LEAST_TUNE, self.op.n**2)
