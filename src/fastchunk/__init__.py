"""Decode compressed chunks straight into a NumPy array, on every core."""

from importlib import import_module
from types import ModuleType

from fastchunk._decode import decode_into
from fastchunk._errors import DecodeError
from fastchunk._info import info
from fastchunk._read import explain, read

__all__ = ["DecodeError", "decode_into", "explain", "info", "read"]


def __getattr__(name: str) -> ModuleType:
    # zarr is optional, and both are slow to import.
    if name in ("zarr", "numcodecs"):
        return import_module(f"fastchunk.{name}")
    raise AttributeError(f"module 'fastchunk' has no attribute {name!r}")
