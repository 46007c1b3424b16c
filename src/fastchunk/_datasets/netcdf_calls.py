"""Calls into the netCDF library, for what netCDF4 would blur. The caller must hold xarray's lock.

netCDF4 gives text and strings alike, finds dimensions by their names alone, and reads into memory
that it has not cleared.
"""

import ctypes
import os
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastchunk._datasets.description import Attributes, Strings, bytes_of, text_of
from fastchunk._plan.boxes import Box
from fastchunk._plan.conversion import DType
from fastchunk._storage.forks import imported
from fastchunk._storage.linked import library_behind

_GLOBAL, _CHAR, _STRING = -1, 2, 12
_TYPES = "i1", "S1", "i2", "i4", "f4", "f8", "u1", "u2", "u4", "i8", "u8"
_NUMBERS = dict(enumerate(map(np.dtype, _TYPES), 1))
_CODES = {dtype: code for code, dtype in _NUMBERS.items()}


def attributes_of(owner: Any) -> tuple[Attributes, list[str]]:
    """Returns the attributes of a group or a variable, and the names of those of other types."""
    ids, found, others = _ids_of(owner), Attributes(), []
    code, length = ctypes.c_int(), ctypes.c_size_t()
    answers = ctypes.byref(code), ctypes.byref(length)
    for name in owner.ncattrs():
        _call("nc_inq_att", *ids, key := name.encode(), *answers)
        dtype = _NUMBERS.get(code.value)
        if name == "_FillValue" and code.value > _STRING and np.dtype(owner.dtype).kind in "iu":
            dtype = owner.dtype  # It has the type of its enum.
        if code.value == _STRING:
            texts = owner.getncattr(name)
            found[name] = Strings([texts] if isinstance(texts, str) else texts)
        elif dtype is None:
            others.append(name)
        else:
            stored = ctypes.create_string_buffer(length.value * dtype.itemsize)
            _call("nc_get_att", *ids, key, stored)
            if code.value == _CHAR:
                found[name] = text_of(stored.raw)
            else:
                numbers = np.frombuffer(stored.raw, dtype)
                found[name] = numbers[0] if len(numbers) == 1 else numbers
    return found, others


def set_attribute(owner: Any, name: str, value: str | Strings | NDArray[Any] | np.generic) -> None:
    stored: Any
    if isinstance(value, Strings):
        texts = list(map(bytes_of, value))
        code, length, stored = _STRING, len(texts), (ctypes.c_char_p * len(texts))(*texts)
    elif isinstance(value, str):
        stored = bytes_of(value) or (b"\0" if name == "_FillValue" else b"")
        code, length = _CHAR, len(stored)
    else:
        code, length, stored = _CODES[value.dtype], value.size, value.tobytes()
    ids, key = _ids_of(owner), name.encode()
    if name == "_FillValue" and ids[1] != _GLOBAL:
        _call("nc_inq_vartype", *ids, ctypes.byref(own := ctypes.c_int()))
        if own.value > _STRING and getattr(value, "dtype", None) == owner.dtype:
            code = own.value
        elif code != own.value or length != 1:
            # netCDF writes a fill value of another type only under another name.
            key = b"_FillValue of another type"
    _call("nc_put_att", *ids, key, code, ctypes.c_size_t(length), stored)
    if key != name.encode():
        _call("nc_rename_att", *ids, key, name.encode())


def dimension_ids_of(variable: Any) -> list[int]:
    ids = (ctypes.c_int * variable.ndim)()
    _call("nc_inq_vardimid", *_ids_of(variable), ids)
    return list(ids)


def read_box(variable: Any, box: Box, dtype: DType) -> NDArray[Any]:
    """What has never been written reads as zeros, if the variable has no fill value."""
    axes = [range(axis.start, axis.stop, axis.step or 1) for axis in box]
    shape, sizes = tuple(map(len, axes)), ctypes.c_size_t * len(axes)
    where = sizes(*(a.start for a in axes)), sizes(*shape), sizes(*(a.step for a in axes))
    if dtype.kind != "T":
        values = np.zeros(shape, dtype)
        _call("nc_get_vars", *_ids_of(variable), *where, ctypes.c_void_p(values.ctypes.data))
        return values
    pointers = (ctypes.c_char_p * int(np.prod(shape)))()
    _call("nc_get_vars", *_ids_of(variable), *where, pointers)
    try:
        return np.array([(text or b"").decode() for text in pointers], dtype).reshape(shape)
    finally:
        _call("nc_free_string", ctypes.c_size_t(len(pointers)), pointers)


def write_box(variable: Any, box: Box, values: NDArray[Any]) -> None:
    stored: Any
    if values.dtype.kind == "T":
        stored = (ctypes.c_char_p * values.size)(*(text.encode() for text in values.flat))
    else:
        values = np.ascontiguousarray(values)
        stored = ctypes.c_void_p(values.ctypes.data)
    sizes = ctypes.c_size_t * len(box)
    starts, counts = sizes(*(a.start for a in box)), sizes(*(a.stop - a.start for a in box))
    _call("nc_put_vara", *_ids_of(variable), starts, counts, stored)


def _ids_of(owner: Any) -> tuple[int, int]:
    is_variable = hasattr(type(owner), "_varid")
    return owner._grpid, owner._varid if is_variable else _GLOBAL


def _call(name: str, *arguments: Any) -> None:
    if (status := getattr(_library(), name)(*arguments)) > 0:
        raise OSError(status, os.strerror(status))
    if status:
        raise OSError(_library().nc_strerror(status).decode())


@cache
def _library() -> ctypes.CDLL:
    extension = imported("netCDF4._netCDF4", "xarray").__file__
    library = library_behind(extension, "nc_strerror", ctypes.CDLL)
    library.nc_strerror.restype = ctypes.c_char_p
    return library
