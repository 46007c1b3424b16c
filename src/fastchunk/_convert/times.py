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
        # Bounds that have no units of their own take those of their time.
        named = (first.attrs.get(key) for key in ("bounds", "climatology"))
        bounds = [posixpath.join(posixpath.dirname(path), str(name)) for name in named if name]
        paths = [
            path,
            *(
                p
                for p in bounds
                if p in files[0].variables and "units" not in files[0].variables[p].attrs
            ),
        ]
        if large.intersection(paths):
            continue
        with suppress(ValueError, KeyError, OverflowError, ImportError):
            restated = {
                p: [
                    _restated(file.variables[p], file.variables[path].attrs, units)
                    for file in files
                ]
                for p in paths
            }
            for p, arrays in restated.items():
                dtype = files[0].variables[p].dtype
                with np.errstate(invalid="ignore"):
                    fits = all(np.array_equal(a.astype(dtype), a) for a in arrays)
                for file, array in zip(files, arrays, strict=True):
                    variable = file.variables[p]
                    variable.values = array.astype(dtype if fits else "f8")
                    variable.encoding.pop("dtype", None)
            for file in files:
                file.variables[path].attrs["units"] = units


def _restated(variable: Any, attributes: dict[str, Any], units: str) -> Any:
    """Raises ValueError unless xarray decodes the result to the same times."""
    marks = [variable.attrs.get(key) for key in ("_FillValue", "missing_value")]
    if _PACKING & variable.attrs.keys() or any(
        np.isin(variable.values, m).any() for m in marks if m is not None
    ):
        raise ValueError
    coder, calendar = (
        xarray.coders.CFDatetimeCoder(),
        {"calendar": attributes.get("calendar", "standard")},
    )

    def decoded(values: Any, its_units: str) -> Any:
        return coder.decode(
            xarray.Variable(variable.dims, values, {"units": its_units} | calendar)
        ).values

    times = decoded(variable.values, attributes["units"])
    encoding = {"units": units, "dtype": np.dtype("f8")} | calendar
    values = coder.encode(xarray.Variable(variable.dims, times, encoding=encoding)).values
    if not np.array_equal(decoded(values, units), times):
        raise ValueError
    return values
