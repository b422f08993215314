"""Compile a list of kernels on two cores. A helper process fills the cache on disk.

The helper only saves time: whatever it fails to do is done here.
"""

import contextlib
import os
import pickle
import pkgutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numba

from bnp_models._jit.numba_internals import Kernel, give_notice


class Job(NamedTuple):
    """A kernel, and the types of its arguments."""

    kernel: Kernel
    types: tuple


def job(kernel: Kernel, *arguments: object) -> Job:
    """Describe a call of a kernel. Each argument is a value or a Numba type."""
    types = (a if isinstance(a, numba.types.Type) else numba.typeof(a) for a in arguments)
    return Job(kernel, tuple(types))


class _Helper:
    """The process. It starts with its first job."""

    process: subprocess.Popen[bytes] | None = None

    def compile(self, job: Job) -> None:
        if self.process is None:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-c", f"import {__name__}; {__name__}.serve()"],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
            )
        if self.process.stdin and self.process.stdout:
            name = f"{job.kernel.__module__}:{job.kernel.__name__}"
            pickle.dump((name, job.types), self.process.stdin)
            self.process.stdin.flush()
            self.process.stdout.read(1)

    def close(self) -> None:
        """Let it finish its job. A kill could leave the cache's index ahead of its data."""
        if self.process is not None:
            with contextlib.suppress(OSError):
                self.process.communicate()


def usable_cores() -> int:
    """Return the number of cores that this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextlib.contextmanager
def side_by_side(jobs: Sequence[Job]) -> Iterator[None]:
    """Compile `jobs`, none of which the block may call.

    A helper takes them from the front. After the block, this process takes them from the back.
    """
    jobs = [] if numba.config.DISABLE_JIT else list(dict.fromkeys(jobs))
    helper, queue = _Helper(), ThreadPoolExecutor(1)
    missing = [each for each in jobs if each.kernel.awaits_caching and usable_cores() > 1]
    try:
        if helped := {each: queue.submit(helper.compile, each) for each in missing}:
            give_notice()
        yield
        for each in reversed(jobs):
            if each in helped and not helped[each].cancel():
                helped[each].exception()  # Wait for the helper, even if it fails.
            each.kernel.compile(each.types)
    finally:
        queue.shutdown(cancel_futures=True)
        helper.close()


def serve() -> None:
    """Compile each job that arrives on standard input, until that is closed."""
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        name, types = pickle.load(sys.stdin.buffer)
        pkgutil.resolve_name(name).compile(types)
        os.write(sys.stdout.fileno(), b".")
