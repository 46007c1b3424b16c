"""Finds the chunks of a selection. Both ways yield batches of blobs and their extents."""

import itertools
import math
import re
from collections.abc import Iterator
from typing import Any

import h5py
import numpy as np

from fastchunk import _core
from fastchunk._hdf5.library import has_no_index
from fastchunk._plan import ABSENT, BLOB, OFFSET, SKIPPED, TO_THE_END, Extents, whole_blobs
from fastchunk._selection import Integers, as_array

Batches = Iterator[tuple[list[Any], Extents]]

BYTES_IN_BATCH = 32 * 1024 * 1024
# In the time that it takes to visit one entry of the index, h5py can do a fifth of a lookup, or
# copy what is stored for this many decoded bytes.
LOOKUP_COST = 5
BYTES_PER_VISIT = 16 * 1024

# Only the message tells an unwritten chunk from an error. It differs once the chunk is cached.
_UNWRITTEN = re.compile("storage is not allocated|chunk address isn't defined")


def find_chunks(dataset: h5py.Dataset, coordinates: list[Integers]) -> Batches:
    chunk_shape = dataset.chunks
    grid = [-(-n // length) for n, length in zip(dataset.shape, chunk_shape, strict=True)]
    chunk_cost = LOOKUP_COST + math.prod(chunk_shape) * dataset.dtype.itemsize / BYTES_PER_VISIT
    is_cheaper = math.prod(grid) <= math.prod(map(len, coordinates)) * chunk_cost
    if dataset.file.mode != "r":
        dataset.id.flush()  # a chunk in HDF5's cache is not in the index yet
    elif is_cheaper and _can_trust_walk(dataset):
        return _walk_index(dataset, coordinates)
    return _look_up_each(dataset, coordinates)


def _can_trust_walk(dataset: h5py.Dataset) -> bool:
    """HDF5 reports wrong coordinates if the only unlimited axis is not the first, and some
    versions leave the user block out of addresses."""
    unlimited = [axis for axis, most in enumerate(dataset.maxshape) if most is None]
    return bool(
        h5py.version.hdf5_version_tuple >= (1, 14)
        and (len(unlimited) != 1 or unlimited == [0])
        and dataset.file.userblock_size == 0
    )


def _walk_index(dataset: h5py.Dataset, coordinates: list[Integers]) -> Batches:
    """Byte ranges, which the core's threads read from the descriptor that HDF5 has open."""
    found: list[tuple[int, ...]] = []
    dataset.id.chunk_iter(lambda c: found.append((c[2], c[3], c[1], *c[0])))
    table = np.array(found, np.uint64).reshape(-1, 3 + len(coordinates)).astype(np.int64)

    cells, wanted = np.zeros(len(table), np.int64), np.ones(len(table), bool)
    for starts, needed, length in zip(table.T[3:], coordinates, dataset.chunks, strict=True):
        needed_starts = as_array(needed) * length
        nth = needed_starts.searchsorted(starts).clip(max=len(needed) - 1)
        wanted &= needed_starts[nth] == starts
        cells = cells * len(needed) + nth

    extents = whole_blobs(math.prod(map(len, coordinates)))
    extents[:, BLOB] = ABSENT
    extents[cells[wanted], BLOB] = 0
    # A damaged index must not wrap around into the meanings of negative and largest values.
    extents[cells[wanted], OFFSET:] = np.where(table < 0, TO_THE_END - 1, table)[wanted, :3]
    yield [_core.Descriptor(dataset.file.id.get_vfd_handle())], extents


def _look_up_each(dataset: h5py.Dataset, coordinates: list[Integers]) -> Batches:
    """Stored bytes. HDF5 can find a chunk without walking the index only in order to read it."""
    corners = itertools.product(
        *(
            (as_array(axis) * n).tolist()
            for axis, n in zip(coordinates, dataset.chunks, strict=True)
        )
    )
    cells = whole_blobs(math.prod(map(len, coordinates)))
    if has_no_index(dataset):  # h5py would allocate a buffer of random size
        cells[:, BLOB] = ABSENT
        yield [], cells
        return
    first, size = 0, 0
    blobs: list[bytes | None] = []
    for cell, corner in enumerate(corners):
        cells[cell, SKIPPED], stored = _read_stored(dataset.id, corner)
        cells[cell, BLOB] = ABSENT if stored is None else len(blobs)
        blobs.append(stored)
        size += len(stored or b"")
        if size >= BYTES_IN_BATCH or cell + 1 == len(cells):
            yield blobs, cells[first : cell + 1]
            first, size, blobs = cell + 1, 0, []


def _read_stored(dataset: h5py.h5d.DatasetID, corner: tuple[int, ...]) -> tuple[int, bytes | None]:
    try:
        mask, stored = dataset.read_direct_chunk(corner)
    except (RuntimeError, OSError) as error:
        if _UNWRITTEN.search(str(error)):
            return 0, None
        raise NotImplementedError(f"HDF5 cannot fetch the chunk at {corner}: {error}") from error
    return mask, stored
