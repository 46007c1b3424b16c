"""What differs between zarr 3.1 and 3.4."""

from collections.abc import Iterable
from typing import Any, cast

import zarr.errors
from zarr.core.buffer import Buffer
from zarr.core.buffer.cpu import buffer_prototype

_PRESENT, _MISSING = {"status": "present"}, {"status": "missing"}


def setting(value: Any) -> Any:
    """A codec's setting: 3.1 holds an enum where 3.4 holds its string."""
    return getattr(value, "value", value)


def regular_chunk_shape(metadata: Any) -> tuple[int, ...] | None:
    """The shape of what is stored under one key. Only 3.4 has grids in which that varies."""
    if metadata.zarr_format == 2:
        return tuple(metadata.chunks)
    return getattr(metadata.chunk_grid, "chunk_shape", None)


def refuse_if_configured(config: Any, missing_key: str) -> None:
    """Only 3.4 can be told to raise rather than fill."""
    if not getattr(config, "read_missing_chunks", True):
        raise vars(zarr.errors)["ChunkNotFoundError"](f"chunk {missing_key} is not in the store")


def read_results(missing: Iterable[int]) -> Any:
    """What a pipeline's read returns to 3.4. Version 3.1 ignores it."""
    return tuple([_MISSING if is_missing else _PRESENT for is_missing in missing])


def merging_limits(config: Any) -> tuple[int, int]:
    """The largest gap within a request to a shard, and the largest request. 3.1 has no settings."""
    return (
        getattr(config, "sharding_coalesce_max_gap_bytes", 2**20),
        getattr(config, "sharding_coalesce_max_bytes", 2**24),
    )


async def get_inner_chunks(store: Any, key: str, byte_range: Any, config: Any) -> Buffer | None:
    """3.4 gives stores a method of its own for this."""
    if not hasattr(store, "get_ranges"):
        return cast(Buffer | None, await store.get(key, buffer_prototype, byte_range))
    gap, size = merging_limits(config)
    groups = store.get_ranges(
        key, [byte_range], prototype=buffer_prototype, max_gap_bytes=gap, max_coalesced_bytes=size
    )
    try:
        replies: list[Buffer | None] = [data async for group in groups for _, data in group]
    except BaseExceptionGroup as errors:
        if errors.split(FileNotFoundError)[1] is None:  # how it says "not found"
            return None
        raise errors.exceptions[0] from None
    return replies[0]
