"""What cached machine code is valid for: all the source that could have gone into it."""

import functools
import hashlib
import re
from collections.abc import Callable
from pathlib import Path

ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(rb"^(?:from|import) (bnp_models[\w.]*)(?: import (\([^)]*|.*))?", re.M)


def fingerprint(function: Callable[..., object]) -> int:
    """Hash a function's file with every file of ours that it imports, however indirectly.

    Imports are read from the text, since a constant does not know which module it came from.
    """
    return _of_file(Path(function.__code__.co_filename))


@functools.cache
def _of_file(path: Path) -> int:
    files = [path]
    for file in files:
        files += [each for each in _read(file)[1] if each not in files]
    return int.from_bytes(hashlib.sha256(b"".join(_read(file)[0] for file in files)).digest())


@functools.cache
def _read(path: Path) -> tuple[bytes, list[Path]]:
    """Return the hash of a file, and the files that it imports."""
    text, stems = path.read_bytes(), []
    for module, names in _IMPORT.findall(text):
        stem = ROOT.joinpath(*module.decode().split("."))
        stems += [stem, *(stem / name for name in re.findall(r"\w+", names.decode()))]
    files = [each for stem in stems for each in (stem.with_suffix(".py"), stem / "__init__.py")]
    return hashlib.sha256(text).digest(), list(filter(Path.is_file, dict.fromkeys(files)))
