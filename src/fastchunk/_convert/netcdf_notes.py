"""JSON has one type of integer and one of float, so a Zarr target notes the types of netCDF's.

The note is an attribute of each group, and covers the group's variables too. xarray hides a group's
attributes whose names start with "_nc".
"""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

_NOTE = "_nc_attribute_types"
_GROUP = "."  # No variable can have this name.


def with_note(attributes: Mapping[str, Any], variables: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the attributes of a group that has these variables."""
    owners = {_GROUP: attributes} | {name: variable.attrs for name, variable in variables.items()}
    note = {name: types for name, own in owners.items() if (types := _types_of(own))}
    return {**attributes, _NOTE: note} if note else dict(attributes)


def restore(stored: Mapping[str, Any], dataset: Any) -> None:
    """Gives the attributes of a dataset the types in the note of its Zarr group, if there is one.

    An attribute that has since been given a value which its old type cannot hold keeps that value.
    """
    owners = {_GROUP: dataset, **dataset.variables}
    for owner, types in stored.get(_NOTE, {}).items():
        for name, dtype in types.items():
            with (
                suppress(KeyError, TypeError, ValueError, OverflowError),
                np.errstate(all="ignore"),
            ):
                attributes = owners[owner].attrs
                typed = np.array(attributes[name], dtype)[()]
                if np.array_equal(typed, attributes[name], equal_nan=True):
                    attributes[name] = typed


def _types_of(attributes: Mapping[str, Any]) -> dict[str, str]:
    return {
        name: value.dtype.str
        for name, value in attributes.items()
        if isinstance(value, np.ndarray | np.generic)
        and value.dtype.kind in "iuf"
        and value.dtype not in ("i8", "f8")
        and name != "_FillValue"  # This has the type of its variable.
    }
