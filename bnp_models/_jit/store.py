"""Machine code on disk. A file's name is the hash of all that went into it.

So a file is never out of date, and any number of environments and processes can share one folder
without a lock. A wheel may carry a second folder, compiled for a widely shared processor.
"""

import contextlib
import functools
import hashlib
import os
import platform
import sys
import time
import uuid
from pathlib import Path

import llvmlite
import llvmlite.binding as llvm
import numba
import numpy as np
from platformdirs import user_cache_path

BUNDLED = Path(__file__).with_name("kernels")
SUFFIX = ".kernel"
KEPT_FOR = 60 * 24 * 3600  # Seconds since a file was last used.
_X86 = platform.machine().lower() in ("x86_64", "amd64")
PORTABLE_CPU = "x86-64-v3" if _X86 else "generic"
_NEEDS = ("avx", "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe") if _X86 else ()

type Target = tuple[str, str, str]  # LLVM's triple, processor and features.


def folder() -> Path:
    """Return where this user's kernels are kept."""
    if chosen := numba.config.CACHE_DIR:
        return Path(chosen, "bnp-models")
    return user_cache_path("bnp-models", appauthor=False) / "kernels"


def _name(source: str, target: Target) -> str:
    config, numpy = numba.config, np.__version__.partition(".")[0]
    tools = sys.implementation.cache_tag, numba.__version__, llvmlite.__version__, numpy
    options = config.BOUNDSCHECK, config.OPT, config.DEBUGINFO_DEFAULT, config.USING_SVML
    return hashlib.sha256(repr((source, target, tools, options)).encode()).hexdigest() + SUFFIX


def _seal(name: str, code: bytes) -> bytes:
    """It covers the name too, so that a whole file under another's name is found out."""
    return hashlib.sha256(name.encode() + code).digest()


@functools.cache
def _runs_portable_code() -> bool:
    with contextlib.suppress(RuntimeError):  # LLVM cannot tell on some systems.
        has = llvm.get_host_cpu_features()
        return all(has.get(feature) for feature in _NEEDS)
    return not _NEEDS


def read(source: str, target: Target) -> bytes | None:
    """Return the code that was compiled from `source`, if an undamaged copy is at hand."""
    paths = [folder() / _name(source, target)]
    if _runs_portable_code():
        paths.append(BUNDLED / _name(source, (target[0], PORTABLE_CPU, "")))
    for path in paths:
        with contextlib.suppress(OSError):
            content = path.read_bytes()
            if content[:32] == _seal(path.name, code := content[32:]):
                with contextlib.suppress(OSError):
                    os.utime(path)
                return code
    return None


def write(source: str, target: Target, code: bytes) -> None:
    """Keep some code. A full or read-only disk costs only the time to compile it again."""
    path = folder() / _name(source, target)
    unfinished = path.with_name(f"{uuid.uuid4().hex}.part{SUFFIX}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        _forget_unused(path.parent)
        unfinished.write_bytes(_seal(path.name, code) + code)
        unfinished.replace(path)
    except OSError:
        with contextlib.suppress(OSError):
            unfinished.unlink()


def is_writable() -> bool:
    """Tell whether compiled code can be kept."""
    with contextlib.suppress(OSError):
        folder().mkdir(parents=True, exist_ok=True)
        return os.access(folder(), os.W_OK)
    return False


@functools.cache
def _forget_unused(where: Path) -> None:
    for path in where.glob(f"*{SUFFIX}"):
        with contextlib.suppress(OSError):
            if path.stat().st_mtime < time.time() - KEPT_FOR:
                path.unlink()
