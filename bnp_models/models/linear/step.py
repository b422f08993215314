"""The Gibbs steps for features under the linear-Gaussian likelihood, or under none."""

from collections.abc import Callable

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable

from bnp_models.bridge.block import Point
from bnp_models.bridge.graph import observed_values, require_owned, require_private
from bnp_models.compiling import side_by_side
from bnp_models.models.feature_step import FeatureStep
from bnp_models.models.linear import binary_moves, search
from bnp_models.models.linear.continuous import KINDS, Continuous
from bnp_models.models.linear.design import Data, Scales
from bnp_models.models.linear.factor_search import Trials
from bnp_models.models.linear.joint import Posterior, log_joint
from bnp_models.models.linear.parameters import HYPERS, Parameters, fitted, update_parameters
from bnp_models.models.linear.restaurant_moves import restructure_restaurants
from bnp_models.models.linear.rows import Moves, sweep_rows
from bnp_models.models.linear.summed_factors import on_principal_axes, scores_summed_out
from bnp_models.models.linear.variables import EffectsRV, InterceptRV
from bnp_models.moves.features import restaurants
from bnp_models.moves.features.state import set_matrix
from bnp_models.moves.starts import feature_start, shuffled
from bnp_models.priors.features import FeaturesRV

SEARCH_SHARE = 0.7  # Of tuning. The rest lets the chain forget the search.
IBP_ROUNDS = 250
PLAIN_SHARE = 0.65  # Of the search of a model with continuous terms. It leaves the factors out.
PAIR_SHARE = 0.25
ROWS_FOR_BP_MEANS = 20
OWNED = {"z": FeaturesRV, "effects": EffectsRV, "intercept": InterceptRV}


class LinearStep(FeatureStep):
    """Rows, whole features and hyperparameters. Effects are integrated out, then redrawn."""

    hyper_order = HYPERS
    restructure: Callable[..., None]  # The moves on whole features.
    each_round: tuple[int, ...]  # Which of them.
    rounds: int
    rows_per_draw: int  # Smaller tables get up to three sweeps per draw.
    usual_tune: int

    def __init__(
        self, model: pm.Model, offered: set[TensorVariable], table: TensorVariable
    ) -> None:
        self.linear, self._table_name = table.owner.op.recipe, table.name
        inputs = table.owner.op.named(table.owner.inputs)
        for key in [key for key in ("effects", "loadings") if key in inputs]:
            require_owned(offered, inputs, {key: (OWNED | KINDS)[key]})
            inputs |= inputs[key].owner.op.named(inputs[key].owner.inputs)
        kinds = {key: kind for key, kind in (OWNED | KINDS).items() if key in inputs}
        owned = {key: inputs[key] for key in kinds}
        require_owned(offered, inputs, kinds)
        require_private(model, owned.values(), [*owned.values(), table])
        # The kernels see columns that are divided by their own noise, if they have one.
        noise = "column_sd" if self.linear.noise_per_column else "noise_sd"
        scales = {noise: inputs["noise_sd"], "effect_sd": inputs["effect_sd"]}
        super().__init__(model, offered, owned.pop("z"), list(owned.values()), scales)
        self.hypers.setdefault("noise_sd", 1.0)
        self.names = {key: rv.name for key, rv in owned.items()}
        self.continuous = Continuous(model, self.linear, inputs, self.priors.get("column_sd"))

        self.origin = 0.0 if self.linear.intercept_mean is None else self.linear.intercept_mean
        self.read_data(model)
        self.sweeps = int(np.clip(self.rows_per_draw // self.op.n, 1, 3))
        self.from_scratch = True
        self.searching = np.tile(self.each_round, search.SEARCH_ROUNDS)
        self.restructuring = np.tile(self.each_round, self.rounds)
        with side_by_side(self._rehearse):  # Compile now, or every worker would do it alone.
            self._try_out()

    def _rehearse(self) -> None:
        self._sweep(0.0, Moves(singles=False), self.searching[:0])
        log_joint(self._posterior())

    def _try_out(self) -> None:
        """Call the kernels whose results are needed at once."""
        search.residuals(self._posterior())
        if self.continuous.present:
            self._trials()
            self.continuous.update(self.rng, self._posterior(), False)

    def observed(self, model: pm.Model) -> list[TensorVariable]:
        return [model[self._table_name]]

    def read_data(self, model: pm.Model) -> None:
        values = observed_values(model, model[self._table_name])
        self.cells = np.ascontiguousarray((values - self.origin) / self.linear.scale)
        x = self.cells.copy() if self.continuous.present else self.cells
        missing, centred = np.isnan(x), "intercept" in self.names
        self.data = Data(x, missing, missing.any(1), centred, float(self.linear.intercept_sd))
        self._fill_with_means()
        self.continuous.read_covariates()
        self.spread = float(np.sqrt(x.var(0).mean()))

    def _posterior(self, least_noise: float = 0.0, scores_move: bool = False) -> Posterior:
        """Return the state. Unless the factors' `scores_move`, row updates take them as given."""
        scales = Scales(max(self.hypers["noise_sd"], least_noise), self.hypers["effect_sd"])
        data, terms, own = self.data, self.continuous.terms, self.continuous.factors
        if scores_move and self.continuous.present:
            data = data._replace(loadings=terms.coefficients[own], scores=terms.lines[own])
        return Posterior(data, self.structure, self.process, scales)

    def _sweep(
        self, least_noise: float, moves: Moves, chosen: np.ndarray, scores_move: bool = False
    ) -> Parameters:
        """Update the rows, then whole features by the `chosen` moves, and then the parameters."""
        posterior = self._posterior(least_noise, scores_move)
        with on_principal_axes(posterior) as turned:
            sweep_rows(self.rng, *turned, moves)
        with scores_summed_out(self.rng, posterior) as summed:
            self.restructure(self.rng, summed, self.tally, chosen)
        return update_parameters(self.rng, posterior, self.encoded, self.which)

    def _trials(self) -> Trials:
        return Trials(self.rng, self._posterior(0.0, True), self.continuous.terms, self.priors)

    def _begin(self) -> None:
        """Start a chain that is not resuming."""

    def _search_length(self) -> float:
        return SEARCH_SHARE * self.n_tune

    def _search(self, progress: float) -> Parameters:
        raise NotImplementedError

    def _fill_with_means(self) -> None:
        x, missing = self.data.x, self.data.missing
        means = np.where(missing, 0, x).sum(0) / np.maximum((~missing).sum(0), 1)
        np.copyto(x, means, where=missing)

    def _lines(self) -> slice | np.ndarray:
        """Return the lines of the model's effects that are in use."""
        return slice(self.n_effects) if self.linear.by_value else self.structure.n_values > 0

    def _draw_missing(self, point: Point) -> None:
        scale, data = self.continuous.unit, self.data
        effects = point[self.names["effects"]][self._lines()] / scale
        intercept = (point.get(self.names.get("intercept", ""), 0.0) - self.origin) / scale
        means = fitted(self.structure, effects, intercept, data.intercept)
        data.x[data.missing] = self.rng.normal(means[data.missing], self.hypers["noise_sd"])

    def _exact_sweep(self) -> Parameters:
        return self._sweep(0.0, Moves(pair_share=PAIR_SHARE), self.restructuring, True)

    def _adopt(self, drawn: Parameters, factors: bool = True) -> Parameters:
        """Take the new hyperparameters, and go on to the continuous terms."""
        self.adopt(drawn.hypers)
        if not self.continuous.present:
            return drawn
        found = self.continuous.update(self.rng, self._posterior(), factors)
        self.arrays["column_sd"] = self.continuous.terms.units.copy()
        if self.data.intercept:
            return drawn._replace(intercept=found[0], effects=found[1:])
        return drawn._replace(effects=found)

    def _search_with_terms(self, progress: float) -> Parameters:
        """Search as if there were no factors, and then trade features for factors and back."""
        if self.from_scratch and progress < PLAIN_SHARE:
            self.spread = float(np.sqrt(self.data.x.var(0).mean()))
            for _ in range(self.sweeps):
                drawn = self._adopt(self._search(progress / PLAIN_SHARE), factors=False)
            return drawn
        trials = self._trials()
        if self.from_scratch:
            trials.prune()
            trials.start_again()
        self.from_scratch = False
        trials.perturb()
        self.hypers |= trials.fit.scales._asdict()
        self._adopt(self._exact_sweep())
        return self._adopt(self._search(1.0))

    def update(self, point: Point) -> tuple[Point, int]:
        self.load(point)
        if self.continuous.present:
            units = (self.hypers | self.arrays).get("column_sd", 1.0)
            self.continuous.load(point, units, self.cells, self.data.x)
        if self.iteration == 0 and not self.resuming:
            self.from_scratch = not self.structure.n_values.any()
            self._fill_with_means()
            if self.continuous.present and self.from_scratch:
                self.continuous.update(self.rng, self._posterior(), False)
            elif self.continuous.present:
                self.hypers |= self._trials().fit.scales._asdict()  # Fit the terms to the start.
            self._begin()
            # Scales that do not suit the start would fill it with stray features.
            drawn = update_parameters(self.rng, self._posterior(), self.encoded, self.which)
            self.adopt(drawn.hypers)
        elif self.data.incomplete.any():
            self._draw_missing(point)
        length = self._search_length()
        searching = self.tune and self.iteration < length
        if searching and self.continuous.present:
            drawn = self._search_with_terms(self.iteration / length)
        else:
            for _ in range(self.sweeps):
                made = self._search(self.iteration / length) if searching else self._exact_sweep()
                drawn = self._adopt(made)
        values, unit = self.labels_and_hypers() | self.continuous.values(), self.continuous.unit
        effects = values[self.names["effects"]] = np.zeros_like(point[self.names["effects"]])
        effects[self._lines()] = drawn.effects * unit
        if self.data.intercept:
            values[self.names["intercept"]] = self.origin + drawn.intercept * unit
        return values, self.cap_reached

    def least_tune(self) -> int:
        return min(self.usual_tune // (10 if self.fast_start else 1), self.op.n**2)


class IBPStep(LinearStep):
    """Binary features. The search perturbs them, and tries those of BP-means."""

    metropolis, restructure = binary_moves.MOVES, staticmethod(binary_moves.restructure_features)
    each_round, rounds = (binary_moves.BIRTH_OR_DEATH, binary_moves.EITHER), 1
    rows_per_draw, usual_tune, has_fast_start = 900, 300, True
    _may_try_bp_means = False

    def _try_out(self) -> None:
        if self.op.n >= ROWS_FOR_BP_MEANS:
            self._bp_means(slice(ROWS_FOR_BP_MEANS))
        super()._try_out()

    def _bp_means(self, rows: slice = slice(None)) -> np.ndarray:
        return feature_start(self.rng, self.data.x[rows], self.op.slots, self.data.intercept)

    def _begin(self) -> None:
        self._may_try_bp_means = self.op.n >= ROWS_FOR_BP_MEANS
        if self.fast_start and self.from_scratch:
            set_matrix(self.structure, shuffled(self.rng, self._bp_means()))

    def _search_length(self) -> float:
        rounds = max(IBP_ROUNDS, self.n_tune / 4) / (PLAIN_SHARE if self.continuous.present else 1)
        return min(SEARCH_SHARE * self.n_tune, rounds)

    def _search(self, progress: float) -> Parameters:
        # A noise far below the residuals would give every row features of its own.
        floor = float(np.sqrt(np.mean(search.residuals(self._posterior()) ** 2)))
        if progress >= 0.3 and self._may_try_bp_means:
            # With little noise, local changes cannot undo a tangle of features.
            search.try_features(self._posterior(floor), self._bp_means())
            self._may_try_bp_means = False
        search.perturb_features(self.rng, self._posterior(floor))
        return self._sweep(floor, Moves(singles=False), self.searching)


class ProductStep(LinearStep):
    """Restaurants. The search anneals the noise."""

    metropolis, restructure = restaurants.MOVES, staticmethod(restructure_restaurants)
    each_round, rounds = tuple(range(len(restaurants.MOVES))), 2
    rows_per_draw, usual_tune = 300, 500

    def _search(self, progress: float) -> Parameters:
        floor = search.noise_floor(self.spread, progress) if self.from_scratch else 0.0
        if progress > search.MELTING:
            search.perturb_restaurants(self.rng, self._posterior(floor))
        return self._sweep(floor, Moves(), self.searching)


class FeaturePriorStep(FeatureStep):
    """The row updates, run on data with no columns."""

    def __init__(self, model: pm.Model, offered: set[TensorVariable], z: TensorVariable) -> None:
        require_private(model, [z], [])
        super().__init__(model, offered, z, [], {})
        self.describe_labels(model, z)
        empty = np.empty((self.op.n, 0))
        self.data = Data(empty, empty.astype(bool), np.zeros(self.op.n, bool), False, 1.0)
        self.sweeps = 4
        self._sweep()  # Compile now, or every worker would do it alone.

    def _sweep(self) -> None:
        moves = Moves(pair_share=0.0)
        sweep_rows(self.rng, self.data, self.structure, self.process, Scales(1.0, 1.0), moves)

    def update(self, point: Point) -> tuple[Point, int]:
        self.load(point)
        for _ in range(self.sweeps):
            self._sweep()
        order = self.rng.permutation(self.op.slots)
        for array in (self.structure.z, self.structure.n_values):
            array[:] = array[order]
        return self.labels_and_hypers(), self.cap_reached
