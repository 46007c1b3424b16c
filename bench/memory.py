"""Measures the peak memory of a job."""

import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress

import psutil


def pid_after_imports(run):
    """Unpickling the job imports all that it needs."""
    return os.getpid()


def resident_bytes(process):
    with suppress(psutil.NoSuchProcess):
        return sum(each.memory_info().rss for each in (process, *process.children()))
    return 0


def peak_bytes(run):
    """How far a new process grows while it runs this, with any program that it starts."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        process = psutil.Process(pool.submit(pid_after_imports, run).result())
        before = peak = resident_bytes(process)
        running = pool.submit(run)
        while not running.done():
            peak = max(peak, resident_bytes(process))
            time.sleep(0.002)
        running.result()
    return peak - before
