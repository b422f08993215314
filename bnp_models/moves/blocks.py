"""What a move knows of a table's likelihood. Each function here loops over the table's blocks.

`Blocks.layout` says where each block's cells, hyperparameters, statistics and atom lie in the
flat arrays, and at which addresses its family's functions are. ``families/family.py`` explains
their arguments.
"""

import math
from typing import NamedTuple

import numba
import numpy as np

from bnp_models._jit import RNG, Kernel, indirect, inlined, lean


class Kernels(NamedTuple):
    """A family's compiled functions."""

    add_rows: Kernel  # (prior, x, rows, z, stats): add each row to stats[z[row]]
    log_marginal: Kernel  # (prior, stats) -> log p(the cluster's rows)
    log_predictive: Kernel  # (prior, stats, x, out): add log p(row | the cluster's rows)
    draw_atom: Kernel  # (rng, prior, stats, atom): draw from the posterior
    log_likelihood: Kernel  # (prior, atom, x, out): add log p(row | atom)
    draw_cells: (
        Kernel  # (rng, prior, stats, x, row): draw a row's missing cells from the predictive
    )
    log_carrier: Kernel | None = None  # (prior, x, rows) -> the factor that densities leave out
    fill: Kernel | None = None  # (rng, prior, atom, x, row, filled): draw a joint block's gaps
    log_density: Kernel | None = None  # As log_predictive, with the carrier
    # (rng, prior, atoms, z, rows, x, filled): draw the rows' weights and then their missing cells.
    # With no atoms, draw only the weights, from the prior.
    reweigh: Kernel | None = None
    retally: Kernel | None = None  # (prior, x, column, z, stats): renew what that column affects
    log_marginals: Kernel | None = None  # (prior, sizes, stats) -> their sum, if that is quicker
    # (prior, stats, atom, x, out): three numbers for each missing cell, as ``queries/laws.py`` has
    # them. It is the predictive if `atom` is empty. A family whose cells have levels needs none.
    cell_laws: Kernel | None = None
    # (prior, stats, atom, centre, scale) -> dof: the cells' joint t, or the one nearest to their
    # predictive if `atom` is empty. Only families whose cells can be intervals have it.
    bell: Kernel | None = None


_VECTOR, _CELLS, _ROWS = numba.float64[::1], numba.float64[:, ::1], numba.int64[::1]
_BY_SLOT = numba.float64[:, :]
SIGNATURES = Kernels(
    add_rows=numba.none(_VECTOR, _CELLS, _ROWS, _ROWS, _BY_SLOT),
    log_marginal=numba.float64(_VECTOR, _VECTOR),
    log_predictive=numba.none(_VECTOR, _VECTOR, _CELLS, _VECTOR),
    draw_atom=numba.none(RNG, _VECTOR, _VECTOR, _VECTOR),
    log_likelihood=numba.none(_VECTOR, _VECTOR, _CELLS, _VECTOR),
    draw_cells=numba.none(RNG, _VECTOR, _VECTOR, _CELLS, numba.int64),
    log_carrier=numba.float64(_VECTOR, _CELLS, _ROWS),
    fill=numba.none(RNG, _VECTOR, _VECTOR, _CELLS, numba.int64, _CELLS),
    log_density=numba.none(_VECTOR, _VECTOR, _CELLS, _VECTOR),
    reweigh=numba.none(RNG, _VECTOR, _BY_SLOT, _ROWS, _ROWS, _CELLS, _CELLS),
    retally=numba.none(_VECTOR, _CELLS, numba.int64, _ROWS, _BY_SLOT),
    log_marginals=numba.float64(_VECTOR, _ROWS, _BY_SLOT),
    cell_laws=numba.none(_VECTOR, _VECTOR, _VECTOR, _CELLS, numba.float64[:, :, ::1]),
    bell=numba.float64(_VECTOR, _VECTOR, _VECTOR, _VECTOR, _CELLS),
)


_RANGES = [f"{part}_{end}" for part in ("x", "prior", "stats", "atom") for end in ("from", "to")]
# A block's `column` is its `x_from`, unless it holds the spikes of the column that is there.
_FIELDS = [(field, np.int64) for field in (*_RANGES, "column", *Kernels._fields)]
LAYOUT = np.dtype((np.record, _FIELDS), align=True)  # Records have attributes in Python too.

_add_rows = indirect(SIGNATURES.add_rows)
_log_marginal = indirect(SIGNATURES.log_marginal)
_log_predictive = indirect(SIGNATURES.log_predictive)
_draw_atom = indirect(SIGNATURES.draw_atom)
_log_likelihood = indirect(SIGNATURES.log_likelihood)
_draw_cells = indirect(SIGNATURES.draw_cells)
_log_carrier = indirect(SIGNATURES.log_carrier)
_fill = indirect(SIGNATURES.fill)
_reweigh = indirect(SIGNATURES.reweigh)
_retally = indirect(SIGNATURES.retally)
_log_marginals = indirect(SIGNATURES.log_marginals)
_cell_laws = indirect(SIGNATURES.cell_laws)
_bell = indirect(SIGNATURES.bell)


class Blocks(NamedTuple):
    """The data and the base measure, as kernels see them."""

    layout: np.ndarray  # One LAYOUT record per block.
    prior: np.ndarray  # All hyperparameters.
    x: np.ndarray  # Columns by rows, NaN where missing. Any latent weights are one more column.
    filled: np.ndarray  # The same, with the missing cells of joint blocks drawn.
    incomplete: np.ndarray  # Whether each row has such a cell.


_TYPICAL = np.empty(0, LAYOUT), np.empty(0), np.empty((0, 0)), np.empty((0, 0)), np.empty(0, bool)
BLOCKS = numba.typeof(Blocks(*_TYPICAL))  # For the signatures of moves that have an address.


@inlined
def n_cells(b: np.record) -> int:
    """Return how many cells a row has in block `b`, not counting its weight."""
    return int(b.x_to - b.x_from - (b.reweigh != 0))


@lean
def add_rows(blocks: Blocks, rows: np.ndarray, z: np.ndarray, stats: np.ndarray) -> None:
    """Add each of `rows` to the statistics of its cluster, ``stats[z[row]]``."""
    for b in blocks.layout:
        prior, x = blocks.prior[b.prior_from : b.prior_to], blocks.filled[b.x_from : b.x_to]
        _add_rows(b.add_rows, (prior, x, rows, z, stats[:, b.stats_from : b.stats_to]))


@lean
def block_log_marginal(blocks: Blocks, b: np.record, stats: np.ndarray) -> float:
    """Log probability of one cluster's cells in block `b`, with its atom integrated out."""
    prior = blocks.prior[b.prior_from : b.prior_to]
    return _log_marginal(b.log_marginal, (prior, stats[b.stats_from : b.stats_to]))


@lean
def block_log_marginals(
    blocks: Blocks, b: np.record, sizes: np.ndarray, stats: np.ndarray
) -> float:
    """Sum `block_log_marginal` over the clusters."""
    if b.log_marginals:
        prior = blocks.prior[b.prior_from : b.prior_to]
        return _log_marginals(b.log_marginals, (prior, sizes, stats[:, b.stats_from : b.stats_to]))
    total = 0.0
    for k in range(len(sizes)):
        if sizes[k]:
            total += block_log_marginal(blocks, b, stats[k])
    return total


@lean
def log_marginal(blocks: Blocks, stats: np.ndarray) -> float:
    """Log probability of one cluster's rows, with its atom integrated out."""
    total = 0.0
    for b in blocks.layout:
        total += block_log_marginal(blocks, b, stats)
    return total


@lean
def block_log_carrier(blocks: Blocks, b: np.record, rows: np.ndarray) -> float:
    """The log factor that the densities of block `b` leave out, summed over `rows`."""
    if b.log_carrier == 0:
        return 0.0
    prior = blocks.prior[b.prior_from : b.prior_to]
    return _log_carrier(b.log_carrier, (prior, blocks.x[b.x_from : b.x_to], rows))


@lean
def gather(blocks: Blocks, x: np.ndarray, rows: np.ndarray, batch: np.ndarray) -> None:
    """Copy the blocks' cells of `rows` from `x` to the start of `batch`."""
    for b in blocks.layout:
        for j in range(b.x_from, b.x_to):
            source, target = x[j], batch[j]
            for i in range(len(rows)):
                target[i] = source[np.uint64(rows[i])]


@lean
def copy_rows(blocks: Blocks, start: int, stop: int, batch: np.ndarray) -> None:
    """`gather` a range of rows from ``blocks.x``, which is several times faster."""
    for b in blocks.layout:
        for j in range(b.x_from, b.x_to):
            source, target = blocks.x[j, start:stop], batch[j]
            for i in range(len(source)):
                target[i] = source[i]


@lean
def log_predictive(blocks: Blocks, stats: np.ndarray, batch: np.ndarray, out: np.ndarray) -> None:
    """Set ``out[i]`` to the log probability of ``batch[:, i]`` given a cluster's rows."""
    for i in range(len(out)):
        out[i] = 0.0
    for b in blocks.layout:
        prior, own = blocks.prior[b.prior_from : b.prior_to], stats[b.stats_from : b.stats_to]
        _log_predictive(b.log_predictive, (prior, own, batch[b.x_from : b.x_to], out))


@lean
def log_density(blocks: Blocks, stats: np.ndarray, batch: np.ndarray, out: np.ndarray) -> None:
    """As `log_predictive`, with no factor left out."""
    for i in range(len(out)):
        out[i] = 0.0
    for b in blocks.layout:
        prior, own = blocks.prior[b.prior_from : b.prior_to], stats[b.stats_from : b.stats_to]
        address = b.log_density if b.log_carrier else b.log_predictive
        _log_predictive(address, (prior, own, batch[b.x_from : b.x_to], out))


@lean
def log_likelihood(blocks: Blocks, atom: np.ndarray, batch: np.ndarray, out: np.ndarray) -> None:
    """Set ``out[i]`` to the log probability of ``batch[:, i]`` given a cluster's atom."""
    for i in range(len(out)):
        out[i] = 0.0
    for b in blocks.layout:
        prior, own = blocks.prior[b.prior_from : b.prior_to], atom[b.atom_from : b.atom_to]
        _log_likelihood(b.log_likelihood, (prior, own, batch[b.x_from : b.x_to], out))


@lean
def draw_atom(
    rng: np.random.Generator, blocks: Blocks, stats: np.ndarray, atom: np.ndarray
) -> None:
    """Draw a cluster's parameters given its rows."""
    for b in blocks.layout:
        prior, own = blocks.prior[b.prior_from : b.prior_to], stats[b.stats_from : b.stats_to]
        _draw_atom(b.draw_atom, (rng, prior, own, atom[b.atom_from : b.atom_to]))


@lean
def draw_cells(
    rng: np.random.Generator, blocks: Blocks, stats: np.ndarray, batch: np.ndarray, row: int
) -> None:
    """Draw the missing cells of ``batch[:, row]``, given its others and a cluster's rows."""
    for b in blocks.layout:
        x, incomplete = batch[b.x_from : b.x_to], False
        for j in range(len(x)):
            incomplete |= math.isnan(x[j, row])
        if incomplete:
            prior, own = blocks.prior[b.prior_from : b.prior_to], stats[b.stats_from : b.stats_to]
            _draw_cells(b.draw_cells, (rng, prior, own, x, row))


@lean
def block_laws(
    blocks: Blocks,
    b: np.record,
    stats: np.ndarray,
    atom: np.ndarray,
    x: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write the laws of a block's missing cells `x`, given an `atom` or else a cluster's rows."""
    prior, own = blocks.prior[b.prior_from : b.prior_to], stats[b.stats_from : b.stats_to]
    _cell_laws(b.cell_laws, (prior, own, atom[b.atom_from : b.atom_to], x, out))


@lean
def block_bell(
    blocks: Blocks,
    b: np.record,
    stats: np.ndarray,
    atom: np.ndarray,
    centre: np.ndarray,
    scale: np.ndarray,
) -> float:
    """Write a block's t, given an `atom` or else a cluster's rows. Return its dof."""
    prior, own = blocks.prior[b.prior_from : b.prior_to], stats[b.stats_from : b.stats_to]
    return _bell(b.bell, (prior, own, atom[b.atom_from : b.atom_to], centre, scale))


@lean
def block_log_density(
    blocks: Blocks,
    b: np.record,
    stats: np.ndarray,
    atom: np.ndarray,
    x: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add the log density of a block's cells `x`, given an `atom` or else a cluster's rows."""
    prior = blocks.prior[b.prior_from : b.prior_to]
    if len(atom):
        _log_likelihood(b.log_likelihood, (prior, atom[b.atom_from : b.atom_to], x, out))
    else:
        _log_predictive(b.log_predictive, (prior, stats[b.stats_from : b.stats_to], x, out))


@lean
def fill(rng: np.random.Generator, blocks: Blocks, atom: np.ndarray, row: int) -> None:
    """Redraw a row's missing cells in joint blocks. An empty `atom` stands for the prior."""
    for b in blocks.layout:
        if b["fill"] != 0:  # As an attribute, it is a method of NumPy's.
            prior, own = blocks.prior[b.prior_from : b.prior_to], atom[b.atom_from : b.atom_to]
            x, filled = blocks.x[b.x_from : b.x_to], blocks.filled[b.x_from : b.x_to]
            _fill(b["fill"], (rng, prior, own, x, row, filled))


@lean
def reweigh(
    rng: np.random.Generator, blocks: Blocks, atoms: np.ndarray, z: np.ndarray, rows: np.ndarray
) -> bool:
    """Redraw some rows' weights, from the prior if `atoms` is empty. Tell if rows have any."""
    weighted = False
    for b in blocks.layout:
        if b.reweigh != 0:
            prior, own = blocks.prior[b.prior_from : b.prior_to], atoms[:, b.atom_from : b.atom_to]
            x, filled = blocks.x[b.x_from : b.x_to], blocks.filled[b.x_from : b.x_to]
            _reweigh(b.reweigh, (rng, prior, own, z, rows, x, filled))
            weighted = True
    return weighted


@lean
def retally(blocks: Blocks, b: np.record, column: int, z: np.ndarray, stats: np.ndarray) -> None:
    """Bring the statistics up to date after one column of block `b` has changed."""
    prior, x = blocks.prior[b.prior_from : b.prior_to], blocks.filled[b.x_from : b.x_to]
    _retally(b.retally, (prior, x, column - b.x_from, z, stats[:, b.stats_from : b.stats_to]))
