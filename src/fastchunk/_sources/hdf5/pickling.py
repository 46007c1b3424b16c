"""A data set pickles as its file and its name. The pickle names nothing of fastchunk's."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import h5py

from fastchunk._sources.hdf5.file import FileAccess


class _Call:
    """Unpickles as what the call returns."""

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        self._parts = function, arguments

    def __reduce__(self) -> Any:
        return self._parts


def recipe_for(dataset: h5py.Dataset, subject: str, *, is_overridden: bool) -> Any:
    """Once it is unpickled, its file stays open for as long as it is used."""
    file, name = dataset.file, dataset.name
    if is_overridden or name is None or file.driver not in ("sec2", "fileobj"):
        raise TypeError(f"cannot pickle {subject}, which could not be opened again")
    if file.get(name) != dataset:  # that is a link's name, in another file
        name = file[dataset.ref].name
    access = FileAccess(dataset.id)
    if (place := access.path() if access.has_descriptor else access.file_object) is None:
        raise TypeError(f"cannot pickle {subject}, which is no longer at that path")
    opener = partial(h5py.File, mode="r", swmr=access.may_change and not access.is_writable)
    return _Call(operator.getitem, _Call(opener, place), name)
