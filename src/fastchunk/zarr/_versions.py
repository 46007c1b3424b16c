"""What differs between zarr 3.1 and 3.4."""

from collections.abc import Iterable
from typing import Any

import zarr.errors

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
