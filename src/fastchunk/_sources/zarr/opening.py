"""Opens a Zarr array by its path or URL."""

import json
import os
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import zarr
from zarr.storage import LocalStore, StorePath

from fastchunk._plan.errors import NoArrayError
from fastchunk._storage.file_urls import without_file_scheme
from fastchunk._storage.forks import imported, may_be_forked
from fastchunk._storage.tagged_gets import UrlStore


def open_array(location: str) -> "zarr.Array[Any]":
    location = without_file_scheme(location)
    # Read a local folder's metadata directly, because zarr's round trips through its event loop
    # take longer than reading many chunks.
    for name in ("zarr.json", ".zarray"):
        if os.path.isfile(path := os.path.join(location, name)):
            with open(path, "rb") as file:
                metadata = json.load(file)
            if metadata.get("node_type", "array") == "array":
                store = LocalStore(Path(location).absolute(), read_only=True)
                return zarr.Array.from_dict(StorePath(store), metadata)
    try:
        return zarr.open_array(location, mode="r")
    except (ValueError, FileNotFoundError) as error:
        if advice := _why_no_array(location):
            raise NoArrayError(f"{location} is no Zarr array: {advice}") from error
        raise


def _why_no_array(location: str) -> str | None:
    try:
        names = sorted(zarr.open_group(location, mode="r").array_keys())
    except (ValueError, OSError):
        return advice_for_folder(location) if os.path.isdir(location) else None
    example = f", such as {location.rstrip('/')}/{names[0]}" if names else ""
    return f"it is a group; give one of the arrays in it{example}"


def open_through_obstore(location: str) -> "zarr.Array[Any] | None":
    """Opens an HTTP(S) URL through obstore, or returns None if zarr should open the location.

    obstore fetches large chunks faster than fsspec does, but hangs in a forked child.
    """
    if not location.startswith(("http://", "https://")) or any(c in location for c in "?@#%"):
        return None
    if "::" in location or may_be_forked() or find_spec("obstore") is None:
        return None
    if find_spec("fsspec") and imported("fsspec.config").conf.keys() & {"http", "https"}:
        return None  # Only fsspec would apply those settings, such as headers.
    options = {"allow_http": True, "timeout": "5m"}
    try:
        remote = imported("obstore.store").HTTPStore.from_url(location, client_options=options)
        return zarr.open_array(UrlStore(remote, read_only=True), mode="r")
    except Exception:
        # Fall back to fsspec, which works with more servers and will report any real error.
        return None


def why_no_group(location: str) -> str | None:
    """Says what to do with a local folder that is not a Zarr group."""
    if not os.path.isdir(location):
        return None
    if os.path.isfile(path := os.path.join(location, "zarr.json")):
        is_array = json.loads(Path(path).read_bytes()).get("node_type") == "array"
    elif not (is_array := os.path.isfile(os.path.join(location, ".zarray"))):
        if os.path.isfile(os.path.join(location, ".zgroup")):
            return None
        return advice_for_folder(location) or "it is a folder, but no Zarr store"
    return "it is one Zarr array, not a group; `fastchunk.copy` takes those" if is_array else None


def advice_for_folder(folder: str) -> str | None:
    suffixes = {Path(name).suffix for name in os.listdir(folder)}
    if suffix := next((one for one in (".nc", ".nc4", ".zarr", ".h5") if one in suffixes), None):
        pattern = os.path.join(folder, f"*{suffix}")
        return (
            f"it is a folder of {suffix} files; give one of them, or give the pattern '{pattern}' "
            "to `fastchunk convert` or to xarray.open_dataset with engine='fastchunk'"
        )
    return None
