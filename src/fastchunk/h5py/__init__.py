"""fastchunk inside h5py: after `enable()`, h5py's own datasets read and write with it."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import lru_cache
from typing import Any

from fastchunk._plan.errors import NotNative, fall_back
from fastchunk._storage.forks import required

required("h5py", "hdf5")

from fastchunk._sources.hdf5 import h5py_internals as _internals  # noqa: E402
from fastchunk.h5py._methods import REPLACEMENTS as _REPLACEMENTS  # noqa: E402

__all__ = ["enable"]

# h5py's methods stay replaced while `_holds` is not empty. Both variables change only under h5py's
# lock.
_holds: set["_Hold"] = set()
_installed: dict[tuple[type, str], Any] = {}


@lru_cache(maxsize=64)
def _replacement(replace: Callable[[Any], Any], original: Any) -> Any:
    return replace(original)


class _Hold:
    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        if self not in _holds:
            return
        with _internals.lock:
            _holds.discard(self)
            while _installed and not _holds:
                (owner, name), ours = _installed.popitem()
                if vars(owner)[name] is ours:  # Otherwise the program has patched it since.
                    setattr(owner, name, _internals.replaced[ours])


def enable() -> AbstractContextManager[None]:
    """Makes every `h5py.Dataset` read and write on all cores, where that is faster than h5py.

    The values are the same as h5py's, though the compressed bytes that are written may differ. The
    switch is shared by all threads. Used in a `with` statement, it stays on until every such block
    has been left. After a call without `with`, it stays on until the process ends.
    """
    hold = _Hold()
    try:
        _internals.require_lock()
    except NotNative as obstacle:
        fall_back(lambda: "every dataset", obstacle)
        return hold
    with _internals.lock:
        if not _holds:
            for (owner, name), replace in _REPLACEMENTS.items():
                _installed[owner, name] = ours = _replacement(replace, vars(owner)[name])
                _internals.replaced[ours] = vars(owner)[name]
                setattr(owner, name, ours)
        _holds.add(hold)
    return hold
