"""Read a table from a file."""

from pathlib import Path

import pandas as pd


def read_table(path: Path, header: bool = True, text: bool = False) -> pd.DataFrame:
    """Read a CSV or TSV file whose first line names the columns, unless `header` is false.

    With `text`, cells stay as they were typed, but for spaces around them.
    """
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {path}.")
    separator = "\t" if path.suffix.lower() in (".tsv", ".tab") else ","
    try:
        frame = pd.read_csv(path, sep=separator, header=0 if header else None)
        words = pd.read_csv(
            path, sep=separator, header=0 if header else None, keep_default_na=False, dtype=str
        )
    except ValueError as error:
        raise ValueError(f"Cannot read {path.name} as a UTF-8 CSV file: {error}") from None
    if text:
        words = words.map(str.strip).replace("", None)
        return words.rename(columns=str.strip if header else "x{}".format)
    for name, cells in frame.items():
        if cells.dtype.kind == "O":  # Among words "None" is one, and among codes so is "NA".
            codes = cells.dropna().astype(str).str.fullmatch("[A-Z]{2}").all()
            frame[name] = cells.mask(words[name].isin(["None", "NA"][: 1 + codes]), words[name])
    if not header:
        return frame.rename(columns="x{}".format)
    if pd.to_numeric(frame.columns.to_series(), errors="coerce").notna().all():
        raise ValueError(
            f"The first line of {path.name} holds numbers. Name the columns, or pass --no-header."
        )
    return frame
