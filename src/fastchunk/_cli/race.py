"""Times another reader and fastchunk in alternation, and prints the result."""

import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastchunk._api.info import info

ROUNDS = 5
SECONDS = 10  # no round starts after this, so a slow store does not keep the user waiting

Read = Callable[[], NDArray[Any]]


def print_machine() -> None:
    print(f"instruction set {info().isa}, {info().threads} threads", flush=True)


def progress(text: str) -> None:
    print(text, end="", file=sys.stderr, flush=True)


def race(rival_name: str, rival: Read, ours: Read) -> None:
    progress("  checking")
    expected = rival()
    if not _are_equal(ours(), expected):
        sys.exit(f"\nfastchunk and {rival_name} give different values")
    progress(", timing ")
    rounds: list[tuple[float, float]] = []
    deadline = time.monotonic() + SECONDS
    while len(rounds) < ROUNDS and time.monotonic() < deadline:
        rounds.append((seconds(rival), seconds(ours)))
        progress(".")
    progress("\n")

    theirs, mine = map(statistics.median, zip(*rounds, strict=True))
    ratios = [a / b for a, b in rounds]
    print(f"  {rival_name:10} {expected.nbytes / theirs / 1e9:6.2f} GB/s")
    print(
        f"  {'fastchunk':10} {expected.nbytes / mine / 1e9:6.2f} GB/s   {theirs / mine:.1f}x"
        f" ({min(ratios):.1f}-{max(ratios):.1f} over {len(rounds)} rounds), results equal",
        flush=True,
    )


def _are_equal(a: NDArray[Any], b: NDArray[Any]) -> bool:
    if a.dtype.hasobject or a.dtype.itemsize == 0:
        return np.array_equal(a, b)
    return np.array_equal(a.ravel().view(np.uint8), b.ravel().view(np.uint8))  # NaN equals itself


def seconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start
