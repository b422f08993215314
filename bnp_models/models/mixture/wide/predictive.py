"""What a wide table's columns add to a mixture's queries."""

import functools
from collections.abc import Sequence

import numpy as np

from bnp_models.data.censoring import is_censored
from bnp_models.data.columns import Column
from bnp_models.data.intervals import as_recorded, distinct_values
from bnp_models.families.warps import unwarp_columns
from bnp_models.models.mixture.wide.layer import WARP
from bnp_models.models.mixture.wide.rows import Drawn, Ends, WideRows, ends_of
from bnp_models.models.mixture.wide.scores import Bells, unpacked
from bnp_models.results.component import Component
from bnp_models.results.queries.laws import NEGLIGIBLE, PART


class WideColumns:
    """A result's columns that have loadings. Rows are judged given each draw's parameters."""

    def __init__(self, part: Component) -> None:
        self.part, self.positions = part, np.array(part.groups[-2].positions)
        self.flat = functools.cache(part.flat)
        self._last: tuple[Sequence[Column], np.ndarray, Ends] | None = None

    def drawn(self, draw: int) -> Drawn:
        """Return a draw's parameters. The last cluster stands for all those that no row has.

        It has the prior's typical covariance, widened by that of the locations.
        """

        def get(key: str) -> np.ndarray:
            return np.array(self.flat(key)[draw], float)

        used, size = np.unique(self.flat("z")[draw]), len(loadings := get("loadings"))
        pooling, kappa = get("score_pooling"), get("score_kappa")
        new = get("score_covariance") * (size + 1 + pooling) / (2 + pooling) * (1 + 1 / kappa)
        factors = [*unpacked(get("cluster_factor")[used], size), np.linalg.cholesky(new)]
        bells = Bells.of(np.pad(get("cluster_location")[used], [(0, 1), (0, 0)]), np.array(factors))
        known = [get("intercept")]
        known += list(get("covariate_effects")) if "covariates" in self.part.variables else []
        warps = np.column_stack([np.broadcast_to(get(key), len(self.positions)) for key in WARP])
        return Drawn(
            np.array(known), loadings, get("noise_sd"), float(get("real_df")), warps, bells
        )

    def rows(
        self, draw: int, asked: Sequence[Column], x: np.ndarray, design: np.ndarray
    ) -> WideRows:
        """Return the law of some rows. Queries ask about the same ones in draw after draw."""
        last = self._last
        if not (last and last[0] is asked and np.array_equal(last[1], x, equal_nan=True)):
            ends = ends_of([asked[j] for j in self.positions], x[:, self.positions])
            last = self._last = asked, x.copy(), ends
        return WideRows(self.drawn(draw), last[2], np.hstack([np.ones((len(x), 1)), design]))

    def parts(
        self,
        rng: np.random.Generator,
        rows: WideRows,
        asked: Sequence[Column],
        x: np.ndarray,
        shares: np.ndarray,
    ) -> np.ndarray:
        """Return the parts of the missing cells' laws, and a drawn value of each censored cell."""
        i, k = np.nonzero(shares > NEGLIGIBLE)
        pair, j, *law = rows.missing_laws(i, k, np.isnan(x[:, self.positions]))
        found = [_parts(i[pair] * x.shape[1] + self.positions[j], shares[i, k][pair], *law)]
        if windowed := [at for at, j in enumerate(self.positions) if asked[j].windows]:
            values = self._values(rng, rows, choose(rng, shares))
            for at, j in zip(windowed, self.positions[windowed], strict=True):
                i = np.flatnonzero(is_censored(asked[j], x[:, j]))
                found.append(_parts(i * x.shape[1] + j, 1.0, values[at, i], 0.0, 0.0))
        return np.concatenate(found, dtype=PART)

    def _values(self, rng: np.random.Generator, rows: WideRows, clusters: np.ndarray) -> np.ndarray:
        values = np.ascontiguousarray(rows.draw_cells(rng, clusters).T)
        unwarp_columns(rows.drawn.warps, np.arange(len(values)), values)
        return values

    @functools.cached_property
    def _distinct(self) -> list[np.ndarray]:
        x = self.part.observed
        return [distinct_values(self.part.columns[j], x[:, j]) for j in self.positions]

    def complete(
        self, rng: np.random.Generator, rows: WideRows, clusters: np.ndarray
    ) -> np.ndarray:
        """Draw the rows' cells, as they would be recorded."""
        each = zip(self.positions, self._values(rng, rows, clusters), self._distinct, strict=True)
        return np.transpose([as_recorded(self.part.columns[j], *given) for j, *given in each])


def choose(rng: np.random.Generator, shares: np.ndarray) -> np.ndarray:
    """Draw a cluster for each row."""
    below = shares.cumsum(1)
    return (below <= rng.random((len(shares), 1)) * below[:, -1:]).sum(1)


def _parts(cells: np.ndarray, *fields: np.ndarray | float) -> np.ndarray:
    found = np.zeros(len(cells), PART)
    for name, values in zip(
        ("cell", "share", "centre", "scale", "dof"), (cells, *fields), strict=True
    ):
        found[name] = values
    return found
