"""Gives times the units of the first file, where each file counts from a date of its own."""

import posixpath
from contextlib import suppress
from typing import Any

import numpy as np
import xarray

from fastchunk._convert.files import File

_PACKING = {"scale_factor", "add_offset", "_Unsigned"}


def unify_units_of_time(files: list[File], large: set[str]) -> None:
    """Times that cannot be restated exactly stay as they are, and joining then refuses them."""
    for path, first in files[0].variables.items():
        units = first.attrs.get("units")
        if " since " not in str(units) or any(path not in file.variables for file in files):
            continue
        if all(file.variables[path].attrs.get("units") == units for file in files):
            continue
        paths = [path, *_bounds_without_units(files[0], path)]
        if not large.intersection(paths):
            with suppress(ValueError, KeyError, OverflowError, ImportError):
                _restate_all(files, paths, units)


def _bounds_without_units(file: File, path: str) -> list[str]:
    """Such bounds take the units of their time."""
    named = (file.variables[path].attrs.get(key) for key in ("bounds", "climatology"))
    bounds = [posixpath.join(posixpath.dirname(path), str(name)) for name in named if name]
    return [p for p in bounds if p in file.variables and "units" not in file.variables[p].attrs]


def _restate_all(files: list[File], paths: list[str], units: str) -> None:
    """The first path is that of the time. If this raises an error, it has changed nothing."""
    time = paths[0]
    restated = {
        path: [_restated(file.variables[path], file.variables[time].attrs, units) for file in files]
        for path in paths
    }
    for path, arrays in restated.items():
        dtype = files[0].variables[path].dtype
        with np.errstate(invalid="ignore"):
            fits = all(np.array_equal(array.astype(dtype), array) for array in arrays)
        for file, array in zip(files, arrays, strict=True):
            file.variables[path].values = array.astype(dtype if fits else "f8")
            file.variables[path].encoding.pop("dtype", None)
    for file in files:
        file.variables[time].attrs["units"] = units


def _restated(variable: Any, attributes: dict[str, Any], units: str) -> Any:
    """Raises ValueError unless xarray decodes the result to the same times."""
    marks = [variable.attrs.get(key) for key in ("_FillValue", "missing_value")]
    has_gaps = any(np.isin(variable.values, mark).any() for mark in marks if mark is not None)
    if has_gaps or _PACKING & variable.attrs.keys():
        raise ValueError
    coder = xarray.coders.CFDatetimeCoder()
    calendar = {"calendar": attributes.get("calendar", "standard")}

    def decoded(values: Any, its_units: str) -> Any:
        stored = xarray.Variable(variable.dims, values, {"units": its_units} | calendar)
        return coder.decode(stored).values

    times = decoded(variable.values, attributes["units"])
    encoding = {"units": units, "dtype": np.dtype("f8")} | calendar
    values = coder.encode(xarray.Variable(variable.dims, times, encoding=encoding)).values
    if not np.array_equal(decoded(values, units), times):
        raise ValueError
    return values
