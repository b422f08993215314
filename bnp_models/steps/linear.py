"""The Gibbs step for the IBP and the sparse product under the linear-Gaussian likelihood."""

from typing import Any

import numpy as np

from bnp_models.distributions.features import FeaturesRV
from bnp_models.distributions.linear import EffectsRV, InterceptRV
from bnp_models.kernels.features.parameters import HYPERS, fitted, update_parameters
from bnp_models.kernels.features.proposals import Posterior
from bnp_models.kernels.features.rows import Moves
from bnp_models.kernels.features.search import (
    MELTING,
    SEARCH_ROUNDS,
    noise_floor,
    perturb_features,
    perturb_restaurants,
    residuals,
    try_features,
)
from bnp_models.kernels.features.state import Data, Scales, set_matrix
from bnp_models.kernels.features.sweep import Parameters, sweep
from bnp_models.steps.block import Point
from bnp_models.steps.features import FeatureStep
from bnp_models.steps.graph import observed_values, require_owned, require_private
from bnp_models.steps.starts import feature_start, shuffled

SEARCH_SHARE = 0.7  # Of tuning. The rest lets the chain forget the search.
IBP_ROUNDS = 250
LEAST_TUNE = {False: 300, True: 500}  # For the IBP and for the sparse product.
ROWS_PER_DRAW = {False: 900, True: 300}  # Smaller tables get up to three sweeps per draw.
PAIR_SHARE = 0.25
ROWS_FOR_BP_MEANS = 20


class LinearStep(FeatureStep):
    """Rows, whole features and hyperparameters. Effects are integrated out, then redrawn."""

    hyper_order = HYPERS

    def __init__(self, model: Any, offered: set[Any], table: Any) -> None:
        self.linear, self._table_name = table.owner.op.recipe, table.name
        inputs = table.owner.op.named(table.owner.inputs)
        kinds = {"z": FeaturesRV, "effects": EffectsRV, "intercept": InterceptRV}
        owned = {key: inputs[key] for key in kinds if key in inputs}
        require_owned(offered, inputs, {key: kinds[key] for key in owned})
        require_private(model, owned.values(), [*owned.values(), table])
        inputs |= owned["effects"].owner.op.named(owned["effects"].owner.inputs)
        scales = {key: inputs[key] for key in ("noise_sd", "effect_sd")}
        super().__init__(model, offered, owned.pop("z"), list(owned.values()), scales)
        self.names = {key: rv.name for key, rv in owned.items()}

        self.origin = 0.0 if self.linear.intercept_mean is None else self.linear.intercept_mean
        self.read_data(model)
        self.sweeps = int(np.clip(ROWS_PER_DRAW[self.op.sparse] // self.op.n, 1, 3))
        self._may_try_bp_means = False
        self.from_scratch, self.has_fast_start = True, not self.op.sparse
        # Compile now, or every worker would do it alone.
        residuals(self._posterior())
        self._sweep(0.0, Moves(singles=False), 0)
        if not self.op.sparse and self.op.n >= ROWS_FOR_BP_MEANS:
            self._bp_means(slice(ROWS_FOR_BP_MEANS))

    def observed(self, model: Any) -> list[Any]:
        return [model[self._table_name]]

    def read_data(self, model: Any) -> None:
        values = observed_values(model, model[self._table_name])
        x = np.ascontiguousarray((values - self.origin) / self.linear.scale)
        missing, centred = np.isnan(x), "intercept" in self.names
        self.data = Data(x, missing, missing.any(1), centred, float(self.linear.intercept_sd))
        self._fill_with_means()
        self.spread = float(np.sqrt(x.var(0).mean()))

    def _posterior(self, least_noise: float = 0.0) -> Posterior:
        scales = Scales(max(self.hypers["noise_sd"], least_noise), self.hypers["effect_sd"])
        return Posterior(self.data, self.structure, self.process, scales)

    def _sweep(self, least_noise: float, moves: Moves, rounds: int) -> Parameters:
        return sweep(
            self.rng, self._posterior(least_noise), moves, rounds, self.encoded, self.which
        )

    def _search(self, progress: float) -> Parameters:
        if self.op.sparse:
            floor = noise_floor(self.spread, progress) if self.from_scratch else 0.0
            if progress > MELTING:
                perturb_restaurants(self.rng, self._posterior(floor))
        else:  # A noise far below the residuals would give every row features of its own.
            floor = float(np.sqrt(np.mean(residuals(self._posterior()) ** 2)))
            if progress >= 0.3 and self._may_try_bp_means:
                # With little noise, local changes cannot undo a tangle of features.
                try_features(self._posterior(floor), self._bp_means())
                self._may_try_bp_means = False
            perturb_features(self.rng, self._posterior(floor))
        return self._sweep(floor, Moves(singles=self.op.sparse), SEARCH_ROUNDS)

    def _bp_means(self, rows: slice = slice(None)) -> np.ndarray:
        return feature_start(self.rng, self.data.x[rows], self.op.slots, self.data.intercept)

    def _fill_with_means(self) -> None:
        x, missing = self.data.x, self.data.missing
        means = np.where(missing, 0, x).sum(0) / np.maximum((~missing).sum(0), 1)
        np.copyto(x, means, where=missing)

    def _lines(self) -> Any:
        """Return the lines of the model's effects that are in use."""
        return slice(self.n_effects) if self.op.sparse else self.structure.n_values > 0

    def _draw_missing(self, point: Point) -> None:
        scale, data = self.linear.scale, self.data
        effects = point[self.names["effects"]][self._lines()] / scale
        intercept = (point.get(self.names.get("intercept", ""), 0.0) - self.origin) / scale
        means = fitted(self.structure, self.op.sparse, effects, intercept, data.intercept)
        data.x[data.missing] = self.rng.normal(means[data.missing], self.hypers["noise_sd"])

    def update(self, point: Point) -> tuple[Point, int]:
        self.load(point)
        if self.iteration == 0 and not self.resuming:
            self._may_try_bp_means = self.op.n >= ROWS_FOR_BP_MEANS
            self.from_scratch = not self.structure.n_values.any()
            self._fill_with_means()
            if self.fast_start and self.from_scratch:
                set_matrix(self.structure, shuffled(self.rng, self._bp_means()), False)
            # Scales that do not suit the start would fill it with stray features.
            self.adopt(update_parameters(self.rng, self._posterior(), self.encoded, self.which)[0])
        elif self.data.incomplete.any():
            self._draw_missing(point)
        length = SEARCH_SHARE * self.n_tune
        length = length if self.op.sparse else min(length, max(IBP_ROUNDS, self.n_tune / 4))
        for _ in range(self.sweeps):
            if self.tune and self.iteration < length:
                drawn = self._search(self.iteration / length)
            else:
                drawn = self._sweep(0.0, Moves(pair_share=PAIR_SHARE), 1 + self.op.sparse)
            self.adopt(drawn[0])
        values = self.labels_and_hypers()
        effects = values[self.names["effects"]] = np.zeros_like(point[self.names["effects"]])
        effects[self._lines()] = drawn[1] * self.linear.scale
        if self.data.intercept:
            values[self.names["intercept"]] = self.origin + drawn[2] * self.linear.scale
        return values, self.cap_reached

    def least_tune(self) -> int:
        return min(LEAST_TUNE[self.op.sparse] // (10 if self.fast_start else 1), self.op.n**2)
