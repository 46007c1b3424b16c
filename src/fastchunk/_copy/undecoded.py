"""Copies stored chunks as they are, where the source's grid and encoding are the target's."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastchunk import _core
from fastchunk._copy.destinations import ArrayDestination
from fastchunk._parts.part import Part, Share
from fastchunk._parts.reads import Reads, selection_of
from fastchunk._plan.boxes import Box, corner_of, shifted
from fastchunk._plan.conversion import Conversion, converting
from fastchunk._plan.encoding import Encoding, Shape
from fastchunk._plan.errors import NotNative
from fastchunk._plan.jobs import ChunkTable


def whole_blobs_in(box: Box, target: ArrayDestination) -> Box | None:
    """Returns the slab without the blobs that reach over the array's edge, if it may be copied.

    Those may hold old values beyond the edge, which would show if the target grew.
    """
    if not box or target.array.chunks is None or (encoding := target.part.encoding()) is None:
        return None
    # HDF5's zstd filter cannot read a frame that does not state its size.
    if target.array.reads_only_sized_frames and "zstd" in (step.format for step in encoding.steps):
        return None
    stops = [axis.stop - axis.stop % n for axis, n in zip(box, encoding.blob_shape, strict=True)]
    inner = tuple(map(slice, corner_of(box), stops))
    return inner if all(axis.start < axis.stop for axis in inner) else None


def copy_as_stored(
    source: Part, target: ArrayDestination, box: Box, out: NDArray[Any], reads: Reads
) -> bool:
    """Copies the blobs of the box without encoding them again, and returns True if that succeeded.

    They are decoded into `out` first, so that damage is never copied. After False, the caller must
    read and write the box. Some of it may have been copied already.
    """
    encoding = target.array.encoding()
    shares = list(source.shares([range(axis.start, axis.stop) for axis in box]))
    if source.dtype != target.dtype or not all(_is_alike(share, encoding) for share in shares):
        return False
    conversion = converting(encoding.dtype, out.dtype, Conversion.astype)
    for share in shares:
        if (array := reads.source_of(share.leaf)) is None:
            return False
        own, place = selection_of(share), tuple(slice(a[0], a[-1] + 1) for a in share.positions)
        goal = _core.Selection(
            shifted(shifted(place, corner_of(box)), target.start), target.array.shape
        )
        try:
            stored = array.stored_blobs(np.array(own.targets(encoding.core).blobs))
            decoding = _core.Array(encoding, share.leaf.shape, "C", None)
            reading = _core.Reading(decoding, own, out[place], conversion, reads.threads, None)
            reading.decode(ChunkTable(stored))
            target.array.store_blobs(np.array(goal.targets(encoding.core).blobs), stored)
        except (NotNative, _core.Failure):  # The read that follows names a damaged chunk.
            return False
    return True


def around(box: Box, inner: Box) -> list[Box]:
    """Returns the rest of a box, without the one that starts at the same corner."""
    return [
        (*inner[:n], slice(inner[n].stop, axis.stop), *box[n + 1 :])
        for n, axis in enumerate(box)
        if inner[n].stop < axis.stop
    ]


def _is_alike(share: Share, encoding: Encoding) -> bool:
    return (
        share.conversion is None
        and encoding.is_same_as(share.leaf.encoding())
        and _are_whole_blobs(share.indices, encoding.blob_shape)
        and _are_whole_blobs(share.positions, encoding.blob_shape)
    )


def _are_whole_blobs(axes: Any, unit: Shape) -> bool:
    return all(
        isinstance(axis, range) and axis.step == 1 and axis.start % n == len(axis) % n == 0
        for axis, n in zip(axes, unit, strict=True)
    )
