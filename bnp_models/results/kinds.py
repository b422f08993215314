"""The two kinds of result: one partition of the rows, or many features.

Summaries are written for these. A model's own class, in its folder, overrides what differs.
"""

from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from bnp_models.data.table import Table
from bnp_models.results.component import Component
from bnp_models.results.summaries.feature_draws import FeatureDraws, feature_draws
from bnp_models.results.summaries.matching import Matched, match_features

type Quantity = tuple[str, np.ndarray, Any]  # A title, some draws, and their true value.
type Panel = tuple[str, np.ndarray, np.ndarray]  # A title, and means and standard deviations.


class Urns(NamedTuple):
    """Each draw's urn: slot k has the weight n_k - d, and all the empty ones share the `rest`."""

    sizes: np.ndarray
    discount: np.ndarray
    rest: np.ndarray


class PartitionResult(Component):
    """Its labels `z` are chain, draw and row."""

    noun = "clusters"
    distances: ClassVar[tuple[str, ...]] = ("partition_distance",)
    fills_empty_slots = False  # Whether those hold draws from the prior, and not zeros.

    def counts(self) -> np.ndarray:
        """Return the number of clusters: chains by draws."""
        return np.array([[np.count_nonzero(np.bincount(z)) for z in c] for c in self.z.values])

    def slot_labels(self) -> pd.Index:
        """Return the slots, under the name of their dimension."""
        self.require_all_rows("The weights")
        return pd.RangeIndex(self.description.slots[-1], name=self.description.dim("cluster"))

    def sizes(self, n_slots: int) -> np.ndarray:
        """Return draws by slots of the customers that the urn has seated."""
        return np.array([np.bincount(z, minlength=n_slots) for z in self.flat("z")])

    def urns(self, rng: np.random.Generator, n_slots: int) -> Urns:
        """Return what the weights are drawn from."""
        raise NotImplementedError

    def population_shares(self, groups: np.ndarray) -> np.ndarray | None:
        """Return draws of some groups' shares, if the rows are no random sample."""
        return None

    def rows_per_independent(self, table: Table, groups: np.ndarray) -> np.ndarray | float:
        """Return how many of a group's rows are worth an independent one, as groups by columns."""
        return 1.0

    def confusions(self, labels: np.ndarray) -> np.ndarray | None:
        """Return the counts by which clusters are joined, if their overlap does not decide."""
        return None

    def finish_weights(
        self, rng: np.random.Generator, top: xr.DataArray, used: np.ndarray, whole: bool
    ) -> xr.DataArray:
        """Return the weights that users get, given the urn's. Those sum to 1 if `whole`."""
        return top


class FeaturesResult(Component):
    """Its labels `z` are chain, draw, row and slot."""

    noun = "active features"
    distances: ClassVar[tuple[str, ...]] = ("structure_distance",)
    matches_by_chain = True  # Whether features that only some chains found can be listed.

    @property
    def many_valued(self) -> bool:
        """Whether a feature may have more than two values."""
        return True

    @property
    def oriented(self) -> bool:
        """Whether 0 and 1 differ in meaning, as in an IBP with no intercept."""
        return not self.many_valued

    @property
    def least_agreement(self) -> float:
        """The agreement with a true feature that counts as recovering it."""
        return 0.8 if self.oriented else 0.95

    def counts(self) -> np.ndarray:
        """Return the number of features in use: chains by draws."""
        return self.z.values.any(2).sum(2)

    def feature_draws(self) -> FeatureDraws:
        """Collect the features that are in use."""
        return feature_draws(self.flat("z"), self.oriented)

    def recurring(
        self, min_support: float = 0.5, min_size: int | None = None, any_chain: bool = False
    ) -> list[Matched]:
        """Return the features that recur in all the draws or in any chain, largest first."""
        found = self._match(min_support, min_size, self.n_chains if any_chain else 1)
        return sorted(found, key=lambda each: -np.count_nonzero(each.labels))

    def _match(self, min_support: float, min_size: int | None, n_groups: int) -> list[Matched]:
        return match_features(self.feature_draws(), min_support, min_size or 2, n_groups)

    def attributes(self, found: list[Matched]) -> dict[str, xr.DataArray]:
        """Return what `features` says of these, beside their labels."""
        return {}

    def other_effects(self) -> dict[str, list[Panel]]:
        """Return, by kind, what figures show beside the features' effects."""
        return {}

    def with_own_quantities(
        self, usual: dict[str, np.ndarray], anchors: list[int]
    ) -> dict[str, np.ndarray]:
        """Add to the quantities that `summary` shows. Distances are from the `anchors`."""
        return usual

    def describe_gap(self, key: str, gap: float) -> str | None:
        """Put the chains' difference in one of the model's own `distances` into words."""
        return None

    def compare(
        self, truth: Mapping[str, Any], f: int, true_labels: np.ndarray, match: Matched
    ) -> list[Quantity]:
        """Return what else `truth` says of its feature `f`, beside the draws of its `match`."""
        return []

    def has_columns_of(
        self, truth: Mapping[str, Any], matches: pd.Series, found: list[Matched]
    ) -> list[bool] | None:
        """Tell whether each true feature's match has its columns, if features have columns."""
        return None
