"""The part of tuning that turns features into factors and back. It is not invariant.

Exact moves cannot do that. A feature and a factor along the same direction explain the data almost
equally well, but a state with both pays for both.
"""

from collections.abc import Mapping

import numpy as np

from bnp_models.models.linear.evidence import SPARE_AXES, Fit, best_fit
from bnp_models.models.linear.joint import Posterior
from bnp_models.models.linear.rows import Moves, sweep_rows
from bnp_models.models.linear.search import shared_residual
from bnp_models.models.linear.terms import Terms, add_terms
from bnp_models.moves.directions import two_groups
from bnp_models.moves.features.state import active_slots, count_effects, set_feature, set_matrix
from bnp_models.moves.hyperpriors import Hyperprior

POLISHING_SWEEPS = 3
RESTART_SHARE = 0.06  # A tangle of features that mimic a factor only comes apart all at once.
PATIENCE = 3  # Failed additions in a row.


class Trials:
    """Changes to the features, each kept if it raises the evidence with the terms refitted."""

    def __init__(
        self,
        rng: np.random.Generator,
        posterior: Posterior,
        terms: Terms,
        priors: Mapping[str, Hyperprior],
    ) -> None:
        """`priors` has those of the scales that the step learns. They are refitted too."""
        self.rng, self.posterior, self.terms, self.priors = rng, posterior, terms, priors
        self.structure = posterior.structure
        self.whole = posterior.data.x.copy()  # All are judged on these values of the missing cells.
        add_terms(self.whole, terms, 1.0)
        self.whole *= terms.units
        self.fit = self._refit(self._refit(None))

    def _refit(self, last: Fit | None) -> Fit:
        """Fit the terms to the present features, with the `effect_sd` that suited `last`."""
        scales, log_prior = (last or self.posterior).scales, 0.0
        if "effect_sd" in self.priors:
            shape, scale = self.priors["effect_sd"]
            if last is not None:
                variance = (2 * scale + last.effect_squares) / (2 * shape + last.n_effects)
                scales = scales._replace(effect_sd=float(np.sqrt(variance)))
            log_prior = float(-2 * shape * np.log(scales.effect_sd) - scale / scales.effect_sd**2)
        fit = best_fit(self.whole, self.posterior._replace(scales=scales), self.terms, self.priors)
        self._install(fit)
        return fit._replace(log_evidence=fit.log_evidence + log_prior)

    def _install(self, fit: Fit) -> None:
        terms, first = self.terms, self.terms.n_covariates
        stop, x = first + len(fit.loadings), self.posterior.data.x
        terms.units[:] = fit.units
        terms.coefficients[:stop] = np.vstack([fit.covariate_effects, fit.loadings])
        terms.regressors[first:stop] = fit.scores
        terms.sd[first:stop] = np.sqrt((fit.loadings**2).mean(1))
        terms.coefficients[stop:], terms.sd[stop:] = 0.0, fit.scales.noise_sd / np.sqrt(x.size)
        x[:] = self.whole / terms.units
        add_terms(x, terms, -1.0)

    def _polished(self, fit: Fit) -> Fit:
        for _ in range(POLISHING_SWEEPS):
            sweep_rows(self.rng, *self.posterior._replace(scales=fit.scales), Moves())
            fit = self._refit(fit)
        return fit

    def _add(self, fit: Fit) -> Fit:
        structure, most = self.structure, self.posterior.process.most_effects
        empty = np.flatnonzero(structure.n_values == 0)
        room = count_effects(structure.n_values, structure.n_blank) + 2 - structure.n_blank <= most
        if not (len(empty) and room and fit.components.size and len(self.whole) > 1):
            return fit
        if self.rng.random() < 0.8:  # Spare axes may hold a feature, but they mislead the hunt.
            n_axes = max(len(fit.loadings), 1) + self.rng.integers(2) * self.rng.integers(
                SPARE_AXES + 1
            )
            z = two_groups(self.rng, fit.components[:, :n_axes])
        else:
            z = shared_residual(self.rng, fit.errors)
        set_feature(structure, empty[0], z)
        added = self._refit(fit)
        if self.posterior.data.intercept:
            return added
        set_feature(structure, empty[0], 1 - z)  # Without one, it matters which side holds it.
        if (other := self._refit(fit)).log_evidence > added.log_evidence:
            return other
        set_feature(structure, empty[0], z)
        self._install(added)
        return added

    def attempt(self, drop: np.ndarray, add: int = 0) -> bool:
        """Drop the features in these slots and add some others. Tell whether that was kept."""
        structure = self.structure
        before = structure.z.copy(), structure.n_values.copy()
        structure.z[drop] = structure.n_values[drop] = 0
        fit = self._refit(self.fit) if len(drop) else self.fit
        for _ in range(add):
            fit = self._add(fit)
        return self._settle(self._polished(fit), before)

    def offer(self, z: np.ndarray) -> None:
        """Take these features, rows by slots, if they do better than the present ones."""
        before = self.structure.z.copy(), self.structure.n_values.copy()
        set_matrix(self.structure, z)
        self._settle(self._polished(self._refit(self.fit)), before)

    def _settle(self, fit: Fit, before: tuple[np.ndarray, np.ndarray]) -> bool:
        if fit.log_evidence > self.fit.log_evidence:
            self.fit = fit
            return True
        self.structure.z[:], self.structure.n_values[:] = before
        self._install(self.fit)
        return False

    def perturb(self) -> None:
        """Drop up to two features at random and add up to two, or now and then start again."""
        if self.rng.random() < RESTART_SHARE:
            self.start_again()
        drop = self.rng.permutation(active_slots(self.structure))[: self.rng.integers(3)]
        self.attempt(drop, int(self.rng.integers(len(drop) == 0, 3)))

    def prune(self) -> None:
        """Hand features to the factors while that helps."""
        for _ in range(2):
            for slot in active_slots(self.structure):
                self.attempt(np.array([slot]))

    def start_again(self) -> None:
        """Give everything to the factors and take features back one by one, if that ends better."""
        structure, old, failures = self.structure, self.fit, 0
        before = structure.z.copy(), structure.n_values.copy()
        structure.z[:] = structure.n_values[:] = 0
        self.fit = self._refit(self._refit(old))
        for _ in range(PATIENCE * len(structure.z)):
            n_effects = count_effects(structure.n_values, structure.n_blank)
            self.attempt(np.arange(0), 1)
            grew = count_effects(structure.n_values, structure.n_blank) > n_effects
            if (failures := 0 if grew else failures + 1) == PATIENCE:
                break
        new, self.fit = self.fit, old
        self._settle(new, before)
