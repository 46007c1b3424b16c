"""Describes an xarray dataset as it would be stored."""

import json
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import xarray
from numpy.typing import NDArray

from fastchunk._convert.from_dask import DaskPart
from fastchunk._datasets import xarray_internals as internals
from fastchunk._datasets.description import (
    STRING,
    Attributes,
    Description,
    Dimension,
    Strings,
    UserType,
    Variable,
    text_of,
)
from fastchunk._datasets.forms import in_netcdf_forms
from fastchunk._datasets.notes import value_as_json
from fastchunk._datasets.packing import LIMITS, PACKING, SCALING, Inexact, pack, packed_exactly
from fastchunk._parts.arrays import MemoryPart
from fastchunk._parts.calculated import SlicedLeaf
from fastchunk._parts.part import Part
from fastchunk._parts.reads import scanned
from fastchunk._plan.boxes import Box
from fastchunk._plan.conversion import DType

LOCATION = "the dataset"


def describe_xarray(dataset: Any, room: int) -> Description:
    """xarray encodes objects and times in memory. Times larger than `room` become plain counts."""
    variables, attributes = internals.encode_dataset_coordinates(dataset)
    for name, variable in variables.items():
        if not isinstance(variable.dtype, np.dtype):  # It is one of pandas' own.
            variables[name] = xarray.Variable(
                variable.dims, np.asarray(variable.values), variable.attrs
            )
    odd = {
        name: variable.compute()
        for name, variable in variables.items()
        if variable.dtype.kind == "O" or (variable.dtype.kind in "mM" and variable.nbytes <= room)
    }
    for name, variable in odd.items():
        if variable.size and hasattr(variable.values.flat[0], "left"):
            raise ValueError(f"{name} holds intervals, which cannot be stored; give it their edges")
    encoded = internals.cf_encoder(odd, {})[0]
    found = Description(LOCATION, {"/": _attributes(attributes, "the dataset")})
    unlimited = dataset.encoding.get("unlimited_dims") or ()
    for dim, length in dataset.sizes.items():
        is_unlimited = dim == unlimited if isinstance(unlimited, str) else dim in unlimited
        found.dimensions[_path_for(dim)] = Dimension(length, is_unlimited)
    for name, variable in variables.items():
        own = encoded.get(name, variable)
        values = MemoryPart(_without_objects(own.values, name)) if name in odd else _part_of(own)
        dimensions = tuple(map(_path_for, own.dims))
        one = Variable(dimensions, values, _attributes(own.attrs, name))
        labels = getattr(variable.encoding.get("dtype"), "metadata", None) or {}
        if "enum_name" in labels and values.dtype.kind in "iu":
            one = one.changed(user_type=f"/{labels['enum_name']}")
            enum = {label: int(value) for label, value in labels["enum"].items()}
            found.types[f"/{labels['enum_name']}"] = UserType("enum", values.dtype, enum)
        if values.dtype.kind in "mM":
            one = in_netcdf_forms(Description("", variables={"/": one})).variables["/"]
        found.variables[_path_for(name)] = one
    return found


def with_packing(dataset: Description, given: Any, *, is_zarr: bool) -> Description:
    """Packs each variable as its encoding says, unless that would change a value."""
    variables = dict(dataset.variables)
    for path, variable in dataset.variables.items():
        source = given.variables[path[1:]]
        if source.dtype.kind not in "iuf" or variable.attributes.keys() & PACKING:
            continue
        stated = {
            key: source.encoding[key] for key in PACKING if source.encoding.get(key) is not None
        }
        dtype = np.dtype(np.dtype(source.encoding.get("dtype", source.dtype)).str[1:])
        is_plain = dtype == variable.dtype and all(np.all(v != v) for v in stated.values())
        if dtype.kind in "iuf" and not is_plain:
            # JSON has only float64, so that is what xarray unpacks Zarr with.
            packing = {
                k: value_as_json(v) if is_zarr and k in SCALING else v for k, v in stated.items()
            }
            with suppress(Inexact):
                values = _packed(variable.values, dtype, packing)
                attributes = _attributes(stated, path[1:]) | variable.attributes
                packed = variable.changed(values=values, attributes=attributes)
                if (fill := packed.fill_value()) is not None:
                    attributes["_FillValue"] = fill
                variables[path] = packed
                continue
        if variable.dtype.kind == "f" and source.encoding.get("_FillValue", np.nan) is not None:
            rest = variable.without(LIMITS if stated.keys() & SCALING else ())
            variables[path] = variable.changed(
                attributes={"_FillValue": variable.dtype.type("nan")} | rest
            )
    return dataset.changed(variables=variables)


def _packed(values: Part, dtype: DType, packing: Attributes) -> Part:
    if (lazy := DaskPart.behind(values)) is not None:
        packer = partial(pack, dtype=dtype, packing=packing)
        packed = lazy.map_blocks(packer, dtype=dtype, meta=np.empty((0,) * lazy.ndim, dtype))
        packed.any().compute()
        return DaskPart(packed)
    part = packed_exactly(values, dtype, packing)
    for _ in scanned(part):
        pass
    return part


class _XarrayPart(SlicedLeaf):
    def __init__(self, variable: Any) -> None:
        self._variable, self.shape = variable, variable.shape
        self.dtype = STRING if variable.dtype.kind in "UT" else variable.dtype.newbyteorder("=")
        encoding = variable.encoding
        by_dim = encoding.get("preferred_chunks") or {}
        chunks = encoding.get("chunksizes") or encoding.get("chunks")
        chunks = tuple(map(by_dim.get, variable.dims)) if by_dim else chunks
        if chunks and len(chunks) == variable.ndim and all(isinstance(n, int) for n in chunks):
            self.chunks = tuple(chunks)

    def read_slices(self, box: Box) -> NDArray[Any]:
        return np.asarray(self._variable[box].values).astype(self.dtype, copy=False)


def _part_of(variable: Any) -> Part:
    is_in_dask = hasattr(variable.chunks and variable.data, "__dask_graph__")
    is_plain = variable.dtype.kind in "biufc" and variable.dtype.isnative
    return DaskPart(variable.data) if is_in_dask and is_plain else _XarrayPart(variable)


def _without_objects(values: NDArray[Any], name: Any) -> NDArray[Any]:
    """As in xarray, a missing string is stored as an empty one."""
    if values.dtype.kind != "O":
        return values.astype(STRING if values.dtype.kind == "U" else values.dtype.newbyteorder("="))
    items = ["" if item is None or item != item else item for item in values.flat]
    if all(isinstance(item, str) for item in items):
        return np.array(items, STRING).reshape(values.shape)
    if all(isinstance(item, bytes) or item == "" for item in items):
        return np.array(items, "S").reshape(values.shape)
    raise ValueError(f"{name} holds Python objects, which cannot be stored")


def _path_for(name: Any) -> str:
    if not isinstance(name, str) or not name or "/" in name:
        raise ValueError(f"the name {name!r} cannot be stored")
    return f"/{name}"


def _attributes(given: Any, owner: str) -> Attributes:
    def stored(name: str, value: Any) -> Any:
        if isinstance(value, bytes | str):
            return text_of(value) if isinstance(value, bytes) else str(value)
        items = np.ravel(value) if isinstance(value, np.ndarray | np.generic) else None
        if items is not None and items.dtype.kind in "iuf":
            items = items.astype(items.dtype.newbyteorder("="))
            return items[0] if len(items) == 1 else items
        if isinstance(value, float):
            return np.float64(value)
        written = value_as_json(value)
        if isinstance(written, list) and written and all(isinstance(item, str) for item in value):
            return Strings(written)
        if (
            isinstance(value, list | tuple)
            and value
            and all(
                isinstance(x, int | float | np.number) and not isinstance(x, bool) for x in value
            )
        ):
            return np.array(value)
        try:
            json.dumps(written)
        except TypeError:
            raise ValueError(
                f"the attribute {name} of {owner} cannot be stored: {value!r}"
            ) from None
        return written

    return {str(name): stored(name, value) for name, value in given.items()}
