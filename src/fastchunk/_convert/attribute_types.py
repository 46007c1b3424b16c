"""JSON has one type of integer and one of float, so a Zarr target notes the types of netCDF's.

The note is the attribute that netCDF's own NCZarr uses for this, and that xarray hides.
"""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

_NOTE = "_nczarr_attr"


def with_note(attributes: Mapping[str, Any]) -> dict[str, Any]:
    types = {
        name: value.dtype.str
        for name, value in attributes.items()
        if isinstance(value, np.ndarray | np.generic)
        and value.dtype.kind in "iuf"
        and value.dtype not in ("i8", "f8")
        and name != "_FillValue"  # This has the type of its variable.
    }
    return {**attributes, _NOTE: {"types": types}} if types else dict(attributes)


def restore(attributes: dict[str, Any], stored: Mapping[str, Any]) -> None:
    """An attribute that has been given a value which its old type cannot hold keeps that value."""
    note = stored.get(_NOTE)
    for name, dtype in (note.get("types", {}) if isinstance(note, dict) else {}).items():
        with suppress(KeyError, TypeError, ValueError, OverflowError), np.errstate(all="ignore"):
            typed = np.array(attributes[name], dtype)[()]
            if np.array_equal(typed, attributes[name], equal_nan=True):
                attributes[name] = typed
