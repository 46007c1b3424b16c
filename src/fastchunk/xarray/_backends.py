"""Chooses which of xarray's own engines reads the metadata."""

import inspect
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from typing import Any

from xarray import backends

from fastchunk._storage.forks import imported
from fastchunk._storage.remote_files import is_remote
from fastchunk._storage.remote_streams import RemoteStream, open_uncached

_NETCDF_SUFFIXES = (".nc", ".nc4", ".cdf", ".h5", ".hdf", ".hdf5", ".he5")
_URL = re.compile(r"[a-zA-Z][a-zA-Z0-9]*://")
_LIBRARIES = {"netcdf4": "netCDF4", "h5netcdf": "h5netcdf", "zarr": "zarr", "scipy": "scipy"}


def open_with_backend(method: str, source: Any, options: dict[str, Any]) -> Any:
    path = os.path.expanduser(os.fspath(source)) if isinstance(source, str | os.PathLike) else ""
    if (name := options.pop("backend", None)) is not None:
        return _open(name, method, source, options)
    if "://" in path or ("::" in path and not os.path.exists(path)):
        return _open_url(method, path, options)
    if path and not os.path.isdir(path) and not path.lower().endswith(".zip"):
        options.pop("storage_options", None)  # They mean nothing for a local file.
    if os.path.isdir(path) and (reason := _why_no_group(path)):
        raise ValueError(f"{path} cannot be opened as a dataset: {reason}")
    if os.path.isfile(path) and _is_beyond_netcdf(path):
        return _open("h5netcdf", method, source, {"phony_dims": "sort"} | options)
    fitting = (name for name in _guesses(source, path) if _takes(name, options))
    return _open(next(fitting, None) or next(_guesses(source, path)), method, source, options)


def _why_no_group(folder: str) -> str | None:
    if not {"zarr.json", ".zgroup", ".zarray", ".zmetadata"}.isdisjoint(os.listdir(folder)):
        return None
    advice: str | None = imported("fastchunk._sources.zarr.opening", "xarray").advice_for_folder(
        folder
    )
    return advice


def _is_beyond_netcdf(path: str) -> bool:
    if find_spec("h5py") is None:
        return False
    if os.name == "nt" and not os.path.abspath(path).isascii():  # netcdf4 would not find it.
        return bool(imported("h5py").is_hdf5(path))
    return bool(imported("fastchunk._datasets.hdf5_survey").has_odd_floats(path))


def _guesses(source: Any, path: str) -> Iterator[str]:
    """Yields the engines that may be able to open the source, the likeliest first.

    A folder gives zarr first. Then come xarray's own guesses, and last a default, because xarray
    has no guess for a store object or for a folder without a suffix.
    """
    if os.path.isdir(path):
        yield "zarr"
    is_file = os.path.isfile(path) and not path.lower().endswith(".zip")
    for name, engine in backends.list_engines().items():
        if name in _LIBRARIES or (is_file and not _is_named_as_netcdf(path)):
            with suppress(Exception):  # xarray also passes over an engine that fails to guess.
                if engine.guess_can_open(source):
                    yield name
    if is_file or _is_named_as_netcdf(path) or isinstance(source, bytes | memoryview):
        yield "netcdf4"
    else:
        yield "h5netcdf" if hasattr(source, "seek") else "zarr"


def _open_url(method: str, url: str, options: dict[str, Any]) -> Any:
    """Opens a URL by trying engines in turn, because only a request can show what it holds."""
    names = ["h5netcdf", "netcdf4"] if _is_named_as_netcdf(url) else ["zarr", "h5netcdf", "netcdf4"]
    if "#mode=" in url:  # This is netCDF's own way to say how a URL is to be read.
        names = ["netcdf4"]
    first: Exception | None = None
    for name in [n for n in names if _takes(n, options)] or names[:1]:
        if first is not None and name == "netcdf4" and not url.lower().startswith("http"):
            break
        try:
            return _open(name, method, url, options)
        except Exception as error:  # Each library has its own errors for a server's refusal.
            if first is not None:
                first.add_note(f"backend={name!r} failed too: {error}")
            first = first or error
            # A server may forbid a missing key of zarr's, and yet serve the file at that URL.
            is_forbidden = isinstance(error, PermissionError) and name != "zarr"
            if is_forbidden or isinstance(error, ConnectionError | TimeoutError):
                break
    assert first is not None
    raise first


def _open(name: str, method: str, source: Any, options: dict[str, Any]) -> Any:
    if name in _LIBRARIES:
        imported(_LIBRARIES[name], "xarray")
    engines = backends.list_engines()
    if name == "fastchunk" or name not in engines:
        raise ValueError(
            f"backend must be one of {sorted(engines.keys() - {'fastchunk'})}, not {name!r}"
        )
    if name == "h5netcdf" and options.get("driver") is None:
        source = _safe_for_h5py(source, options)
    return getattr(engines[name], method)(source, **options)


def _safe_for_h5py(source: Any, options: dict[str, Any]) -> Any:
    """Returns our own stream for a remote file, whose methods could deadlock under h5py."""
    file = source
    if isinstance(source, str) and _URL.match(source):
        settings = {"storage_options": options.get("storage_options")}
        fs, _, paths = imported("fsspec", "xarray").get_fs_token_paths(source, **settings)
        if fs.async_impl:
            file = open_uncached(fs, paths[0], **options.get("open_kwargs") or {})
    return RemoteStream(file) if is_remote(file) else source


def _is_named_as_netcdf(path: str) -> bool:
    return path.partition("?")[0].lower().endswith(_NETCDF_SUFFIXES)


def _takes(name: str, options: dict[str, Any]) -> bool:
    """True if the engine accepts all the keywords.

    It is also true if the engine is not installed, so that opening with it reports that error.
    """
    engine: Any = backends.list_engines().get(name)
    return (
        engine is None
        or (known := _keywords_of(engine.__class__)) is None
        or options.keys() <= known
    )


@cache
def _keywords_of(engine: Any) -> set[str] | None:
    """Returns None if the engine takes any keyword."""
    parameters = inspect.signature(engine.open_dataset).parameters
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    return None if takes_any else set(parameters)
