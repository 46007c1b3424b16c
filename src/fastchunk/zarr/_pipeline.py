"""A codec pipeline for zarr that hands reads and writes to the core wherever it can."""

import re
from collections.abc import Collection, Iterable
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from zarr.storage import StorePath

from fastchunk import _core
from fastchunk._plan.conversion import converting
from fastchunk._plan.encoding import Encoding
from fastchunk._plan.errors import NotNative, fall_back
from fastchunk._plan.queries import for_core, targets_of
from fastchunk._plan.results import require_distinct_elements
from fastchunk._sources.source import Encoded
from fastchunk._sources.writer import for_encoding
from fastchunk._sources.zarr.layout import encoding_of, require_settings_allow
from fastchunk._sources.zarr.writing import origin_of
from fastchunk._storage import stores
from fastchunk._storage import zarr_internals as internals
from fastchunk._storage.library_writes import write_in_turns
from fastchunk._storage.names import write_counts_above
from fastchunk._storage.remote_reads import RemoteRead
from fastchunk._storage.remote_writes import write_remote
from fastchunk._storage.shard_indexes import ShardIndexes
from fastchunk._storage.threads import in_thread
from fastchunk.zarr._batch import Batch

# If zarr lacks this class, the import fails, and the package offers zarr's pipeline instead.
_BatchedPipeline: Any = internals.batched_pipeline_class()

# Reads from memory of up to this many bytes of chunks run on the event loop, because handing them
# to a thread would take longer than the read. A file may stall, so it is never read on the loop.
_READ_ON_LOOP = 512 * 1024


class _Chunks(Encoded):
    """Caches the encoding of a pipeline's chunks, because zarr passes a new spec with each call."""

    def __init__(self, codecs: Iterable[Any], spec: Any) -> None:
        self._codecs, self._spec = tuple(codecs), spec
        self.dtype, self.order = spec.dtype.to_native_dtype(), spec.order
        self.shard_indexes = ShardIndexes()
        self.fused_pipeline: Any = None

    def are_described_by(self, spec: Any) -> bool:
        """True if `spec` matches the spec that this object was made from.

        The dtype and fill value are compared with `is`, because they are immutable and `==` is
        slow.
        """
        known = self._spec
        return (
            known.dtype is spec.dtype
            and known.fill_value is spec.fill_value
            and (known.shape, known.order) == (spec.shape, spec.order)
        )

    def encoding(self) -> Encoding:
        require_settings_allow(found := super().encoding())
        return found

    def _translate(self) -> Encoding:
        spec = self._spec
        return encoding_of(self._codecs, spec.shape, spec.dtype, spec.fill_value, spec.order)


class Pipeline(_BatchedPipeline):  # type: ignore[misc]
    """Decodes straight into the result, and encodes straight from the values.

    What it cannot do goes to the fastest pipeline that zarr has for the store.
    """

    __module__ = "fastchunk.zarr"  # zarr's configuration names classes by module

    async def read(
        self, batch_info: Iterable[Any], out: Any, drop_axes: tuple[int, ...] = ()
    ) -> Any:
        entries = list(batch_info)
        if not _is_in_store(entries):
            return await super().read(entries, out, drop_axes)
        try:
            missing = await self._read_natively(entries, out, drop_axes)
            return internals.read_results(len(entries), missing)
        except NotNative as obstacle:
            fall_back(partial(_name_of, entries), obstacle)
        is_plain = stores.can_read_without_loop(entries[0][0].store)
        return await self._zarrs_own(entries, is_plain).read(entries, out, drop_axes)

    async def write(
        self, batch_info: Iterable[Any], value: Any, drop_axes: tuple[int, ...] = ()
    ) -> None:
        entries = list(batch_info)
        if not _is_in_store(entries):
            await super().write(entries, value, drop_axes)
            return
        first = entries[0][0]
        # Every prefix of the key counts a write, because zarr does not tell a pipeline which
        # prefix is the array's.
        with ExitStack() as changes:
            for count in write_counts_above(first.store, first.path):
                changes.enter_context(count)
            try:
                return await self._write_natively(entries, value, drop_axes)
            except NotNative as obstacle:
                fall_back(partial(_name_of, entries), obstacle)
            pipeline = self._zarrs_own(entries, is_store_plain=True)
            await write_in_turns(pipeline, self, entries, value, drop_axes)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_known"}

    def _chunks(self, entries: list[Any]) -> _Chunks:
        known: _Chunks | None = vars(self).get("_known")
        if known is None or not known.are_described_by(entries[0][1]):
            known = self.__dict__["_known"] = _Chunks(self, entries[0][1])  # The class is frozen.
        return known

    async def _read_natively(
        self, entries: list[Any], buffer: Any, drop_axes: tuple[int, ...]
    ) -> Collection[int]:
        """Reads into the buffer, and returns the numbers of the entries with missing chunks."""
        is_replaceable = internals.is_sole_holder(buffer)
        chunks, out = self._chunks(entries), _array_in(buffer)
        encoding, batch = chunks.encoding(), Batch(entries, drop_axes)
        if type(out) not in (np.ndarray, np.memmap):
            raise NotNative(f"the destination is a {type(out).__name__}")
        require_distinct_elements(out)
        if (conversion := converting(encoding.dtype, out.dtype, chunks.rule)) is None:
            raise NotNative(f"{encoding.dtype} must be cast to {out.dtype}")
        view = batch.fitted(out)
        is_usual = out.flags.c_contiguous if chunks.order == "C" else out.flags.f_contiguous
        # A new result may reuse freed memory, or be known to hold zeros.
        is_replaced = is_replaceable and is_usual and out.nbytes >= _core.LARGE_RESULT
        place = batch.place(chunks.shard_indexes)
        reading = _core.Reading(
            _core.Array(encoding, place.shape, chunks.order, None),
            for_core(batch.query, encoding, None),
            out.dtype if is_replaced else view,
            conversion,
            None,
            None,
        )
        if is_replaced:
            result = reading.out
            internals.replace_array(
                buffer, result if result.shape == out.shape else result.reshape(out.shape)
            )
        if not stores.can_read_without_loop(place.store):
            return await RemoteRead(place, reading, in_thread).read()
        size = len(reading.targets) * encoding.chunk_size
        if size <= _READ_ON_LOOP and not stores.is_local(place.store):
            return stores.read(place, reading)
        return await in_thread(partial(stores.read, place, reading), for_files=True)

    async def _write_natively(
        self, entries: list[Any], buffer: Any, drop_axes: tuple[int, ...]
    ) -> None:
        chunks, given = self._chunks(entries), _array_in(buffer)
        encoding, batch = chunks.encoding(), Batch(entries, drop_axes)
        place = batch.place()
        if place.store.read_only:
            raise NotNative("the store is read-only")
        given = batch.fitted(given) if given.ndim else given
        values, conversion = for_encoding(chunks, encoding, given, batch.query.shape)
        origin = origin_of(values, conversion, encoding, place)
        targets = targets_of(batch.query, encoding, None)
        if stores.is_local(place.store):
            writing = _core.Writing(encoding.core, targets, origin)
            write = partial(stores.write_files, place, writing)
            await in_thread(write, for_files=True, stop=writing.cancel)
        else:
            await write_remote(place, encoding, targets, origin)

    def _zarrs_own(self, entries: list[Any], is_store_plain: bool) -> Any:
        """Returns the pipeline to fall back to: zarr's fused one if it is safe, or the batched one.

        The fused pipeline bypasses async methods, which a user's store or codec may have
        overridden.
        """
        if not (is_store_plain and all(map(_is_zarrs, self))):
            return super()
        chunks = self._chunks(entries)
        if chunks.fused_pipeline is None:
            chunks.fused_pipeline = internals.fused_pipeline(self, entries[0][1])
        return chunks.fused_pipeline or super()


def _is_in_store(entries: list[Any]) -> bool:
    """True if the entries refer to keys in a store.

    They do not when zarr has opened a shard itself and passes its inner chunks to this pipeline.
    """
    return bool(entries) and type(entries[0][0]) is StorePath


def _is_zarrs(codec: Any) -> bool:
    inner = getattr(codec, "codecs", ())
    return type(codec).__module__.startswith(("zarr.", "fastchunk.")) and all(map(_is_zarrs, inner))


def _array_in(buffer: Any) -> NDArray[Any]:
    if not isinstance(array := buffer.as_ndarray_like(), np.ndarray):
        raise NotNative("the values are not in a NumPy array")
    return array


def _name_of(entries: list[Any]) -> str:
    """Guesses the array's path from a chunk's key. The guess serves only the log."""
    first = entries[0][0]
    path = re.sub(r"(^|/)(c|\d+)([./]\d+)*$", "", first.path)
    return f"{first.store}/{path}".rstrip("/")
