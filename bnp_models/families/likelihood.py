"""Lay a table and its families out as the flat arrays that kernels work on."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from bnp_models._jit import Job, Kernel, address_of
from bnp_models.data.columns import Column
from bnp_models.data.intervals import as_recorded, distinct_values
from bnp_models.data.wild import drawn_in
from bnp_models.families.boxes import Boxes, boxes_of
from bnp_models.families.family import Family, shape_of
from bnp_models.families.latent import starting_cells
from bnp_models.families.warps import Warp, bend_table, unwarp_columns, warp_columns
from bnp_models.moves.blocks import LAYOUT, SIGNATURES, Blocks

ONLY_SAMPLING = {"retally", "log_marginals"}
ONLY_PREDICTING = {"draw_cells", "log_density", "cell_laws"}


class Group(NamedTuple):
    """The columns of a table that one family models, and their positions in it."""

    family: type[Family]
    columns: tuple[Column, ...]
    positions: tuple[int, ...]

    @property
    def has_moments(self) -> bool:
        """Whether a result has its clusters' moments in the data's units."""
        return self.family.has_moments(len(self.columns))

    def labels(self, dim: str) -> Sequence[str | int]:
        """Return the coordinates of one of the family's dimensions."""
        if dim == "level":
            return [f"{column.name}={level}" for column in self.columns for level in column.levels]
        if dim == "lag":
            lags = range(1, self.columns[0].lags + 1)
            return [f"{column.name}[t-{lag}]" for lag in lags for column in self.columns]
        if dim == "pair":
            return range(*shape_of((dim,), self.columns))
        return [column.name for column in self.columns]

    def dim_name(self, dim: str) -> str:
        """Return the name that one of the family's dimensions has in a model."""
        return f"{self.family.column_type}_{dim}"

    def hyper_name(self, hyper: str) -> str:
        """Return the name that one of the family's hyperparameters has in a model."""
        return f"{self.family.column_type}_{hyper}"


class Likelihood:
    """A table's `Blocks`, and where each named hyperparameter and atom lies in them.

    Parameters
    ----------
    groups : sequence of Group
        The families, which together cover the table's columns.
    values : ndarray
        The cells, rows by columns.
    predicting : bool
        Whether to compile the kernels of queries, in place of those that only sampling needs.
    origin : ndarray, optional
        For each line of the blocks' cells, the value that sums are taken from. Default: its median.
    """

    def __init__(
        self,
        groups: Sequence[Group],
        values: np.ndarray,
        predicting: bool = False,
        origin: np.ndarray | None = None,
    ) -> None:
        self._predicting = predicting
        self._unused = ONLY_SAMPLING if predicting else ONLY_PREDICTING
        self.groups = groups
        self.row_move: Kernel | None = None  # A family's own moves, and its block.
        self.jump: Kernel | None = None
        self.own_block = 0
        own = [group for group in groups if not group.family.beside]
        self.order = [position for group in own for position in group.positions]
        self.columns = [column for group in own for column in group.columns]  # In that order.
        self.hyper_index: dict[str, np.ndarray] = {}
        self.atom_index: dict[str, np.ndarray] = {}
        self.carrier_hypers = {g.hyper_name(h) for g in groups for h in g.family.carrier_hypers}
        self.places = np.empty(values.shape[1], int)  # Each column's place in `Blocks.x`.
        self._sources: dict[int, int] = {}  # The place of the spikes of the column in each place.
        self._families: list[type[Family]] = []
        self._ranges: list[tuple[int, ...]] = []
        self._ends = dict.fromkeys(("x", "prior", "stats", "atom"), 0)
        for group in groups:
            self._place(group, len(values))
        self.n_stats, self.n_atom = self._ends["stats"], self._ends["atom"]
        self.prior = np.zeros(self._ends["prior"])
        for group in groups:
            for hyper, value in group.family.pinned.items():
                self.set(group.hyper_name(hyper), value)
        self.n_weighted = sum(len(g.columns) for g in groups if g.family.kernels.reweigh)
        self.weighted = self.n_weighted > 0
        placed = dict(zip(self.places[self.order].tolist(), self.columns, strict=True))
        self._scales = {at: c.cells for at, c in placed.items() if c.numeric and not c.recording}
        self._mapped = {at: column for at, column in placed.items() if column.knots}
        self.recorded = {at: column for at, column in placed.items() if column.recording}
        self.warped, self._warp_index = np.empty(0, int), np.empty((0, 5), int)
        for group in (group for group in groups if group.family.warped):
            self.warped = self.places[list(group.positions)]
            places = [self.hyper_index[group.hyper_name(name)] for name in Warp._fields]
            self._warp_index = np.column_stack(places)
        self._warps = self.prior[self._warp_index]  # Those that the blocks' cells have.
        self.raw = self._laid_out(values, 1.0)[0]  # Before any bend.
        self._fitted = {at: values[:, j] for j, at in enumerate(self.places) if at in self.recorded}
        self.cells = starting_cells(self.recorded, self._fitted, self._sources, self.raw)
        self._first_places = self.cells.place.copy()
        self.set_origin(
            np.array([_middle(place) for place in self.raw]) if origin is None else origin
        )
        for group in (group for group in groups if group.family.joint):
            self.prior[self._ranges[self._families.index(group.family)][2]] = len(group.columns)
        self._blocks: Blocks | None = None

    def set_origin(self, origin: np.ndarray) -> None:
        """Choose what sums are taken from. Any statistics go stale."""
        self.origin = origin
        for family, (x_from, x_to, _, end, *_) in zip(self._families, self._ranges, strict=True):
            own = origin[x_from : x_to - bool(family.kernels.reweigh)]
            self.prior[end - len(own) : end] = own

    def _take(self, part: str, length: int) -> np.ndarray:
        self._ends[part] += length
        return np.arange(self._ends[part] - length, self._ends[part])

    def _place(self, group: Group, n_rows: int) -> None:
        family = group.family
        named = [("prior", name, dims) for name, dims in family.hypers().items()]
        named += [("atom", name, dims) for name, dims in family.atoms.items()]
        pieces: list[list[np.ndarray]] = [[] for _ in named]
        cells: list[int] = []
        for columns in [group.columns] if family.joint else [(c,) for c in group.columns]:
            starts = dict(self._ends)
            moves = family.row_move(n_rows, len(columns)), family.jump(len(columns))
            if any(moves) or family.kernels.reweigh:
                (self.row_move, self.jump), self.own_block = moves, len(self._ranges)
            self._take("prior", family.joint)  # The number of columns.
            for piece, (part, _, dims) in zip(pieces, named, strict=True):
                piece.append(self._take(part, math.prod(shape_of(dims, columns))))
            lagged = self._take("x", *shape_of(("lag",), columns))
            self._take("prior", len(lagged) + len(columns))  # The origins.
            cells += list(self._take("x", len(columns)))
            self._take("x", bool(family.kernels.reweigh))
            self._take("stats", family.n_stats(columns))
            self._families.append(family)
            self._ranges.append(tuple(end for p in starts for end in (starts[p], self._ends[p])))
        if family.beside:
            self._sources |= dict(
                zip(self.places[list(group.positions)].tolist(), cells, strict=True)
            )
        else:
            self.places[list(group.positions)] = cells
        for piece, (part, name, dims) in zip(pieces, named, strict=True):
            index = np.concatenate(piece).reshape(shape_of(dims, group.columns))
            if part == "prior":
                self.hyper_index[group.hyper_name(name)] = index
            else:
                self.atom_index[name] = index

    @property
    def weighted_group(self) -> Group:
        """The group whose rows have weights, if the table is `weighted`."""
        return next(group for group in self.groups if group.family.kernels.reweigh)

    def positions(self, hyper: str, ndim: int) -> np.ndarray:
        """Return where a hyperparameter lies. A number or vector for a matrix is its diagonal."""
        index = self.hyper_index[hyper]
        return np.diag(index) if index.ndim == 2 and ndim < 2 else index

    def set(self, hyper: str, value: ArrayLike) -> None:
        """Set a hyperparameter."""
        self.prior[self.positions(hyper, np.ndim(value))] = value

    def get(self, hyper: str, ndim: int) -> np.ndarray:
        """Return a hyperparameter's current value."""
        return self.prior[self.positions(hyper, ndim)]

    def _laid_out(self, values: np.ndarray, weight: float) -> tuple[np.ndarray, np.ndarray]:
        x, log_slopes = np.full((self._ends["x"], len(values)), weight), np.zeros(len(values))
        x[self.places], x[list(self._sources.values())] = values.T, np.nan
        for place, levels in self._scales.items():
            x[place] = np.interp(x[place], levels, np.arange(len(levels))).round()
        for place, column in self._mapped.items():
            x[place], slopes = drawn_in(column, x[place])
            log_slopes += np.log(slopes)
        return x, log_slopes

    def batch(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return other rows as kernels take them, and the log Jacobian of each."""
        x, log_slopes = self._laid_out(values, np.nan)
        if len(self.warped):
            log_slopes += warp_columns(self.prior[self._warp_index], self.warped, x, x)
        return x, log_slopes

    def values(self, batch: np.ndarray) -> np.ndarray:
        """Undo `batch`, for rows with no missing cell. It overwrites them.

        The map of wild cells is not undone, or a cluster's tail would predict the same mistake.
        """
        if len(self.warped):
            unwarp_columns(self.prior[self._warp_index], self.warped, batch)
        for place, levels in self._scales.items():
            batch[place] = levels[batch[place].astype(int)]
        for place, column in self.recorded.items():
            batch[place] = as_recorded(column, batch[place], self._distinct[place])
            if place in self._sources:
                source = batch[self._sources[place]].astype(int)
                batch[place] = np.choose(source, [batch[place], *column.recorded.spikes])
        return batch[self.places].T

    @functools.cached_property
    def _distinct(self) -> dict[int, np.ndarray]:
        return {at: distinct_values(self.recorded[at], x) for at, x in self._fitted.items()}

    def boxes(self, columns: Sequence[Column], values: np.ndarray) -> tuple[Boxes, np.ndarray]:
        """Return other rows' intervals, and each one's log factor. `columns` has their windows."""
        x, warps = np.empty((len(self.raw), len(values))), np.empty((len(self.raw), 5))
        x[self.places], warps[self.warped] = values.T, self.prior[self._warp_index]
        placed = zip(self.places.tolist(), columns, strict=True)
        return boxes_of({at: column for at, column in placed if at in self.recorded}, x, warps)

    def warps(self, otherwise: Warp) -> np.ndarray:
        """Return each column's present transform."""
        found = np.tile(otherwise, (self._ends["x"], 1))
        found[self.warped] = self.own_warps()
        return found[self.places]

    def own_warps(self) -> np.ndarray:
        """Return those of the `warped` places alone."""
        return self.prior[self._warp_index]

    def renew_cells(self) -> bool:
        """Transform the blocks' cells, if a bend has been set. Tell whether one had."""
        if not len(self.warped):
            return False
        warps, blocks = self.prior[self._warp_index], self.blocks
        if changed := not np.array_equal(warps, self._warps):
            bend_table(warps, self.warped, self.cells, blocks.x, blocks.filled)
            self._warps = warps
        return changed

    def set_shifts(self, shifts: np.ndarray) -> None:
        """Say what covariates add to each transformed column. `renew_cells` then takes it off."""
        if not len(self.cells.shift):
            self.cells = self.cells._replace(shift=np.zeros(self.raw.shape))
        self.cells.shift[self.warped], self._warps = shifts, np.zeros(self._warp_index.shape)

    def move_shifts(self, change: np.ndarray) -> None:
        """Add to the shifts, and take as much off the cells, so that latent values stay."""
        blocks, cells = self.blocks, self.cells
        cells.shift[self.warped] += change
        arrays = {id(each): each for each in (blocks.x, blocks.filled, cells.low, cells.high)}
        for each in (each for each in arrays.values() if len(each)):
            each[self.warped] -= change

    def note_cells(self) -> None:
        """Record that the cells have the present bends, as they do after any move."""
        self._warps = self.prior[self._warp_index]

    def as_numbers(self) -> np.ndarray:
        """Return the blocks' cells, with each categorical column as an indicator per level."""
        numbers = [
            x[:, None] == np.arange(len(column.levels)) if column.traits.needs_indicators else x
            for column, x in zip(self.columns, self.blocks.x[self.places[self.order]], strict=True)
        ]
        return np.column_stack(numbers).astype(float)

    @property
    def has_intervals(self) -> bool:
        """Whether any fitted cell has a latent value."""
        return bool(self.cells.latent.any())

    def _wanted(self, b: int) -> list[Kernel | None]:
        """Return block b's kernels, with None for those that it will not call."""
        family, (start, stop, *_) = self._families[b], self._ranges[b]
        has_gaps = family.joint and np.isnan(self.raw[start:stop]).any()
        unused = self._unused | (set() if has_gaps else {"fill"})
        if start not in self.recorded or not (self.has_intervals or self._predicting):
            unused = unused | {"bell"}
        return [None if name in unused else own for name, own in family.kernels._asdict().items()]

    def kernels(self) -> list[Job]:
        """List the families' kernels that `blocks` needs."""
        pairs = (zip(self._wanted(b), SIGNATURES, strict=True) for b in range(len(self._ranges)))
        return [Job(own, sign.args) for each in pairs for own, sign in each if own and sign]

    @property
    def blocks(self) -> Blocks:
        """The arrays for the kernels. The first use compiles the families or loads them."""
        if self._blocks is None:
            x = self.raw.copy() if len(self.warped) else self.raw
            owners = {source: place for place, source in self._sources.items()}
            layout, joint_missing = np.zeros(len(self._ranges), LAYOUT), np.zeros(x.shape, bool)
            for b, (family, ranges) in enumerate(zip(self._families, self._ranges, strict=True)):
                cells = slice(ranges[0], ranges[1])
                joint_missing[cells] = (family.joint and not family.serial) & np.isnan(x[cells])
                wanted = zip(self._wanted(b), SIGNATURES, strict=True)
                addresses = (address_of(own, s) if own else 0 for own, s in wanted)
                layout[b] = (*ranges, owners.get(ranges[0], ranges[0]), *addresses)
            incomplete = joint_missing.any(axis=0)
            filled = np.where(joint_missing, self.origin[:, None], x) if incomplete.any() else x
            self._blocks = Blocks(layout, self.prior, x, filled, incomplete)
            self._warps = np.zeros(self._warp_index.shape)
        return self._blocks

    def reset(self) -> None:
        """Forget the cells that were drawn, so that one chain leaves nothing to the next."""
        self._blocks, self.cells.place[:] = None, self._first_places

    def restart_cells(self) -> None:
        """Put the latent values back where they started, and keep the `blocks`."""
        blocks = self.blocks
        blocks.x[:], self.cells.place[:] = self.raw, self._first_places
        np.copyto(blocks.filled, self.raw, where=~np.isnan(self.raw))
        self._warps = np.zeros(self._warp_index.shape)

    def __getstate__(self) -> dict[str, object]:
        # Addresses mean nothing in another process.
        return self.__dict__ | {"_blocks": None}


def _middle(cells: np.ndarray) -> float:
    seen = cells[np.isfinite(cells)]
    return float(np.median(seen)) if len(seen) else 0.0
