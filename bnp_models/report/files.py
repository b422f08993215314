"""Write results so that nothing is overwritten by accident and no file is left half written."""

import contextlib
import itertools
import os
import re
import tempfile
from collections.abc import Callable, Hashable, Iterator
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from bnp_models import interrupts
from bnp_models.errors import warn

_NUMBER = re.compile(r"[+-](\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


class Folder:
    """Where one run's files go. It is checked when it is made, so before any sampling."""

    def __init__(self, path: Path | None, overwrite: bool, outputs: tuple[str, ...]) -> None:
        self.overwrite, self.outputs = overwrite, outputs
        self.saved: list[Path] = []
        self.diverted = False  # Whether some had to go to another disk.
        self.path = path or self._first_free(Path("bnp-results"))
        if self._is_taken(self.path):
            raise FileExistsError(
                f"{path} already holds results. Pass --overwrite or another --out."
            )
        if blocked := [name for name in outputs if (self.path / name).is_dir()]:
            raise OSError(f"{self.path / blocked[0]} is a folder. Move it, or pass another --out.")
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self.path).close()
        except OSError as error:
            reason = "It is a file" if self.path.is_file() else error.strerror
            raise OSError(f"Cannot write to {self.path}: {reason}. Pass another --out.") from None

    def would_replace(self, file: Path) -> bool:
        """Tell whether saving would remove an existing `file`."""
        outputs = (self.path / name for name in self.outputs)
        return any(each.exists() and each.samefile(file) for each in outputs)

    def _is_taken(self, path: Path) -> bool:
        return not self.overwrite and any(os.path.lexists(path / name) for name in self.outputs)

    def _first_free(self, path: Path) -> Path:
        others = (Path(f"{path}-{n}") for n in itertools.count(2))
        paths = itertools.chain([path], others)
        return next(each for each in paths if not (self._is_taken(each) or each.is_file()))

    def _step_aside(self) -> None:
        """Another run has filled the folder, so move to a new one beside it, or else inside it."""
        taken, self.path = self.path, self._first_free(self.path.resolve())
        try:
            self.path.mkdir()
            if self.path.stat().st_dev != taken.stat().st_dev:  # A file could not be moved there.
                self.path.rmdir()
                raise OSError
        except OSError:
            self.path = Path(tempfile.mkdtemp(prefix="run-", dir=taken))
        warn(f"Another run has written to {taken}, so this one goes to {self.path}.", UserWarning)

    def save(self, name: str, write: Callable[[Path], object]) -> None:
        """Write a file whole or not at all. If the folder has no room, try other disks."""
        with interrupts.after_this_block():
            try:
                self._save_here(name, write)
            except OSError as error:
                problem = f"Cannot write {name} to {self.path}: {error.strerror or error}."
                if not self._save_elsewhere(name, write):
                    raise OSError(
                        f"{problem} The temporary and home folders could not take it either. "
                        "Make room or pass another --out, and run again with the same seed."
                    ) from None
                warn(f"{problem} It and any later files are in {self.path}.", UserWarning)

    def _save_here(self, name: str, write: Callable[[Path], object]) -> None:
        """Call `write` on a hidden file, and move that into place only once it is complete.

        Earlier results go only when the first new file is ready, and then they all go, so that
        the folder never mixes two runs.
        """
        self.path.mkdir(parents=True, exist_ok=True)
        with _beside(self.path / name) as partial:
            write(partial)
            if not self.saved and self._is_taken(self.path):
                self._step_aside()
            if not self.saved and self.overwrite:
                for stale in set(self.outputs) - {name}:
                    (self.path / stale).unlink(missing_ok=True)
            self.saved.append(partial.replace(self.path / name))

    def _save_elsewhere(self, name: str, write: Callable[[Path], object]) -> bool:
        asked = self.path
        for parent in (None, os.path.expanduser("~")):  # None is the temporary folder.
            try:
                self.path = Path(tempfile.mkdtemp(prefix="bnp-results-", dir=parent))
                self._save_here(name, write)
            except OSError:
                if self.path != asked:
                    self.path.rmdir()
                self.path = asked
            else:
                self.diverted = True
                return True
        return False


def write_whole(path: Path, write: Callable[[Path], object]) -> None:
    """Call `write` on a hidden file, and move that to `path` only once it is complete."""
    with _beside(path) as partial:
        write(partial)
        partial.replace(path)


@contextlib.contextmanager
def _beside(path: Path) -> Iterator[Path]:
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        yield partial
    finally:
        partial.unlink(missing_ok=True)


def write_netcdf(result: xr.DataTree | xr.Dataset, path: Path) -> None:
    """Write a result, with its draws compressed. Empty slots and repeated labels shrink to little.

    It is put together in memory, since HDF5 crashes the process after a write has failed.
    """
    draws = result["posterior"].data_vars if isinstance(result, xr.DataTree) else {}
    packing: dict[str, Any] = {str(name): {"zlib": True, "complevel": 1} for name in draws}
    encoding = {"/posterior": packing} if packing else {}
    path.write_bytes(result.to_netcdf(None, engine="h5netcdf", encoding=encoding))


def write_table(table: pd.DataFrame, path: Path, append: bool = False) -> None:
    """Write numbers as CSV, with any name that a spreadsheet would run marked as text."""
    rows = table.index.map(_inert) if table.index.dtype.kind == "O" else table.index
    rows = rows.astype(str) if rows.dtype.kind == "f" else rows  # Labels are not rounded.
    safe = table.set_axis(rows).rename(columns=_inert)
    names = [*safe.columns, *(rows if rows.dtype.kind == "O" else ())]
    # Without a byte-order mark, Excel reads UTF-8 as a Windows code page.
    encoding = "utf-8" if all(str(name).isascii() for name in names) else "utf-8-sig"
    more = {"mode": "a", "header": False, "encoding": "utf-8"} if append else {"encoding": encoding}
    safe.to_csv(path, float_format="%.8g", **more)


def _inert(name: Hashable) -> Hashable:
    """Put an apostrophe before a name that a spreadsheet would take for a formula."""
    runs = isinstance(name, str) and name.lstrip().startswith(tuple("=+-@"))
    return f"'{name}" if runs and not _NUMBER.fullmatch(str(name)) else name
