"""Point out what in a file may not be the data that it was read as."""

import numpy as np
import pandas as pd

from bnp_models.errors import DataWarning, warn

FEWEST_TERMS = 4  # With fewer, a cell equals the sum of the others by chance.


def warn_of_last_row(frame: pd.DataFrame) -> None:
    """Tell the user if it looks like a line of totals, or a footnote."""
    if frame.empty:
        return
    numbers = [cells.to_numpy() for _, cells in frame.items() if cells.dtype.kind == "f"]
    filled = [x for x in numbers if not np.isnan(x[-1])]
    if filled and all(map(_ends_in_its_sum, filled)):
        warn("The last row is the sum of the others. If it holds totals, remove it.", DataWarning)
    first, rest = frame.iloc[-1, 0], frame.iloc[-1, 1:]
    wordy = isinstance(first, str) and " " in first and len(rest) and rest.isna().all()
    if wordy and frame.iloc[:, 0].eq(first).sum() == 1:
        warn(f"The last row has only {first[:40]!r}. If that is a note, remove it.", DataWarning)


def _ends_in_its_sum(x: np.ndarray) -> bool:
    terms = np.nan_to_num(x[:-1], posinf=0, neginf=0)
    return bool(np.count_nonzero(terms) >= FEWEST_TERMS and np.isclose(terms.sum(), x[-1], 1e-3, 0))


def warn_of_empty_rows(count: int) -> None:
    """Tell the user that positions have shifted, as an empty row may have been an observation."""
    if count:
        warn(
            f"Rows with every cell empty are left out ({count:,} here), and the others are counted "
            "without them. To keep such a row, write NA in it.",
            DataWarning,
        )
