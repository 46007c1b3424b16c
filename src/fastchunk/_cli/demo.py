"""Times `decode_into` beside a plain loop, on chunks that are made in memory."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numcodecs import Blosc
from numpy.typing import NDArray

from fastchunk._api.decode import decode_into
from fastchunk._cli.race import print_machine, progress, race

CODEC = Blosc("lz4", 5, Blosc.SHUFFLE)  # zarr 2's default


def demo() -> None:
    print_machine()
    _compare("SlowMemcpy (zeros)", (5000, 70000), (5000, 1000), _zeros)
    _compare("Temperatures (smooth, with noise)", (48, 720, 1440), (24, 180, 180), temperatures)


def _zeros(region: tuple[slice, ...]) -> NDArray[Any]:
    return np.zeros([axis.stop - axis.start for axis in region], np.int16)


def temperatures(region: tuple[slice, ...]) -> NDArray[Any]:
    hour, latitude, longitude = np.ogrid[region]
    kelvin = 285 + 20 * np.cos(latitude / 120) + 6 * np.sin(longitude / 50 + hour / 4)
    kelvin += np.random.default_rng([axis.start for axis in region]).normal(0, 0.05, kelvin.shape)
    return np.asarray(np.round(kelvin * 64) / 64, np.float32)


def _compare(
    title: str,
    shape: tuple[int, ...],
    chunk_shape: tuple[int, ...],
    values: Callable[[tuple[slice, ...]], NDArray[Any]],
) -> None:
    grid = [n // length for n, length in zip(shape, chunk_shape, strict=True)]
    regions = [
        tuple(slice(i * n, (i + 1) * n) for i, n in zip(position, chunk_shape, strict=True))
        for position in np.ndindex(*grid)
    ]
    dtype = values(regions[0]).dtype
    print(f"\n{title}: {shape} {dtype}, chunks of {chunk_shape}, Blosc-LZ4", flush=True)
    progress("  compressing\n")
    chunks = [CODEC.encode(values(region)) for region in regions]
    theirs, ours = np.full(shape, 1, dtype), np.full(shape, 2, dtype)

    def naive() -> NDArray[Any]:
        for chunk, region in zip(chunks, regions, strict=True):
            theirs[region] = np.frombuffer(CODEC.decode(chunk), dtype).reshape(chunk_shape)
        return theirs

    race("naive loop", naive, lambda: decode_into(chunks, ours, chunk_shape=chunk_shape))
