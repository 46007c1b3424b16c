"""Reads the metadata of the source files, and their small variables, one file at a time."""

import glob
import os
import posixpath
import re
import time
from collections.abc import Collection, Iterable
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any

import numpy as np
import xarray
import zarr

from fastchunk import _core
from fastchunk._convert import netcdf_notes
from fastchunk._storage.forks import imported

# These options make xarray return the stored numbers without decoding them. It still joins
# characters into strings, because it splits strings again when it writes them.
AS_STORED: dict[str, Any] = {
    "engine": "fastchunk",
    "chunk_cache": 0,
    "cache": False,
    "create_default_indexes": False,
    **dict.fromkeys(("mask_and_scale", "decode_times", "decode_timedelta", "decode_coords"), False),
}
# These attributes name other variables that must be converted along with this one.
_REFERENCES = ("coordinates", "bounds", "grid_mapping", "climatology")
_LARGEST_SMALL = 256 * 1024
# How long to wait for a source that has just been modified. The core does not read such a file for
# 20 ms, because a further change within that time might get the same timestamp.
_SECONDS_TO_SETTLE = 0.025


@dataclass
class File:
    """The metadata and small variables of one source file.

    Groups and variables are named by their paths, which start with a slash.
    """

    location: str
    version: object
    is_zarr: bool = False
    variables: dict[str, Any] = field(default_factory=dict)  # The large ones have no values.
    attributes: dict[str, dict[str, Any]] = field(default_factory=dict)  # of each group
    unlimited: dict[str, set[str]] = field(default_factory=dict)  # in each group

    def require_unchanged(self) -> None:
        if _version_of(self.location) != self.version:
            raise OSError(f"{self.location} has changed while it was being converted")


def is_url(location: str) -> bool:
    return "://" in location


def local_path(location: "str | os.PathLike[str]") -> str:
    """Returns the absolute path of a local file or a `file://` URL. Other URLs stay as they are."""
    text = os.fspath(location).removeprefix("file://")
    return text if is_url(text) else os.path.join(os.getcwd(), os.path.expanduser(text))


def expand(sources: Any) -> list[list[str]]:
    """Returns the locations that each source matches, in the order of their names."""
    given = [sources] if isinstance(sources, str | os.PathLike) else list(sources)
    if wrong := [one for one in given if not isinstance(one, str | os.PathLike)]:
        raise TypeError(f"sources must be paths, URLs or patterns, not {type(wrong[0]).__name__}")
    if not given:
        raise ValueError("there is no source")
    return [_matches(one) for one in given]


def _matches(given: "str | os.PathLike[str]") -> list[str]:
    if is_url(location := local_path(given)):
        if "*" not in location.partition("?")[0]:
            return [location]
        system, pattern = imported("fsspec.core").url_to_fs(location)
        found = [system.unstrip_protocol(path) for path in system.glob(pattern)]
    elif os.path.exists(location):
        return [location]
    else:
        pattern = os.path.expanduser(os.fspath(given).removeprefix("file://"))
        found = [local_path(match) for match in glob.glob(pattern, recursive=True)]
    if not found:
        raise FileNotFoundError(f"no file matches {given}")
    return sorted(found, key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(20), name))


def read_files(
    locations: list[str], wanted: Collection[str] | None, room: int
) -> tuple[list[File], set[str]]:
    """Returns the files, and the paths of the large variables. The small ones take up to `room`."""
    files: list[File] = []
    large: set[str] = set()
    for location in locations:
        with ExitStack() as opened:
            file = _described(location, opened)
            file.variables = _chosen(file, wanted)
            if not files:
                _require_no_lists(file)
                large = _large_among(file.variables, len(locations), room)
            for path, variable in file.variables.items():
                first = files[0].variables.get(path) if files else None
                file.variables[path] = _detached(variable, path in large, first)
        files.append(file)
    local = [os.fsencode(location) for location in locations if os.path.isfile(location)]
    if large and None in list(map(_core.version_at, local)):
        time.sleep(_SECONDS_TO_SETTLE)
    return files, large


def _described(location: str, opened: ExitStack) -> File:
    file = File(location, _version_of(location))
    try:
        groups = xarray.open_groups(location, **AS_STORED)
    except (OSError, ValueError) as error:
        reason = str(error).partition("\n")[0]
        kind = OSError if isinstance(error, OSError) else ValueError
        raise kind(f"{location} cannot be opened as a dataset: {reason}") from error
    file.is_zarr = any(
        "compressors" in variable.encoding
        for dataset in groups.values()
        for variable in dataset.variables.values()
    )
    root = zarr.open_group(location, mode="r") if file.is_zarr else None
    for group, dataset in sorted(groups.items()):
        opened.enter_context(dataset)
        if root is not None:
            netcdf_notes.restore((root if group == "/" else root[group]).attrs, dataset)
        file.attributes[group] = dict(dataset.attrs)
        file.unlimited[group] = set(dataset.encoding.get("unlimited_dims") or ())
        for name, variable in dataset.variables.items():
            file.variables[posixpath.join(group, str(name))] = variable
    _require_whole(file)
    return file


def _require_whole(file: File) -> None:
    """Raises OSError if a local netCDF-3 file is too short to hold its variables.

    netCDF itself reads the missing end of a truncated file as zeros, and reports no error.
    """
    if not os.path.isfile(file.location):
        return
    with open(file.location, "rb") as stream:
        is_netcdf3 = stream.read(3) == b"CDF"
    needed = sum(one.nbytes for one in file.variables.values() if one.dtype.kind in "iufS")
    if is_netcdf3 and (size := os.path.getsize(file.location)) < needed:
        raise OSError(f"{file.location} is cut short: it has {size} bytes, but needs over {needed}")


def _version_of(location: str) -> object:
    if not os.path.isfile(location):
        return None
    status = os.stat(location)
    return status.st_ino, status.st_size, status.st_mtime_ns


def _chosen(file: File, wanted: Collection[str] | None) -> dict[str, Any]:
    """Returns the variables that `wanted` lists by name or path, and those that they refer to.

    A variable refers to its coordinates, and to the variables named in its `_REFERENCES`
    attributes.
    """
    variables = file.variables
    if wanted is None:
        return variables
    waiting = []
    for name in wanted:
        spellings = {path: (path, path[1:], posixpath.basename(path)) for path in variables}
        found = [path for path, own in spellings.items() if name in own] or [
            path for path, own in spellings.items() if name.casefold() in map(str.casefold, own)
        ]
        if not found:
            raise ValueError(
                f"{file.location} has no variable {name!r}; it has "
                + ", ".join(path[1:] for path in variables)
            )
        waiting += found
    kept = set()
    while waiting:
        kept.add(path := waiting.pop())
        words = " ".join(str(variables[path].attrs.get(key, "")) for key in _REFERENCES)
        names = [*variables[path].dims, *words.replace(":", " ").split()]
        waiting += set(_in_scope(names, posixpath.dirname(path), variables)) - kept
    return {path: variable for path, variable in variables.items() if path in kept}


def _in_scope(names: Iterable[str], group: str, paths: Collection[str]) -> Iterable[str]:
    """Yields the path of each name that is found in the group, or else in its nearest ancestor."""
    for name in names:
        for within in PurePosixPath(group), *PurePosixPath(group).parents:
            if (path := posixpath.normpath(within / name)) in paths:
                yield path
                break


def _large_among(variables: dict[str, Any], files: int, room: int) -> set[str]:
    large = set()
    for path, variable in sorted(variables.items(), key=lambda item: item[1].nbytes):
        size = variable.nbytes * files
        # With several files, coordinates are always loaded, because joining compares them and may
        # have to change the units of times.
        is_needed = files > 1 and variable.dims == (posixpath.basename(path),)
        is_small = size <= room and variable.nbytes <= _LARGEST_SMALL
        if variable.dtype.kind in "biufc" and variable.size > 1 and not (is_small or is_needed):
            large.add(path)
        else:
            room -= size
    return large


def _require_no_lists(file: File) -> None:
    """Raises ValueError if a variable holds variable-length lists.

    This reads an empty slice, because until then xarray reports the dtype of the lists' items.
    """
    for path, variable in file.variables.items():
        if variable.ndim and variable.dtype.kind in "iuf" and variable[:0].values.dtype.hasobject:
            raise ValueError(
                f"{path[1:]} in {file.location} holds lists of varying length, which cannot be "
                "converted; choose the others with `variables`"
            )


def _detached(variable: Any, is_large: bool, first: Any) -> Any:
    """Returns a copy of the variable that does not need its file. A large one gets no values.

    If a small one equals `first`, the same variable of the first file, they share one array.
    """
    values = without_values(variable.shape, variable.dtype) if is_large else variable.values
    may_share = first is not None and not is_large and values.dtype == first.dtype
    if may_share and variable.equals(first):
        values = first.values
    return xarray.Variable(variable.dims, values, variable.attrs, variable.encoding)


def without_values(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
    return np.broadcast_to(np.zeros((), dtype), shape)
