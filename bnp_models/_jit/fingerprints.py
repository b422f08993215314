"""What cached machine code is valid for: all the source that could have gone into it."""

import functools
import hashlib
import os
import re
from collections.abc import Callable
from pathlib import Path

ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(rb"^(?:from|import) (bnp_models[\w.]*)(?: import (\([^)]*|.*))?", re.M)


def fingerprint(function: Callable[..., object]) -> int:
    """Hash a function's file with every file of ours that it imports, however indirectly.

    Imports are read from the text, since a constant does not know which module it came from.
    """
    return _of_file(function.__code__.co_filename)


@functools.cache
def _of_file(path: str) -> int:
    files, seen = [path], {path}
    for file in files:
        files += [each for each in _read(file)[1] if each not in seen]
        seen.update(_read(file)[1])
    return int.from_bytes(hashlib.sha256(b"".join(_read(file)[0] for file in files)).digest())


@functools.cache
def _read(path: str) -> tuple[bytes, list[str]]:
    """Return the hash of a file, and the files that it imports. Strings are quicker than paths."""
    text, stems = Path(path).read_bytes(), []
    for module, names in _IMPORT.findall(text):
        stem = os.path.join(ROOT, *module.decode().split("."))
        inside = re.findall(r"\w+", names.decode()) if os.path.isdir(stem) else []
        stems += [stem, *(os.path.join(stem, name) for name in inside if name.islower())]
    files = [each for stem in stems for each in (f"{stem}.py", os.path.join(stem, "__init__.py"))]
    return hashlib.sha256(text).digest(), list(filter(os.path.isfile, dict.fromkeys(files)))
