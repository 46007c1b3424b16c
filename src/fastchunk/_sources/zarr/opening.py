"""Opens a Zarr array by its path or URL."""

import json
import os
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import zarr
from zarr.storage import LocalStore, StorePath

from fastchunk._storage.forks import imported, may_be_forked
from fastchunk._storage.tagged_gets import UrlStore


def open_array(location: str) -> "zarr.Array[Any]":
    # Read a local folder's metadata directly, because zarr's round trips through its event loop
    # take longer than reading many chunks.
    for name in ("zarr.json", ".zarray"):
        if os.path.isfile(path := os.path.join(location, name)):
            with open(path, "rb") as file:
                metadata = json.load(file)
            if metadata.get("node_type", "array") == "array":
                store = LocalStore(Path(location).absolute(), read_only=True)
                return zarr.Array.from_dict(StorePath(store), metadata)
    return zarr.open_array(location, mode="r")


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
