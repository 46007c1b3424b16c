"""zarr's codec pipeline, with the reads and writes that the core can do taken over."""

import time
from collections.abc import Callable, Collection, Iterable
from contextlib import AbstractContextManager
from functools import cached_property, partial
from typing import Any, Literal, TypeVar, cast

import numpy as np
import zarr
from numpy.typing import NDArray
from zarr.registry import register_pipeline
from zarr.storage import StorePath

from fastchunk import _core
from fastchunk._plan.conversion import Conversion, converting
from fastchunk._plan.encoding import Encoding
from fastchunk._plan.errors import Unsupported, UnsupportedChunk, log_fallback
from fastchunk._plan.jobs import Destination, Reading
from fastchunk._plan.results import LARGE_RESULT, new_result, require_distinct_elements
from fastchunk._sources.zarr.layout import encoding_of, obstacle_in_settings
from fastchunk._sources.zarr.writing import origin_of
from fastchunk._storage import stores
from fastchunk._storage import zarr_internals as internals
from fastchunk._storage.generations import changing
from fastchunk._storage.place import Place, array_of
from fastchunk._storage.remote_reads import RemoteRead
from fastchunk._storage.remote_writes import write_remote
from fastchunk._storage.threads import in_thread
from fastchunk.zarr._batch import Batch

Result = TypeVar("Result")

# A read that takes no longer than this is done on the event loop, to save two changes of thread.
_BRIEF_SECONDS = 0.0005


class _Learnt:
    """What one pipeline keeps from call to call."""

    def __init__(self) -> None:
        self.translated: tuple[Any, Encoding | str] | None = None
        self.shard_indexes = _core.Cache(stores.SHARD_INDEX_BYTES)
        self.brief_size = 0  # of the chunks of a read that is likely to be brief
        self.fused: Any = None

    def timed(self, read: Callable[[], Result], size: int) -> Result:
        start = time.perf_counter()
        result = read()
        if time.perf_counter() - start < _BRIEF_SECONDS:
            self.brief_size = max(self.brief_size, size)
        elif size <= self.brief_size:
            self.brief_size = size // 2
        return result


class Pipeline(internals.BatchedCodecPipeline):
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
        plan_read = partial(
            self._plan_read, renewable=out if internals.is_sole_holder(out) else None
        )
        plan = self._planned(plan_read, entries, out.as_ndarray_like(), drop_axes)
        if plan is not None:
            try:
                return internals.read_results(len(entries), await self._read_natively(*plan))
            except UnsupportedChunk as obstacle:
                _log(entries, obstacle)
        return await self._zarrs_own(entries).read(entries, out, drop_axes)

    async def write(
        self, batch_info: Iterable[Any], value: Any, drop_axes: tuple[int, ...] = ()
    ) -> None:
        entries = list(batch_info)
        if not _is_in_store(entries):
            return await super().write(entries, value, drop_axes)
        spec = entries[0][1]
        plan = self._planned(self._plan_write, entries, value.as_ndarray_like(), drop_axes)
        with changing((spec.shape, spec.dtype.to_native_dtype().itemsize)):
            if plan is not None:
                try:
                    return await self._write_natively(*plan)
                except UnsupportedChunk as obstacle:
                    _log(entries, obstacle)
            await self._zarrs_own(entries).write(entries, value, drop_axes)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_learnt"}

    @cached_property
    def _learnt(self) -> _Learnt:
        return _Learnt()

    async def _read_natively(self, place: Place, reading: Reading) -> Collection[int]:
        if not stores.is_at_hand(place.store):
            return await RemoteRead(place, reading, in_thread).read()
        size = len(reading.targets) * reading.encoding.chunk_size
        read = partial(self._learnt.timed, partial(stores.read, place, reading), size)
        return read() if size <= self._learnt.brief_size else await in_thread(read, for_files=True)

    async def _write_natively(
        self, place: Place, encoding: Encoding, writing: _core.Writing
    ) -> None:
        if stores.is_local(place.store):
            await in_thread(partial(stores.write, place, encoding, writing), for_files=True)
        else:
            await write_remote(place, encoding, writing, in_thread)

    def _planned(
        self,
        plan: Callable[..., Result],
        entries: list[Any],
        array: Any,
        drop_axes: tuple[int, ...],
    ) -> Result | None:
        """Decides, before any I/O, whether the core does the work."""
        try:
            if not isinstance(array, np.ndarray):
                raise Unsupported("the values are not in a NumPy array")
            return plan(self._encoding(entries[0][1]), Batch(entries, drop_axes), array)
        except Unsupported as obstacle:
            _log(entries, obstacle)
            return None

    def _plan_read(
        self, encoding: Encoding, batch: Batch, out: NDArray[Any], renewable: Any
    ) -> tuple[Place, Reading]:
        if type(out) not in (np.ndarray, np.memmap):
            raise Unsupported(f"the destination is a {type(out).__name__}")
        require_distinct_elements(out)
        conversion = _conversion(encoding.dtype, out.dtype)
        destination = Destination(batch.fitted(out), conversion)
        if renewable is not None and out.nbytes >= LARGE_RESULT and out.flags.forc:
            # A result of ours may reuse memory, or be known to hold zeros.
            order: Literal["C", "F"] = "F" if out.flags.fnc else "C"
            out, destination.is_zeroed = new_result(out.shape, out.dtype, order)
            destination.out = batch.fitted(out)
            internals.replace_array(renewable, out)
        place = batch.place(self._learnt.shard_indexes)
        return place, Reading(encoding, batch.query.targets(encoding.core), destination)

    def _plan_write(
        self, encoding: Encoding, batch: Batch, values: NDArray[Any]
    ) -> tuple[Place, Encoding, _core.Writing]:
        place = batch.place()
        if obstacle := encoding.obstacle_to_writing:
            raise Unsupported(obstacle)
        if place.store.read_only:
            raise Unsupported("the store is read-only")
        conversion = _conversion(values.dtype, encoding.dtype)
        if values.ndim == 0:
            values = np.broadcast_to(values, batch.query.shape)
        origin = origin_of(batch.fitted(values), conversion, encoding, place)
        targets = batch.query.targets(encoding.core)
        return place, encoding, _core.Writing(encoding.core, targets, origin)

    def _encoding(self, spec: Any) -> Encoding:
        """zarr's objects are immutable but slow to compare, so they are known by identity."""
        known, found = self._learnt.translated or (None, "")
        if known is None or not (
            known.dtype is spec.dtype
            and known.fill_value is spec.fill_value
            and (known.shape, known.order) == (spec.shape, spec.order)
        ):
            try:
                found = encoding_of(self, spec.shape, spec.dtype, spec.fill_value, spec.order)
            except Unsupported as error:
                found = str(error)
            self._learnt.translated, self._learnt.fused = (spec, found), None
        if isinstance(found, str):
            raise Unsupported(found)
        if obstacle := obstacle_in_settings(found):
            raise Unsupported(obstacle)
        return found

    def _zarrs_own(self, entries: list[Any]) -> Any:
        """The fused pipeline passes by async methods, which another's class may have overridden."""
        if not (stores.is_at_hand(entries[0][0].store) and all(map(_is_zarrs, self))):
            return super()
        if self._learnt.fused is None:
            self._learnt.fused = internals.fused_pipeline(self, entries[0][1])
        return self._learnt.fused or super()


def _is_in_store(entries: list[Any]) -> bool:
    """Inside a shard that zarr has opened itself, there is no store."""
    return bool(entries) and type(entries[0][0]) is StorePath


def _is_zarrs(codec: Any) -> bool:
    inner = getattr(codec, "codecs", ())
    return type(codec).__module__.startswith(("zarr.", "fastchunk.")) and all(map(_is_zarrs, inner))


def _conversion(given: np.dtype[Any], wanted: np.dtype[Any]) -> _core.Conversion | None:
    if given == wanted:
        return None
    if (conversion := converting(given, wanted, Conversion.astype)) is None:
        raise Unsupported(f"{given} must be cast to {wanted}")
    return conversion


def _log(entries: list[Any], obstacle: Exception) -> None:
    """A pipeline is not told its array's path, so this takes the chunk's name off a key."""

    def name() -> str:
        place = entries[0][0]
        return f"{place.store}/{array_of(place.path)}".rstrip("/")

    log_fallback(name, str(obstacle))


register_pipeline(Pipeline)


def enable() -> AbstractContextManager[Any]:
    """Selects the pipeline for arrays opened from now on, or, under `with`, within that block."""
    selected = zarr.config.set({"codec_pipeline.path": "fastchunk.zarr.Pipeline"})
    return cast(AbstractContextManager[Any], selected)
