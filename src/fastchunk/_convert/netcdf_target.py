"""A netCDF-4 file as a target. netCDF writes its metadata, and h5py then stores the chunks."""

import json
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
from fastchunk._sources.hdf5.copied import netcdf_names


class NetcdfTarget(Target):
    usual_compression = "deflate"

    def require_fit(self, contents: Contents) -> None:
        for path, variable in contents.variables.items():
            if variable.dtype.kind == "V" or variable.dtype == "f2":
                raise ValueError(
                    f"xarray cannot write {path[1:]} to netCDF, because it has dtype "
                    f"{variable.dtype}; choose the others with `variables`"
                )
            if variable.dtype.kind == "S" and len(variable.attrs.get("_FillValue") or "") > 1:
                raise ValueError(
                    f"netCDF would keep only the first character of the _FillValue of {path[1:]}; "
                    "choose the others with `variables`"
                )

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
                self._keep_permissions(place)
                os.replace(place, self.location)
            else:
                self._system.put_file(place, self._path)
        finally:
            with suppress(FileNotFoundError):
                os.remove(place)


def _dataset_in(file: h5py.File, contents: Contents, path: str) -> h5py.Dataset:
    dataset = file[next((name for name in netcdf_names(path) if name in file), path)]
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
            # Scalar characters, as grid mappings often are, are written without xarray, because it
            # would add a dimension to them.
            single = {name for name, one in variables.items() if _is_single_character(one)}
            others = {name: one for name, one in variables.items() if name not in single}
            attributes = _for_netcdf(contents.attributes[group])
            store.store(others, attributes, writer=writer, unlimited_dims=unlimited)  # type: ignore[no-untyped-call]
            for name in sorted(single):
                fill = variables[name].attrs.get("_FillValue")
                node.createVariable(name, "S1", fill_value=fill)[...] = variables[name].values
            # Add the attributes that xarray omits: those that bounds share with their coordinate.
            for name, variable in variables.items():
                for key in variable.attrs.keys() - {"_FillValue", *node[name].ncattrs()}:
                    node[name].setncattr(key, variable.attrs[key])
                # This is set as an attribute, because in the encoding it would make netCDF round
                # the values again.
                encoding = contents.variables[posixpath.join(group, name)].encoding
                if (digit := encoding.get("least_significant_digit")) is not None:
                    node[name].setncattr("least_significant_digit", digit)


def _is_single_character(variable: Any) -> bool:
    return variable.dtype == "S1" and not (variable.dims or "char_dim_name" in variable.encoding)


def _for_netcdf(attributes: dict[str, Any]) -> dict[str, Any]:
    """Returns the attributes, with JSON text in place of any value that netCDF has no type for."""

    def fits(value: Any) -> bool:
        if not isinstance(value, list):
            return not isinstance(value, bool | dict | None)
        kinds = set(map(type, value))
        return kinds <= {str} or kinds <= {int, float}

    return {name: value if fits(value) else json.dumps(value) for name, value in attributes.items()}


def _text(variable: Any, attributes: dict[str, Any], encoding: dict[str, Any]) -> Any:
    values, old = variable.data, variable.encoding
    encoding |= {key: old[key] for key in ("dtype", "char_dim_name") if key in old}
    if np.dtype(old.get("dtype", values.dtype)).kind == "T":
        # An older xarray cannot write NumPy's StringDType to netCDF.
        values, encoding["dtype"] = values.astype(object), str
    if "_Encoding" in old and "char_dim_name" in old:
        # The strings are encoded and padded here, because xarray would shorten the character
        # dimension to the longest string.
        attributes["_Encoding"] = old["_Encoding"]
        values = np.char.encode(values.astype(str), old["_Encoding"])
        values = values.astype(f"S{max(values.itemsize, old.get('original_shape', [1])[-1])}")
    return xarray.Variable(variable.dims, values, attributes, encoding)


def _encoded(contents: Contents, path: str) -> Any:
    variable, (kind, level) = contents.variables[path], contents.compression
    values, is_large = variable.data, path in contents.fills
    attributes = _for_netcdf(variable.attrs)
    encoding: dict[str, Any] = {} if "_FillValue" in attributes else {"_FillValue": None}
    if variable.dtype.kind in "OSUT":
        return _text(variable, attributes, encoding)

    # Enums and booleans get their stored dtype here, because xarray would copy all the values to
    # convert them.
    dtype = np.dtype(variable.encoding.get("dtype", variable.dtype))
    dtype = dtype if "enum_name" in (dtype.metadata or ()) else variable.dtype
    if dtype.kind == "b":
        dtype, attributes["dtype"] = np.dtype("i1"), "bool"
    values = without_values(values.shape, dtype) if is_large else values.astype(dtype)
    # Small variables use deflate, because netCDF's Blosc filter fails on incompressible data.
    if kind.startswith("blosc") and not is_large:
        kind = "deflate"
    if variable.dims:
        encoding["chunksizes"] = contents.layouts[path].chunks
    if variable.dims and kind != "none":
        name = "zlib" if kind == "deflate" else kind.replace("-", "_")
        level = level or (3 if kind == "zstd" else 0)
        encoding |= {"compression": name, "complevel": level, "shuffle": kind == "deflate"}
    return xarray.Variable(variable.dims, values, attributes, encoding)
