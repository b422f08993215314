"""Write results so that nothing is overwritten by accident and no file is left half written."""

import itertools
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

OUTPUTS = ("posterior.nc", "components.csv", "labels.csv", "report.html")


def _has_results(folder: Path, outputs: tuple[str, ...]) -> bool:
    return any((folder / name).exists() for name in outputs)


def prepare_folder(
    folder: Path | None, overwrite: bool, outputs: tuple[str, ...] = OUTPUTS
) -> Path:
    """Return a folder that results can be written to, so that this is known before sampling."""
    if folder is None:
        names = (Path("bnp-results" + (f"-{n}" if n > 1 else "")) for n in itertools.count(1))
        folder = next(name for name in names if overwrite or not _has_results(name, outputs))
    elif _has_results(folder, outputs) and not overwrite:
        raise FileExistsError(f"{folder} already holds results. Pass --overwrite or another --out.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise OSError(f"Cannot write to {folder}: {error.strerror}. Pass another --out.") from None
    return folder


def write_whole(path: Path, write: Callable[[Path], Any]) -> None:
    """Call `write` on a file beside `path`, and move it into place only once it is complete."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        write(partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_posterior(idata: Any, path: Path) -> None:
    """Save a result as compressed netCDF. Empty slots and repeated labels shrink to little."""
    draws = {name: {"zlib": True, "complevel": 1} for name in idata["posterior"].data_vars}
    write_whole(
        path, lambda to: idata.to_netcdf(to, engine="h5netcdf", encoding={"/posterior": draws})
    )


def write_table(table: pd.DataFrame, path: Path) -> None:
    """Save a table as CSV, with any text that a spreadsheet would run marked as text."""

    def inert(cell: Any) -> Any:
        return (
            f"'{cell}"
            if isinstance(cell, str) and cell.lstrip().startswith(tuple("=+-@"))
            else cell
        )

    safe = table.rename(index=inert, columns=inert)
    write_whole(path, lambda to: safe.to_csv(to, float_format="%.8g"))
