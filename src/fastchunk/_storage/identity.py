"""Keeps state about stored data under the data's identity, so that all handles on it share it."""

import itertools
from collections import deque
from collections.abc import Callable, Hashable
from typing import Generic, Self, TypeVar
from weakref import WeakValueDictionary

Value = TypeVar("Value")

_versions = itertools.count(1)


class ByIdentity(Generic[Value]):
    """Maps each identity to one shared value, which lives as long as anything refers to it.

    The map holds strong references to the `newest` most recent values that were added with
    `linger`, so that they outlive a handle that is made for one call.
    """

    def __init__(self, newest: int = 0) -> None:
        self._values: WeakValueDictionary[Hashable, Value] = WeakValueDictionary()
        self._newest: deque[Value] = deque(maxlen=newest)

    def find(self, identity: Hashable) -> Value | None:
        return self._values.get(identity)

    def get(self, identity: Hashable, make: Callable[[], Value], *, linger: bool = True) -> Value:
        if (value := self._values.get(identity)) is None:
            value = self._values.setdefault(identity, make())
            if linger:
                self._newest.append(value)
        return value

    def put(self, identity: Hashable, value: Value, *, linger: bool = True) -> None:
        self._values[identity] = value
        if linger:
            self._newest.append(value)


class Storage:
    """Holds a version number for one array's stored data.

    The number changes after each write through fastchunk. Other writes do not change it. A reader
    must note the version before it fetches any bytes.
    """

    def __init__(self) -> None:
        self.version = next(_versions)  # No other storage has had this version.

    def changing(self) -> Self:
        """Returns a context manager that gives the data a new version when its block ends."""
        return self

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        self.version = next(_versions)


_storages: ByIdentity[Storage] = ByIdentity()


def storage_of(identity: Hashable) -> Storage:
    return _storages.get(identity, Storage)
