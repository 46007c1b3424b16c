"""Tells the user whether fastchunk helps the arrays at a given path."""

import math
from typing import Any

import numpy as np

from fastchunk._api.read import explain, read
from fastchunk._cli.race import print_machine, race
from fastchunk._cli.survey import arrays_in

SAMPLE_BYTES = 256 * 1024 * 1024
SAMPLE_CHUNKS = 4096


def advise(path: str) -> None:
    with arrays_in(path) as (library, arrays):
        if not arrays:
            raise ValueError(f"{path} holds no array")
        native = {}
        for name, array in arrays.items():
            explanation = explain(array)
            verdict = "native" if explanation.native else f"left to {library}"
            listed = f"{name}: {verdict}: {explanation.reason}"
            print(explanation if len(arrays) == 1 else listed, flush=True)
            if explanation.native and array.size:
                native[name] = array
        if native:
            name = max(native, key=lambda name: native[name].nbytes)
            _time(name, native[name], library)


def _time(name: str, array: Any, library: str) -> None:
    shape = _sample_shape(array.shape, array.chunks or _rows(array.shape), array.dtype.itemsize)
    corner = tuple(map(slice, shape))
    print_machine()
    print(
        f"\nThe first {shape} elements of {name}, read repeatedly, so from any cache:", flush=True
    )
    race(library, lambda: np.asarray(array[corner], array.dtype), lambda: read(array, corner))


def _rows(shape: tuple[int, ...]) -> tuple[int, ...]:
    """Returns a shape to use in place of the chunks of an array that has none."""
    return (*[1] * (len(shape) - 2), *(min(length, 1024) or 1 for length in shape[-2:]))


def _sample_shape(
    shape: tuple[int, ...], chunk_shape: tuple[int, ...], itemsize: int
) -> tuple[int, ...]:
    """Returns the shape of the sample to time, which covers at least one chunk.

    It grows by whole chunks, along the last axes first, and is clipped to the array.
    """
    left = min(SAMPLE_BYTES // (math.prod(chunk_shape) * itemsize), SAMPLE_CHUNKS)
    sample: list[int] = []
    for length, chunk_length in reversed(list(zip(shape, chunk_shape, strict=True))):
        count = max(1, min(left, -(-length // chunk_length)))
        sample.insert(0, min(length, count * chunk_length))
        left //= count
    return tuple(sample)
