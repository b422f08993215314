"""The law of a row of a sequence, given the rows on both sides of it.

A draw gives the atoms and b. To those are added a few new states from the prior, and then a
transition matrix, so that the chain is finite and its paths can be summed. One last state stands
for all the rarer new ones.
"""

import functools
from typing import NamedTuple

import numpy as np
import pandas as pd

from bnp_models.data.arguments import TableLike
from bnp_models.data.columns import Column
from bnp_models.data.new_rows import RULED_OUT
from bnp_models.data.table import Table
from bnp_models.errors import DataWarning, warn
from bnp_models.families.warps import Warp, unwarp
from bnp_models.models.hmm.filtering import draw_backward, exponentiate, forward, smooth
from bnp_models.models.hmm.lags.columns import Filled, LaggedColumns, Seen
from bnp_models.models.hmm.reading import split_sequences
from bnp_models.models.hmm.result import SequenceResult
from bnp_models.models.hmm.times import BY_ARGUMENT, Sequences
from bnp_models.models.mixture.predictive import PartitionPredictive
from bnp_models.models.mixture.seated import Batch, Seated
from bnp_models.models.mixture.seating import restaurant_of
from bnp_models.moves.blocks import Blocks, draw_atom
from bnp_models.moves.partitions.urn import Urn
from bnp_models.processes.sticky import in_order
from bnp_models.results.queries.laws import PART, Laws
from bnp_models.results.queries.predictive import Seating

MOST_NEW, LEFT_OVER = 8, 0.02  # New states, until they leave this share of the unseen weight.
JUDGED_DRAWS, MOST_SPREAD = 24, 1.0  # See `_tempering`.
ROWS_AT_ONCE = 50_000


class Drawn(NamedTuple):
    """The finite chain under one draw."""

    draw: int
    n_fitted: int  # States. They come first.
    matrix: np.ndarray
    blocks: Blocks  # Of the columns that have no lags.
    atoms: np.ndarray  # Theirs, in every state but the last.


class Path(NamedTuple):
    """What one draw makes of some sequences."""

    z: np.ndarray
    log_densities: np.ndarray  # Of each sequence.
    filled: Filled | None


class Series:
    """Some sequences, with their rows in order. It keeps each draw's `Path`."""

    def __init__(self, x: np.ndarray, starts: np.ndarray, is_fitted: bool) -> None:
        self.x, self.starts, self.is_fitted = x, starts, is_fitted
        self.of_row, self.paths = np.cumsum(starts) - 1, dict[int, Path]()


class SequencePredictive(PartitionPredictive):
    """A row's one covariate is its place in a `Series`: the fitted one, or the one in question."""

    part: SequenceResult

    def __init__(self, part: SequenceResult) -> None:
        (order, starts), column = part.order, part.sequences.column
        name = column.name if column else "sequence"
        name = f"({name})" if name in part.column_names else name
        places = np.argsort(order)[:, None].astype(float)
        super().__init__(part, Table(places, (Column(name, "real"),), part.rows))
        self.fitted = self.new = Series(self.table.values[order], starts, True)
        self.order_given: Sequences = part.sequences
        self._last: Drawn | None = None
        self.lagged: LaggedColumns | None = None
        if part.lags:
            self.lagged = LaggedColumns(
                part.groups[-1], part.observed[:, part.groups[-1].positions]
            )
            self._lagged_draws = {key: part.flat(key) for key in self.lagged.keys}

    def as_columns(self, data: TableLike) -> TableLike:
        if not isinstance(data, pd.DataFrame | pd.Series) or not self._keys(data):
            return data
        frame = data.to_frame("x0" if data.name is None else data.name) if data.ndim == 1 else data
        return frame.assign(**{key: data.index.get_level_values(key) for key in self._keys(data)})

    def _keys(self, data: pd.DataFrame | pd.Series) -> list[str]:
        wanted = self.covariates.names[0], self.part.sequences.times.name
        return [key for key in wanted if key in data.index.names]

    def read_covariates(self, frame: pd.DataFrame) -> Table:
        name, clock = self.covariates.names[0], self.part.sequences.times.name
        sequences, time = (key if key in frame else None for key in (name, clock))
        types = dict.fromkeys(self.part.column_names, "real")  # So none is taken for the time.
        try:
            self.order_given = split_sequences(frame, sequences, time, types)[1]
        except ValueError as error:
            raise ValueError(str(error).replace(BY_ARGUMENT, f"in a column {name!r}")) from None
        longest = np.bincount(self.fitted.of_row).max()
        if self.part.sequences.column and not sequences and len(frame) > 2 * longest:
            warn(
                f"The new rows lack {name!r}, so they are one sequence of {len(frame):,} rows. The "
                f"longest that was fitted had {longest:,}.",
                DataWarning,
            )
        places = np.argsort(in_order(self.order_given.codes)[0])
        return Table(places[:, None].astype(float), self.covariates.columns, frame.index)

    def ask(self, table: Table) -> None:
        super().ask(table)
        order, starts = in_order(self.order_given.codes)
        x = table.values[order]
        x[(x == RULED_OUT).any(1), :-1] = np.nan  # Such a row still takes a step.
        self.new = Series(x, starts, False)

    def drawn(self, draw: int) -> Drawn:
        """Take up a draw. It holds until the next one is taken up."""
        if not self._last or self._last.draw != draw:
            self._last = self._draw(draw)
        return self._last

    def _draw(self, draw: int) -> Drawn:
        rng, blocks, n = self.own_rng(draw), self._blocks(draw), int(self.z[draw].max()) + 1
        lengths = rng.standard_exponential(MOST_NEW) / self.parameters(draw)["concentration"]
        lengths = lengths[: 1 + np.sum(np.cumsum(lengths) < -np.log(LEFT_OVER))]
        atoms = np.zeros((n + len(lengths), self.likelihood.n_atom))
        atoms[:n] = self._atoms(draw)[:n]
        for atom in atoms[n:]:
            draw_atom(rng, blocks, np.zeros(self.likelihood.n_stats), atom)
        if self.lagged:
            self.lagged.take({key: each[draw] for key, each in self._lagged_draws.items()}, n)
            self.lagged.add_states(rng, len(lengths))
        return Drawn(
            draw, n, self.part.matrix(rng, draw, np.append(lengths, np.inf)), blocks, atoms
        )

    def statistics(self, drawn: Drawn) -> np.ndarray:
        """Return those of the fitted rows in each state, for the columns that have no lags."""
        z, found = (
            self.z[drawn.draw].astype(np.int64),
            np.zeros((len(drawn.atoms) + 1, self.likelihood.n_stats)),
        )
        self._recover(drawn.draw, drawn.blocks, z)
        found[: drawn.n_fitted] = restaurant_of(drawn.blocks, z, Urn(0.0, np.empty(0))).stats[:-1]
        return found

    def weigh(self, drawn: Drawn, x: np.ndarray, laws: bool = False) -> tuple[Batch, Seated]:
        """Lay rows out. Their `shares` are the log likelihoods of the columns with no lags."""
        batch = self._batch(drawn.draw, x, None, laws)
        seated, log_factors = self._at_atoms(drawn.blocks, self.z[drawn.draw], drawn.atoms, batch)
        return batch, seated._replace(shares=seated.shares + log_factors[:, None])

    def _table(self, drawn: Drawn, x: np.ndarray) -> np.ndarray:
        pieces = np.split(x, range(ROWS_AT_ONCE, len(x), ROWS_AT_ONCE))
        return np.concatenate([self.weigh(drawn, piece)[1].shares for piece in pieces]).copy("C")

    def seen(self, series: Series) -> Seen:
        """Return the cells that have lags, under the draw that was last taken up."""
        assert self.lagged
        columns = self.part.columns if series.is_fitted else self.asked
        own = self.lagged.positions
        return self.lagged.seen([columns[j] for j in own], series.x[:, own])

    def filtered(self, drawn: Drawn, series: Series) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each row's log density given the earlier ones, the filter, and `_table`."""
        table = self._table(drawn, series.x)
        if self.lagged:
            rng, alpha = self.own_rng(drawn.draw).spawn(2)[1], table.copy()
            found = self.lagged.filter(rng, self.seen(series), alpha, drawn.matrix, series.starts)
            return found, alpha, table
        alpha, largest = _likelihoods(table)
        return largest + np.log(forward(alpha, drawn.matrix, series.starts)), alpha, table

    def path(self, drawn: Drawn, series: Series) -> Path:
        """Return a draw of all that is unknown about some sequences."""
        if drawn.draw not in series.paths:
            rng, chain, filled = self.own_rng(drawn.draw).spawn(3)[2], None, None
            if series.is_fitted:
                z, totals = self.z[drawn.draw][self.part.order[0]].astype(np.int64), np.zeros(0)
            else:
                found, alpha, table = self.filtered(drawn, series)
                z, chain = (
                    draw_backward(rng, alpha, drawn.matrix, series.starts),
                    (table, drawn.matrix),
                )
                totals = np.bincount(series.of_row, found)
            if self.lagged:
                filled = self.lagged.fill(rng, self.seen(series), series.starts, z, chain)
            series.paths[drawn.draw] = Path(z.astype(np.min_scalar_type(z.max())), totals, filled)
        return series.paths[drawn.draw]

    @functools.cached_property
    def _tempering(self) -> np.ndarray:
        """The power of each new sequence's density by which a draw counts.

        It is 1, which is exact, unless the sequence is so long that one draw would count alone.
        """
        draws = self.order()[:JUDGED_DRAWS].tolist()
        found = [self.path(self.drawn(draw), self.new).log_densities for draw in draws]
        return MOST_SPREAD / np.maximum(np.std(found, axis=0), MOST_SPREAD)

    def log_weights(self, draw: int) -> np.ndarray:
        """Return how much each new sequence favours a draw. It may take up other draws."""
        tempering = self._tempering
        path = self.new.paths.get(draw) or self.path(self.drawn(draw), self.new)
        return tempering * path.log_densities

    def seat(self, draw: int, x: np.ndarray, own: np.ndarray | None, laws: bool = False) -> Seating:
        series, rows = self.new if own is None else self.fitted, x[:, -1].astype(int)
        log_weights = self.log_weights(draw)[series.of_row[rows]] if own is None else 0.0 * rows
        path = self.path(drawn := self.drawn(draw), series)
        batch, seated = self.weigh(drawn, x, laws)
        table = seated.shares
        if self.lagged:
            cells = self.lagged.laid_out(self.seen(series), series.starts, path.filled)
            table = table + self.lagged.log_likelihoods(cells[:, rows])
        shares = _between_neighbours(table, rows, path.z, drawn.matrix, series.starts)
        novelty = shares[:, drawn.n_fitted :].sum(1)
        found = Seating(
            log_weights, {0: np.column_stack([shares[:, : drawn.n_fitted], novelty])}, novelty
        )
        if not laws:
            return found
        known = self._parts(draw, x, batch, [seated._replace(shares=shares)])
        if path.filled:
            known = self._with_lagged_parts(known, x, series, path.filled)
        return found._replace(laws=self._on_levels(known))

    def _with_lagged_parts(self, laws: Laws, x: np.ndarray, series: Series, filled: Filled) -> Laws:
        """A missing cell gets its normal law given the path, and a censored one its drawn value."""
        assert self.lagged
        own, warps = np.array(self.lagged.positions), self.lagged.likelihood.own_warps()
        laws.warps[own], (i, j) = warps, np.nonzero(self.unknown(x)[:, own])
        rows, parts = x[i, -1].astype(int), np.zeros(len(i), PART)
        parts["cell"], parts["share"] = i * self.n_modelled + own[j], 1.0
        is_gap = np.isin(places := rows * len(own) + j, filled.gaps)
        at = filled.gaps.searchsorted(places[is_gap])
        for field, values in zip(
            ("centre", "scale", "dof"), (filled.mean[at], filled.sd[at], np.inf), strict=True
        ):
            parts[field][is_gap] = values
        if not is_gap.all():
            cells = self.lagged.laid_out(self.seen(series), series.starts, filled)[self.lagged.own]
            pairs = zip(j[~is_gap], rows[~is_gap], strict=True)
            parts["centre"][~is_gap] = [unwarp(Warp(*warps[c]), cells[c, t]) for c, t in pairs]
        return laws._replace(parts=np.concatenate([laws.parts, parts], dtype=PART))


def _likelihoods(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a table of logs as `forward` takes it, and what was taken off each row."""
    p, largest = np.empty(table.shape), np.empty(len(table))
    exponentiate(np.array(table.T, order="C"), p, largest)
    return p, largest


def _between_neighbours(
    table: np.ndarray, rows: np.ndarray, z: np.ndarray, matrix: np.ndarray, starts: np.ndarray
) -> np.ndarray:
    """Sum over the states of some rows, with all the others held at a drawn path `z`.

    So a batch of a long series costs only its own rows.
    """
    around = np.unique(np.clip([rows - 1, rows, rows + 1], 0, len(z) - 1))
    at, p = around.searchsorted(rows), np.eye(table.shape[1])[z[around]]
    p[at], begins = _likelihoods(table)[0], starts[around] | (np.diff(around, prepend=-2) > 1)
    forward(p, matrix, begins)
    smooth(p, matrix, begins)
    return p[at]
