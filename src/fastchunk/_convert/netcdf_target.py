"""A new netCDF-4 file. netCDF writes its metadata and text, and h5py then stores the numbers."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import h5py
import netCDF4
import numpy as np
from numpy.typing import NDArray

from fastchunk._convert.options import Compression, Layout
from fastchunk._convert.publishing.publisher import Publisher
from fastchunk._convert.target import CopyValues, NewTarget, difference
from fastchunk._copy.destinations import ArrayDestination, Destination
from fastchunk._datasets import netcdf_calls
from fastchunk._datasets.agreement import as_dtype
from fastchunk._datasets.description import (
    STRING,
    Attributes,
    Description,
    Dimension,
    Strings,
    UserType,
    Variable,
    group_of,
    name_of,
    path_in,
    scopes_of,
)
from fastchunk._datasets.file_parts import dataset_in
from fastchunk._datasets.files import File, netcdf_root
from fastchunk._datasets.forms import in_netcdf_forms
from fastchunk._datasets.from_hdf5 import CLASSIC_MARK
from fastchunk._datasets.from_netcdf import default_fill_of, describe_netcdf
from fastchunk._datasets.keeper import Keeper
from fastchunk._datasets.xarray_internals import NETCDF_LOCK
from fastchunk._parts.composed import Converted
from fastchunk._plan.boxes import Box
from fastchunk._plan.conversion import Conversion

USUAL_COMPRESSION = "deflate"
# Smaller variables get deflate in place of Blosc, whose filter fails on what it cannot shrink.
_LEAST_FOR_BLOSC = 256 * 1024
_CLASSIC_TYPES = "S1", "i1", "i2", "i4", "f4", "f8"


def fitted_to_netcdf(dataset: Description) -> Description:
    """Returns what netCDF will hold, or raises ValueError."""
    for path, variable in dataset.variables.items():
        if variable.dtype.kind == "S" and len(variable.fill_value() or "") > 1:
            raise _refusal(path, "it would keep only the first character of its _FillValue")
        if variable.dtype.str[1:] in ("f2", "f16", "c32") or (
            variable.dtype.str[1] == "V" and not variable.dtype.names
        ):
            raise _refusal(path, f"it has no type for {variable.dtype}")
    dataset = in_netcdf_forms(dataset)
    types = {path: _aligned(user_type) for path, user_type in dataset.types.items()}
    variables = {}
    for path, variable in dataset.variables.items():
        if variable.dtype.kind in "cV":
            variable = _as_records(path, variable, types)
        attributes = _fitted(variable.attributes)
        if variable.dtype == STRING and isinstance(fill := attributes.get("_FillValue"), str):
            attributes["_FillValue"] = Strings([fill])
        variables[path] = variable.changed(attributes=attributes)
    used = {path for variable in variables.values() for path in variable.dimensions}
    # An empty dimension is unlimited, and an unlimited one is as long as its variables are.
    dimensions = {
        path: Dimension(0, True)
        if not one.length or (one.is_unlimited and path not in used)
        else one
        for path, one in dataset.dimensions.items()
    }
    groups = {path: _fitted(attributes) for path, attributes in dataset.groups.items()}
    return dataset.changed(groups=groups, dimensions=dimensions, types=types, variables=variables)


class NetcdfTarget(NewTarget):
    def __init__(
        self,
        publisher: Publisher,
        dataset: Description,
        layouts: dict[str, Layout],
        compression: Compression,
        overwrite: bool,
    ) -> None:
        super().__init__(publisher, dataset, layouts, overwrite)
        self._compression = compression
        with self._defined(f"rehearsal of {id(self)}", diskless=True):
            pass

    def fill_of(self, path: str) -> Any:
        return (
            default_fill_of(variable)
            if _is_for_h5py(variable := self._dataset.variables[path])
            else None
        )

    def write(self, copy: CopyValues, check_sources: Callable[[], None]) -> None:
        numbers = [path for path, one in self._dataset.variables.items() if _is_for_h5py(one)]
        with self._publisher.publishing(overwrite=self._overwrite) as place:
            with self._defined(place) as variables:
                for path in self.values.keys() - numbers:
                    copy(path, _ByNetcdf(variables[path], self._dataset.variables[path]))
            with h5py.File(place, "r+") as file:
                if self._dataset.is_classic and _fits_classic_model(self._dataset):
                    # If netCDF4 made such a file, it would put each _FillValue first.
                    file.attrs[CLASSIC_MARK] = np.int32(1)
                for path in numbers:
                    if (dataset := dataset_in(file, path)).shape != self.values[path].shape:
                        dataset.resize(self.values[path].shape)  # It has an unlimited dimension.
                    copy(path, ArrayDestination(dataset))
            check_sources()
            if odd := difference(self._dataset, describe_netcdf(File(place), Keeper(0))):
                raise ValueError(f"netCDF has not kept {odd}")

    @contextmanager
    def _defined(self, path: str, *, diskless: bool = False) -> Iterator[dict[str, Any]]:
        """Yields the variables. The lock is free meanwhile, because a source may need it."""
        with NETCDF_LOCK:
            root = netcdf_root(netCDF4, path, "w", diskless=diskless)
        try:
            with NETCDF_LOCK:
                variables = self._define(root)
                root.sync()
            yield variables
        finally:
            with NETCDF_LOCK:
                root.close()

    def _define(self, root: Any) -> dict[str, Any]:
        dataset, groups = self._dataset, {"/": root}
        dimensions, types, variables = {}, {}, {}
        path = "/"
        try:
            for path, attributes in dataset.groups.items():
                if path != "/":
                    groups[path] = groups[group_of(path)].createGroup(name_of(path))
                _set_attributes(groups[path], attributes)
            for path, (length, is_unlimited) in dataset.dimensions.items():
                create = groups[group_of(path)].createDimension
                dimensions[path] = create(name_of(path), None if is_unlimited else length)
            for path, user_type in dataset.types.items():
                types[path] = _create_type(groups[group_of(path)], name_of(path), user_type)
            for path, variable in dataset.variables.items():
                kind = types.get(
                    variable.user_type or "", str if variable.dtype == STRING else variable.dtype
                )
                own = [dimensions[one] for one in variable.dimensions]
                create = groups[group_of(path)].createVariable
                variables[path] = create(name_of(path), kind, own, **self._storage_of(path))
                _set_attributes(variables[path], variable.attributes)
        except (RuntimeError, OSError, ValueError, TypeError) as error:
            raise ValueError(f"netCDF cannot keep {path[1:] or 'the dataset'}: {error}") from error
        return variables

    def _storage_of(self, path: str) -> dict[str, Any]:
        variable, (kind, level) = self._dataset.variables[path], self._compression
        if not variable.dimensions:
            return {}
        storage: dict[str, Any] = {"chunksizes": self.layouts[path].chunks, "chunk_cache": 2**20}
        if kind == "none" or variable.dtype == STRING:
            return storage
        is_small = variable.values.nbytes <= _LEAST_FOR_BLOSC
        if kind.startswith("blosc") and (is_small or not _is_for_h5py(variable)):
            kind = "deflate"
        name = "zlib" if kind == "deflate" else kind.replace("-", "_")
        level = level or (3 if kind == "zstd" else 0)
        return storage | {"compression": name, "complevel": level, "shuffle": kind == "deflate"}


class _ByNetcdf(Destination):
    def __init__(self, stored: Any, variable: Variable) -> None:
        self._stored, self.shape, self.dtype = stored, variable.values.shape, variable.dtype

    def write(self, box: Box, values: NDArray[Any], threads: int | None) -> None:
        with NETCDF_LOCK:
            netcdf_calls.write_box(self._stored, box, values)


def _is_for_h5py(variable: Variable) -> bool:
    return bool(variable.dimensions) and variable.dtype.kind in "iuf"


def _fits_classic_model(dataset: Description) -> bool:
    variables = dataset.variables.values()
    owners = dataset.groups["/"], *(variable.attributes for variable in variables)
    values = *variables, *(value for attributes in owners for value in attributes.values())
    unlimited = [path for path, one in dataset.dimensions.items() if one.is_unlimited]
    return (
        len(dataset.groups) == 1
        and len(unlimited) < 2
        and not dataset.types
        and not any(set(unlimited) & set(variable.dimensions[1:]) for variable in variables)
        and all(
            isinstance(one, str) or getattr(one, "dtype", "") in _CLASSIC_TYPES for one in values
        )
    )


def _refusal(path: str, reason: str) -> ValueError:
    return ValueError(
        f"netCDF cannot keep {path[1:]}: {reason}; choose the others with `variables`"
    )


def _aligned(user_type: UserType) -> UserType:
    def aligned(dtype: Any) -> Any:
        if dtype.subdtype:
            return np.dtype((aligned(dtype.base), dtype.shape))
        fields = [(name, aligned(dtype[name])) for name in dtype.names or ()]
        if dtype.kind == "S" and dtype.itemsize > 1:
            return np.dtype(("S1", dtype.itemsize))
        return np.dtype(fields, align=True) if fields else dtype

    return user_type._replace(dtype=aligned(user_type.dtype))


def _as_records(path: str, variable: Variable, types: dict[str, UserType]) -> Variable:
    """Complex numbers become the pairs that netCDF4 reads with `auto_complex`."""
    if variable.dtype.kind == "c":
        half = f"f{variable.dtype.itemsize // 2}"
        pairs = np.dtype([("r", half), ("i", half)])
        variable = variable.changed(values=Converted(variable.values, Conversion(pairs)))
    user_type = _aligned(UserType("compound", variable.dtype))
    if any(user_type.dtype[n].shape != variable.dtype[n].shape for n in variable.dtype.names or ()):
        raise _refusal(path, "its records hold byte strings")
    known = (
        one
        for one in types
        if types[one] == user_type and group_of(one) in scopes_of(group_of(path))
    )
    name = variable.user_type or next(known, path_in(group_of(path), f"{name_of(path)}_t"))
    types[name] = user_type
    return as_dtype(variable, user_type.dtype).changed(user_type=name)


def _create_type(group: Any, name: str, user_type: UserType) -> Any:
    if user_type.kind == "enum":
        return group.createEnumType(user_type.dtype, name, user_type.labels)
    create = group.createVLType if user_type.kind == "vlen" else group.createCompoundType
    return create(user_type.dtype, name)


def _set_attributes(owner: Any, attributes: Attributes) -> None:
    for name, value in attributes.items():
        try:
            netcdf_calls.set_attribute(owner, name, value)
        except OSError as error:
            raise ValueError(f"its attribute {name!r}: {error}") from error


def _fitted(attributes: Attributes) -> Attributes:
    return {name: _as_netcdf_attribute(value) for name, value in attributes.items()}


def _as_netcdf_attribute(value: Any) -> Any:
    """What netCDF has no type for becomes JSON text."""
    if isinstance(value, str | Strings):
        return value.rstrip("\0") if isinstance(value, str) else value
    if isinstance(value, np.ndarray | np.generic):
        if value.dtype.kind in "iuf":
            return value.astype("f4") if value.dtype == "f2" else value
        value = value.tolist()
    items = value if isinstance(value, list) else [value]
    kinds = set(map(type, items))
    if kinds == {str}:
        return Strings(items)
    if kinds <= {int, float} and (numbers := np.array(items)).dtype.kind in "iuf":
        return numbers
    return json.dumps(value, default=str)
