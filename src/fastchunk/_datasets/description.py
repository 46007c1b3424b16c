"""What a dataset stores, before any decoding: groups, dimensions, types and variables.

Everything is named by its path, which starts with a slash, and is listed in its stored order.
"""

import posixpath
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from fastchunk._parts.part import Part
from fastchunk._plan.conversion import DType
from fastchunk._plan.encoding import Shape

# A value is text, `Strings`, NumPy's numbers, or anything else that JSON can hold. Text that is not
# UTF-8 has its bytes escaped as surrogates. Descriptions share these, so they are never changed.
Attributes = dict[str, Any]

STRING = np.dtype("T")


class Strings(tuple[str, ...]):
    """An attribute of netCDF's string type, which differs from its plain text."""


class Dimension(NamedTuple):
    length: int
    is_unlimited: bool = False


class UserType(NamedTuple):
    kind: Literal["enum", "compound", "vlen"]
    dtype: DType
    labels: dict[str, int] | None = None  # of an enum


@dataclass(frozen=True, slots=True)
class Variable:
    dimensions: tuple[str, ...]
    values: Part  # in the machine's byte order
    attributes: Attributes
    fill: Any = None  # what the chunks that are not stored read as, if that is known
    user_type: str | None = None
    shards: Shape | None = None

    @property
    def dtype(self) -> DType:
        return self.values.dtype

    @property
    def dims(self) -> tuple[str, ...]:
        """The names of its dimensions, without their groups."""
        return tuple(map(name_of, self.dimensions))

    def changed(self, **fields: Any) -> Self:
        return replace(self, **fields)

    def without(self, names: Iterable[str]) -> Attributes:
        left_out = set(names)
        return {name: value for name, value in self.attributes.items() if name not in left_out}

    def fill_value(self) -> Any:
        """Returns `_FillValue` in the variable's dtype, or None if no element can equal it."""
        given: Any = self.attributes.get("_FillValue")
        given = given[0] if isinstance(given, Strings) and given else given
        if self.dtype.kind in "SUT":
            if not isinstance(given, str):
                return None
            return bytes_of(given) if self.dtype.kind == "S" else given
        if np.size(given) != 1 or np.asarray(given).dtype.kind not in "biufc":
            return None
        if self.dtype.kind not in "biufc" or (np.iscomplexobj(given) and self.dtype.kind != "c"):
            return None
        with np.errstate(all="ignore"):
            typed = np.ravel(given).astype(self.dtype)
        return typed[0] if np.array_equal(typed, np.ravel(given), equal_nan=True) else None


@dataclass
class Description:
    location: str
    groups: dict[str, Attributes] = field(default_factory=dict)
    dimensions: dict[str, Dimension] = field(default_factory=dict)
    types: dict[str, UserType] = field(default_factory=dict)
    variables: dict[str, Variable] = field(default_factory=dict)
    # For each variable or group that cannot be described whole, this has the reason.
    obstacles: dict[str, str] = field(default_factory=dict)
    is_classic: bool = False  # True if it keeps to the data model of netCDF-3.

    def changed(self, **fields: Any) -> Self:
        return replace(self, **fields)

    def dims(self) -> list[str]:
        return list(dict.fromkeys(map(name_of, self.dimensions)))

    def coordinates(self) -> dict[str, Variable]:
        """Returns the variables that label a dimension."""
        return {path: one for path, one in self.variables.items() if is_coordinate(path, one)}

    def resolved(self, name: str, group: str) -> str | None:
        """Returns the path of the variable that a name means within a group."""
        paths = (posixpath.normpath(posixpath.join(one, name)) for one in scopes_of(group))
        return next((path for path in paths if path in self.variables), None)


def name_of(path: str) -> str:
    return path.rpartition("/")[2]


def group_of(path: str) -> str:
    return path.rpartition("/")[0] or "/"


def path_in(group: str, name: str) -> str:
    return f"{group.rstrip('/')}/{name}"


def scopes_of(group: str) -> Iterator[str]:
    """Yields the group and its ancestors, the nearest first."""
    yield group
    while group != "/":
        yield (group := group_of(group))


def is_coordinate(path: str, variable: Variable) -> bool:
    return variable.dims == (name_of(path),)


def text_of(stored: bytes) -> str:
    return stored.rstrip(b"\0").decode(errors="surrogateescape")


def bytes_of(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def plain(value: Any) -> Any:
    """Returns an attribute as netCDF4 gives it to xarray."""
    if isinstance(value, Strings):
        return plain(value[0]) if len(value) == 1 else list(map(plain, value))
    if isinstance(value, str):
        return bytes_of(value).decode(errors="replace").replace("\0", "")
    return value


def exact_form(value: Any) -> Any:
    """Returns something hashable that is equal only for attributes of one type and value."""
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.str, value.tobytes()
    return value if isinstance(value, str | Strings) else ("JSON", repr(value))


def are_equal(one: Any, other: Any) -> bool:
    """Compares two attributes, whatever their types. NaN counts as equal to NaN."""
    if one is other or (isinstance(one, str) and isinstance(other, str)):
        return bool(one is other or one == other)
    one, other = np.ravel(np.array(plain(one), object)), np.ravel(np.array(plain(other), object))
    return len(one) == len(other) and all(
        a == b or (a != a and b != b) for a, b in zip(one, other, strict=True)
    )
