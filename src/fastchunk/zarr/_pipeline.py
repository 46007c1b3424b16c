"""zarr's codec pipeline, with the reads that the core can do taken over."""

import asyncio
import os
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from typing import Any, cast

import numpy as np
import zarr
from numpy.typing import NDArray
from zarr.core.buffer import NDBuffer
from zarr.core.codec_pipeline import BatchedCodecPipeline
from zarr.registry import register_pipeline
from zarr.storage import StorePath

from fastchunk._elements import differ_in_byte_order_at_most, require_destination
from fastchunk._info import info
from fastchunk._selection import with_every_axis
from fastchunk.zarr._batch import picks_of
from fastchunk.zarr._chunks import read_chunks
from fastchunk.zarr._layout import layout_of
from fastchunk.zarr._stores import Objects, is_local
from fastchunk.zarr._versions import read_results


@cache
def _executor(for_local_files: bool) -> ThreadPoolExecutor:
    """Reads of files keep a core busy. Others mostly wait for their store, which may itself need
    the loop's default executor."""
    return ThreadPoolExecutor(max(info().threads, 2) if for_local_files else 64, "fastchunk")


os.register_at_fork(after_in_child=_executor.cache_clear)


class Pipeline(BatchedCodecPipeline):
    """Decodes straight into the result. Writes, and reads that it cannot do, are zarr's own."""

    __module__ = "fastchunk.zarr"  # zarr's configuration names classes by module

    async def read(
        self, batch_info: Iterable[Any], out: NDBuffer, drop_axes: tuple[int, ...] = ()
    ) -> Any:
        batch = list(batch_info)
        # Inside a shard that zarr has opened itself, there is no store to read from.
        if batch and type(batch[0][0]) is StorePath:
            arguments = batch, out.as_ndarray_like(), drop_axes, asyncio.get_running_loop()
            reading = _executor(is_local(batch[0][0].store)).submit(self._read_natively, *arguments)
            try:
                return await asyncio.wrap_future(reading)
            except asyncio.CancelledError:
                # Nothing may write to `out` once this has ended.
                await asyncio.gather(asyncio.wrap_future(reading), return_exceptions=True)
                raise
            except NotImplementedError:
                pass
        return await super().read(batch, out, drop_axes)

    def _read_natively(
        self,
        batch: Sequence[Any],
        out: NDArray[Any] | Any,
        drop_axes: tuple[int, ...],
        loop: asyncio.AbstractEventLoop,
    ) -> Any:
        store, spec = batch[0][0].store, batch[0][1]
        layout = layout_of(self, self, spec.shape, spec.dtype, spec.fill_value, spec.order)
        if not isinstance(out, np.ndarray):
            raise NotImplementedError("the destination is not a NumPy array")
        if not differ_in_byte_order_at_most(layout.encoding.dtype, out.dtype):
            raise NotImplementedError("the values must be cast")
        keys = [e[0].path for e in batch if e[0].store is store and e[1].shape == spec.shape]
        if len(keys) != len(batch):
            raise NotImplementedError("the chunks vary in shape or store")
        picks = picks_of([e[2] for e in batch], [e[3] for e in batch], spec.shape, drop_axes)
        if [len(p.indices) for p in picks if len(p.indices) != 1] != [
            n for n in out.shape if n != 1
        ]:
            raise NotImplementedError("the chunks do not fill the destination")
        require_destination(out)
        objects = Objects(store, keys, spec.config, loop=loop)
        read_chunks(layout, picks, with_every_axis(out, picks), objects)
        return read_results(objects.missing.tolist())


register_pipeline(Pipeline)


def enable() -> AbstractContextManager[Any]:
    """Selects the pipeline for arrays opened from now on, or, under `with`, within that block."""
    selected = zarr.config.set({"codec_pipeline.path": "fastchunk.zarr.Pipeline"})
    return cast(AbstractContextManager[Any], selected)
