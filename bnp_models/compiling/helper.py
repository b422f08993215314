"""Compile on a second core. A helper process fills the cache on disk, and this one reads it.

The helper only saves time: whatever it fails to do is done here when it is needed.
"""

import contextlib
import os
import pickle
import pkgutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from bnp_models.compiling.numba_internals import PUT_OFF, Kernel, Signature, give_notice

type Types = Signature | tuple


class _Helper:
    """The process, which starts with its first job, and the jobs that wait for it."""

    def __init__(self) -> None:
        self.process: subprocess.Popen[bytes] | None = None
        self.queue = ThreadPoolExecutor(1)
        self.jobs: dict[Kernel, tuple[Types, Future[None]]] = {}

    def take(self, kernel: Kernel, types: Types) -> bool:
        """Put a kernel on the list."""
        if kernel not in self.jobs:
            self.jobs[kernel] = types, self.queue.submit(self._have_done, kernel, types)
        return True

    def give_back(self, kernel: Kernel, types: Types) -> bool:
        """Strike a kernel off the list, or wait for it. It is never compiled in both processes."""
        if kernel in self.jobs and not (job := self.jobs[kernel][1]).cancel():
            job.exception()
        return False

    def _have_done(self, kernel: Kernel, types: Types) -> None:
        if self.process is None:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-c", f"import {__name__}; {__name__}.serve()"],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
            )
        if self.process.stdin and self.process.stdout:
            pickle.dump((f"{kernel.__module__}:{kernel.__name__}", types), self.process.stdin)
            self.process.stdin.flush()
            self.process.stdout.read(1)

    def close(self) -> None:
        """Let it finish its job. A kill could leave the cache's index ahead of its data."""
        self.queue.shutdown(cancel_futures=True)
        if self.process is not None:
            with contextlib.suppress(OSError):
                self.process.communicate()


@contextlib.contextmanager
def _asking(put_off: Callable[[Kernel, Types], bool]) -> Iterator[None]:
    token = PUT_OFF.set(put_off)
    try:
        yield
    finally:
        PUT_OFF.reset(token)


def usable_cores() -> int:
    """Return the number of cores that this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextlib.contextmanager
def side_by_side(rehearse: Callable[[], object]) -> Iterator[None]:
    """Have the kernels that `rehearse` calls compiled while the block compiles others.

    `rehearse` runs first. A kernel that is in no cache then does nothing and returns None, and its
    address must not be called or kept. A helper compiles those in order, so the slowest should be
    first or last: after the block, this process starts from the other end.
    """
    helper = _Helper()
    try:
        with _asking(helper.take if usable_cores() > 1 else lambda *_: False):
            rehearse()
        with _asking(helper.give_back):
            if helper.jobs:
                give_notice()
            yield
            for kernel, (types, _) in reversed(helper.jobs.items()):
                kernel.compile(types)
    finally:
        helper.close()


def serve() -> None:
    """Be the helper, until the other process closes the pipe or ends."""
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        name, types = pickle.load(sys.stdin.buffer)
        pkgutil.resolve_name(name).compile(types)
        os.write(sys.stdout.fileno(), b".")
