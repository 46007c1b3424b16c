"""Finds the very copy of a C library that another package's extension uses."""

import ctypes
import sys
from collections.abc import Iterator
from typing import TypeVar

Library = TypeVar("Library", bound=ctypes.CDLL)

# These offsets are those of the PE format, in a module that has been loaded.
_START_OF_HEADER, _IMPORTS_IN_HEADER, _SIZE_OF_IMPORT, _NAME_IN_IMPORT = 60, 144, 20, 12


def library_behind(extension: str | None, function: str, kind: type[Library]) -> Library:
    """Returns a library in which `function` is found as the loaded `extension` would find it.

    Other systems look in the extension's dependencies by themselves. On Windows, this does.
    """
    found = {"": kind(extension)}
    waiting = [found[""]]
    for library in waiting:
        if sys.platform != "win32" or hasattr(library, function):
            return library
        for name in _imports_of(library._handle):
            if name not in found and (handle := _loaded(name)):
                waiting.append(found.setdefault(name, kind(name, handle=handle)))
    return found[""]


def _imports_of(module: int) -> Iterator[str]:
    def number_at(offset: int) -> int:
        return ctypes.c_uint32.from_address(module + offset).value

    entry = number_at(number_at(_START_OF_HEADER) + _IMPORTS_IN_HEADER)
    while entry and (name := number_at(entry + _NAME_IN_IMPORT)):
        yield ctypes.string_at(module + name).decode()
        entry += _SIZE_OF_IMPORT


def _loaded(name: str) -> int | None:
    signature = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_wchar_p)
    handle: int | None = signature(("GetModuleHandleW", ctypes.CDLL("kernel32")))(name)
    return handle
