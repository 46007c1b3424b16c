"""Unpacks and packs a variable's values, by the attributes that xarray decodes them with."""

from functools import partial
from typing import Any

import numpy as np
import xarray
from numpy.typing import NDArray
from xarray.backends import BackendArray

from fastchunk._datasets import xarray_internals as internals
from fastchunk._datasets.description import Attributes, Variable, are_equal, plain
from fastchunk._datasets.unpacking import fused
from fastchunk._parts.calculated import Calculated
from fastchunk._parts.composed import Converted
from fastchunk._parts.part import Part
from fastchunk._plan.conversion import DType, Unpacking

SCALING, MARKS = ("scale_factor", "add_offset"), ("_FillValue", "missing_value")
PACKING = (*SCALING, *MARKS, "_Unsigned")
LIMITS = ("valid_min", "valid_max", "valid_range")


class Inexact(ValueError):
    """A value would change if it were packed."""


def packing_of(variable: Variable) -> Attributes:
    """A float's fill value of NaN changes nothing, and so is left out."""
    packing = {
        key: plain(variable.attributes[key]) for key in PACKING if key in variable.attributes
    }
    is_float = variable.dtype.kind == "f"
    return {
        k: v for k, v in packing.items() if not (k in MARKS and is_float and are_equal(v, np.nan))
    }


def difference_in_packing(one: Variable, other: Variable) -> str | None:
    """Returns the name of an attribute that gives the stored numbers another meaning, if any."""
    if one.attributes is other.attributes:
        return None
    ours, theirs = packing_of(one), packing_of(other)
    return next((key for key in PACKING if not are_equal(ours.get(key), theirs.get(key))), None)


def unpacked(variable: Variable) -> Variable:
    """The result has no packing, and its valid limits are unpacked too."""
    values, packing = variable.values, packing_of(variable)
    attributes = variable.without(PACKING)
    if scaling := {key: value for key, value in packing.items() if key not in MARKS}:
        attributes = variable.without(PACKING + LIMITS) | _unpacked_limits(variable, scaling)
    if packing:
        values = _natively_unpacked(values, packing) or _unpacked_by_xarray(values, packing)
    fill = values.dtype.type("nan") if values.dtype.kind == "f" else None
    return variable.changed(values=values, attributes=attributes, fill=fill, user_type=None)


def _unpacked_limits(variable: Variable, scaling: Attributes) -> Attributes:
    """A limit that is a float, where the variable holds integers, is unpacked already."""
    limits = {}
    is_falling = np.ravel(scaling.get("scale_factor", 1))[0] < 0
    opposite = {"valid_min": "valid_max", "valid_max": "valid_min"}
    for key in filter(variable.attributes.__contains__, LIMITS):
        given = np.ravel(variable.attributes[key])
        if given.dtype.kind in "iu" or given.dtype.kind == variable.dtype.kind:
            stored = given.astype(variable.dtype) if "_Unsigned" in scaling else given
            given = np.sort(decoded(stored, scaling))
            key = opposite.get(key, key) if is_falling else key
        limits[key] = given[0] if len(given) == 1 else given
    return limits


def packed_exactly(values: Part, dtype: DType, packing: Attributes) -> Part:
    """Reading the result raises Inexact if a value would not unpack to what it was."""
    return Calculated(values, dtype, partial(pack, dtype=dtype, packing=packing))


def pack(values: NDArray[Any], dtype: DType, packing: Attributes) -> NDArray[Any]:
    numbers = np.asarray(values)
    signed = str(packing.get("_Unsigned", "")).lower()
    held = np.dtype({"true": "u", "false": "i"}.get(signed, dtype.kind) + str(dtype.itemsize))
    with np.errstate(all="ignore"):
        if packing.keys() & SCALING:
            numbers = numbers.astype("f8") - np.ravel(packing.get("add_offset", 0))[0]
            numbers = numbers / np.ravel(packing.get("scale_factor", 1))[0]
        is_rounded = dtype.kind in "iu" and numbers.dtype.kind == "f"
        numbers = np.rint(numbers) if is_rounded else numbers
        packed = np.array(numbers.astype(held if dtype.kind in "iu" else dtype).astype(dtype))
        if marks := [np.ravel(packing[key])[0] for key in MARKS if key in packing]:
            packed[values != values] = np.array(marks[0]).astype(dtype)
        back = decoded(packed, packing)
        is_same = ((back == values) & (back.astype(values.dtype) == values)) | (
            (back != back) & (values != values)
        )
    if not is_same.all():
        raise Inexact(f"{values[~is_same].flat[0]} would become {back[~is_same].flat[0]}")
    return packed


def decoded(values: NDArray[Any], packing: Attributes) -> NDArray[Any]:
    return np.asarray(_decoded(values, packing).values) if packing else values


def _decoded(values: Any, packing: Attributes) -> Any:
    stored = xarray.Variable([f"axis{n}" for n in range(len(values.shape))], values, packing)
    return internals.decode_cf_variable("", stored, decode_times=False, decode_timedelta=False)


class _Unread(BackendArray):
    def __init__(self, dtype: DType) -> None:
        self.shape, self.dtype = (1,), dtype


def _natively_unpacked(values: Part, packing: Attributes) -> Part | None:
    """xarray's lazy decoding of an array that is never read shows the steps that it takes."""
    lazy = _decoded(internals.LazilyIndexedArray(_Unread(values.dtype)), packing)
    unpacking: Unpacking | None = Unpacking.none(values.dtype)
    for layer in internals.layers_of(lazy)[1:]:
        if unpacking and type(layer) is not internals.LazilyIndexedArray:
            unpacking = fused(unpacking, layer)
    return Converted(values, unpacking.conversion) if unpacking else None


def _unpacked_by_xarray(values: Part, packing: Attributes) -> Part:
    dtype = decoded(np.zeros(1, values.dtype), packing).dtype
    return Calculated(values, dtype, partial(decoded, packing=packing))
