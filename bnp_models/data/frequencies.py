"""Tables of patterns, each with the number of times that it was seen."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

from bnp_models.data.arguments import ColumnTypes, TableLike
from bnp_models.data.cells import as_floats
from bnp_models.data.covariates import beside, has_labels
from bnp_models.data.frames import as_frame, in_memory
from bnp_models.data.inference import are_labels
from bnp_models.data.text import quoted

MOST_ROWS = 5_000_000
_SURELY = re.compile(r"freq(uency|uencies|s)?", re.I)
_PERHAPS = re.compile(r"n|counts?|cnt|number|n_?obs|len|weights?", re.I)
MOST_LEVELS = 30


def repeated_rows(
    data: TableLike, frequencies: TableLike, types: ColumnTypes, groups: np.ndarray | None = None
) -> tuple[pd.DataFrame, np.ndarray]:
    """Return the table with each row as often as it was seen, and the rows' positions in `data`."""
    frame = as_frame(data)
    if frequencies is None:
        _refuse_patterns(frame, types, groups)
        return frame, np.arange(len(frame))
    if np.ndim(frequencies := in_memory(frequencies)) == 0:
        if (name := str(frequencies)) not in frame:
            raise ValueError(
                f"frequencies must name a column or give a number for each row, got "
                f"{frequencies!r}. The columns are {quoted(list(frame))}."
            )
        counts, frame = frame[name], frame.drop(columns=name)
    else:
        if (given := as_frame(frequencies)).shape[1] != 1:
            raise ValueError(f"frequencies needs one number for each row, got {given.shape[1]}.")
        labelled = has_labels(data), has_labels(frequencies)
        counts = beside(frame, labelled[0], given, labelled[1], "frequencies").iloc[:, 0]
        if counts.name in frame and frame[counts.name].equals(counts):
            frame = frame.drop(columns=counts.name)
    rows = np.repeat(np.arange(len(frame)), _checked(counts))
    return frame.iloc[rows], rows


def _checked(counts: pd.Series) -> np.ndarray:
    x = as_floats(counts)[0]
    if (bad := ~(np.isfinite(x) & (x >= 0))).any():
        raise ValueError(
            f"frequencies must be whole numbers from 0, but row {counts.index[bad.argmax()]} has "
            f"{counts.iloc[bad.argmax()]}."
        )
    if (bad := x % 1 > 0).any():
        raise ValueError(
            f"frequencies must be whole numbers, but row {counts.index[bad.argmax()]} has "
            f"{x[bad.argmax()]:g}. A survey weight says how many people a row stands for, not how "
            "often it was seen. Taken as a count, it would claim evidence that the table lacks, "
            "and the number of clusters grows with the evidence."
        )
    if not 0 < x.sum() <= MOST_ROWS:
        raise ValueError(
            f"frequencies add up to {x.sum():,.0f}, and the sum must be from 1 to {MOST_ROWS:,}, "
            "since every row that they count gets a label."
        )
    return x.astype(int)


def _refuse_patterns(frame: pd.DataFrame, types: ColumnTypes, groups: np.ndarray | None) -> None:
    """Refuse a column that is named like a count, beside patterns that never repeat."""
    if isinstance(types, str) or len(frame) < 4:
        return
    typed = set(map(str, types)) if isinstance(types, Mapping) else set()
    for name in (name for name in frame if name not in typed):
        if not (sure := _SURELY.fullmatch(name)) and not _PERHAPS.fullmatch(name):
            continue
        x, others = as_floats(frame[name])[0], frame.drop(columns=name)
        if not (np.isfinite(x) & (x >= 0)).all() or np.any(x % 1) or x.max() < 2:
            continue
        codes = [pd.factorize(cells.astype(str))[0] for _, cells in others.items()]
        codes = [*codes, *([] if groups is None else [pd.factorize(groups)[0]])]
        n_levels = np.array([each.max() + 1.0 for each in codes])
        crossed = n_levels < len(frame)  # Row numbers would make any patterns distinct.
        patterns = pd.DataFrame([each for each, kept in zip(codes, crossed, strict=True) if kept]).T
        if (
            crossed.sum() < 2
            or n_levels[crossed].max() > MOST_LEVELS
            or patterns.duplicated().any()
        ):
            continue
        # Beside numbers, such as a plot's row and column, a count is more often a measurement.
        labelled = all(
            are_labels(cells.dropna())
            for _, cells in others.loc[:, crossed[: others.shape[1]]].items()
        )
        if sure or (labelled and 2 * len(frame) >= np.prod(n_levels[crossed])):
            raise ValueError(
                f"Column {name!r} seems to say how often each row was seen. Pass "
                f"frequencies={name!r} (--frequencies) to a mixture, or repeat the rows. If it is "
                f"a measurement, confirm that with types={{{name!r}: 'count'}} (--type)."
            )
