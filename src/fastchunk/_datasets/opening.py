"""Finds out what lies at a location, and describes it."""

import os
import zipfile
from collections.abc import Callable
from typing import Any, NamedTuple

from fastchunk._datasets import netcdf3
from fastchunk._datasets.description import Description
from fastchunk._datasets.files import File, LocalFile, UrlFile
from fastchunk._datasets.from_hdf5 import describe_hdf5
from fastchunk._datasets.from_netcdf import describe_if_plain, describe_netcdf
from fastchunk._datasets.from_zarr import describe_zarr, nodes_at
from fastchunk._datasets.hdf5_survey import is_hdf5, surveyed
from fastchunk._datasets.keeper import Keeper
from fastchunk._datasets.locations import is_url
from fastchunk._datasets.netcdfs_hdf5 import is_open_in_netcdf
from fastchunk._datasets.xarray_internals import NETCDF_LOCK
from fastchunk._sources.zarr.opening import why_no_group

_USUAL_HEADER = 2**15


class Opened(NamedTuple):
    description: Description
    file: File | None  # None for Zarr


def open_source(location: str, keeper: Keeper, options: dict[str, Any] | None = None) -> Opened:
    """Nothing stays open. `options` are fsspec's."""
    try:
        if is_url(location):
            return _open_url(location, keeper, options)
        if os.path.isdir(location) or (
            location.lower().endswith(".zip") and zipfile.is_zipfile(location)
        ):
            return _open_zarr(location, keeper, None)
        return _open_file(LocalFile(location), keeper)
    except (OSError, ValueError, RuntimeError, KeyError) as error:
        reason = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        kinds = (FileNotFoundError, PermissionError, OSError, ValueError)
        kind = next((kind for kind in kinds if isinstance(error, kind)), OSError)
        raise kind(f"{location} cannot be opened as a dataset: {reason or type(error)}") from error


def _open_zarr(location: str, keeper: Keeper, options: dict[str, Any] | None) -> Opened:
    if reason := why_no_group(location):
        raise ValueError(reason)
    return Opened(describe_zarr(location, nodes_at(location, options), keeper), None)


def _open_url(url: str, keeper: Keeper, options: dict[str, Any] | None) -> Opened:
    """Only a request can show what a URL holds, so each kind is tried in turn."""
    ways: list[Callable[[], Opened]] = [
        lambda: _open_file(UrlFile(url, options), keeper),
        lambda: _open_zarr(url, keeper, options),
    ]
    if url.partition("::")[0].rstrip("/").lower().endswith(".zarr"):
        del ways[0]
    if url.startswith("http"):  # netCDF can speak to an OPeNDAP server.
        ways.append(lambda: Opened(describe_netcdf(File(url), keeper), File(url)))
    first: Exception | None = None
    for way in ways[-1:] if "#mode=" in url else ways:
        try:
            return way()
        except Exception as error:  # Each library has its own errors for a server's refusal.
            first = error if first is None or isinstance(first, IsADirectoryError) else first
            if isinstance(error, _Damaged | ConnectionError | TimeoutError):
                break
    assert first is not None
    raise first


class _Damaged(OSError):
    """The file is netCDF or HDF5, so no other way to open it is of use."""


def _open_file(file: File, keeper: Keeper) -> Opened:
    with file.stream() as stream:
        is_netcdf3 = stream.read(3) == b"CDF"
        if not (is_netcdf3 or is_hdf5(stream)):
            raise ValueError("it is not netCDF, HDF5 or Zarr")
        try:
            if is_netcdf3:
                netcdf3.require_whole(stream)
                description = describe_netcdf(file, keeper)
            else:
                description = _describe_netcdf4(file, stream, keeper)
        except OSError as error:
            raise _Damaged(*error.args) from error
    file.require_unchanged()
    return Opened(description, file)


def _describe_netcdf4(file: File, stream: Any, keeper: Keeper) -> Description:
    if isinstance(file, LocalFile):
        stream.seek(0)
        is_by_netcdf = b"_NCProperties" in stream.read(_USUAL_HEADER)
        with NETCDF_LOCK:
            is_shared = is_open_in_netcdf(file.location)
        if is_by_netcdf and not is_shared and (found := describe_if_plain(file, keeper)):
            return found
        with surveyed(stream) as survey:
            # netCDF may crash if it opens a file with strings that it has open already.
            if not (survey.has_odd_types or (is_shared and survey.has_strings)):
                return describe_netcdf(file, keeper, survey)
    return describe_hdf5(file, stream, keeper)
