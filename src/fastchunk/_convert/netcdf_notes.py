"""Records netCDF-only metadata in a Zarr target, so that converting back can restore it.

These notes are attributes of each group, and cover the group's variables too. xarray hides a
group's attributes whose names start with "_nc".
"""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

# The dtypes of attributes are noted, because JSON has only one integer type and one float type.
_TYPES = "_nc_attribute_types"
_ENCODINGS, _UNLIMITED = "_nc_encodings", "_nc_unlimited_dimensions"
_GROUP = "."  # No variable can have this name.
_NOTED_ENCODINGS = ("char_dim_name", "least_significant_digit")


def with_notes(
    attributes: Mapping[str, Any], variables: Mapping[str, Any], unlimited: set[str]
) -> dict[str, Any]:
    """Returns a group's attributes, plus notes on them, its variables and unlimited dimensions."""
    owners = {_GROUP: attributes} | {name: variable.attrs for name, variable in variables.items()}
    notes = {
        _TYPES: {name: types for name, own in owners.items() if (types := _types_of(own))},
        _ENCODINGS: {name: noted for name, v in variables.items() if (noted := _encoding_of(v))},
        _UNLIMITED: sorted(unlimited),
    }
    return {**attributes, **{name: note for name, note in notes.items() if note}}


def restore(stored: Mapping[str, Any], dataset: Any) -> None:
    """Applies the notes among a Zarr group's attributes to its dataset."""
    dataset.encoding["unlimited_dims"] = set(stored.get(_UNLIMITED, ()))
    owners = {_GROUP: dataset, **dataset.variables}
    for name, types in stored.get(_TYPES, {}).items():
        if name in owners:
            _restore_types(owners[name].attrs, types)
    for name, noted in stored.get(_ENCODINGS, {}).items():
        if name in owners:
            encoding = owners[name].encoding
            encoding.update({key: noted[key] for key in _NOTED_ENCODINGS if key in noted})
            if "enum" in noted:
                labels = {key: noted[key] for key in ("enum", "enum_name")}
                encoding["dtype"] = np.dtype(owners[name].dtype, metadata=labels)


def _restore_types(attributes: dict[str, Any], types: Mapping[str, str]) -> None:
    """Casts each attribute back to its noted dtype, unless that would change its present value."""
    for name, dtype in types.items():
        with suppress(KeyError, TypeError, ValueError, OverflowError), np.errstate(all="ignore"):
            typed = np.array(attributes[name], dtype)[()]
            if np.array_equal(typed, attributes[name], equal_nan=True):
                attributes[name] = typed


def _encoding_of(variable: Any) -> dict[str, Any]:
    encoding = variable.encoding
    noted = {key: np.asarray(encoding[key]).tolist() for key in _NOTED_ENCODINGS if key in encoding}
    labels = getattr(encoding.get("dtype"), "metadata", None) or {}
    if "enum_name" in labels:
        noted["enum"] = {label: int(value) for label, value in labels["enum"].items()}
        noted["enum_name"] = labels["enum_name"]
    return noted


def _types_of(attributes: Mapping[str, Any]) -> dict[str, str]:
    return {
        name: value.dtype.str
        for name, value in attributes.items()
        if isinstance(value, np.ndarray | np.generic)
        and value.dtype.kind in "iuf"
        and value.dtype not in ("i8", "f8")
        and name != "_FillValue"  # This has the type of its variable.
    }
