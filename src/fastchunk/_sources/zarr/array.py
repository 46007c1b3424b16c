"""A Zarr array as a source. Reads and writes are planned without zarr's per-chunk overhead."""

import errno
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from functools import partial
from typing import Any

import numpy as np
import zarr
from numpy.typing import NDArray

from fastchunk import _core
from fastchunk._plan.conversion import DType
from fastchunk._plan.encoding import Encoding, Shape
from fastchunk._plan.errors import NotNative
from fastchunk._plan.queries import Indices, Query, targets_of
from fastchunk._sources.source import Items, LibraryArray
from fastchunk._sources.zarr.layout import encoding_of, require_settings_allow
from fastchunk._sources.zarr.opening import open_array, open_through_obstore
from fastchunk._sources.zarr.stored_metadata import Seen, local_path_of, look_at
from fastchunk._sources.zarr.writing import origin_of
from fastchunk._storage import stores
from fastchunk._storage import zarr_internals as internals
from fastchunk._storage.library_writes import PipelineInTurns
from fastchunk._storage.names import is_in_folder, is_remote, names_of
from fastchunk._storage.place import Place
from fastchunk._storage.shard_indexes import ShardIndexes, shard_indexes_of
from fastchunk._storage.turns import turn_at_whole
from fastchunk._storage.write_counts import WriteCount, writes_to

_ACCESSORS = frozenset(
    name
    for kind in (zarr.Array, zarr.AsyncArray)
    for name in dir(kind)
    if name.endswith(("_selection", "etitem", "etitem__", "index"))
)
_KNOWN_PIPELINES = ("zarr", "zarrs", "fastchunk")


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
        self._held_count: WriteCount | None = None
        self._in_folder: _core.Array | None = None
        self._prefix = f"{path}/" if (path := inner.store_path.path) else ""
        self._pattern: tuple[str, str] | None = None
        self._shard_indexes: ShardIndexes | None = None
        self._seen: Seen | None = None
        self._encoding = None
        self._pipeline = type(inner.codec_pipeline).__module__.partition(".")[0]
        self._metadata_path = local_path_of(inner)
        self.is_remote = self._metadata_path is None and is_remote(inner.store_path.store)

    def is_current_for(self, array: "zarr.Array[Any]") -> bool:
        return (
            array.async_array is self._inner
            and self._inner.metadata is self._metadata
            and len(vars(array)) == 1  # no method has been set on it since
        )

    def refreshed(self) -> "ZarrSource":
        if self.is_overridden or self._pipeline not in _KNOWN_PIPELINES:
            # A new array would not behave as the user's does, so only that one is followed.
            inner = self._array.async_array if self.is_overridden else self._inner
            if inner.metadata is self._metadata:
                return self
            return ZarrSource(self._array if self.is_overridden else zarr.Array(inner))
        seen, path = self._seen, self._metadata_path
        if seen and seen.version and path and _core.version_at(path) == seen.version:
            return self
        present, seen = look_at(inner := self._array.async_array, seen)
        source = self if present is inner else copy(self)
        if source is not self:
            ZarrSource.__init__(source, zarr.Array(present))
        source._seen = seen
        return source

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
        if self._pipeline not in _KNOWN_PIPELINES:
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

    def open(self) -> _core.Array:
        store: Any = self._inner.store_path.store
        are_files_named = self._pattern is not None and stores.is_local(store)
        if are_files_named and self._in_folder is not None:
            return self._in_folder
        # Local files have their own versions. On a server, a cache goes by our count of writes,
        # which saves it from asking. In any other store it goes by the stored bytes.
        generation = 0 if are_files_named else self._write_count().count if self.is_remote else None
        array = _core.Array(self.encoding(), self.shape, self.order, generation)
        if are_files_named and self._pattern is not None:
            array.lies_in_folder(
                stores.folder_of(str(store.root), *self._pattern),
                not internals.refuses_missing(self._inner.config),
                self._shard_indexes.of_files if self._shard_indexes else None,
            )
            self._in_folder = array
        return array

    def locate(self) -> tuple[_core.Array, None] | None:
        return (array, None) if (array := self.open()) is self._in_folder else None

    def stored_positions(self) -> Indices:
        if (pattern := internals.key_pattern(self._metadata)) is None:
            raise NotNative("the keys of its chunks follow no known pattern")
        (start, separator), rank = pattern, len(self.shape)
        form = re.compile(re.escape(start) + re.escape(separator).join([r"(\d+)"] * rank))
        keys = stores.keys_under(self._inner.store_path.store, self._prefix)
        numbers = (int(n) for match in map(form.fullmatch, keys) if match for n in match.groups())
        return np.fromiter(numbers, np.int64).reshape(-1, rank)

    def supply(self, reading: _core.Reading) -> None:
        place = self._place(reading.targets)
        if (missing := stores.read(place, reading)) and internals.refuses_missing(place.config):
            if reading.cache:
                # Otherwise the next read would find the fill value in the cache, and not raise.
                reading.cache.clear()
            raise internals.error_for_missing(place.list_keys()[min(missing)])

    def error_for(self, failure: _core.Failure, targets: _core.Targets) -> Exception:
        if failure.errno in (errno.ENOENT, errno.ENOTDIR, errno.EISDIR):
            return internals.error_for_missing(self._keys(targets)[failure.blob])
        return self._place(targets).blame(failure)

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
        with self._write_count():
            stores.write(place, encoding, targets, origin)

    def stored_blobs(self, positions: Indices) -> list[Any]:
        place = self._place(positions)
        stored = stores.get_blobs(place.store, place.list_keys())
        if internals.refuses_missing(place.config) and any(blob is None for blob in stored):
            raise NotNative("a chunk is missing, which only a read reports")
        return stored

    def store_blobs(self, positions: Indices, stored: list[Any]) -> None:
        place = self._place(positions)
        self.require_native_write(self.dtype)
        if place.config.write_empty_chunks and any(blob is None for blob in stored):
            raise NotNative("empty chunks are to be stored")
        with self._write_count():
            stores.set_blobs(place, stored)

    def write_through_library(self, items: Items, values: NDArray[Any]) -> None:
        # zarr's object codecs need writable memory, and its filters before 3.4 need C order.
        if values.dtype.hasobject or internals.VERSION < (3, 4):
            values = np.require(values, requirements=["C", "W"])
        with self._taking_turns() as array:
            (array if self.is_overridden else array.oindex)[items] = values

    def write_points_through_library(
        self, indices: tuple[Indices, ...], values: NDArray[Any]
    ) -> None:
        with self._taking_turns() as array:
            array[indices] = values

    @contextmanager
    def _taking_turns(self) -> Iterator["zarr.Array[Any]"]:
        """Yields an array for zarr to write to, whose writes take turns with those of others."""
        inner = self._array.async_array
        with self._write_count():
            if self._pipeline == "fastchunk":
                yield self._array
            elif self._pipeline == "zarr" and not self.is_overridden:
                pipeline = PipelineInTurns(inner.codec_pipeline)
                yield zarr.Array(internals.with_pipeline(inner, pipeline))
            else:
                with turn_at_whole(self._identity(), is_in_folder(inner.store_path.store)):
                    yield self._array

    def _identity(self) -> bytes:
        """Returns the identity of the array's stored data.

        It is recomputed on each call, because a symlink or the working directory may have changed.
        """
        return names_of(self._inner.store_path.store, [self._prefix])[0]

    def _write_count(self) -> WriteCount:
        self._held_count = count = writes_to(self._identity())  # It lasts only while it is held.
        return count

    def _place(self, blobs: _core.Targets | Indices) -> Place:
        return Place(
            self._inner.store_path.store,
            self._inner.config,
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
        self._seen = Seen(b"", None)  # The metadata was there, so its absence will be an error.

    def refreshed(self) -> ZarrSource:
        self._reopen_after_fork()
        return super().refreshed()

    def encoding(self) -> Encoding:
        self._reopen_after_fork()
        return super().encoding()

    def _reopen_after_fork(self) -> None:
        if self._metadata_path is None and self._process != os.getpid():
            # The metadata stays as it was, so that `refreshed` can notice a change.
            place, config = open_array(self._location).store_path, self._inner.config
            self._inner = zarr.AsyncArray(self._metadata, place, config)
            self._array, self._process = zarr.Array(self._inner), os.getpid()

    def recipe(self) -> Any:
        return self._array if stores.is_local(self._array.store) else self._location


def _overrides(instance: Any, kind: type) -> bool:
    if not _ACCESSORS.isdisjoint(vars(instance)):
        return True
    return type(instance) is not kind and any(
        getattr(type(instance), name, None) is not getattr(kind, name, None) for name in _ACCESSORS
    )
