"""zarr's rules for what a write keeps and what it leaves out."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastchunk import _core
from fastchunk._plan.encoding import Encoding
from fastchunk._plan.jobs import Empty, Origin
from fastchunk._storage.place import Place

_ENDLESS = 2**62


def origin_of(
    values: NDArray[Any],
    conversion: _core.Conversion | None,
    encoding: Encoding,
    place: Place,
    threads: int | None = None,
) -> Origin:
    # Treat a sharded array as unbounded, so that a shard's values beyond the array's edge are kept.
    # They become visible again if the array grows.
    shape = (_ENDLESS,) * len(place.shape) if encoding.shards else place.shape
    return Origin(values, shape, conversion, threads, _empty_chunks(encoding, place.config))


def _empty_chunks(encoding: Encoding, config: Any) -> Empty:
    if config.write_empty_chunks:
        return Empty.NONE
    dtype = encoding.dtype
    if dtype.kind == "f" and encoding.fill and np.isnan(np.frombuffer(encoding.fill, dtype)[0]):
        return Empty.NAN if dtype.isnative else Empty.BIG_ENDIAN_NAN
    return Empty.SAME_BYTES
