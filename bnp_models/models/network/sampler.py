"""The network model's sampler: nodes, whole restaurants, weights, sociabilities and priors."""

from collections.abc import Iterator, Sequence

import numpy as np

from bnp_models._jit import YES, Job, job
from bnp_models.models.network.folding import usual_folding
from bnp_models.models.network.laplace import approximate
from bnp_models.models.network.nodes import sweep_nodes
from bnp_models.models.network.parameters import (
    HYPERS,
    SOCIABILITY_SD,
    update_hypers,
    update_weights,
)
from bnp_models.models.network.restaurant_moves import refit, restructure
from bnp_models.models.network.search import fit_parameters, perturb, scatter
from bnp_models.models.network.sociabilities import climb, rescale, trade_with_bias
from bnp_models.models.network.state import Network, as_signs, information_in, new_weights
from bnp_models.moves.features import restaurants
from bnp_models.moves.features.factorisation import Tables
from bnp_models.moves.features.sampler import FeaturePrior, FeatureSampler
from bnp_models.moves.features.state import Two
from bnp_models.moves.sampler import Priors, Schedule, Values

MOVES = (*restaurants.MOVES, "own_restaurants")
ROUND = np.array(
    [restaurants.SPLIT_OR_MERGE_TABLES, restaurants.MERGE_OR_FACTORISE, restaurants.REFACTOR]
)
STARTING_ROUNDS = 5


class NetworkSampler(FeatureSampler):
    """Its data is "links", and its state is "z", "weights", "bias" and any `sociabilities`."""

    hyper_order = HYPERS

    def __init__(
        self,
        prior: FeaturePrior,
        directed: bool,
        bias_prior: tuple[float, float],
        sociabilities: Sequence[str],
        data: Values,
        priors: Priors,
    ) -> None:
        super().__init__(prior, priors, MOVES)
        self.directed, self.bias_prior = directed, bias_prior
        self.schedule = Schedule(share=0.6, least_tune=min(300, prior.n**2))
        self.weights, self.bias = new_weights(prior.n, prior.slots, prior.most_effects), np.zeros(1)
        self.sociabilities, self.sociability = sociabilities, np.zeros((1 + directed, prior.n))
        self.hypers["sociability_sd"] = 0.0  # A model that has sociabilities loads its own.
        self.read(data)

    def kernels(self) -> list[Job]:
        rng, net, labels = self.rng, self._network(), self.structure.z[0]
        two, tables = Two(0, labels, 0, labels), Tables(self.weights[0], self.bias, 1.0)
        return [
            job(restructure, rng, net, self.tally, ROUND),
            job(sweep_nodes, rng, net, YES, YES, YES, self.tally[-1]),
            job(update_weights, rng, net),
            job(update_hypers, rng, net, self.encoded, self.which),
            job(rescale, rng, net, self.encoded[SOCIABILITY_SD], 1.0),
            job(climb, net),
            job(restaurants.factorise, rng, self.structure, tables, two, YES, YES),
            job(refit, net, two),
            job(approximate, net, self.which),
        ]

    def read(self, data: Values) -> None:
        seen = data["links"]
        if not self.directed:  # As in the model's density, the upper triangle counts.
            seen = np.where(np.tri(len(seen), dtype=bool), seen.T, seen)
        self.signs = as_signs(np.where(np.eye(len(seen), dtype=bool), np.nan, seen), self.directed)
        self.information = information_in(self.signs)

    def _network(self) -> Network:
        return Network(
            signs=self.signs,
            information=self.information,
            structure=self.structure,
            weights=self.weights,
            bias=self.bias,
            sociability=self.sociability,
            process=self.process,
            weight_sd=self.hypers["weight_sd"],
            sociability_sd=self.hypers["sociability_sd"],
            bias_mean=self.bias_prior[0],
            bias_sd=self.bias_prior[1],
            folding=usual_folding(self.information, self.hypers["sociability_sd"]),
        )

    def _blocks(self, matrix: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield each restaurant's weights as the kernels hold them, and its block of `matrix`."""
        start = 0
        for slot in np.flatnonzero(self.structure.n_values):
            k = self.structure.n_values[slot]
            yield self.weights[slot, :k, :k], matrix[start : start + k, start : start + k]
            start += k

    def load(self, values: Values) -> None:
        super().load(values)
        matrix, self.bias[0] = values["weights"], values["bias"]
        if not self.directed:
            matrix = np.triu(matrix) + np.triu(matrix, 1).T
        for own, block in self._blocks(matrix):
            own[:] = block
        for way, key in enumerate(self.sociabilities):
            self.sociability[way] = values[key]

    def start(self, values: Values) -> None:
        self.load(values)
        if not values["weights"].any():  # Zero weights would scramble labels that the user gave.
            fit_parameters(self._network(), STARTING_ROUNDS)
            scatter(self.rng, self._network())

    def _sweep_once(self) -> None:
        rng, net = self.rng, self._network()
        sweep_nodes(rng, net, True, True, True, self.tally[-1])
        # Folding suits attributes that bear on degrees, and can hinder the moves of others.
        restructure(
            rng, net if rng.random() < 0.5 else net._replace(folding=0.0), self.tally, ROUND
        )
        update_weights(rng, net)
        if net.sociability_sd:
            trade_with_bias(rng, net)
        drawn = update_hypers(rng, net, self.encoded, self.which)
        if "sociability_sd" in self.priors:
            prior, sd = self.encoded[SOCIABILITY_SD], drawn[SOCIABILITY_SD]
            drawn[SOCIABILITY_SD] = rescale(rng, net, prior, sd)
        self.adopt(drawn)

    def sweep(self) -> None:
        for _ in range(self.sweeps):
            self._sweep_once()

    def search(self, progress: float) -> None:
        for _ in range(self.sweeps):
            perturb(self.rng, self._network())
            self._sweep_once()

    def values(self, like: Values) -> Values:
        weights = np.zeros_like(like["weights"])
        for own, block in self._blocks(weights):
            block[:] = own
        nodes = dict(zip(self.sociabilities, self.sociability.copy(), strict=False))
        return super().values(like) | nodes | {"weights": weights, "bias": self.bias[0]}
