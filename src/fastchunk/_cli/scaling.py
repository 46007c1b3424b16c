"""Times a read, a write and a plain fill of memory at 1, 2, 4 ... threads."""

import platform
import statistics
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.metadata import version
from itertools import product
from tempfile import TemporaryDirectory

import numpy as np

from fastchunk._api.info import info
from fastchunk._api.read import read
from fastchunk._api.write import write
from fastchunk._cli.demo import temperatures
from fastchunk._cli.race import ROUNDS, progress, seconds
from fastchunk._storage.forks import imported

_CHUNK_SHAPE = 8, 180, 180
# The array grows with the thread count, to exceed the CPU's caches and keep every thread busy.
_LEAST_STEPS, _STEPS_PER_THREAD, _MOST_STEPS = 48, 4, 256


def scaling() -> None:
    zarr, most = imported("zarr", "zarr"), info().threads
    steps = min(max(most * _STEPS_PER_THREAD, _LEAST_STEPS), _MOST_STEPS) // 8 * 8
    values = np.tile(temperatures(np.s_[0:8, 0:720, 0:1440]), (steps // 8, 1, 1))
    out = np.ones_like(values)
    counts = sorted({2**n for n in range(most.bit_length())} | {most})
    with TemporaryDirectory() as folder, ThreadPoolExecutor(most) as pool:
        blosc = zarr.codecs.BloscCodec(cname="lz4", shuffle="shuffle")
        array = zarr.create_array(
            folder, shape=values.shape, dtype=values.dtype, chunks=_CHUNK_SHAPE, compressors=blosc
        )

        def fill(threads: int) -> None:
            parts = np.array_split(out.reshape(-1).view("u1"), threads)
            list(pool.map(lambda part: part.fill(1), parts))

        jobs: dict[str, Callable[..., object]] = {
            "fill": fill,
            "write": partial(write, array, values),
            "read": partial(read, array, out=out),
        }
        times: dict[tuple[int, str], list[float]] = {key: [] for key in product(counts, jobs)}
        for _ in range(ROUNDS):
            for (threads, name), taken in times.items():
                taken.append(seconds(partial(jobs[name], threads=threads)))
            progress(".")
        progress("\n")
    if not np.array_equal(out, values):
        sys.exit("fastchunk has read other values than it wrote")
    _print_table(counts, times, values.nbytes)


def _print_table(counts: list[int], times: dict[tuple[int, str], list[float]], size: int) -> None:
    system = f"{platform.system()} {platform.machine()}, instruction set {info().isa}"
    print(f"fastchunk {version('fastchunk')} on {system}")
    print(f"{size / 1e6:.0f} MB of float32 in Blosc-LZ4 chunks of {_CHUNK_SHAPE}, in local files.")
    print(f"GB/s, as the median (least-most) of {ROUNDS} rounds, and the gain over one thread.\n")
    names = "read", "write", "fill"
    print("| threads | " + " | ".join(f"{name:27}" for name in names) + " |")
    print("|--------:|" + f"{'-' * 29}|" * len(names))
    for threads in counts:
        cells = []
        for name in names:
            rates = [size / taken / 1e9 for taken in times[threads, name]]
            gain = statistics.median(times[1, name]) / statistics.median(times[threads, name])
            cells.append(
                f"{statistics.median(rates):.1f} ({min(rates):.1f}-{max(rates):.1f}), {gain:.1f}x"
            )
        print(f"| {threads:7} | " + " | ".join(f"{cell:27}" for cell in cells) + " |")
