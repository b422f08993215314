"""Requests to stop, kept away from the places where they would lose results.

Ctrl-C is one. SIGTERM, which a cluster's scheduler sends before it kills a job, is the other.
"""

import _thread
import contextlib
import math
import os
import signal
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from types import FrameType

# Compiled code calls back into these. An exception there becomes another error, or a crash.
_CALLED_FROM_C = ("llvmlite", "ctypes", "numba.core.serialize")
_DEFAULTS = {signal.SIGINT: signal.default_int_handler, signal.SIGTERM: signal.SIG_DFL}
GRACE = 3.0  # Seconds in which a repeated request is the same one, while draws are gathered.

Handler = Callable[[int, FrameType | None], object]
terminated = threading.Event()  # Set once SIGTERM has been taken as a request to stop.


def _is_ours(handler: object) -> bool:
    return getattr(handler, "__module__", None) == __name__


@contextlib.contextmanager
def _handled_by(handler: Handler, replace: Callable[[int, object], bool]) -> Iterator[None]:
    """Take over each signal that has its default handler, or one that we may `replace`."""

    def handle(number: int, frame: FrameType | None) -> None:
        if number == signal.SIGTERM:
            terminated.set()
        handler(number, frame)

    usual = {number: signal.getsignal(number) for number in _DEFAULTS}
    taken = [n for n, each in usual.items() if each is _DEFAULTS[n] or replace(n, each)]
    with contextlib.ExitStack() as stack:
        for number in taken if threading.current_thread() is threading.main_thread() else ():
            stack.callback(signal.signal, number, signal.signal(number, handle))
        yield


@contextlib.contextmanager
def after_this_block() -> Iterator[None]:
    """Hold requests back until the block ends."""
    received: list[int] = []
    with _handled_by(lambda number, _: received.append(number), lambda _, usual: callable(usual)):
        yield
    for number in received[:1]:
        signal.raise_signal(number)


def first_one_calls(function: Callable[[], None]) -> contextlib.AbstractContextManager[None]:
    """Make the first request call `function`, and leave those after the grace as they were."""
    usual, first = {number: signal.getsignal(number) for number in map(int, _DEFAULTS)}, None

    def handle(number: int, frame: FrameType | None) -> None:
        nonlocal first
        if first is None:
            first = time.monotonic()
            function()
        elif time.monotonic() >= first + GRACE and callable(earlier := usual[number]):
            earlier(number, frame)

    # A program's own plan for SIGTERM stands.
    return _handled_by(
        handle, lambda number, each: callable(each) if number == signal.SIGINT else _is_ours(each)
    )


def at_a_safe_point(exception: type[BaseException]) -> contextlib.AbstractContextManager[None]:
    """Make a request raise `exception`, but not from inside compiled code.

    A caller that has its own plan for a signal keeps it.
    """
    parent, last = os.getpid(), -math.inf

    def handle(number: int, frame: FrameType | None) -> None:
        nonlocal last
        # A forked worker waits for its parent to stop it.
        if os.getpid() != parent or time.monotonic() < last + GRACE:
            return
        modules = (each.f_globals.get("__name__", "") for each, _ in traceback.walk_stack(frame))
        if not any(name.startswith(_CALLED_FROM_C) for name in modules):
            last = time.monotonic()
            raise exception
        threading.Timer(0.01, _thread.interrupt_main, [number]).start()

    return _handled_by(handle, lambda *_: False)


def _let_child_be_terminated() -> None:
    """PyMC ends a busy worker with SIGTERM, and a handler would have to wait for its kernel."""
    if _is_ours(signal.getsignal(signal.SIGTERM)):
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_let_child_be_terminated)
