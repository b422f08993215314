"""Learn a large table's columns from a sample and a survey, and read any block in their terms."""

import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from bnp_models.data.arguments import ColumnTypes, MissingCodes
from bnp_models.data.cells import LARGEST_VALUE, as_floats
from bnp_models.data.columns import Column
from bnp_models.data.frames import as_frame
from bnp_models.data.new_rows import RULED_OUT, table_like
from bnp_models.data.ranges import outside
from bnp_models.data.recording import FEW
from bnp_models.data.table import Table, as_table
from bnp_models.data.text import quoted, shortened
from bnp_models.families.family import Family
from bnp_models.families.likelihood import Group
from bnp_models.models.large.source import Block, Source
from bnp_models.models.mixture.bases import Base, Measures, read_with_bases

ENDS = 3  # Rows at each end of a column. Fewer would pass for wild cells, even if they are a group.
MOST_LABELS = 1001  # One more than a column may have.


class Layout(NamedTuple):
    """What a worker needs to read a block."""

    names: Sequence[str]  # Of the columns that every block has.
    columns: tuple[Column, ...]  # Those that are modelled.
    families: Sequence[tuple[type[Family], tuple[int, ...]]]  # With their columns' positions.

    def groups(self, columns: Sequence[Column]) -> list[Group]:
        """Return the families, for these columns with some block's windows."""
        return [Group(family, family.columns_at(columns, at), at) for family, at in self.families]

    def table(self, block: Block, start: int) -> Table:
        """Encode a block whose first row has this place, or name the cell that does not fit."""
        frame = frame_of(block, start, self.names, [column.name for column in self.columns])
        is_plain = all(isinstance(kind, np.dtype) and kind.kind in "iuf" for kind in frame.dtypes)
        if is_plain and not any(column.labelled or column.missing for column in self.columns):
            cells, columns = (
                frame.to_numpy(float),
                tuple(c._replace(windows=()) for c in self.columns),
            )
            bad = abs(cells) > LARGEST_VALUE
            for j, column in enumerate(columns):
                bad[:, j] |= column.type != "real" and outside(column, cells[:, j])
        else:
            cells, columns, _ = table_like(frame, self.columns)
            bad = cells == RULED_OUT
        if bad.any():
            (i, j), kinds = np.argwhere(bad)[0], "types= (--type)"
            raise ValueError(
                f"Row {start + i:,}, counted from 0, has {shortened(str(frame.iloc[i, j]), 40)!r} "
                f"in the column {columns[j].name!r}, which is {columns[j].type}. Correct the cell, "
                f"name it in missing= (--missing), or choose another type in {kinds}."
            )
        return Table(cells, columns, frame.index)


def frame_of(block: Block, start: int, names: Sequence[str], wanted: Sequence[str]) -> pd.DataFrame:
    """Return the `wanted` columns of a block, which must have all the `names`."""
    if isinstance(block, np.ndarray):
        if block.shape[1] != len(names):
            raise ValueError(f"The rows have {block.shape[1]} columns, not {len(names)}.")
        frame = pd.DataFrame(block, columns=list(names), copy=False)
    elif differing := sorted({*(frame := as_frame(block))} ^ {*names}):
        raise ValueError(
            f"The part that begins at row {start:,} differs from the others in the columns "
            f"{quoted(differing)}."
        )
    return frame if list(frame) == list(wanted) else frame[list(wanted)]


def _telling_cells(cells: pd.Series) -> np.ndarray:
    """Return the places of a column's ends, its first fraction, and each label or level."""
    is_plain = isinstance(cells.dtype, np.dtype) and cells.dtype.kind in "iuf"
    found = [] if is_plain else [np.flatnonzero(~cells.duplicated())[:MOST_LABELS]]
    x = cells.to_numpy(float) if is_plain else as_floats(cells)[0]
    if len(seen := np.flatnonzero(np.isfinite(x))):
        some = np.sort((x := x[seen])[:: 1 + len(x) // 1000])  # Only rows beyond it need sorting.
        beyond = np.flatnonzero((x <= some[:ENDS].max()) | (x >= some[-ENDS:].min()))
        order = seen[beyond[np.argsort(x[beyond], kind="stable")]]
        found += [order[:ENDS], order[-ENDS:]]
        if not np.any(some % 1):
            found.append(seen[x % 1 > 0][:1])
        if len(np.unique(some)) <= FEW:
            found.append(seen[np.unique(x, return_index=True)[1][: 2 * FEW]])
    return np.concatenate([seen[:0], *found])


def _telling_rows(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.iloc[np.unique(np.concatenate([_telling_cells(x) for _, x in frame.items()]))]


def _survey(
    block: Block, start: int, names: Sequence[str], chosen: np.ndarray
) -> tuple[pd.DataFrame, pd.DataFrame]:
    frame = frame_of(block, start, names, names).set_axis(pd.RangeIndex(start, start + len(block)))
    return frame.iloc[chosen].copy(), _telling_rows(frame).copy()


def read(
    rng: np.random.Generator,
    source: Source,
    most: int,
    base: Measures,
    types: ColumnTypes,
    missing: MissingCodes,
) -> tuple[Layout, Table, list[Base]]:
    """Go through the table once. Return its layout, up to `most` rows shuffled, and the bases.

    A sample alone would miss a rare label, or a column's true range. So the types and the priors
    also see the rows that hold those.
    """
    chosen = np.sort(rng.choice(len(source), min(len(source), most), replace=False))
    parts = np.split(chosen, chosen.searchsorted(source.starts[1:]))
    calls = [(at, start, source.names, parts[at] - start) for at, start in source.calls()]
    sample, telling = map(pd.concat, zip(*source.map(_survey, calls), strict=True))
    telling = _telling_rows(telling).drop(index=sample.index, errors="ignore")
    with warnings.catch_warnings(action="ignore"):  # The second reading warns.
        first = as_table(sample, types, missing=missing, counted=True)
    for column in (each for each in first.columns if not each.labelled and len(telling)):
        # A pass will name the place of text among numbers, unless it is a code or a limit.
        telling = telling[~as_floats(telling[column.name])[1]]
    both = pd.concat([sample, telling]).infer_objects() if len(telling) else sample
    table, bases = read_with_bases(both, types, base, False, missing, True)
    layout = Layout(
        source.names, table.columns, [(b.group.family, b.group.positions) for b in bases]
    )
    order = rng.permutation(len(sample))
    return layout, Table(table.values[order], table.columns, table.rows[order]), bases
