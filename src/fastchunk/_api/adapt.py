"""Makes a source of whatever a user passes."""

import os
import sys
import weakref
from typing import Any, cast

from fastchunk._sources.source import Source
from fastchunk._storage.forks import imported

# By the id of the library's array, for as long as that lives. Neither kind is cheap to hash.
_kept: dict[int, Source] = {}


def new_source(given: Any) -> Source:
    if isinstance(given, getattr(sys.modules.get("h5py"), "Dataset", ())):
        source = imported("fastchunk._sources.hdf5.dataset").Hdf5Source(given)
    elif isinstance(given, getattr(sys.modules.get("zarr"), "Array", ())):
        source = imported("fastchunk._sources.zarr.array").ZarrSource(given)
    elif isinstance(given, str | os.PathLike):
        source = imported("fastchunk._sources.zarr.array", "zarr").LocatedSource(os.fspath(given))
    else:
        kind = type(given).__name__
        raise TypeError(f"expected a zarr.Array, its path or URL, or an h5py.Dataset, not {kind}")
    return cast(Source, source)


def source_for(given: Any, *, may_be_stale: bool = False) -> Source:
    """Repeated calls on one array share what has been learnt about it."""
    known = _kept.get(id(given))
    if known is not None and (may_be_stale or known.is_current_for(given)):
        return known
    source = new_source(given)
    if not (source.is_overridden or isinstance(given, str | os.PathLike)):
        if known is None:
            weakref.finalize(given, _kept.pop, id(given), None).atexit = False
        _kept[id(given)] = source
    return source
