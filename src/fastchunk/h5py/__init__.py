"""fastchunk inside h5py: after `enable()`, h5py's own datasets read and write with it."""

from contextlib import AbstractContextManager
from typing import Any

from fastchunk._plan.errors import NotNative, fall_back
from fastchunk._storage.forks import required

required("h5py", "hdf5")

from fastchunk._sources.hdf5 import h5py_internals as _internals  # noqa: E402
from fastchunk.h5py._methods import REPLACEMENTS as _REPLACEMENTS  # noqa: E402

__all__ = ["enable"]

# The switch is on while anybody holds it. Both of these change only under h5py's lock.
_holds: set["_Hold"] = set()
_originals: dict[tuple[type, str], Any] = {}


class _Hold:
    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        if self not in _holds:
            return
        with _internals.lock:
            _holds.discard(self)
            while _originals and not _holds:
                (owner, name), original = _originals.popitem()
                setattr(owner, name, original)


def enable() -> AbstractContextManager[None]:
    """Makes every `h5py.Dataset` read and write on all cores, or, under `with`, within that block.

    Only the time changes. The switch is shared by all threads, and stays on until every block has
    been left. After a call without `with`, it stays on until the process ends.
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
                _originals[owner, name] = vars(owner)[name]
                setattr(owner, name, replace(vars(owner)[name]))
        _holds.add(hold)
    return hold
