"""The one table of what is known about stored data, so that all handles on the data share it.

A value lives as long as anything refers to it. The newest few also linger, so that they outlive a
handle that is made for one call. The core bounds the bytes of the caches and indexes in them.
"""

from collections import deque
from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import Any, TypeVar
from weakref import WeakValueDictionary

Value = TypeVar("Value")

_values: WeakValueDictionary[tuple[type, Hashable], Any] = WeakValueDictionary()
_lingering: deque[Any] = deque(maxlen=16)


def find(kind: type[Value], identity: Hashable) -> Value | None:
    return _values.get((kind, identity))


def put(identity: Hashable, value: Value, *, linger: bool = False) -> Value:
    _values[type(value), identity] = value
    if linger:
        _lingering.append(value)
    return value


def get(
    kind: type[Value], identity: Hashable, make: Callable[[], Value], *, linger: bool = False
) -> Value:
    if (value := find(kind, identity)) is None:
        value = _values.setdefault((kind, identity), make())
        if linger:
            _lingering.append(value)
    return value


def stop_lingering(is_useless: Callable[[Any], bool]) -> None:
    for value in filter(is_useless, _lingering.copy()):
        with suppress(ValueError, IndexError, RuntimeError):  # Another thread is changing the list.
            _lingering.remove(value)
