"""Describes an HDF5 file as h5netcdf sees it. netCDF cannot open a URL, nor some types."""

from contextlib import closing, suppress
from functools import partial
from typing import Any

import h5py
import numpy as np

from fastchunk._datasets.description import (
    STRING,
    Attributes,
    Description,
    Dimension,
    Strings,
    UserType,
    Variable,
    name_of,
    path_in,
    scopes_of,
    text_of,
)
from fastchunk._datasets.file_parts import H5pyPart, dataset_in
from fastchunk._datasets.files import File, LocalFile
from fastchunk._datasets.from_netcdf import default_fill_of, fill_of
from fastchunk._datasets.keeper import Keeper
from fastchunk._plan.boxes import box_around
from fastchunk._plan.errors import NotNative
from fastchunk._sources.adapt import new_source
from fastchunk._storage.forks import imported

CLASSIC_MARK = "_nc3_strict"


def describe_hdf5(file: File, stream: Any, keeper: Keeper) -> Description:
    h5netcdf = imported("h5netcdf", "xarray")
    with (
        h5py.File(stream) as root,
        closing(h5netcdf.File(stream, "r", phony_dims="sort")) as as_netcdf,
    ):
        walk = _Walk(file, root, keeper)
        walk.add_group(as_netcdf)
        walk.found.is_classic = CLASSIC_MARK in root.attrs
    return walk.found


class _Walk:
    def __init__(self, file: File, root: h5py.File, keeper: Keeper) -> None:
        self._file, self._root, self._keeper = file, root, keeper
        self.found = Description(file.location)

    def add_group(self, group: Any) -> None:
        found, path = self.found, group.name
        found.groups[path] = self._attributes_of(self._root[path], group.attrs, path)
        for name, dimension in group.dimensions.items():
            found.dimensions[path_in(path, name)] = Dimension(
                dimension.size, dimension.isunlimited()
            )
        for name, item in self._root[path].items():
            if isinstance(item, h5py.Datatype) and (user_type := _user_type(item.dtype)):
                found.types[path_in(path, name)] = user_type
        for name, variable in group.variables.items():
            self._add_variable(variable, path, name)
        for child in group.groups.values():
            self.add_group(child)

    def _add_variable(self, stored: Any, group: str, name: str) -> None:
        found, dataset = self.found, dataset_in(self._root, path := path_in(group, name))
        text = h5py.check_string_dtype(dtype := dataset.dtype)
        dtype = STRING if text and text.length is None else dtype.newbyteorder("=")
        is_opaque = dtype.kind == "V" and not dtype.names
        if dataset.shape is None or is_opaque or (dtype.hasobject and dtype != STRING):
            found.obstacles[path] = "has a type or a shape that netCDF lacks"
            return
        dtype = np.dtype(dtype.str) if dtype.metadata else dtype
        dimensions = tuple(
            next(filter(found.dimensions.__contains__, (path_in(g, dim) for g in scopes_of(group))))
            for dim in stored.dimensions
        )
        shape = tuple(found.dimensions[one].length for one in dimensions)
        part = H5pyPart(self._file, path, shape, dtype, dataset.chunks)
        part.is_in_local_files = isinstance(self._file, LocalFile)
        if part.is_in_local_files:
            part.look_at(dataset.id, with_index=False)
        else:
            with suppress(NotNative):
                part.remote_encoding = new_source(dataset).encoding()
        attributes = self._attributes_of(dataset, stored.attrs, path)
        user_type = self._type_named(_user_type(dataset.dtype), path)
        variable = Variable(dimensions, part, attributes, fill_of(part), user_type)
        part.fill = default_fill_of(variable)
        read = partial(part.read_from, self._root, box_around(shape))
        values = self._keeper.held(part, variable.dims == (name_of(path),), read)
        found.variables[path] = variable.changed(values=values)

    def _type_named(self, user_type: UserType | None, variable: str) -> str | None:
        """A type that the file does not name is named after its variable."""
        if user_type is None:
            return None
        types = self.found.types
        path = next((path for path, one in types.items() if one == user_type), f"{variable}_t")
        types[path] = user_type
        return path

    def _attributes_of(self, owner: Any, visible: Any, path: str) -> Attributes:
        attributes = {}
        for name in visible:
            if (value := _attribute(owner.attrs[name])) is None:
                self.found.obstacles[path] = f"has the attribute {name} of a type that netCDF lacks"
            else:
                attributes[name] = value
        return self._keeper.attributes(attributes)


def _attribute(value: Any) -> Any:
    if isinstance(value, h5py.Empty):
        return "" if value.dtype.kind == "S" else np.empty(0, value.dtype)
    if isinstance(value, bytes):
        return text_of(value)
    items = np.ravel(value)
    if items.dtype.kind in "iuf":
        items = items.astype(items.dtype.newbyteorder("="))
        return items[0] if len(items) == 1 else items
    if items.dtype.kind == "b":
        return np.asarray(value).tolist()
    if all(isinstance(item, str | bytes) for item in items):
        return Strings(text_of(item) if isinstance(item, bytes) else str(item) for item in items)
    return None


def _user_type(dtype: np.dtype[Any]) -> UserType | None:
    if labels := h5py.check_enum_dtype(dtype):
        return UserType("enum", np.dtype(dtype.str[1:]), {k: int(v) for k, v in labels.items()})
    return UserType("compound", dtype.newbyteorder("=")) if dtype.names else None
