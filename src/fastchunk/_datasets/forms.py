"""Gives variables the forms in which netCDF stores booleans, byte strings and NumPy's times."""

import numpy as np

from fastchunk._datasets.description import Description, Dimension, Variable, group_of, path_in
from fastchunk._parts.calculated import Calculated, Characters
from fastchunk._parts.composed import Converted
from fastchunk._plan.conversion import Conversion

_UNITS = {"D": "days", "h": "hours", "m": "minutes", "s": "seconds"}
_UNITS |= {"ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}


def in_netcdf_forms(dataset: Description) -> Description:
    """These are the forms that xarray decodes into the same values."""
    dimensions, variables = dict(dataset.dimensions), dict(dataset.variables)
    for path, variable in dataset.variables.items():
        dtype = variable.dtype
        if dtype.kind == "b":
            values = Converted(variable.values, Conversion(np.dtype("i1")))
            attributes = variable.without(["_FillValue"]) | {"dtype": "bool"}
            variables[path] = variable.changed(values=values, attributes=attributes, fill=None)
        elif dtype.kind in "mM":
            variables[path] = _as_counts(variable)
        elif dtype.kind == "S" and dtype.itemsize > 1:
            letters = path_in(group_of(path), f"string{dtype.itemsize}")
            while dimensions.setdefault(letters, Dimension(dtype.itemsize))[0] != dtype.itemsize:
                letters += "_"
            variables[path] = variable.changed(
                dimensions=(*variable.dimensions, letters),
                values=Characters(variable.values),
                fill=None,
                shards=None,
            )
    return dataset.changed(dimensions=dimensions, variables=variables)


def _as_counts(variable: Variable) -> Variable:
    values, kind = variable.values, variable.dtype.kind
    unit, multiple = np.datetime_data(variable.dtype)
    if unit not in _UNITS or multiple != 1:
        unit = unit if unit in _UNITS else "D" if unit in "YMW" else "ns"
        values = Calculated(values, np.dtype(f"{kind}8[{unit}]"))
    meaning = {"units": f"{_UNITS[unit]} since 1970-01-01", "calendar": "proleptic_gregorian"}
    if kind == "m":
        resolution = unit if unit.endswith("s") else "s"
        meaning = {"units": _UNITS[unit], "dtype": f"timedelta64[{resolution}]"}
    counts = Converted(values, Conversion(np.dtype("i8")))
    return variable.changed(values=counts, attributes=variable.attributes | meaning, fill=None)
