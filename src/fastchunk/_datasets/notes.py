"""Turns attributes into JSON, and notes what Zarr cannot say, so that netCDF can get it back.

The notes are attributes of each group, and cover the group's variables too. xarray hides a group's
attributes whose names start with "_nc". docs/converting.md has the format.
"""

import ast
import base64
import struct
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from fastchunk._datasets.description import (
    Attributes,
    Description,
    Strings,
    UserType,
    Variable,
    bytes_of,
    group_of,
    name_of,
    plain,
    text_of,
)
from fastchunk._plan.conversion import DType

TYPES, ORIGINALS, ENCODINGS = "_nc_attribute_types", "_nc_attributes", "_nc_encodings"
UNLIMITED, STRUCTURE, APPENDING = "_nc_unlimited_dimensions", "_nc_structure", "_nc_appending"
NOTES = TYPES, ORIGINALS, ENCODINGS, UNLIMITED, STRUCTURE, APPENDING
GROUP = "."  # No variable can have this name.

_STRING, _TEXT = "string", "text"
_LEFT_OUT = object()
_WORDS = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}


def group_as_json(
    dataset: Description, group: str, keeps_fill: Callable[[DType], bool]
) -> dict[str, Attributes]:
    """Returns the attributes of a group, with its notes, and those of each of its variables.

    `keeps_fill` says whether xarray can read a `_FillValue` for text of a dtype.
    """

    def within(things: Mapping[str, Any]) -> dict[str, Any]:
        return {name_of(p): one for p, one in things.items() if p != "/" and group_of(p) == group}

    variables, dimensions = within(dataset.variables), within(dataset.dimensions)
    stored, notes = {}, dict[str, Any]((name, {}) for name in (TYPES, ORIGINALS, ENCODINGS))
    for name, owner in [(GROUP, None), *variables.items()]:
        attributes = dataset.groups[group] if owner is None else owner.attributes
        try:
            stored[name], types, originals = _as_json(attributes, owner, keeps_fill)
        except ValueError as error:
            raise ValueError(f"Zarr cannot keep {name}: {error}") from None
        noted = (TYPES, types), (ORIGINALS, originals), (ENCODINGS, _encoding_of(owner, group))
        for key, note in noted:
            notes[key] |= {name: note} if note else {}
    notes[UNLIMITED] = [name for name, one in dimensions.items() if one.is_unlimited]
    notes[STRUCTURE] = {
        "dimensions": [[name, one.length] for name, one in dimensions.items()],
        "types": [[name, *_type_as_json(one)] for name, one in within(dataset.types).items()],
        "variables": list(variables),
        "groups": list(within(dataset.groups)),
        "classic": dataset.is_classic,
    }
    stored[GROUP] |= {name: note for name, note in notes.items() if note}
    return stored


def restored(
    stored: Attributes, notes: Attributes, owner: str, dtype: DType | None = None
) -> Attributes:
    """Returns the attributes as they were before they became JSON. Later edits are kept."""
    types = notes.get(TYPES, {}).get(owner, {})
    attributes = {name: _typed(value, types.get(name)) for name, value in stored.items()}
    if dtype is not None and stored.get("_FillValue") is not None:
        attributes["_FillValue"] = _fill_from_json(stored["_FillValue"], dtype)
    items = list(attributes.items())
    for name, (position, kind, data, *written) in notes.get(ORIGINALS, {}).get(owner, {}).items():
        if written == ([stored[name]] if name in stored else []):
            items = [item for item in items if item[0] != name]
            items.insert(position, (name, _original_from(kind, data)))
    return dict(items)


def type_from_json(kind: Any, layout: str, labels: Any) -> UserType:
    return UserType(kind, np.lib.format.descr_to_dtype(ast.literal_eval(layout)), labels)


def _type_as_json(user_type: UserType) -> tuple[Any, ...]:
    return user_type.kind, repr(np.lib.format.dtype_to_descr(user_type.dtype)), user_type.labels


def _encoding_of(variable: Variable | None, group: str) -> dict[str, Any]:
    if variable is None:
        return {}
    noted: dict[str, Any] = {"type": variable.user_type} if variable.user_type else {}
    if any(group_of(path) != group for path in variable.dimensions):
        noted["dimensions"] = list(variable.dimensions)
    return noted


def _as_json(
    attributes: Attributes, owner: Variable | None, keeps_fill: Callable[[DType], bool]
) -> tuple[Attributes, dict[str, str], dict[str, Any]]:
    """Returns the JSON, the types that it does not show, and the originals that it has changed."""
    stored, types, originals = {}, {}, {}
    for position, (name, value) in enumerate(attributes.items()):
        if owner is not None and name == "_FillValue":
            written = _fill_as_json(owner, keeps_fill)
            back = None if written is _LEFT_OUT else _fill_from_json(written, owner.dtype)
        elif owner is not None and name == "least_significant_digit" and _type_of(value):
            written, back = _LEFT_OUT, None  # xarray hides it in netCDF too.
        else:
            written = value_as_json(value, name if owner else "")
            if kind := _type_of(value):
                types[name] = kind
            back = _typed(written, kind)
        if written is not _LEFT_OUT:
            stored[name] = written
        if (original := _original_as_json(value)) and original != _original_as_json(back):
            originals[name] = [position, *original, *([written] if name in stored else [])]
    return stored, types, originals


def value_as_json(value: Any, name: str = "") -> Any:
    """`name` is given for an attribute of a variable, which xarray may decode by."""
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) else plain(value)
    if name in ("missing_value", "scale_factor", "add_offset") and isinstance(value, float | list):
        # xarray would take the words for text. It masks nothing for a missing value of NaN.
        items = value if isinstance(value, list) else [value]
        odd = [item for item in items if isinstance(item, float) and not np.isfinite(item)]
        if odd and (name != "missing_value" or not np.isnan(odd).all()):
            raise ValueError(f"JSON has no {odd[0]}, and xarray needs this {name}")
        if odd:
            return [item for item in items if item == item] or _LEFT_OUT
    if isinstance(value, list | tuple):
        return list(map(value_as_json, value))
    if isinstance(value, dict):
        return {key: value_as_json(item) for key, item in value.items()}
    return _WORDS.get(repr(value), value) if isinstance(value, float) else value


def _type_of(value: Any) -> str | None:
    if isinstance(value, Strings):
        return _STRING
    return value.dtype.str if isinstance(value, np.ndarray | np.generic) else None


def _typed(value: Any, kind: str | None) -> Any:
    """Gives an attribute its noted type, unless that would change its present value."""
    items = value if isinstance(value, list) else [value]
    if kind == _STRING and all(isinstance(item, str) for item in items):
        return Strings(items)
    if kind is None and all(type(item) is float for item in items) and not np.isfinite(items).all():
        return np.array(value)[()]  # zarr takes NaN for JSON, although it is none.
    if kind in (None, _STRING):
        return value
    with suppress(TypeError, ValueError, OverflowError), np.errstate(all="ignore"):
        typed = np.array(items, kind)
        if value_as_json(typed) == items:
            return typed[0] if len(typed) == 1 else typed
    return value


def _original_as_json(value: Any) -> list[Any] | None:
    if isinstance(value, Strings):
        return [_STRING, [bytes_of(item).hex() for item in value]]
    if isinstance(value, str):
        return [_TEXT, bytes_of(value).hex()]
    is_number = isinstance(value, np.ndarray | np.generic)
    return [value.dtype.str, value.tobytes().hex()] if is_number else None


def _original_from(kind: str, data: Any) -> Any:
    if kind == _STRING:
        return Strings(text_of(bytes.fromhex(item)) for item in data)
    if kind == _TEXT:
        return text_of(bytes.fromhex(data))
    numbers = np.frombuffer(bytes.fromhex(data), kind)
    return numbers[0] if len(numbers) == 1 else numbers


def _fill_as_json(variable: Variable, keeps_fill: Callable[[DType], bool]) -> Any:
    """xarray stores a float as the base64 of its eight bytes."""
    if (fill := variable.fill_value()) is None:
        return _LEFT_OUT
    if (kind := variable.dtype.kind) in "SUT":
        is_plain = kind != "S" or fill.isascii()
        text = fill.decode() if is_plain and kind == "S" else fill
        return text if is_plain and keeps_fill(variable.dtype) else _LEFT_OUT
    if kind not in "fc":
        return fill.item()
    parts = [base64.b64encode(struct.pack("<d", x)).decode() for x in (fill.real, fill.imag)]
    return parts if kind == "c" else parts[0]


def _fill_from_json(stored: Any, dtype: DType) -> Any:
    if dtype.kind in "UT" and isinstance(stored, str):
        return Strings([stored])
    with suppress(TypeError, ValueError, OverflowError, struct.error):
        if dtype.kind == "S":  # xarray writes bytes in base64, but reads them as plain text.
            return stored if len(stored) <= dtype.itemsize else text_of(base64.b64decode(stored))
        parts = [
            struct.unpack("<d", base64.b64decode(x))[0] if _is_base64(x) else x
            for x in (stored if isinstance(stored, list) else [stored])
        ]
        number = complex(*parts) if dtype.kind == "c" else parts[0]
        with np.errstate(all="ignore"):
            typed = dtype.type(number)
        return typed if dtype.kind in "fc" or typed == number else number
    return stored


def _is_base64(value: Any) -> bool:
    return isinstance(value, str) and value not in _WORDS.values()
