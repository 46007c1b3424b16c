"""Hides zarr's warnings about choices that fastchunk makes, rather than its user."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from uuid import uuid4

_ABOUT = (
    "Consolidated metadata is currently not part",
    "The data type .* does not have a Zarr V3 specification",
    "Object at .* is not recognized as a component",
    "Both zarr.json .* and .zgroup",
)


@contextmanager
def quietly() -> Iterator[None]:
    """Adds one filter, and removes only that.

    `catch_warnings` would also undo what other threads have added meanwhile.
    """
    own = f"(?#{uuid4()})(?:{'|'.join(_ABOUT)})"
    warnings.filterwarnings("ignore", own)
    filters: Any = warnings.filters
    try:
        yield
    finally:
        for entry in filters.copy():
            if getattr(entry[1], "pattern", None) == own:
                with suppress(ValueError):
                    filters.remove(entry)
