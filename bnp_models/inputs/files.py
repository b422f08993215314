"""Read a table from a file."""

from pathlib import Path

import pandas as pd


def read_table(path: Path) -> pd.DataFrame:
    """Read a CSV or TSV file whose first line names the columns."""
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {path}.")
    try:
        frame = pd.read_csv(path, sep="\t" if path.suffix.lower() in (".tsv", ".tab") else ",")
    except ValueError as error:
        raise ValueError(f"Cannot read {path.name} as a UTF-8 CSV file: {error}") from None
    if pd.to_numeric(frame.columns.to_series(), errors="coerce").notna().all():
        raise ValueError(
            f"The first line of {path.name} holds numbers. Add a line of column names."
        )
    return frame
