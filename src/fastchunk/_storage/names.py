"""Gives canonical names to the contents of a Zarr store, however the store was opened.

A blob is locked by its name. The name of an array's prefix is the array's identity.
"""

import os
from typing import Any

from zarr.abc.store import Store
from zarr.storage import FsspecStore, LocalStore, MemoryStore, ObjectStore, WrapperStore, ZipStore

from fastchunk import _core
from fastchunk._plan.errors import NotNative, fall_back
from fastchunk._storage.write_counts import WriteCount, writes_to
from fastchunk._storage.zarr_internals import dict_behind, wrapped_store

_FOLDER = "file://"
# All stores of an unknown kind share this root, because any two of them may hold the same data.
_UNKNOWN = "unknown://"
_SCHEMES = {"S3Store": "s3", "GCSStore": "gs", "AzureStore": "abfs"}  # as fsspec spells them
_REMOTE = ("http:", "https:", "s3:", "s3a:", "gs:", "gcs:", "abfs:", "az:", "adl:")


def is_remote(store: Store) -> bool:
    """True if the store is known to be on a server. Any other may hold local data."""
    return _known_root_of(store).startswith(_REMOTE)


def is_in_folder(store: Store) -> bool:
    """True if the names of the store's blobs are the paths of local files."""
    return _known_root_of(store).startswith(_FOLDER) and not isinstance(innermost(store), ZipStore)


def names_of(store: Store, keys: list[str]) -> list[bytes]:
    """Returns the name of each key. A key may be a prefix, which is empty or ends with a slash."""
    root = _known_root_of(store)
    start = root.removeprefix(_FOLDER).rstrip("/")
    names = [os.fsencode(f"{start}/{key}") for key in keys]
    return _core.real_paths(names) if root.startswith(_FOLDER) else names


def write_counts_above(store: Store, key: str) -> list[WriteCount]:
    """Returns the count of every prefix of a chunk's key. One of them is its array's."""
    prefixes = [key[: end + 1] for end, character in enumerate(key) if character == "/"]
    return [writes_to(name) for name in names_of(store, ["", *prefixes])]


def _known_root_of(store: Store) -> str:
    try:
        return _root_of(innermost(store))
    except (NotNative, AttributeError) as obstacle:
        # A proxy may pass `isinstance` for a store's class and yet lack its attributes.
        fall_back(lambda: f"the naming of {store}", NotNative(str(obstacle)))
        return _UNKNOWN


def innermost(store: Any) -> Any:
    while isinstance(store, WrapperStore):
        store = wrapped_store(store)
    return store


def _root_of(store: Any) -> str:
    """Returns the store's root as a URL. Subclasses and wrappers are assumed not to change keys."""
    if isinstance(store, LocalStore):
        return f"{_FOLDER}{store.root}"
    if isinstance(store, ZipStore) and store.path is not None:
        return f"{_FOLDER}{store.path}"
    # The dict identifies the data, because several stores may share one dict.
    if isinstance(store, MemoryStore):
        return f"dict://{id(dict_behind(store))}/{getattr(store, 'path', '')}"
    if isinstance(store, FsspecStore):
        protocol = getattr(store.fs, "sync_fs", store.fs).protocol
        scheme = protocol if isinstance(protocol, str) else protocol[0]
        return store.path if "://" in store.path else f"{scheme}://{store.path}"
    return _root_in_obstore(store.store) if isinstance(store, ObjectStore) else _UNKNOWN


def _root_in_obstore(store: Any) -> str:
    kind = type(store).__name__
    if kind in _SCHEMES:
        bucket = store.config.get("bucket") or store.config.get("container_name")
        return f"{_SCHEMES[kind]}://{bucket}/{store.prefix or ''}"
    if kind == "LocalStore":
        return f"{_FOLDER}{store.prefix or ''}"
    if kind == "MemoryStore":
        return f"obstore://{id(store)}"
    return str(store.url) if kind == "HTTPStore" else _UNKNOWN
