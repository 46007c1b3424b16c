"""Hands a description's variables to xarray, which then interprets them."""

from typing import Any

import numpy as np
import xarray

from fastchunk._datasets.description import STRING, Attributes, Variable, bytes_of, plain


def plain_attributes(attributes: Attributes) -> Attributes:
    return {name: plain(value) for name, value in attributes.items()}


def stored_variable(variable: Variable, data: Any, **encoding: Any) -> Any:
    """Returns what one of xarray's engines would, before any decoding."""
    attributes = plain_attributes(variable.attributes)
    if variable.dtype.kind == "S" and isinstance(fill := attributes.get("_FillValue"), str):
        attributes["_FillValue"] = np.bytes_(bytes_of(fill))
    if "least_significant_digit" in attributes:
        encoding["least_significant_digit"] = attributes.pop("least_significant_digit")
    encoding.setdefault("dtype", str if variable.dtype == STRING else variable.dtype)
    return xarray.Variable(variable.dims, data, attributes, encoding)
