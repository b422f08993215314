"""The results of the mixtures."""

import functools

import numpy as np
import pandas as pd
import xarray as xr

from bnp_models.data.table import Table
from bnp_models.moves.partitions.franchise import table_counts
from bnp_models.processes.labels import cross_table
from bnp_models.results.description import columns_from
from bnp_models.results.format import OUTCOME_STATISTIC
from bnp_models.results.kinds import PartitionResult, Urns
from bnp_models.results.statistics import statistics

MOST_WEIGHTS = 200_000_000


class MixtureResult(PartitionResult):
    """A Dirichlet-process or Pitman-Yor mixture."""

    factories = "dp_mixture, mfm_mixture or hdp_mixture"

    @functools.cached_property
    def has_own_likelihood(self) -> bool:  # type: ignore[override]
        """Whether the labels also had an outcome below them."""
        return OUTCOME_STATISTIC.format(self.variables["z"]) in statistics(self.idata)

    def own_atoms(self) -> list[str]:
        """Return the outcome's variables along the factory's slots, whatever their priors."""
        slots, ours = self.description.dim("cluster"), self.variables.values()
        posterior = self.idata["posterior"].data_vars if self.has_own_likelihood else {}
        return [
            str(key) for key, each in posterior.items() if slots in each.dims and key not in ours
        ]

    def factors(self) -> xr.Dataset:
        return self._factors.copy(deep=True)

    @functools.cached_property
    def _factors(self) -> xr.Dataset:
        from bnp_models.models.mixture.wide.summary import factors  # It loads the kernels.

        return factors(self)

    def urns(self, rng: np.random.Generator, n_slots: int) -> Urns:
        prior, n_rows, sizes = self.record.load("prior"), len(self.rows), self.sizes(n_slots)
        counts = np.count_nonzero(sizes, axis=1)
        draws = zip(*(self.flat(key) for key in prior.domains), strict=True)
        each = [dict(zip(prior.domains, values, strict=True)) for values in draws]
        d = np.array([prior.urn(n_rows, 0, **given).discount for given in each])
        if self.has("n_components"):  # An MFM's is drawn already, and the weights must agree.
            return Urns(sizes, d, d * (counts - self.flat("n_components")) + 0.0)
        pairs = zip(counts, each, strict=True)
        return Urns(sizes, d, np.array([prior.rest_weight(rng, n_rows, k, **p) for k, p in pairs]))


class GroupedResult(MixtureResult):
    """A hierarchical mixture, whose rows come in groups."""

    factories = "hdp_mixture"

    @functools.cached_property
    def row_groups(self) -> Table:
        """Each row's group, as a table of one column."""
        columns = columns_from(self.description.details["group_column"])
        return Table(np.array(self.flat("groups")[0], float)[:, None], columns, self.rows)

    def group_counts(self, z: np.ndarray, n_slots: int) -> np.ndarray:
        """Count the rows of each group in each slot."""
        n_groups = len(self.row_groups.columns[0].levels)
        return cross_table(self.row_groups.values[:, 0], z, n_groups, n_slots)

    def rows_by_group(self, labels: np.ndarray) -> pd.DataFrame:
        """Count the rows of each group in each of these clusters."""
        (column,), counts = self.row_groups.columns, self.group_counts(labels, labels.max() + 1)
        index = pd.Index(column.levels, name=column.name)
        return pd.DataFrame(counts, index).rename_axis(columns="cluster")

    def sizes(self, n_slots: int) -> np.ndarray:
        """The top level is a CRP whose customers are the tables."""
        draws = zip(self.flat("tables"), self.flat("z"), strict=True)
        return np.array([table_counts(tables, z, n_slots) for tables, z in draws])

    def finish_weights(
        self, rng: np.random.Generator, top: xr.DataArray, used: np.ndarray, whole: bool
    ) -> xr.DataArray:
        """Draw each group's weights around the `top` level's."""
        levels, (*samples, n_slots) = self.row_groups.columns[0].levels, top.shape
        require_room(len(used), len(levels), "groups", n_slots)
        unseen = np.zeros(len(used)) if whole else top["rest"].values.ravel()
        shares = np.column_stack([top.values.reshape(used.shape), unseen])
        found = np.empty((len(used), len(levels), n_slots + 1))
        draws = zip(found, self.flat("z"), self.flat("group_concentration"), shares, strict=True)
        for out, z, c, share in draws:
            out[:] = rng.standard_gamma(self.group_counts(z, n_slots + 1) + c * share)
        found /= found.sum(2, keepdims=True)
        rest = found[..., -1] + np.einsum("djk,dk->dj", found[..., :-1], ~used)
        dims, values = (*top.dims[:2], "group", top.dims[2]), found[..., :-1]
        array = xr.DataArray(values.reshape(*samples, -1, n_slots), dims=dims, name="weights")
        return array.assign_coords(top.drop_vars("rest").coords).assign_coords(
            group=list(levels),
            rest=(dims[:3], rest.reshape(*samples, -1)),
            top=(top.dims, top.values),
        )


def require_room(n_draws: int, n: int, noun: str, n_slots: int) -> None:
    """Refuse to make too many weights."""
    if n_draws * n * n_slots > MOST_WEIGHTS:
        raise ValueError(
            f"{n_draws:,} draws of {n:,} {noun}' weights in {n_slots} slots are over "
            f"{MOST_WEIGHTS:,} numbers. Thin the draws, as in idata.isel(draw=slice(0, None, 10))."
        )
