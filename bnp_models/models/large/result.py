"""The result of a fit by blocks."""

import functools
from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import entr

from bnp_models.data.text import quoted
from bnp_models.families.likelihood import Likelihood
from bnp_models.models.large.passes import Measures, Mixture
from bnp_models.models.large.reading import Layout
from bnp_models.models.large.source import Source
from bnp_models.models.mixture.result import MixtureResult
from bnp_models.moves.partitions.given_atoms import label_shares
from bnp_models.moves.sampler import Values
from bnp_models.results.coordinates import samples_first

FEWEST_ROWS = 10  # Fewer are stray rows, and no cluster.


class BlockResult(MixtureResult):
    """Its `table` is a random sample of the rows. A cluster keeps its slot from draw to draw."""

    factories = "DPMixture"
    distances = ()

    @property
    def n_rows(self) -> int:
        """The number of rows that were fitted."""
        return int(self.description.details["n_rows"])

    @property
    def n_lasting(self) -> int:
        """The number of clusters that every draw has, but for strays. They come first."""
        return int(self.description.details["n_lasting"])

    @property
    def given_columns(self) -> list[str]:
        return list(self.description.details["names"])

    def has(self, key: str) -> bool:
        return key == "z" or super().has(key)

    @functools.cached_property
    def z(self) -> xr.DataArray:
        """It has the shape that a result's labels have, and no memory. See `sample_labels`."""
        samples = samples_first(self.idata["posterior"].data_vars["n_clusters"])
        rows = self.idata["observed_data"].indexes["row"]
        coords = [*((dim, samples[dim].values) for dim in samples.dims), ("row", rows)]
        return xr.DataArray(
            np.broadcast_to(np.int8(0), (*samples.shape, len(rows))), coords, name="z"
        )

    @property
    def rows(self) -> pd.Index:
        return self.z.get_index("row")

    def counts(self) -> np.ndarray:
        return self.flat("n_clusters").reshape(self.z.shape[:2])

    def sizes(self, n_slots: int) -> np.ndarray:
        return self.flat("cluster_size")

    def layout(self, names: Sequence[str]) -> Layout:
        """Return what reads blocks that have these columns."""
        return Layout(
            names, self.columns, [(group.family, group.positions) for group in self.groups]
        )

    def hypers(self, draw: int) -> Values:
        """Return a draw's hyperparameters, and the fixed ones."""
        return {
            key: np.array(self.flat(key)[draw])
            for key in (*self.description.fixed, *self.description.hypers)
        }

    def likelihood(self) -> Likelihood:
        """Lay the sample out, with the origin that the statistics have."""
        origin = np.array(self.description.details["origin"])
        return Likelihood(self.groups, self.table.values, origin=origin)

    def mixture(self, draw: int, likelihood: Likelihood) -> Mixture:
        """Return every slot under a draw, which the `likelihood` takes up."""
        for key, value in self.hypers(draw).items():
            if key in likelihood.hyper_index:
                likelihood.set(key, value)
        likelihood.renew_cells()
        atoms = np.zeros((self.description.slots[-1], likelihood.n_atom))
        for key, index in likelihood.atom_index.items():
            atoms[:, index] = self.flat(key)[draw]
        with np.errstate(divide="ignore"):
            log_weights = np.log(self.flat("weights")[draw])
        return Mixture(likelihood.origin, likelihood.prior.copy(), atoms, log_weights)

    def lasting(self, draw: int, likelihood: Likelihood) -> Mixture:
        """Return just the clusters that every draw has, or the first if a tiny table has none."""
        found, n = self.mixture(draw, likelihood), max(self.n_lasting, 1)
        return found._replace(atoms=found.atoms[:n], log_weights=found.log_weights[:n])

    def lasting_sizes(self) -> np.ndarray:
        """Return the mean number of rows in each of those clusters."""
        return self.flat("cluster_size")[:, : max(self.n_lasting, 1)].mean(0)

    def lasting_means(self) -> np.ndarray:
        """Return their means in the numeric columns."""
        measures = Measures.of(self.table, np.zeros(len(self.columns)))
        means = self.flat("cluster_average")[:, : max(self.n_lasting, 1)]
        return (
            np.ma.masked_invalid(means)
            .mean(0)
            .filled(np.nan)[:, measures.firsts[:-1][measures.is_number]]
        )

    def sample_labels(self) -> np.ndarray:
        """Return the likeliest cluster of each row of the sample."""
        mixture = self.lasting(-1, likelihood := self.likelihood())
        return label_shares(likelihood.blocks, mixture.atoms, mixture.log_weights).argmax(1)

    def require_same(self, source: Source) -> None:
        """Refuse a table that is not the one that was fitted, as far as the sample can tell."""
        if len(source) != self.n_rows or source.names != self.given_columns:
            raise ValueError(
                f"The fit had {self.n_rows:,} rows of {quoted(self.given_columns)}, and these data "
                f"have {len(source):,} of {quoted(source.names)}."
            )
        at = int(source.starts.searchsorted(self.rows[0], "right")) - 1
        start, layout = int(source.starts[at]), self.layout(source.names)
        inside = (start <= self.rows) & (self.rows < start + source.sizes[at])
        (cells,) = source.map(_cells, [(at, start, layout, self.rows[inside] - start)])
        is_exact = [not column.windows for column in self.columns]
        if not np.array_equal(
            cells[:, is_exact], self.observed[inside][:, is_exact], equal_nan=True
        ):
            raise ValueError("These data are not those of the result, or their rows have moved.")


def _cells(
    block: np.ndarray | pd.DataFrame, start: int, layout: Layout, rows: np.ndarray
) -> np.ndarray:
    return layout.table(block, start).values[rows]


def quantities(part: BlockResult) -> dict[str, np.ndarray]:
    """Return what `summary` shows beside the hyperparameters."""
    shares = part.flat("cluster_size") / part.n_rows
    return {
        "n_clusters": part.flat("n_clusters"),
        "largest_share": shares.max(1),
        "entropy": entr(shares).sum(1),
        "log_density": part.flat("log_density"),
    }
