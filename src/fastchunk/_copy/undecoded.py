"""Copies stored chunks as they are, where the source's grid and encoding are the target's."""

import numpy as np

from fastchunk._copy.parts import Joined, SourcesInUse, encoding_of
from fastchunk._copy.slabs import Box
from fastchunk._core import Selection
from fastchunk._plan.encoding import Encoding, Shape
from fastchunk._plan.errors import NotNative
from fastchunk._plan.queries import Indices
from fastchunk._sources.source import LibraryArray


def copy_undecoded(source: Joined, target: LibraryArray, box: Box, in_use: SourcesInUse) -> bool:
    """Copies a slab's stored chunks without decoding them, and returns True if that succeeded.

    After False, the caller must decode the slab. Some of it may have been copied already.
    """
    if not box or target.chunks is None or (encoding := encoding_of(target)) is None:
        return False
    unit = encoding.blob_shape
    for part, in_part, share in source.shares_of(box):
        goal = tuple(
            slice(at.start + own.start, at.start + own.stop)
            for at, own in zip(box, share, strict=True)
        )
        array = part.source(in_use)
        if array is None or part.dtype != source.dtype:
            return False
        fit = _is_whole_units(in_part, unit, part.shape) and _is_whole_units(
            goal, unit, target.shape
        )
        if not (fit and encoding.is_same_as(encoding_of(array))):
            return False
        try:
            stored = array.stored_blobs(_blobs_in(in_part, part.shape, encoding))
            target.store_blobs(_blobs_in(goal, target.shape, encoding), stored)
        except NotNative:
            return False
    return True


def _is_whole_units(box: Box, unit: Shape, shape: Shape) -> bool:
    return all(
        axis.start % length == 0 and (axis.stop % length == 0 or axis.stop == n)
        for axis, length, n in zip(box, unit, shape, strict=True)
    )


def _blobs_in(box: Box, shape: Shape, encoding: Encoding) -> Indices:
    return np.array(Selection(box, shape).targets(encoding.core).blobs)
