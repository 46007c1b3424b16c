"""A netCDF-4 file as a target. netCDF writes its metadata, and h5py then stores the chunks."""

import os
import posixpath
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from typing import Any

import h5py
import netCDF4
import numpy as np
import xarray

from fastchunk._convert.files import without_values
from fastchunk._convert.targets import Contents, SmallValuesWriter, Target

_KEPT_FOR_STRINGS = ("dtype", "char_dim_name", "_Encoding")


class NetcdfTarget(Target):
    usual_compression = "deflate"

    def _require_replaceable(self) -> None:
        if os.path.isdir(self.location):
            raise FileExistsError(f"{self.location} is a folder, so it is not replaced")

    @contextmanager
    def building(
        self, contents: Contents, check: Callable[[], None]
    ) -> Iterator[Callable[[str], Any]]:
        place = os.path.join(
            self.folder or tempfile.gettempdir(), os.path.basename(self._unfinished)
        )
        try:
            _write_metadata(contents, place)
            with h5py.File(place, "r+") as file:
                yield partial(_dataset_in, file, contents)
            check()
            if self._system is None:
                os.replace(place, self.location)
            else:
                self._system.put_file(place, self._path)
        finally:
            with suppress(FileNotFoundError):
                os.remove(place)


def _dataset_in(file: h5py.File, contents: Contents, path: str) -> h5py.Dataset:
    group, name = posixpath.split(path)
    dataset = file.get(posixpath.join(group, f"_nc4_non_coord_{name}"))
    dataset = file[path] if dataset is None else dataset
    if dataset.shape != (shape := contents.variables[path].shape):  # It has an unlimited dimension.
        dataset.resize(shape)
    return dataset


def _write_metadata(contents: Contents, place: str) -> None:
    with closing(netCDF4.Dataset(place, "w", clobber=False, auto_complex=True)) as root:
        for group, variables in contents.groups(partial(_encoded, contents)):
            large = {posixpath.basename(p) for p in contents.fills if posixpath.dirname(p) == group}
            writer = SmallValuesWriter(lambda array, large=large: array.variable_name in large)  # type: ignore[misc]
            node = root if group == "/" else root.createGroup(group)
            dims = {dim for variable in variables.values() for dim in variable.dims}
            store = xarray.backends.NetCDF4DataStore(node, mode="a")  # type: ignore[no-untyped-call]
            unlimited = contents.unlimited[group] & dims
            store.store(  # type: ignore[no-untyped-call]
                variables, contents.attributes[group], writer=writer, unlimited_dims=unlimited
            )
            # xarray leaves out the attributes of bounds that equal those of their coordinate.
            for name, variable in variables.items():
                for key in variable.attrs.keys() - {"_FillValue", *node[name].ncattrs()}:
                    node[name].setncattr(key, variable.attrs[key])


def _encoded(contents: Contents, path: str) -> Any:
    variable, (kind, level) = contents.variables[path], contents.compression
    values, attributes, is_large = variable.data, dict(variable.attrs), path in contents.fills
    encoding: dict[str, Any] = {} if "_FillValue" in attributes else {"_FillValue": None}
    if variable.dtype.kind in "OSUT":
        encoding |= {
            key: variable.encoding[key] for key in _KEPT_FOR_STRINGS if key in variable.encoding
        }
        return xarray.Variable(variable.dims, values, attributes, encoding)

    # xarray would make these changes of type by copying all the values.
    dtype = np.dtype(variable.encoding.get("dtype", variable.dtype))
    dtype = dtype if "enum_name" in (dtype.metadata or ()) else variable.dtype
    if dtype.kind == "b":
        dtype, attributes["dtype"] = np.dtype("i1"), "bool"
    values = without_values(values.shape, dtype) if is_large else values.astype(dtype)
    if kind.startswith("blosc") and not is_large:  # netCDF's Blosc fails on what does not shrink.
        kind = "deflate"
    if variable.dims:
        encoding["chunksizes"] = contents.layouts[path].chunks
    if variable.dims and kind != "none":
        name = "zlib" if kind == "deflate" else kind.replace("-", "_")
        level = level or (3 if kind == "zstd" else 0)
        encoding |= {"compression": name, "complevel": level, "shuffle": kind == "deflate"}
    return xarray.Variable(variable.dims, values, attributes, encoding)
