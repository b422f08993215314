"""The results of the two linear models: their features' effects, and their continuous terms."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from bnp_models.results.kinds import FeaturesResult, Panel, Quantity
from bnp_models.results.summaries.factors import aligned, strengths
from bnp_models.results.summaries.feature_draws import overlaps
from bnp_models.results.summaries.matching import Matched


class Details(NamedTuple):
    """What a linear model adds to its description."""

    all_columns: list[str]  # The constant ones too, which are not modelled.
    standardize: bool
    scale: list[float]  # What each modelled column was divided by.
    intercept_prior: tuple[list[float], float] | None  # Its mean and standard deviation.
    covariates: Sequence[Sequence[Any]] = ()  # Their columns.
    chose_factors: bool = False  # Whether it has factors that the user did not ask for.


class LinearResult(FeaturesResult):
    """What the IBP and the sparse product share."""

    factories = "ibp_linear_gaussian or sparse_crp_product"

    @functools.cached_property
    def details(self) -> Details:
        """The factory's settings."""
        return Details(**self.description.details)

    @property
    def given_columns(self) -> list[str]:
        return self.details.all_columns

    def normal_priors(self) -> dict[str, Sequence[ArrayLike]]:
        return {"intercept": prior} if (prior := self.details.intercept_prior) else {}

    def as_modelled(self, key: str, values: ArrayLike) -> ArrayLike:
        """Drop the entries for constant columns."""
        if key not in ("intercept", "effects"):
            return values
        values = np.asarray(values, float)
        kept = np.isin(self.given_columns, self.column_names)
        return values[..., kept] if values.shape[-1:] == kept.shape else values

    def effect_draws(self, feature: Matched) -> np.ndarray:
        """Return a feature's effects in the draws that have it: draws by values by columns.

        A draw can hold the same feature several times, and the data then fix only the sum of their
        effects. That sum is divided equally among the estimated features that they stand for.
        """
        z, effects = self.flat("z"), self.flat("effects")
        tables = overlaps(z[feature.draws, :, feature.slots], feature.labels, 2)
        places = zip(feature.draws, feature.slots, tables, strict=True)
        found = [self._effects_of(z[draw], slot, effects[draw], t) for draw, slot, t in places]
        return np.array(found) / np.reshape(feature.twins, (-1, 1, 1))

    def _effects_of(
        self, z: np.ndarray, slot: int, effects: np.ndarray, overlap: np.ndarray
    ) -> np.ndarray:
        """Return values by columns, given the `overlap` of a slot's values with the estimate's."""
        raise NotImplementedError

    def attributes(self, found: list[Matched]) -> dict[str, xr.DataArray]:
        if not self.has("effects"):
            return {}
        drawn, names = list(map(self.effect_draws, found)), self.column_names
        width = max((each.shape[1] for each in drawn), default=1)
        coords = [("feature", range(len(found))), ("value", range(width)), ("column", names)]
        summaries = {}
        for key, reduce in (("effects", np.mean), ("effects_sd", np.std)):
            array = xr.DataArray(np.full((len(found), width, len(names)), np.nan), coords, name=key)
            for f, each in enumerate(drawn):
                array[f, : each.shape[1]] = reduce(each, axis=0)
            array = array.reindex(column=self.given_columns)
            array = array.fillna(0).where(array.notnull().any("column"))  # Constant columns.
            if (noise := self.comparable_units()) is not None:
                array = array.assign_coords(noise_sd=noise)
            summaries[key] = array if self.many_valued else array.isel(value=0, drop=True)
        return summaries

    def compare(
        self, truth: Mapping[str, Any], f: int, true_labels: np.ndarray, match: Matched
    ) -> list[Quantity]:
        if "effects" not in truth or not self.has("effects"):
            return []
        effects = np.asarray(self.as_modelled("effects", truth["effects"][f]))
        drawn = self.effect_draws(match._replace(labels=true_labels))
        if self.many_valued:
            present = np.unique(true_labels)
            drawn, effects = drawn[:, present], (effects - effects[true_labels].mean(0))[present]
        return [(f"effects {f}", drawn.reshape(-1, *effects.shape), effects)]

    @property
    def noise_per_column(self) -> bool:
        """Whether each column has its own noise."""
        return "noise_sd" in self.description.dims

    @property
    def _knows_noise(self) -> bool:
        drawn = set(self.description.hypers) - set(self.description.user_priors)
        return self.has("noise_sd") or "noise_sd" not in drawn

    def noise_by_column(self) -> np.ndarray:
        """Return the noise's standard deviation in the data's units: draws by columns."""
        noise = self.flat("noise_sd")
        return noise.reshape(len(noise), -1) * np.array(self.details.scale)

    def comparable_units(self) -> xr.DataArray | None:
        """Return each column's noise if the model has columns in different units, or else None."""
        if not (self.details.standardize or self.noise_per_column) or not self._knows_noise:
            return None
        names = self.column_names
        noise = xr.DataArray(self.noise_by_column().mean(0), [("column", names)])
        return noise.reindex(column=self.given_columns, fill_value=1.0)

    @property
    def has_factors(self) -> bool:
        """Whether it has factors, and kept the draws that say how strong they are."""
        return self.has("loadings") and self._knows_noise

    def factor_strengths(self) -> np.ndarray:
        """Return each draw's singular values of the loadings over the noise, largest first."""
        return strengths(self.flat("loadings"), self.noise_by_column())

    @property
    def least_strength(self) -> float:
        """That of a needed factor: the noise's own, or what noise fakes in a wide table."""
        aspect = len(self.columns) / len(self.rows)
        return max(1.0, aspect + 2 * aspect**0.5) ** 0.5  # The edge of the Marchenko-Pastur law.

    def factors(self) -> xr.Dataset:
        drawn = self.flat("factor_scores"), self.flat("loadings"), self.noise_by_column()
        found = aligned(self, *drawn, self.column_names, self.least_strength)
        return found.reindex(column=self.given_columns, fill_value=0.0)

    def with_own_quantities(
        self, usual: dict[str, np.ndarray], anchors: list[int]
    ) -> dict[str, np.ndarray]:
        """Nothing else about the factors survives their rotation."""
        return usual | {"factor_strength": self.factor_strengths()} if self.has_factors else usual

    def other_effects(self) -> dict[str, list[Panel]]:
        """Return the needed factors' loadings and the covariates' effects."""
        found: dict[str, list[Panel]] = {"factors": [], "covariates": []}
        if self.has_factors:
            own = self.factors()
            for k in np.flatnonzero(own["needed"].values):
                title = f"factor {k}, strength {own['strength'].values[k]:.1f}"
                means, sds = own["loadings"].values[k], own["loadings_sd"].values[k]
                found["factors"].append((title, means, sds))
        if self.has("covariate_effects"):
            effects = self.flat("covariate_effects")
            draws = np.zeros((*effects.shape[:2], len(self.given_columns)))
            draws[..., np.isin(self.given_columns, self.column_names)] = effects
            titles = [f"covariate {each}" for each in self.description.labels["covariate"]]
            found["covariates"] = list(zip(titles, draws.mean(0), draws.std(0), strict=True))
        return found


class IBPResult(LinearResult):
    """A feature has one effect: the difference that holding it makes."""

    many_valued = False
    n_labels = 2

    @property
    def oriented(self) -> bool:
        return self.details.intercept_prior is None

    def _effects_of(
        self, z: np.ndarray, slot: int, effects: np.ndarray, overlap: np.ndarray
    ) -> np.ndarray:
        centred, same = self.has("intercept"), z == z[:, slot, None]
        sign = -1 if centred and np.trace(overlap) < len(z) / 2 else 1
        return (sign * (1.0 * same.all(0) - centred * ~same.any(0)) @ effects)[None]


class ProductResult(LinearResult):
    """A value's effect in a draw is that of the table where most of its rows sit."""

    value_axes = {"effects": (0,)}

    def effect_draws(self, feature: Matched) -> np.ndarray:
        self.require_all_rows("Effects")  # A table with no rows left would shift the others'.
        return super().effect_draws(feature)

    def _effects_of(
        self, z: np.ndarray, slot: int, effects: np.ndarray, overlap: np.ndarray
    ) -> np.ndarray:
        """Centre them, and sum them over the restaurant and its copies."""
        own, largest = z[:, slot], z.max(0).astype(int)
        n_tables = largest + (largest > 0)
        starts, seated = np.cumsum(n_tables) - n_tables, np.zeros(n_tables[slot], int)
        seated[own] = np.arange(len(own))  # A row from each table.
        total = np.zeros((len(seated), effects.shape[1]))
        for other in np.flatnonzero(n_tables == n_tables[slot]):
            if np.array_equal((theirs := z[seated, other])[own], z[:, other]):
                total += effects[np.minimum(starts[other] + theirs, len(effects) - 1)]
        return (total - np.bincount(own) @ total / len(own))[overlap.argmax(0)]
