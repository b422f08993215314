"""Compile on a second core. A helper process fills the cache on disk, and this one reads it.

Kernels that are called through an address do not go into their callers, so the two can be compiled
at once. The helper only saves time: whatever it fails to do is done here when it is needed.
"""

import contextlib
import os
import pickle
import pkgutil
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar

import psutil

from bnp_models.compiling.numba_internals import Kernel, Signature, machine_address


class _Helper:
    """The process, which starts with its first job, and the jobs that wait for it."""

    def __init__(self) -> None:
        self.process: subprocess.Popen[bytes] | None = None
        self.queue = ThreadPoolExecutor(1)
        self.jobs: dict[tuple[Kernel, Signature], Future[None]] = {}

    def ask(self, kernel: Kernel, signature: Signature) -> None:
        if (kernel, signature) not in self.jobs:
            self.jobs[kernel, signature] = self.queue.submit(self._have_done, kernel, signature)

    def _have_done(self, kernel: Kernel, signature: Signature) -> None:
        if self.process is None:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-c", f"import {__name__}; {__name__}.serve()"],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
            )
        if self.process.stdin and self.process.stdout:
            pickle.dump((f"{kernel.__module__}:{kernel.__name__}", signature), self.process.stdin)
            self.process.stdin.flush()
            self.process.stdout.read(1)

    def share_the_rest(self) -> None:
        """Take jobs from the end of the queue. No kernel is ever compiled in both processes."""
        for job, done in reversed(self.jobs.items()):
            if done.cancel():
                machine_address(*job)

    def close(self) -> None:
        """Let it finish its job. A kill could leave the cache's index ahead of its data."""
        self.queue.shutdown(cancel_futures=True)
        if self.process is not None:
            with contextlib.suppress(OSError):
                self.process.communicate()


_helper: ContextVar[_Helper | None] = ContextVar("helper", default=None)


def address_of(kernel: Kernel, signature: Signature) -> int:
    """Compile `kernel` and return the address of its machine code in this process."""
    if (helper := _helper.get()) and isinstance(kernel, Kernel) and kernel.awaits_caching:
        helper.ask(kernel, signature)
        return -1  # Zero would mean that there is no such kernel.
    return machine_address(kernel, signature)


@contextlib.contextmanager
def rehearsal() -> Iterator[None]:
    """Give `address_of`'s work to a helper meanwhile. Its answers must not be called, or kept."""
    process = psutil.Process()
    cores = len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else os.cpu_count()
    helper = _Helper()
    token = _helper.set(helper if (cores or 1) > 1 else None)
    try:
        yield
        helper.share_the_rest()
    finally:
        _helper.reset(token)
        helper.close()


def serve() -> None:
    """Be the helper, until the other process closes the pipe or ends."""
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        name, signature = pickle.load(sys.stdin.buffer)
        pkgutil.resolve_name(name).compile(signature)
        os.write(sys.stdout.fileno(), b".")
