"""Compile a list of kernels on two cores. A helper process fills the store.

The helper only saves time: whatever it fails to do is done here.
"""

import contextlib
import os
import pickle
import pkgutil
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from typing import NamedTuple

import numba

from bnp_models._jit import store
from bnp_models._jit.numba_internals import Kernel, give_notice

_ALONE = ContextVar("alone", default=False)
_BEGINS = b"bnp-models begins a kernel\n"


class Job(NamedTuple):
    """A kernel, and the types of its arguments."""

    kernel: Kernel
    types: tuple


def job(kernel: Kernel, *arguments: object) -> Job:
    """Describe a call of a kernel. Each argument is a value or a Numba type."""
    types = (a if isinstance(a, numba.types.Type) else numba.typeof(a) for a in arguments)
    return Job(kernel, tuple(types))


def usable_cores() -> int:
    """Return the number of cores that this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextlib.contextmanager
def within_cores(cores: object) -> Iterator[None]:
    """Start no helper meanwhile, if the user asked for one core."""
    token = _ALONE.set(_ALONE.get() or cores == 1)
    try:
        yield
    finally:
        _ALONE.reset(token)


class _Helper:
    """The process. It is waited for only in a job that it has said it began.

    In an embedded interpreter ``sys.executable`` is some other program, which may never answer.
    """

    def __init__(self, jobs: Sequence[Job]) -> None:
        self.jobs, self.busy_with, self.changed = jobs, -1, threading.Condition()
        self.process = subprocess.Popen(
            [sys.executable or "", "-P", "-c", f"import {__name__}; {__name__}.serve()"],
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        self.listener = threading.Thread(target=self._listen, daemon=True)
        self.listener.start()

    def _listen(self) -> None:
        orders, answers = self.process.stdin, self.process.stdout
        if orders and answers:
            named = [(f"{k.__module__}:{k.__name__}", types) for k, types in self.jobs]
            with contextlib.suppress(OSError), answers:
                with orders:
                    pickle.dump(named, orders)
                for line in answers:
                    self._move_to(self.busy_with + (line == _BEGINS))
        self._move_to(len(self.jobs))

    def _move_to(self, index: int) -> None:
        with self.changed:
            self.busy_with = index
            self.changed.notify_all()

    def wait_if_begun(self, job: Job) -> None:
        with self.changed:
            while job in self.jobs and self.jobs.index(job) == self.busy_with:
                self.changed.wait(0.1)  # On Windows, Ctrl-C cannot end an endless wait.

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()
        self.listener.join(1)


@contextlib.contextmanager
def side_by_side(jobs: Sequence[Job]) -> Iterator[None]:
    """Compile `jobs`, none of which the block may call.

    A helper takes them from the front. After the block, this process takes them from the back.
    """
    jobs = [] if numba.config.DISABLE_JIT else list(dict.fromkeys(jobs))
    may_help = usable_cores() > 1 and not _ALONE.get() and not hasattr(sys, "frozen")
    missing = [each for each in jobs if may_help and each.kernel.awaits_storing(each.types)]
    helper = None
    with contextlib.ExitStack() as stack:
        if missing and store.is_writable():
            give_notice()
            with contextlib.suppress(OSError):
                stack.callback((helper := _Helper(missing)).stop)
        yield
        for each in reversed(jobs):
            if helper:
                helper.wait_if_begun(each)
            each.kernel.compile(each.types)


def serve() -> None:
    """Compile the jobs that arrive on standard input. With no parent left, a write ends it."""
    for name, types in pickle.load(sys.stdin.buffer):
        os.write(sys.stdout.fileno(), _BEGINS)
        pkgutil.resolve_name(name).compile(types)
    os.write(sys.stdout.fileno(), _BEGINS)
