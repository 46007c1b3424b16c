"""Has HDF5 store one batch of chunks while the core encodes the next."""

from contextlib import nullcontext
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from h5py import h5d

from fastchunk import _core
from fastchunk._plan.batches import batch_lengths
from fastchunk._plan.encoding import Encoding
from fastchunk._plan.jobs import ChunkTable, Destination, OldBlob, Origin, Reading
from fastchunk._plan.queries import Indices
from fastchunk._sources.hdf5 import h5py_internals as internals
from fastchunk._sources.hdf5.index import has_no_index, read_stored


def write_chunks(
    dataset: h5d.DatasetID, encoding: Encoding, targets: _core.Targets, origin: Origin
) -> None:
    writing = _core.Writing(encoding.core, targets, origin)
    corners, needs_old = targets.blobs * encoding.chunk_shape, writing.needs_old
    # The short batches go last, because no encoding overlaps with storing the last batch.
    lengths = batch_lengths(len(corners), encoding.chunk_size, origin.threads)[::-1]
    # If old chunks are needed, hold the lock so that no other thread writes to a chunk between our
    # reading and storing it.
    with internals.lock if any(needs_old) else nullcontext():
        is_new = has_no_index(dataset)
        store = None
        for first, end in pairwise(accumulate(lengths, initial=0)):
            olds = [
                _old(dataset, n, corners[n]) if needs_old[n] and not is_new else OldBlob(n)
                for n in range(first, end)
            ]
            stored = writing.to_memory(olds, store)
            store = partial(store_chunks, dataset, encoding, corners[first:end], stored, is_new)
        if store is not None:
            store()


def _old(dataset: h5d.DatasetID, blob: int, corner: Indices) -> OldBlob:
    mask, stored = read_stored(dataset, corner.tolist())
    return OldBlob(blob, stored, mask)


def store_chunks(
    dataset: h5d.DatasetID, encoding: Encoding, corners: Indices, stored: list[Any], is_new: bool
) -> None:
    """Stores encoded chunks. One that replaces an old chunk keeps its mask of skipped filters.

    If that mask is not zero, the chunk is re-encoded without the skipped filters. The mask cannot
    be changed safely: HDF5 remembers the old one in memory, and leaves it on disk if the chunk's
    size stays the same.
    """
    if any(chunk is None for chunk in stored):  # These are empty, and were never stored.
        kept = [nth for nth, chunk in enumerate(stored) if chunk is not None]
        corners, stored = corners[kept], [stored[nth] for nth in kept]
    may_have_masks = not is_new and bool(encoding.steps)
    with internals.lock:
        for nth in internals.store_chunks(dataset, corners, stored, may_have_masks):
            corner = corners[nth].tolist()
            mask = read_stored(dataset, corner)[0] if may_have_masks else 0
            chunk = _without_filters(encoding, stored[nth], mask) if mask else stored[nth]
            dataset.write_direct_chunk(tuple(corner), chunk, mask)


def _without_filters(encoding: Encoding, stored: Any, mask: int) -> Any:
    shape = encoding.chunk_shape
    values, whole = np.empty(shape, encoding.dtype), _core.Selection(..., shape)
    reading = Reading(encoding, whole.targets(encoding.core), Destination(values))
    reading.decode(ChunkTable([stored]))
    steps = [step for nth, step in enumerate(encoding.steps) if not mask >> nth & 1]
    rest = Encoding(shape, encoding.dtype, steps).core
    writing = _core.Writing(rest, whole.targets(rest), Origin(values, shape))
    return writing.to_memory([OldBlob(0)])[0]
