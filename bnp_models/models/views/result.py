"""The result of the views. A view is recognised by its columns, since its clusters may overlap."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.sparse.csgraph import connected_components

from bnp_models.models.views.draws import column_views, grouping_distance, least_size, shared_views
from bnp_models.results.coordinates import whole_numbers
from bnp_models.results.kinds import FeaturesResult
from bnp_models.results.summaries.feature_draws import agreement, best_in_each_draw
from bnp_models.results.summaries.matching import ALIKE, CANDIDATE_DRAWS, Matched, vote


class ViewsResult(FeaturesResult):
    """Its features are views, and ``view`` holds each column's."""

    factories = "sparse_crp_views"
    noun = "views"
    distances = ("structure_distance", "grouping_distance")
    matches_by_chain = False
    least_agreement = 0.7

    def _arranged(self, key: str, array: xr.DataArray) -> xr.DataArray:
        array = super()._arranged(key, array)
        return whole_numbers(array, -1, self.description.slots[0]) if key == "view" else array

    def _match(self, min_support: float, min_size: int | None, n_groups: int) -> list[Matched]:
        """Group the columns that usually share a view, and claim in each draw the one with most."""
        draws, found = self.feature_draws(), []
        view = column_views(self, max(2, least_size(self)) if min_size is None else min_size)
        usual = shared_views(view) > min_support
        group, free = connected_components(usual)[1], np.ones(len(draws.draw), bool)
        for g in sorted(set(group[usual.diagonal()]), key=lambda g: -np.sum(group == g)):
            held = (view[:, group == g][draws.draw] == draws.slot[:, None]).mean(1)
            best, share = best_in_each_draw(draws, held * free)
            claimed = best[share >= 0.5]
            if len(claimed) < max(min_support * draws.n_draws, 1):
                continue
            few = draws.distinct[draws.feature[claimed[:: 1 + len(claimed) // CANDIDATE_DRAWS]]]
            labels = max(few, key=lambda each: agreement(few, each, False).sum())
            labels = vote(draws, claimed, vote(draws, claimed, labels))
            # One column alone is no evidence of a view, unless its clusters are clear.
            if np.sum(group == g) > 1 or agreement(few, labels, False).mean() > ALIKE:
                free[claimed] = False
                found.append(Matched(labels, draws.draw[claimed], draws.slot[claimed]))
        return found

    def attributes(self, found: list[Matched]) -> dict[str, xr.DataArray]:
        """Return the probability that each column is in each of these views."""
        view, names = self.flat("view"), self.column_names
        counts = [(view[each.draws] == each.slots[:, None]).sum(0) for each in found]
        coords = [("feature", range(len(found))), ("column", names)]
        shares = np.reshape(counts, (-1, len(names))) / len(view)
        return {"columns": xr.DataArray(shares, coords, name="columns")}

    def with_own_quantities(
        self, usual: dict[str, np.ndarray], anchors: list[int]
    ) -> dict[str, np.ndarray]:
        view, last = column_views(self, least_size(self)), usual.pop("structure_distance")
        return usual | {
            "columns_in_views": (view >= 0).sum(1),
            "grouping_distance": np.stack([grouping_distance(view, a) for a in anchors], -1),
            "structure_distance": last,
        }

    def describe_gap(self, key: str, gap: float) -> str | None:
        text = f"Chains differ on whether two columns share a view for {gap:.1%} of pairs or more."
        return text if key == "grouping_distance" else None

    def has_columns_of(
        self, truth: Mapping[str, Any], matches: pd.Series, found: list[Matched]
    ) -> list[bool] | None:
        if "view" not in truth:
            return None
        inside = self.attributes(found)["columns"].values > 0.5
        return [
            f >= 0 and np.array_equal(inside[f], np.equal(truth["view"], t))
            for t, f in matches.items()
        ]


def view_of_each_column(found: xr.DataArray) -> np.ndarray:
    """Return the view of `features` that each column is more likely in than not, or -1."""
    likely = found.attrs["columns"].values > 0.5
    return (np.arange(1, len(likely) + 1) @ likely) - 1
