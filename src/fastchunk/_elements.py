"""What the core needs to know of an array's elements, as plain bytes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


class Zeroed(np.ndarray):
    """A view of a destination that holds only zeros, so that zeros need not be written to it."""


def differ_in_byte_order_at_most(stored: np.dtype[Any], wanted: np.dtype[Any]) -> bool:
    return stored == wanted or (
        not wanted.hasobject and stored.newbyteorder("<") == wanted.newbyteorder("<")
    )


def byte_order(stored: np.dtype[Any], wanted: np.dtype[Any]) -> NDArray[np.int64] | None:
    """For each stored byte of an element, its place in a wanted one; None if nothing moves."""
    if stored == wanted:
        return None
    if not differ_in_byte_order_at_most(stored, wanted):
        raise TypeError(f"stored {stored} and out's {wanted} may differ in byte order only")
    places = np.arange(wanted.itemsize)
    _reverse_foreign_parts(places, stored, wanted)
    return places


def _reverse_foreign_parts(
    places: NDArray[np.int64], stored: np.dtype[Any], wanted: np.dtype[Any]
) -> None:
    """The last axis of `places` runs over the bytes of one value of these types."""
    if stored == wanted:
        return
    if stored.fields is not None:
        for name in stored.names or ():
            field, offset, *_ = stored.fields[name]
            part = places[..., offset : offset + field.itemsize]
            _reverse_foreign_parts(part, field, wanted[name])
    elif stored.subdtype is not None:
        items = places.reshape(*places.shape[:-1], -1, stored.base.itemsize)
        _reverse_foreign_parts(items, stored.base, wanted.base)
    else:
        unit = {"U": 4, "c": stored.itemsize // 2}.get(stored.kind, stored.itemsize)
        units = places.reshape(*places.shape[:-1], -1, unit)
        units[...] = units[..., ::-1]


def fill_bytes(value: Any, dtype: np.dtype[Any]) -> bytes:
    """One element, or no bytes for zeros, which is what None and 0 mean in every dtype."""
    if value is None or (type(value) is int and value == 0):
        return b""
    element = np.zeros((), dtype)
    try:
        element[()] = value
    except OverflowError as error:
        raise ValueError(f"fill_value {value!r} does not fit {dtype}") from error
    return element.tobytes()


def require_destination(out: Any) -> None:
    """What the core cannot check cheaply itself."""
    if not isinstance(out, np.ndarray):
        raise TypeError(f"out must be a NumPy array, not {type(out).__name__}")
    if out.flags.forc:
        return
    # Any two elements that overlap can be shifted until they first differ at index 0 of some axis.
    view = np.asarray(out)
    while view.ndim and view.size:
        if np.shares_memory(view[:1], view[1:]):
            raise ValueError("elements of out overlap each other")
        view = view[0, ...]
