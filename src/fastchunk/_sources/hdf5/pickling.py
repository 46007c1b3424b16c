"""Pickles a dataset as its file and its name, so that it can be unpickled without fastchunk."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import h5py
from h5py import h5p

from fastchunk._sources.hdf5.h5py_internals import USUAL_DRIVERS, file_object_of
from fastchunk._sources.hdf5.stored import stored_behind

_LOCKING = {(0, 0): False, (0, 1): False, (1, 0): True, (1, 1): "best-effort"}


class _Call:
    """This unpickles as whatever the call returns."""

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        self._parts = function, arguments

    def __reduce__(self) -> Any:
        return self._parts


def recipe_for(dataset: h5py.Dataset, subject: str, *, is_overridden: bool) -> Any:
    """Returns an object that unpickles as the same dataset, reopened read-only.

    The reopened file stays open for as long as the dataset is in use.
    """
    file, name = dataset.file, dataset.name
    if is_overridden or name is None or file.driver not in (*USUAL_DRIVERS, "fileobj"):
        raise TypeError(f"cannot pickle {subject}, which could not be opened again")
    if file.get(name) != dataset:
        # `name` belongs to a link in another file, so find the dataset's name in its own file.
        name = file[dataset.ref].name
    access = stored_behind(dataset.id).file
    place = access.path(dataset.id) if access.has_descriptor else file_object_of(dataset.id)
    if place is None:
        raise TypeError(f"cannot pickle {subject}, which is no longer at that path")
    options = _options_of(file.id.get_access_plist())
    usual = _options_of(h5p.create(h5p.FILE_ACCESS))
    given = {option: value for option, value in options.items() if value != usual[option]}
    opener = partial(
        h5py.File, mode="r", swmr=access.may_change and not access.is_writable, **given
    )
    return _Call(operator.getitem, _Call(opener, place), name)


def _options_of(properties: h5p.PropFAID) -> dict[str, Any]:
    """Returns the keywords of `h5py.File` that matter for reading."""
    names = (
        "rdcc_nslots",
        "rdcc_nbytes",
        "rdcc_w0",
        "page_buf_size",
        "min_meta_keep",
        "min_raw_keep",
    )
    values = *properties.get_cache()[1:], *properties.get_page_buffer_size()
    options = dict(zip(names, values, strict=True))
    if hasattr(properties, "get_file_locking"):  # h5py leaves it out on an older HDF5.
        options["locking"] = _LOCKING[properties.get_file_locking()]
    return options
