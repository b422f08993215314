"""The time and memory of each stage of a job, in a process of its own."""

import contextlib
import multiprocessing
import threading
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import psutil


def _memory():
    """Return the bytes of this process and its workers, with shared pages counted once."""
    total = 0
    for process in [psutil.Process(), *psutil.Process().children(recursive=True)]:
        with contextlib.suppress(psutil.Error):  # A worker may end meanwhile.
            info = process.memory_full_info()
            total += getattr(info, "pss", info.rss)
    return total


def _own_peak():
    """Return the most bytes that this process has had, which may lie between two readings."""
    with contextlib.suppress(OSError):  # Linux only.
        return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
    return 0


def _follow(job, arguments):
    warnings.simplefilter("ignore")
    multiprocessing.set_start_method(None, force=True)  # As in a user's own process.
    times, peak, done = [], 0, threading.Event()

    def watch():
        nonlocal peak
        pause = 0.1
        while not done.wait(pause):
            began = time.perf_counter()
            peak = max(peak, _memory())
            pause = max(0.1, 30 * (time.perf_counter() - began))  # A reading must not slow the job.

    threading.Thread(target=watch, daemon=True).start()
    stages = job(*arguments)
    next(stages)
    began, results = time.perf_counter(), []
    for result in stages:
        times.append(time.perf_counter() - began)
        began, results = time.perf_counter(), [*results, result]
    done.set()
    return times, max(peak, _memory(), _own_peak()) / 1e9, results[-1]


def measure(job, *arguments):
    """Run a generator that yields once it is ready, and then after each stage.

    Return the seconds of each stage, the peak in GB, and what it yielded last.
    """
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_follow, job, arguments).result()
