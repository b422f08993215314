"""The time and memory of each stage of a job, in a process of its own."""

import contextlib
import multiprocessing
import threading
import time
import warnings
from concurrent.futures import ProcessPoolExecutor

import psutil


def _memory():
    """Return the bytes of this process and its workers, with shared pages counted once."""
    total = 0
    for process in [psutil.Process(), *psutil.Process().children(recursive=True)]:
        with contextlib.suppress(psutil.Error):  # A worker may end meanwhile.
            info = process.memory_full_info()
            total += getattr(info, "pss", info.rss)
    return total


def _follow(job, arguments):
    warnings.simplefilter("ignore")
    multiprocessing.set_start_method(None, force=True)  # As in a user's own process.
    times, peak, done = [], 0, threading.Event()

    def watch():
        nonlocal peak
        while not done.wait(0.1):
            peak = max(peak, _memory())

    threading.Thread(target=watch, daemon=True).start()
    stages = job(*arguments)
    next(stages)
    began, results = time.perf_counter(), []
    for result in stages:
        times.append(time.perf_counter() - began)
        began, results = time.perf_counter(), [*results, result]
    done.set()
    return times, max(peak, _memory()) / 1e9, results[-1]


def measure(job, *arguments):
    """Run a generator that yields once it is ready, and then after each stage.

    Return the seconds of each stage, the peak in GB, and what it yielded last.
    """
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_follow, job, arguments).result()
