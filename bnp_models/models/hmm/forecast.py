"""`simulate` and replicates: rows that follow each other."""

import numpy as np
import pandas as pd
from scipy.special import softmax

from bnp_models._jit import compiled
from bnp_models.data.arguments import TableLike, check_count
from bnp_models.data.table import Table
from bnp_models.models.hmm.chain import FIRST
from bnp_models.models.hmm.lags.kernels import push_row
from bnp_models.models.hmm.predictive import Drawn, SequencePredictive, Series
from bnp_models.models.hmm.result import SequenceResult
from bnp_models.models.mixture.interval_rows import choose_latent_values
from bnp_models.moves.blocks import Blocks, add_rows, draw_cells
from bnp_models.moves.draws import draw_weighted
from bnp_models.results.progress import progress
from bnp_models.results.queries.rows import read_conditions

MOST_DRAWS = 200  # That the paths of one forecast are spread over.
MOST_CELLS = 200_000_000


@compiled
def _walk(rng: np.random.Generator, matrix: np.ndarray, starts: np.ndarray, k: int) -> np.ndarray:
    """Draw the states that follow state `k`."""
    z = np.empty(len(starts), np.int64)
    for t in range(len(z)):
        k = z[t] = draw_weighted(rng, matrix[FIRST if starts[t] else k], matrix.shape[1])
    return z


@compiled
def _draw_rows(
    rng: np.random.Generator, blocks: Blocks, stats: np.ndarray, z: np.ndarray, cells: np.ndarray
) -> None:
    """Complete each row from its state's predictive, and add it to that state's statistics."""
    drawn, rows = (
        Blocks(blocks.layout, blocks.prior, cells, cells, blocks.incomplete),
        np.arange(len(z)),
    )
    for t in rows:
        draw_cells(rng, blocks, stats[z[t]], cells, t)
        add_rows(drawn, rows[t : t + 1], z, stats)


def _follow(
    rng: np.random.Generator,
    model: SequencePredictive,
    drawn: Drawn,
    stats: np.ndarray,
    starts: np.ndarray,
    last: tuple[int, np.ndarray],
) -> tuple[np.ndarray, np.ndarray]:
    """Draw the states and the cells of the next rows. `last` is a state and the lags after it."""
    z, x = (
        _walk(rng, drawn.matrix, starts, last[0]),
        np.full((len(starts), model.n_modelled), np.nan),
    )
    cells = model.likelihood.batch(x[:, model.in_blocks])[0]
    _draw_rows(rng, drawn.blocks, stats.copy(), z, cells)
    x[:, model.in_blocks] = model.likelihood.values(cells)
    if model.lagged:
        x[:, model.lagged.positions] = model.lagged.follow(rng, z, starts, last[1].copy())
    return z, model.ranges.rounded(x)


def _ends(
    model: SequencePredictive, drawn: Drawn, series: Series, rows: np.ndarray
) -> list[tuple[int, np.ndarray]]:
    """Return the states of some rows, and the lags after them."""
    path, lags = model.path(drawn, series), np.empty((len(rows), 0))
    if lagged := model.lagged:
        x = lagged.laid_out(model.seen(series), series.starts, path.filled)[:, rows].T.copy()
        lags = x[:, : lagged.own.start].copy()
        for own, cells, row in zip(lags, x, rows, strict=True):
            push_row(own, cells[lagged.own], series.starts[row])
    return list(zip(path.z[rows].tolist(), lags, strict=True))


def _with_given_rows(
    rng: np.random.Generator,
    model: SequencePredictive,
    drawn: Drawn,
    stats: np.ndarray,
    sequence: int,
) -> np.ndarray:
    """Add a given sequence to the states' statistics, along its drawn path."""
    own, stats = model.new.of_row == sequence, stats.copy()
    z = model.path(drawn, model.new).z[own].astype(np.int64)
    batch, seated = model.weigh(drawn, model.new.x[own])
    if batch.boxes is not None:
        choose_latent_values(rng, seated.tables(batch), z, batch.cells, True)
    _draw_rows(rng, drawn.blocks, stats, z, batch.cells)
    return stats


def simulate(
    part: SequenceResult, rng: np.random.Generator, n: int, paths: int | None, given: TableLike
) -> pd.DataFrame:
    """Do the work of `bnp_models.simulate`."""
    model, n_paths = SequencePredictive(part), 1 if paths is None else check_count("paths", paths)
    draws = model.order(rng.random())[: min(MOST_DRAWS, n_paths if given is None else MOST_DRAWS)]
    if given is None:
        series, chosen = model.fitted, np.resize(draws, (1, n_paths))
        ends = np.flatnonzero(np.append(series.starts[1:], True))
        ends = ends[[series.of_row[int(model.table.values[-1, -1])]]]
    else:
        read_conditions(model, given)
        series, weights = model.new, softmax([model.log_weights(d) for d in draws.tolist()], axis=0)
        chosen = np.array([rng.choice(draws, n_paths, p=each) for each in weights.T])
        ends = np.flatnonzero(np.append(series.starts[1:], True))
    if chosen.size * n * model.n_modelled > MOST_CELLS:
        raise ValueError(f"That is over {MOST_CELLS:,} cells. Ask for fewer steps or paths.")
    x, starts = np.empty((*chosen.shape, n, model.n_modelled)), np.zeros(n, bool)
    with progress("Simulating", chosen.size) as bar:
        for drawn in map(model.drawn, np.unique(chosen).tolist()):
            stats, lasts = model.statistics(drawn), _ends(model, drawn, series, ends)
            for at in np.flatnonzero((chosen == drawn.draw).any(1)).tolist():
                own = stats if given is None else _with_given_rows(rng, model, drawn, stats, at)
                for path in np.flatnonzero(chosen[at] == drawn.draw):
                    x[at, path] = _follow(rng, model, drawn, own, starts, lasts[at])[1]
                    bar.update()
    levels = [pd.RangeIndex(n_paths, name="path")] * (paths is not None)
    if len(ends) > 1 and (column := model.order_given.column):
        levels.insert(0, pd.Index(column.levels, name="sequence"))
    steps = pd.RangeIndex(1, n + 1, name="step")
    index = pd.MultiIndex.from_product([*levels, steps]) if levels else steps
    return Table(x.reshape(len(index), -1), part.columns, index).as_given()


def new_sequences(
    model: SequencePredictive, rng: np.random.Generator, drawn: Drawn, starts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Draw the states and the cells of whole sequences, which begin at `starts`."""
    lags = np.zeros(sum(column.lags for column in model.part.columns))
    return _follow(rng, model, drawn, model.statistics(drawn), starts, (0, lags))


def replicates(part: SequenceResult, rng: np.random.Generator) -> np.ndarray:
    """Return a new set of sequences for each draw, laid out as the data are."""
    model, (order, starts) = SequencePredictive(part), part.order
    found = np.empty((model.n_draws, *part.observed.shape))
    for draw, out in enumerate(found):
        out[order] = new_sequences(model, rng, model.drawn(draw), starts)[1]
    return found
