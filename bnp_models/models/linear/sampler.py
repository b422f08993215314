"""The linear-Gaussian feature models' exact moves. ``searching.py`` adds each one's search."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from bnp_models._jit import Job, job
from bnp_models.models.linear.continuous import Continuous
from bnp_models.models.linear.design import Data, Scales
from bnp_models.models.linear.joint import Posterior
from bnp_models.models.linear.parameters import HYPERS, fitted, update_parameters
from bnp_models.models.linear.rows import Moves, sweep_rows
from bnp_models.models.linear.summed_factors import on_principal_axes, scores_summed_out
from bnp_models.moves.features.sampler import FeaturePrior, FeatureSampler
from bnp_models.moves.hyperpriors import Hyperprior
from bnp_models.moves.sampler import Priors, Values

if TYPE_CHECKING:
    from bnp_models.models.linear.variables import Linear

PAIR_SHARE = 0.25


class LinearSampler(FeatureSampler):
    """Rows, whole features and hyperparameters. Effects are integrated out, and then redrawn.

    Its data is "table" and any "covariates". Its state is "z", "effects", and any "intercept" and
    continuous terms.
    """

    hyper_order = HYPERS
    metropolis: tuple[str, ...]  # The moves on whole features.
    restructure: Any  # The kernel that runs a given list of them.
    each_round: tuple[int, ...]  # Which of them make a round.
    rounds: int  # In a sweep.
    rows_per_draw: int  # Smaller tables get up to three sweeps per draw.

    def __init__(
        self,
        prior: FeaturePrior,
        linear: Linear,
        factor_prior: Hyperprior | None,
        data: Values,
        priors: Priors,
    ) -> None:
        super().__init__(prior, priors, self.metropolis)
        self.linear, self.restructuring = linear, np.tile(self.each_round, self.rounds)
        self.continuous = Continuous(prior.n, linear, priors.get("column_sd"), factor_prior)
        self.origin = 0.0 if linear.intercept_mean is None else linear.intercept_mean
        self.sweeps = int(np.clip(self.rows_per_draw // prior.n, 1, 3))
        self.read(data)

    def kernels(self) -> list[Job]:
        rng, posterior = self.rng, self.posterior()
        return [
            job(sweep_rows, rng, *posterior, Moves()),
            job(update_parameters, rng, posterior, self.encoded, self.which),
            *self.continuous.kernels(rng, posterior),
            job(self.restructure, rng, posterior, self.tally, self.restructuring),
        ]

    def read(self, data: Values) -> None:
        self.cells = np.ascontiguousarray((data["table"] - self.origin) / self.linear.scale)
        x = self.cells.copy() if self.continuous.present else self.cells
        missing, centred = np.isnan(x), self.linear.intercept_mean is not None
        self.data = Data(x, missing, missing.any(1), centred, float(self.linear.intercept_sd))
        self.fill_with_means()
        self.continuous.read(data)
        self.spread = float(np.sqrt(x.var(0).mean()))

    def fill_with_means(self) -> None:
        """Give each missing cell its column's mean."""
        x, missing = self.data.x, self.data.missing
        means = np.where(missing, 0, x).sum(0) / np.maximum((~missing).sum(0), 1)
        np.copyto(x, means, where=missing)

    def posterior(self, least_noise: float = 0.0, scores_move: bool = False) -> Posterior:
        """Return the state. Unless the factors' `scores_move`, row updates take them as given."""
        scales = Scales(max(self.hypers["noise_sd"], least_noise), self.hypers["effect_sd"])
        data, terms, own = self.data, self.continuous.terms, self.continuous.factors
        if scores_move and self.continuous.present:
            data = data._replace(loadings=terms.coefficients[own], scores=terms.regressors[own])
        return Posterior(data, self.structure, self.process, scales)

    def _in_use(self) -> slice | np.ndarray:
        """Return the rows of "effects" that are in use."""
        return slice(self.n_effects) if self.linear.by_value else self.structure.n_values > 0

    def take(self, values: Values) -> None:
        """Take the labels, the hyperparameters and the continuous terms."""
        super().load(values)
        if self.continuous.present:
            self.continuous.load(values, self.cells, self.data.x)

    def load(self, values: Values) -> None:
        self.take(values)
        data, unit = self.data, self.continuous.unit
        if data.incomplete.any():
            effects = values["effects"][self._in_use()] / unit
            intercept = (values.get("intercept", 0.0) - self.origin) / unit
            means = fitted(self.structure, effects, intercept, data.intercept)
            data.x[data.missing] = self.rng.normal(means[data.missing], self.hypers["noise_sd"])

    def move(self, posterior: Posterior, rows: Moves, whole: np.ndarray, factors: bool) -> None:
        """Update the rows, whole features and the parameters, and then any continuous terms."""
        with on_principal_axes(posterior) as turned:
            sweep_rows(self.rng, *turned, rows)
        with scores_summed_out(self.rng, posterior) as summed:
            self.restructure(self.rng, summed, self.tally, whole)
        drawn = update_parameters(self.rng, posterior, self.encoded, self.which)
        self.adopt(drawn.hypers)
        self.intercept, self.effects = drawn.intercept, drawn.effects
        if self.continuous.present:
            self.effects = self.continuous.update(self.rng, self.posterior(), factors)
            if self.data.intercept:
                self.intercept, self.effects = self.effects[0], self.effects[1:]

    def sweep_once(self) -> None:
        """Make every exact move."""
        rows = Moves(pair_share=PAIR_SHARE)
        self.move(self.posterior(scores_move=True), rows, self.restructuring, factors=True)

    def sweep(self) -> None:
        for _ in range(self.sweeps):
            self.sweep_once()

    def values(self, like: Values) -> Values:
        unit, effects = self.continuous.unit, np.zeros_like(like["effects"])
        effects[self._in_use()] = self.effects * unit
        values = super().values(like) | self.continuous.values() | {"effects": effects}
        return values | {"intercept": self.origin + self.intercept * unit}


class PriorSampler(FeatureSampler):
    """The row updates, run on data with no columns."""

    sweeps = 4

    def __init__(self, prior: FeaturePrior, data: Values, priors: Priors) -> None:
        super().__init__(prior, priors)
        empty = np.empty((prior.n, 0))
        self.data = Data(empty, empty.astype(bool), np.zeros(prior.n, bool), False, 1.0)

    def _arguments(self) -> tuple:
        moves = Moves(pair_share=0.0)
        return self.rng, self.data, self.structure, self.process, Scales(1.0, 1.0), moves

    def kernels(self) -> list[Job]:
        return [job(sweep_rows, *self._arguments())]

    def sweep(self) -> None:
        for _ in range(self.sweeps):
            sweep_rows(*self._arguments())
        order = self.rng.permutation(self.prior.slots)
        for array in (self.structure.z, self.structure.n_values):
            array[:] = array[order]
