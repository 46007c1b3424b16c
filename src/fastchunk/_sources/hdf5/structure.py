"""Copies a dataset's encoding and whole index, so that later reads need no call into HDF5."""

import posixpath
from contextlib import ExitStack, closing
from typing import Any, BinaryIO, NamedTuple

from h5py import h5d, h5f, h5fd, h5l, h5p

from fastchunk import _core
from fastchunk._plan.encoding import Encoding, Shape
from fastchunk._plan.errors import NotNative
from fastchunk._sources.hdf5 import h5py_internals as internals
from fastchunk._sources.hdf5.index import ContiguousIndex, can_walk, walk
from fastchunk._sources.hdf5.layout import encoding_of


class Structure(NamedTuple):
    shape: Shape
    encoding: Encoding
    places: _core.FileIndex


def netcdf_names(path: str) -> list[str]:
    """Returns the HDF5 paths to try in turn for the netCDF variable at `path`.

    A variable that has a dimension's name but not its shape is stored under another name.
    """
    group, name = posixpath.split(path)
    return [posixpath.join(group, f"_nc4_non_coord_{name}"), path]


def structure_of(stream: BinaryIO, names: list[str]) -> Structure:
    """Returns the structure of the first dataset in `names` that exists.

    The file is given as a stream, so that HDF5 neither locks it nor shares it with other handles.
    """
    internals.require_lock()
    try:
        with ExitStack() as opened:
            file = opened.enter_context(closing(open_stream(stream)))
            paths = [name.encode() for name in names]
            path = next(filter(file.links.exists, paths), paths[-1])
            _require_no_links(file, path)
            return copy_structure(opened.enter_context(closing(h5d.open(file, path))))
    except (OSError, KeyError, RuntimeError) as error:
        if isinstance(error, OSError) and error.errno:
            raise
        raise NotNative(f"h5py cannot read its structure: {error}") from error


def open_stream(stream: Any) -> h5f.FileID:
    """This uses h5py's low-level API, because its File and Group classes would double the time."""
    properties = h5p.create(h5p.FILE_ACCESS)
    properties.set_fileobj_driver(h5fd.fileobj_driver, stream)
    return h5f.open(b"stream", h5f.ACC_RDONLY, properties)


def copy_structure(dataset: h5d.DatasetID) -> Structure:
    encoding = encoding_of(dataset, shape := dataset.shape, divided=False)
    layout = dataset.get_create_plist().get_layout()
    if layout == h5d.CHUNKED and can_walk(dataset):
        return Structure(shape, encoding, walk(dataset, encoding))
    if layout == h5d.CONTIGUOUS:
        return Structure(shape, encoding, ContiguousIndex(dataset, encoding).whole)
    raise NotNative("HDF5 does not say where the chunks are")


def _require_no_links(file: h5f.FileID, path: bytes) -> None:
    """Raises NotNative if `path` goes through a soft or external link.

    In a file opened from a stream, HDF5 would look for an external link's target in that same
    stream.
    """
    names = path.strip(b"/").split(b"/")
    for depth in range(1, len(names) + 1):
        if file.links.get_info(b"/".join(names[:depth])).type != h5l.TYPE_HARD:
            raise NotNative("it is reached through a link")
