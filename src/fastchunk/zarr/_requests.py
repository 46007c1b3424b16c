"""What to ask a store for, and whether its reply fits."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from zarr.abc.store import ByteRequest, RangeByteRequest, SuffixByteRequest

from fastchunk._errors import DecodeError
from fastchunk._plan import BLOB, OFFSET, SIZE, TO_THE_END, Extents
from fastchunk.zarr._versions import merging_limits

# No codec stores this much more than twice what it was given.
_MOST_OVERHEAD = 1024 * 1024


class Request(NamedTuple):
    key: str
    byte_range: ByteRequest | None
    size: int  # without a range, an estimate
    rows: slice  # the extents that it serves


def plan_requests(
    extents: Extents, keys: list[str], chunk_size: int, config: Any
) -> tuple[Extents, list[Request]]:
    """Requests for runs of neighbours, and the extents with offsets into their request's reply."""
    largest_gap, largest_run = merging_limits(config)
    extents = extents[np.lexsort((extents[:, OFFSET], extents[:, BLOB]))]
    runs: list[list[int]] = []  # blob, first byte, end, first row
    for row, (blob, offset, size) in enumerate(extents[:, BLOB : SIZE + 1].tolist()):
        if 2 * chunk_size + _MOST_OVERHEAD < size < TO_THE_END:  # the store would allocate it
            cause = f"the shard index states {size} stored bytes for {chunk_size} decoded"
            raise DecodeError(f"chunk {keys[blob]}: {cause}", keys[blob])
        if (
            runs
            and (last := runs[-1])[0] == blob
            and offset - last[2] <= largest_gap
            and offset + size - last[1] <= largest_run
        ):
            last[2] = max(last[2], offset + size)
        else:
            runs.append([blob, offset, offset + size, row])

    requests = []
    ends = [run[3] for run in runs[1:]] + [len(extents)]
    for (blob, start, end, row), end_row in zip(runs, ends, strict=False):
        byte_range: ByteRequest | None = None
        if end != TO_THE_END:
            byte_range = SuffixByteRequest(-start) if start < 0 else RangeByteRequest(start, end)
            extents[row:end_row, OFFSET] -= start
        size = chunk_size if byte_range is None else end - start
        requests.append(Request(keys[blob], byte_range, size, slice(row, end_row)))
    return extents, requests


def check_reply(request: Request, data: NDArray[np.uint8] | None) -> None:
    """More bytes are as bad as fewer: a server that ignores ranges sends the wrong ones."""
    if data is not None and request.byte_range is not None and len(data) != request.size:
        cause = f"the store gave {len(data)} bytes, expected {request.size} ({request.byte_range})"
        raise DecodeError(f"chunk {request.key}: {cause}", request.key)
