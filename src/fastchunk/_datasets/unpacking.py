"""Translates xarray's masking, scaling and casts into conversions with bit-identical results."""

from functools import partial
from typing import Any

import numpy as np

from fastchunk._datasets import xarray_internals as internals
from fastchunk._plan.conversion import Conversion, Unpacking
from fastchunk._plan.errors import NotNative


def fused(unpacking: Unpacking, layer: Any) -> Unpacking | None:
    """Returns `unpacking` followed by the operation of `layer`, one of xarray's lazy arrays.

    Returns None if the core cannot reproduce that operation.
    """
    try:
        result = _followed_by(unpacking.conversion, layer)
    except (NotNative, TypeError, ValueError, OverflowError):  # xarray reports odd attributes.
        return None
    return Unpacking(unpacking.packed, result) if result.dtype == layer.dtype else None


def _followed_by(conversion: Conversion, layer: Any) -> Conversion:
    if type(layer) is internals.TO_NATIVE_ORDER:
        return conversion.astype(layer.dtype)
    function = getattr(layer, "func", None)
    if isinstance(function, partial) and not function.args:
        if function.func is internals.APPLY_MASK:
            return _masked(conversion, **function.keywords)
        if function.func is internals.SCALE_AND_OFFSET:
            return _scaled(conversion, **function.keywords)
        if function.func is np.asarray and function.keywords.keys() == {"dtype"}:  # `_Unsigned`
            return conversion.astype(layer.dtype)
    raise NotNative


def _masked(
    conversion: Conversion, encoded_fill_values: Any, decoded_fill_value: Any, dtype: Any
) -> Conversion:
    conversion = conversion.astype(dtype := np.dtype(dtype))
    for value in encoded_fill_values:
        # Fall back if NumPy would compare integers as floats, because several different integers
        # could then equal the fill value.
        compared_as = np.result_type(dtype, np.asarray(value).dtype)
        if compared_as.kind != dtype.kind or np.ndim(value) != 0:
            raise NotNative
        with np.errstate(all="ignore"):
            nearest = np.array([value]).astype(dtype)
            if (nearest == value)[0]:  # Otherwise no element can equal it.
                conversion = conversion.replaced(nearest[0], decoded_fill_value)
    return conversion


def _scaled(conversion: Conversion, scale_factor: Any, add_offset: Any, dtype: Any) -> Conversion:
    if (dtype := np.dtype(dtype)).kind != "f":
        raise NotNative
    conversion = conversion.astype(dtype)
    for kind, operand in (("multiply", scale_factor), ("add", add_offset)):
        if operand is not None:
            conversion = conversion.calculated(kind, operand).astype(dtype)
    return conversion
