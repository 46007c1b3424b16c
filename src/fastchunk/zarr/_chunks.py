"""Reads a selection from a store's keys, through any shards. `read` and the pipeline share this."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastchunk import _core
from fastchunk._errors import DecodeError, public_error
from fastchunk._plan import ABSENT, BLOB, CELL, OFFSET, SIZE, Extents, touched, whole_blobs
from fastchunk._selection import Picks, as_array
from fastchunk.zarr._layout import Layout, ShardIndex
from fastchunk.zarr._stores import Objects

_OFFSET_AND_SIZE = Picks(range(2), range(2))


def read_chunks(
    layout: Layout, picks: Sequence[Picks], out: NDArray[Any], objects: Objects
) -> None:
    """`objects` has the keys that `picks` touch, in C order."""
    extents, shape = None, layout.object_shape
    for index in layout.indexes:
        entries = _read_index(index, picks, objects, extents)
        extents = _inner_extents(index, picks, shape, extents, entries, objects.keys)
        shape = index.inner_shape
    objects.decode(layout.encoding, picks, out, extents, inner=extents is not None)


def _read_index(
    index: ShardIndex,
    picks: Sequence[Picks],
    objects: Objects,
    shards: Extents | None,
) -> NDArray[np.int64]:
    """The entries of the inner chunks that are needed, in the shape of their grid."""
    if shards is None:
        where = whole_blobs(len(objects.keys))
        where[:, OFFSET] = 0 if index.at_start else -index.stored_size
    else:
        where = shards.copy()
        for shard in where[(where[:, SIZE] < index.stored_size) & (where[:, BLOB] != ABSENT)]:
            key = objects.keys[shard[BLOB]]
            cause = f"an inner shard has {shard[SIZE]} bytes, its index {index.stored_size}"
            raise DecodeError(f"chunk {key}: {cause}", key)
        if not index.at_start:
            where[:, OFFSET] += where[:, SIZE] - index.stored_size
    where[:, SIZE] = index.stored_size

    wanted = [Picks(inner, range(len(inner))) for inner in touched(picks, index.inner_shape)]
    entries = np.empty([len(axis.indices) for axis in wanted] + [2], np.int64)
    wanted.append(_OFFSET_AND_SIZE)
    objects.decode(index.encoding, wanted, entries, where, inner=shards is not None)
    return entries


def _inner_extents(
    index: ShardIndex,
    picks: Sequence[Picks],
    shard_shape: tuple[int, ...],
    shards: Extents | None,
    entries: NDArray[np.int64],
    keys: list[str],
) -> Extents:
    """Gives each inner chunk its shard's extent, and narrows that by its entry."""
    outer = touched(picks, shard_shape)
    extents = whole_blobs(len(keys)) if shards is None else shards
    extents = extents.reshape(*map(len, outer), -1)
    for axis, inner in enumerate(touched(picks, index.inner_shape)):
        if len(inner) > len(outer[axis]):
            owners = as_array(inner) // index.encoding.chunk_shape[axis]
            extents = extents.take(as_array(outer[axis]).searchsorted(owners), axis)
    extents = extents.reshape(-1, extents.shape[-1])
    extents[:, CELL] = np.arange(len(extents))
    try:
        _core.apply_shard_index(entries, extents)
    except _core.Failure as failure:
        raise public_error(failure, keys[extents[failure.args[0], BLOB]]) from None
    return extents
