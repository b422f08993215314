"""Ctrl-C, kept away from the places where it would lose results."""

import _thread
import contextlib
import math
import os
import signal
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from typing import Any

# Compiled code calls back into these. An exception there becomes another error, or a crash.
_CALLED_FROM_C = ("llvmlite", "ctypes", "numba.core.serialize")
GRACE = 3.0  # Seconds in which a repeated Ctrl-C is the same request, while draws are gathered.


@contextlib.contextmanager
def _handled_by(handler: Callable[[int, Any], None]) -> Iterator[None]:
    usual = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(usual):
        yield
        return
    signal.signal(signal.SIGINT, handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)


@contextlib.contextmanager
def after_this_block() -> Iterator[None]:
    """Hold Ctrl-C back until the block ends."""
    pressed = []
    with _handled_by(lambda *_: pressed.append(True)):
        yield
    if pressed:
        signal.raise_signal(signal.SIGINT)


def first_one_calls(function: Callable[[], None]) -> contextlib.AbstractContextManager[None]:
    """Make the first Ctrl-C call `function`, and leave those after the grace as they were."""
    usual, first = signal.getsignal(signal.SIGINT), None

    def handle(number: int, frame: Any) -> None:
        nonlocal first
        if first is None:
            first = time.monotonic()
            function()
        elif time.monotonic() >= first + GRACE and callable(usual):
            usual(number, frame)

    return _handled_by(handle)


def at_a_safe_point(exception: type[BaseException]) -> contextlib.AbstractContextManager[None]:
    """Make Ctrl-C raise `exception`, but not from inside compiled code."""
    if signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        return contextlib.nullcontext()  # The caller has its own plan for it.
    parent, last = os.getpid(), -math.inf

    def handle(_: int, frame: Any) -> None:
        nonlocal last
        # A forked worker waits for its parent to stop it.
        if os.getpid() != parent or time.monotonic() < last + GRACE:
            return
        modules = (each.f_globals.get("__name__", "") for each, _ in traceback.walk_stack(frame))
        if not any(name.startswith(_CALLED_FROM_C) for name in modules):
            last = time.monotonic()
            raise exception
        threading.Timer(0.01, _thread.interrupt_main).start()

    return _handled_by(handle)
