"""Whether fastchunk helps a given Zarr array."""

import math

import numpy as np

from fastchunk._api.read import explain, read
from fastchunk._cli.race import print_machine, race

SAMPLE_BYTES = 256 * 1024 * 1024
SAMPLE_CHUNKS = 4096


def advise(path: str) -> None:
    try:
        import zarr
    except ImportError:
        raise ImportError("reading a Zarr array needs the package zarr") from None

    array = zarr.open_array(path, mode="r")
    explanation = explain(array)
    print(explanation)
    if not explanation.native or array.size == 0:
        return
    shape = _sample_shape(array.shape, array.chunks, array.dtype.itemsize)
    corner = tuple(map(slice, shape))
    print_machine()
    print(f"\nThe first {shape} elements, read repeatedly, so from any cache:", flush=True)
    race("zarr", lambda: np.asarray(array[corner], array.dtype), lambda: read(array, corner))


def _sample_shape(
    shape: tuple[int, ...], chunk_shape: tuple[int, ...], itemsize: int
) -> tuple[int, ...]:
    """Whole chunks, at least one, taken along the last axes first."""
    left = min(SAMPLE_BYTES // (math.prod(chunk_shape) * itemsize), SAMPLE_CHUNKS)
    sample: list[int] = []
    for length, chunk_length in reversed(list(zip(shape, chunk_shape, strict=True))):
        count = max(1, min(left, -(-length // chunk_length)))
        sample.insert(0, min(length, count * chunk_length))
        left //= count
    return tuple(sample)
