"""zarr's codec pipeline, with the reads that the core can do taken over."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, suppress
from functools import partial
from typing import Any, cast

import numpy as np
import zarr
from numpy.typing import NDArray
from zarr.core.buffer import NDBuffer
from zarr.core.codec_pipeline import BatchedCodecPipeline
from zarr.registry import register_pipeline
from zarr.storage import StorePath

from fastchunk._elements import differ_in_byte_order_at_most, require_destination
from fastchunk._selection import with_every_axis
from fastchunk.zarr._batch import picks_of
from fastchunk.zarr._chunks import read_chunks
from fastchunk.zarr._layout import layout_of
from fastchunk.zarr._stores import Objects, is_local
from fastchunk.zarr._threads import Caller, in_thread
from fastchunk.zarr._versions import read_results


class Pipeline(BatchedCodecPipeline):
    """Decodes straight into the result. Writes, and reads that it cannot do, are zarr's own."""

    __module__ = "fastchunk.zarr"  # zarr's configuration names classes by module

    async def read(
        self, batch_info: Iterable[Any], out: NDBuffer, drop_axes: tuple[int, ...] = ()
    ) -> Any:
        batch = list(batch_info)
        # Inside a shard that zarr has opened itself, there is no store to read from.
        if batch and type(batch[0][0]) is StorePath:
            read = partial(self._read_natively, batch, out.as_ndarray_like(), drop_axes)
            with suppress(NotImplementedError):
                return await in_thread(read, for_local_files=is_local(batch[0][0].store))
        return await super().read(batch, out, drop_axes)

    def _read_natively(
        self,
        batch: Sequence[Any],
        out: NDArray[Any] | Any,
        drop_axes: tuple[int, ...],
        caller: Caller,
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
        objects = Objects(store, keys, spec.config, caller=caller)
        read_chunks(layout, picks, with_every_axis(out, picks), objects)
        return read_results(objects.missing.tolist())


register_pipeline(Pipeline)


def enable() -> AbstractContextManager[Any]:
    """Selects the pipeline for arrays opened from now on, or, under `with`, within that block."""
    selected = zarr.config.set({"codec_pipeline.path": "fastchunk.zarr.Pipeline"})
    return cast(AbstractContextManager[Any], selected)
