"""A Zarr array as a source. Reads and writes are planned without zarr's per-chunk overhead."""

import os
from copy import copy
from functools import partial
from typing import Any, Self

import numpy as np
import zarr
from numpy.typing import NDArray

from fastchunk import _core
from fastchunk._plan.conversion import DType
from fastchunk._plan.encoding import Encoding, Shape
from fastchunk._plan.errors import NotNative
from fastchunk._plan.jobs import Destination, Reading
from fastchunk._plan.queries import Indices, Query, targets_of
from fastchunk._sources.source import Items, LibraryArray
from fastchunk._sources.zarr.layout import encoding_of, require_settings_allow
from fastchunk._sources.zarr.opening import open_array, open_through_obstore
from fastchunk._sources.zarr.writing import origin_of
from fastchunk._storage import stores
from fastchunk._storage import zarr_internals as internals
from fastchunk._storage.identity import Storage, storage_of
from fastchunk._storage.names import names_of
from fastchunk._storage.place import Place
from fastchunk._storage.shard_indexes import ShardIndexes, shard_indexes_of

_ACCESSORS = frozenset(
    name
    for kind in (zarr.Array, zarr.AsyncArray)
    for name in dir(kind)
    if name.endswith(("_selection", "etitem", "etitem__", "index"))
)


class ZarrSource(LibraryArray):
    def __init__(self, array: "zarr.Array[Any]") -> None:
        self._inner = inner = array.async_array
        self._metadata = metadata = inner.metadata
        self.is_overridden = _overrides(array, zarr.Array) or _overrides(inner, zarr.AsyncArray)
        # Unless indexing is overridden, use a copy of the array. A resize then does not affect this
        # source, and the source does not keep the caller's array alive.
        self._array = array if self.is_overridden else zarr.Array(copy(inner))
        self.shape, self.dtype, self.order = metadata.shape, array.dtype, array.order
        self.most_lists = 1 if self.is_overridden else len(self.shape)
        self._blob_shape = internals.regular_chunk_shape(metadata)
        self._held_storage: Storage | None = None
        self._prefix = f"{path}/" if (path := inner.store_path.path) else ""
        self._pattern: tuple[str, str] | None = None
        self._shard_indexes: ShardIndexes | None = None

    def updated_for(self, array: "zarr.Array[Any]") -> Self | None:
        is_current = (
            array.async_array is self._inner
            and self._inner.metadata is self._metadata
            and len(vars(array)) == 1  # no method has been set on it since
        )
        return self if is_current else None

    @property
    def chunks(self) -> Shape | None:
        return self._blob_shape and self._array.chunks

    @property
    def shards(self) -> Shape | None:
        return self._blob_shape if self._blob_shape != self.chunks else None

    def is_in_local_files(self, to_write: bool) -> bool:
        return stores.is_local(self._inner.store_path.store)

    def name(self) -> str:
        return str(self._inner.store_path)

    def describe(self, encoding: Encoding) -> str:
        shards = f" in shards of {encoding.blob_shape}" if encoding.shards else ""
        store = self._inner.store_path.store
        is_known = type(store).__module__.startswith(("zarr.", "fastchunk."))
        pace = "" if is_known else "; the store's own work sets the pace"
        return (
            f"Zarr v{self._metadata.zarr_format}, {self.shape} {self.dtype}, "
            f"chunks of {encoding.chunk_shape}{shards}, {encoding.codec_names}, "
            f"in a {type(store).__name__}{pace}"
        )

    def recipe(self) -> Any:
        return self._array

    def encoding(self) -> Encoding:
        require_settings_allow(found := super().encoding())
        return found

    def _translate(self) -> Encoding:
        metadata, pipeline = self._metadata, type(self._inner.codec_pipeline)
        if self.is_overridden:
            raise NotNative("the array overrides how it is indexed")
        if not pipeline.__module__.startswith(("zarr.", "zarrs.", "fastchunk.")):
            raise NotNative(f"the codec pipeline is a {pipeline.__qualname__}")
        if self._blob_shape is None:
            raise NotNative("the chunks vary in shape")
        if metadata.zarr_format == 2:
            codecs = (internals.v2_codec_class()(metadata.filters, metadata.compressor),)
        else:
            codecs = metadata.codecs
        found = encoding_of(
            codecs, self._blob_shape, metadata.dtype, metadata.fill_value, self.order
        )
        if pattern := internals.key_pattern(metadata):
            self._pattern = self._prefix + pattern[0], pattern[1]
        if found.shards:
            self._shard_indexes = shard_indexes_of(self._identity(), found)
        return found

    def read(self, encoding: Encoding, query: Query, destination: Destination) -> None:
        targets = targets_of(query, encoding, destination.threads)
        place = self._place(targets)
        # Local files have their own versions. Other stores use our count of writes.
        if destination.cache and not stores.is_local(place.store):
            place.generation = self._storage().version
        missing = stores.read(place, Reading(encoding, targets, destination))
        if missing and internals.refuses_missing(place.config):
            if destination.cache:
                # Otherwise the next read would find the fill value in the cache, and not raise.
                destination.cache.clear()
            raise internals.error_for_missing(place.list_keys()[min(missing)])

    def read_through_library(self, items: Items) -> NDArray[Any]:
        if not items:
            return np.asarray(self._array[...], None if self.is_overridden else self.dtype)
        return np.asarray(self._array[items] if self.is_overridden else self._array.oindex[items])

    def points_through_library(self, indices: tuple[Indices, ...]) -> NDArray[Any]:
        return np.asarray(self._array[indices])

    def require_native_write(self, given: DType) -> None:
        if internals.has_repaired_metadata(self._metadata):
            raise NotNative("zarr must store its repairs to the metadata first")

    def require_writable(self) -> None:
        if self._array.read_only:
            raise ValueError(f"{self.name()} is read-only")

    def assignable(self, values: Any) -> NDArray[Any]:
        is_array = hasattr(values, "shape") and not np.isscalar(values)
        return np.asarray(values, None if is_array else self.dtype)

    def write(
        self,
        encoding: Encoding,
        query: Query,
        values: NDArray[Any],
        conversion: _core.Conversion,
        threads: int | None,
    ) -> None:
        targets = targets_of(query, encoding, threads)
        place = self._place(targets)
        origin = origin_of(values, conversion, encoding, place, threads)
        with self._storage().changing():
            stores.write(place, encoding, _core.Writing(encoding.core, targets, origin))

    def stored_blobs(self, positions: Indices) -> list[Any]:
        place = self._place(positions)
        stored = stores.get_blobs(place)
        if internals.refuses_missing(place.config) and any(blob is None for blob in stored):
            raise NotNative("a chunk is missing, which only a read reports")
        return stored

    def store_blobs(self, positions: Indices, stored: list[Any]) -> None:
        place = self._place(positions)
        self.require_native_write(self.dtype)
        if place.config.write_empty_chunks and any(blob is None for blob in stored):
            raise NotNative("empty chunks are to be stored")
        with self._storage().changing():
            stores.set_blobs(place, stored)

    def write_through_library(self, items: Items, values: NDArray[Any]) -> None:
        # zarr's object codecs need writable memory, and its filters before 3.4 need C order.
        if values.dtype.hasobject or internals.VERSION < (3, 4):
            values = np.require(values, requirements=["C", "W"])
        with self._storage().changing():
            (self._array if self.is_overridden else self._array.oindex)[items] = values

    def write_points_through_library(
        self, indices: tuple[Indices, ...], values: NDArray[Any]
    ) -> None:
        with self._storage().changing():
            self._array[indices] = values

    def _identity(self) -> bytes:
        """Returns the identity of the array's stored data.

        It is recomputed on each call, because a symlink or the working directory may have changed.
        """
        return names_of(self._inner.store_path.store, [self._prefix])[0]

    def _storage(self) -> Storage:
        # Keep a reference, because a Storage and its version are dropped once nothing refers to it.
        self._held_storage = storage = storage_of(self._identity())
        return storage

    def _place(self, blobs: _core.Targets | Indices) -> Place:
        return Place(
            self._inner.store_path.store,
            internals.config_of(self._inner),
            self.shape,
            partial(self._keys, blobs),
            self._pattern,
            shard_indexes=self._shard_indexes,
        )

    def _keys(self, blobs: _core.Targets | Indices) -> list[str]:
        positions = blobs.blobs if isinstance(blobs, _core.Targets) else blobs
        encode = self._metadata.encode_chunk_key
        return [self._prefix + encode(tuple(position)) for position in positions.tolist()]


class LocatedSource(ZarrSource):
    """An array that fastchunk opened by path or URL. Unless local, it is reopened after a fork."""

    def __init__(self, location: str) -> None:
        super().__init__(open_through_obstore(location) or open_array(location))
        self._location, self._process = location, os.getpid()

    def encoding(self) -> Encoding:
        if self._process != os.getpid() and not stores.is_local(self._array.store):
            self._array = open_array(self._location)
            self._inner, self._process = self._array.async_array, os.getpid()
        return super().encoding()

    def recipe(self) -> Any:
        return self._array if stores.is_local(self._array.store) else self._location


def _overrides(instance: Any, kind: type) -> bool:
    if not _ACCESSORS.isdisjoint(vars(instance)):
        return True
    return type(instance) is not kind and any(
        getattr(type(instance), name, None) is not getattr(kind, name, None) for name in _ACCESSORS
    )
