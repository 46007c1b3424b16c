"""Makes the time of a conversion follow what is stored, rather than the size that is claimed."""

import math
import os
from itertools import product
from typing import Any

import numpy as np

from fastchunk._datasets.locations import file_system_at, is_url
from fastchunk._parts.part import OpenFile, Part, Share
from fastchunk._plan.boxes import Box
from fastchunk._plan.encoding import Shape
from fastchunk._plan.errors import NotNative
from fastchunk._plan.queries import Indices

# Going through this many bytes of fill values takes seconds, whereas listing chunks may take long.
LEAST_WORTH_LISTING = 2**33
_MOST_TO_GO_THROUGH, _BEST_COMPRESSION = 2**36, 10**5


def stored_chunks(part: Part, fill: Any) -> list[tuple[Indices, Indices]] | None:
    """Returns the starts and the stops of the boxes outside which all values equal `fill`.

    Returns None if that is not known, or if they cover most of the part.
    """
    if fill is None or part.nbytes < LEAST_WORTH_LISTING:
        return None
    boxes = [_boxes_of(share, fill) for share in part.all_shares()]
    covered = sum((stops - starts).astype(float).prod(axis=1).sum() for starts, stops in boxes)
    return boxes if covered < math.prod(part.shape) / 2 else None


def slabs_over(boxes: list[tuple[Indices, Indices]], shape: Shape, slab: Shape) -> list[Box]:
    positions: set[Shape] = set()
    for starts, stops in boxes:
        for first, last in zip(
            (starts // slab).tolist(), ((stops - 1) // slab + 1).tolist(), strict=True
        ):
            positions.update(product(*map(range, first, last)))
    return [
        tuple(
            slice(i * n, min((i + 1) * n, end)) for i, n, end in zip(at, slab, shape, strict=True)
        )
        for at in sorted(positions)
    ]


def require_stored_enough(path: str, size: int, sources: list[str]) -> None:
    """Refuses to go through a huge variable, of which nearly nothing can have been written."""
    if not sources or size <= _MOST_TO_GO_THROUGH or None in (sizes := list(map(size_at, sources))):
        return
    if size > _BEST_COMPRESSION * sum(filter(None, sizes)):
        raise ValueError(
            f"{path[1:]} claims {size} bytes, of which nearly none are stored, and the target "
            "would have to store them all; leave it out with `variables`, or cut it with `select`"
        )


def size_at(location: str) -> int | None:
    if is_url(location):
        system, path = file_system_at(location)
        try:
            return int(system.du(path) if system.isdir(path) else system.size(path))
        except (OSError, TypeError):  # A web server need not list a folder, or state a size.
            return None
    folders = os.walk(location, followlinks=True)
    files = (os.path.join(folder, name) for folder, _, names in folders for name in names)
    return sum(map(os.path.getsize, files if os.path.isdir(location) else [location]))


def _boxes_of(share: Share, fill: Any) -> tuple[Indices, Indices]:
    ends = np.array([(axis[0], axis[-1]) for axis in share.positions])
    whole = ends.min(axis=1)[np.newaxis], ends.max(axis=1)[np.newaxis] + 1
    axes, encoding = (*share.indices, *share.positions), share.leaf.encoding()
    if (
        share.conversion
        or not encoding
        or not all(isinstance(a, range) and a.step == 1 for a in axes)
    ):
        return whole
    absent = np.frombuffer(encoding.fill or bytes(encoding.dtype.itemsize), encoding.dtype)[0]
    open_file = OpenFile()
    try:
        if not (absent == fill or (absent != absent and fill != fill)):
            return whole
        source = share.leaf.source(open_file)
        corners = source.stored_positions() * encoding.blob_shape if source else None
    except (NotNative, OSError):
        return whole
    finally:
        open_file.close()
    if corners is None:
        return whole
    corners += whole[0] - [axis[0] for axis in share.indices]
    starts, stops = (
        np.maximum(corners, whole[0]),
        np.minimum(corners + encoding.blob_shape, whole[1]),
    )
    is_within = (starts < stops).all(axis=1)
    return starts[is_within], stops[is_within]
