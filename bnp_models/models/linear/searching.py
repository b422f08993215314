"""The start and the search of each linear model, on top of the exact `LinearSampler`."""

from functools import cached_property

import numpy as np

from bnp_models._jit import Job, job
from bnp_models.models.linear import binary_moves, search
from bnp_models.models.linear.factor_search import Trials
from bnp_models.models.linear.joint import log_joint, mean_effects
from bnp_models.models.linear.parameters import update_parameters
from bnp_models.models.linear.restaurant_moves import restructure_restaurants
from bnp_models.models.linear.rows import Moves
from bnp_models.models.linear.sampler import LinearSampler
from bnp_models.moves.features import restaurants
from bnp_models.moves.features.state import set_matrix
from bnp_models.moves.sampler import Schedule, Values
from bnp_models.moves.starts import feature_start, feature_start_kernels, shuffled

SEARCH_SHARE = 0.7
IBP_ROUNDS = 250
PLAIN_SHARE = 0.65  # Of the search of a model with continuous terms. It leaves the factors out.
ROWS_FOR_BP_MEANS = 20


class Searching(LinearSampler):
    """What the two searches share: how they treat the continuous terms."""

    from_scratch = True  # Whether the chain began with no features, and has not yet tried factors.

    @cached_property
    def searching(self) -> np.ndarray:
        """The moves on whole features in one round of the search."""
        return np.tile(self.each_round, search.SEARCH_ROUNDS)

    def kernels(self) -> list[Job]:
        first, *rest = super().kernels()
        return [first, job(log_joint, self.posterior()), job(mean_effects, self.posterior()), *rest]

    def trials(self) -> Trials:
        """Refit the continuous terms to the present features, ready to try changes to those."""
        return Trials(self.rng, self.posterior(0.0, True), self.continuous.terms, self.priors)

    def _choose_features(self) -> None:
        """Change a chain's first features, if this model has a better start."""

    def search_round(self, progress: float, factors: bool) -> None:
        """Search the features, and then update the rest, or all but the `factors`."""
        raise NotImplementedError

    def start(self, values: Values) -> None:
        self.take(values)
        self.from_scratch = not self.structure.n_values.any()
        self.fill_with_means()
        if self.continuous.present and self.from_scratch:
            self.continuous.update(self.rng, self.posterior(), False)
        elif self.continuous.present:
            self.hypers |= self.trials().fit.scales._asdict()  # Fit the terms to the start.
        self._choose_features()
        # Scales that do not suit the start would fill it with stray features.
        self.adopt(update_parameters(self.rng, self.posterior(), self.encoded, self.which).hypers)

    def search(self, progress: float) -> None:
        """With continuous terms, first search without factors, and then trade features for them."""
        if not self.continuous.present:
            for _ in range(self.sweeps):
                self.search_round(progress, factors=False)
        elif self.from_scratch and progress < PLAIN_SHARE:
            self.spread = float(np.sqrt(self.data.x.var(0).mean()))
            for _ in range(self.sweeps):
                self.search_round(progress / PLAIN_SHARE, factors=False)
        else:
            trials = self.trials()
            if self.from_scratch:
                trials.prune()
                trials.start_again()
            self.from_scratch = False
            trials.perturb()
            self.hypers |= trials.fit.scales._asdict()
            self.sweep_once()
            self.search_round(1.0, factors=True)


class IBPSampler(Searching):
    """Binary features. The search perturbs them, and tries those of BP-means."""

    metropolis, restructure = binary_moves.MOVES, staticmethod(binary_moves.restructure_features)
    each_round, rounds = (binary_moves.BIRTH_OR_DEATH, binary_moves.EITHER), 1
    rows_per_draw, has_fast_start, _may_try_bp_means = 900, True, False

    @property
    def schedule(self) -> Schedule:  # type: ignore[override]
        most = IBP_ROUNDS / (PLAIN_SHARE if self.continuous.present else 1)
        return Schedule(SEARCH_SHARE, most, min(30 if self.fast_start else 300, self.prior.n**2))

    def kernels(self) -> list[Job]:
        tries_bp_means = self.prior.n >= ROWS_FOR_BP_MEANS
        return super().kernels() + (feature_start_kernels() if tries_bp_means else [])

    def _bp_means(self) -> np.ndarray:
        return feature_start(self.rng, self.data.x, self.prior.slots, self.data.intercept)

    def _choose_features(self) -> None:
        self._may_try_bp_means = self.prior.n >= ROWS_FOR_BP_MEANS
        if self.fast_start and self.from_scratch:
            set_matrix(self.structure, shuffled(self.rng, self._bp_means()))

    def search_round(self, progress: float, factors: bool) -> None:
        # A noise far below the residuals would give every row features of its own.
        floor = float(np.sqrt(np.mean(search.residuals(self.posterior()) ** 2)))
        if progress >= 0.3 and self._may_try_bp_means:
            # With little noise, local changes cannot undo a tangle of features.
            search.try_features(self.posterior(floor), self._bp_means())
            self._may_try_bp_means = False
        search.perturb_features(self.rng, self.posterior(floor))
        self.move(self.posterior(floor), Moves(singles=False), self.searching, factors)


class ProductSampler(Searching):
    """Restaurants. The search anneals the noise."""

    metropolis, restructure = restaurants.MOVES, staticmethod(restructure_restaurants)
    each_round, rounds, rows_per_draw = tuple(range(len(restaurants.MOVES))), 2, 300

    @property
    def schedule(self) -> Schedule:  # type: ignore[override]
        return Schedule(SEARCH_SHARE, least_tune=min(500, self.prior.n**2))

    def search_round(self, progress: float, factors: bool) -> None:
        floor = search.noise_floor(self.spread, progress) if self.from_scratch else 0.0
        if progress > search.MELTING:
            search.perturb_restaurants(self.rng, self.posterior(floor))
        self.move(self.posterior(floor), Moves(), self.searching, factors)
