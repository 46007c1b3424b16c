"""The fastest way between chunked files and NumPy: Zarr, HDF5 and netCDF-4, on every core."""

from types import ModuleType

from fastchunk._api.array import Array
from fastchunk._api.array import open as open
from fastchunk._api.decode import decode_into
from fastchunk._api.info import info
from fastchunk._api.read import explain, read
from fastchunk._api.reduce import histogram, reduce
from fastchunk._api.write import write
from fastchunk._convert.convert import convert
from fastchunk._copy.copy import copy
from fastchunk._plan.errors import DecodeError
from fastchunk._storage.forks import imported as _imported

__version__ = "0.3.0"
# `open` is left out so that `from fastchunk import *` does not hide the built-in.
__all__ = [
    "Array",
    "DecodeError",
    "convert",
    "copy",
    "decode_into",
    "explain",
    "histogram",
    "info",
    "read",
    "reduce",
    "write",
]


def __getattr__(name: str) -> ModuleType:
    # These need other libraries, which are optional or slow to import.
    if name in ("zarr", "h5py", "numcodecs", "xarray"):
        return _imported(f"fastchunk.{name}")
    raise AttributeError(f"module 'fastchunk' has no attribute {name!r}")
