"""Notices when an array's metadata changes in its store, as it does when the array is resized."""

import json
import os
from contextlib import suppress
from typing import Any, NamedTuple

import zarr
from zarr.buffer.cpu import buffer_prototype

from fastchunk import _core
from fastchunk._storage import stores

_DOCUMENTS = {2: ".zarray", 3: "zarr.json"}


class Seen(NamedTuple):
    """The stored document that an array's metadata is known to match."""

    document: bytes | None  # None if the store has none, as with consolidated metadata alone
    version: tuple[int, ...] | None  # of its local file


def look_at(array: Any, seen: Seen | None) -> tuple[Any, Seen]:
    """Returns an array with the stored metadata, which may be `array`, and what was seen.

    `array` is a `zarr.AsyncArray`. Raises FileNotFoundError if it has been removed.
    """
    place, name = array.store_path, _DOCUMENTS[array.metadata.zarr_format]
    document, version = _fetch(place, name)
    if seen is not None and document == seen.document:
        return array, Seen(document, version)
    if document is None and seen is not None:
        (name,) = set(_DOCUMENTS.values()) - {name}
        document, version = _fetch(place, name)
        if document is None:
            raise FileNotFoundError(f"the array {place} has been removed")
    return array if document is None else _as_stored(array, document), Seen(document, version)


def local_path_of(array: Any) -> bytes | None:
    """Returns the path of the metadata, if the core reads the array's files."""
    return _local_path(array.store_path, _DOCUMENTS[array.metadata.zarr_format])


def _local_path(place: Any, name: str) -> bytes | None:
    is_local = stores.is_local(place.store)
    return os.fsencode(place.store.root / place.path / name) if is_local else None


def _fetch(place: Any, name: str) -> tuple[bytes | None, tuple[int, ...] | None]:
    if (path := _local_path(place, name)) is None:
        (data,) = stores.get_blobs(place.store, [f"{place.path}/{name}".lstrip("/")])
        return None if data is None else data.tobytes(), None
    version = _core.settled_version_at(path)
    with suppress(FileNotFoundError, NotADirectoryError), open(path, "rb") as file:
        return file.read(), version
    return None, None


def _as_stored(array: Any, document: bytes) -> Any:
    """Keeps the array's own codecs if only the shape has changed, as they may be the user's."""
    stored, ours = json.loads(document), _described(array.metadata)
    if _essentials(stored) == ours:
        return array
    if stored.get("node_type", "array") != "array":
        raise FileNotFoundError(f"the array {array.store_path} has been replaced by a group")
    metadata = zarr.AsyncArray.from_dict(array.store_path, stored).metadata
    if (theirs := _described(metadata)) == ours:
        return array
    if theirs | {"shape": ours["shape"]} == ours:
        metadata = array.metadata.update_shape(metadata.shape)
    return zarr.AsyncArray(metadata, array.store_path, array.config)


def _described(metadata: Any) -> dict[str, Any]:
    document = metadata.to_buffer_dict(buffer_prototype)[_DOCUMENTS[metadata.zarr_format]]
    return _essentials(json.loads(document.to_bytes()))


def _essentials(document: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in document.items() if name != "attributes"}
