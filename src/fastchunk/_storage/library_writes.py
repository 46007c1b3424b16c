"""Lets zarr encode the chunks that the core cannot, while they take turns like any others."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, NamedTuple

from zarr.abc.buffer import Buffer
from zarr.codecs import ShardingCodec
from zarr.storage import MemoryStore, StorePath

from fastchunk._storage.loops import Batcher
from fastchunk._storage.remote_writes import update_each


class _Request(NamedTuple):
    entry: Any  # zarr's: a place, a spec, two selections, and whether the chunk is complete
    old: Buffer | None
    keeps_empty: bool


async def write_in_turns(
    pipeline: Any, codecs: Iterable[Any], entries: list[Any], value: Any, drop_axes: tuple[int, ...]
) -> None:
    """Does `pipeline.write`. The pipeline itself sees only blobs in memory."""
    store, spec = entries[0][0].store, entries[0][1]
    if store.read_only:
        return await pipeline.write(entries, value, drop_axes)  # type: ignore[no-any-return]

    async def encode_all(requests: list[_Request]) -> list[Buffer | None]:
        blobs = {str(n): one.old for n, one in enumerate(requests) if one.old is not None}
        memory = MemoryStore(blobs)
        moved = [
            (StorePath(memory, str(n)), _spec_for(one), *one.entry[2:])
            for n, one in enumerate(requests)
        ]
        await pipeline.write(moved, value, drop_axes)
        return [blobs.get(str(n)) for n in range(len(requests))]

    encoder: Batcher[_Request, Buffer | None] = Batcher(_awaited, encode_all)  # type: ignore[arg-type]
    is_sharded = any(isinstance(codec, ShardingCodec) for codec in codecs)
    return await update_each(
        store,
        [entry[0].path for entry in entries],
        [not (entry[4] and (not is_sharded or _fills_shard(entry))) for entry in entries],
        math.prod(spec.shape) * spec.dtype.to_native_dtype().itemsize,
        lambda blob, old, keeps_empty: encoder.result_of(_Request(entries[blob], old, keeps_empty)),
        spec.prototype,
    )


async def _awaited(function: Callable[[], Any]) -> Any:
    return await function()


def _spec_for(request: _Request) -> Any:
    spec = request.entry[1]
    if not request.keeps_empty:
        return spec
    return replace(spec, config=replace(spec.config, write_empty_chunks=True))


def _fills_shard(entry: Any) -> bool:
    """False for a shard at the array's edge, whose values beyond that edge zarr keeps."""
    return all(
        isinstance(item, slice) and len(range(*item.indices(length))) == length
        for item, length in zip(entry[2], entry[1].shape, strict=False)
    )


class PipelineInTurns:
    """Stands in for one of zarr's own pipelines, and makes its writes take turns."""

    def __init__(self, pipeline: Any) -> None:
        self._pipeline = pipeline

    def __getattr__(self, name: str) -> Any:
        return getattr(self._pipeline, name)

    async def write(
        self, batch_info: Iterable[Any], value: Any, drop_axes: tuple[int, ...] = ()
    ) -> None:
        if entries := list(batch_info):
            await write_in_turns(self._pipeline, self._pipeline, entries, value, drop_axes)
