"""Notices if a Zarr source changes or goes while it is read. Its chunks would just seem absent."""

import hashlib
import os

from fastchunk import _core
from fastchunk._convert.publishing.publisher import ROOTS
from fastchunk._datasets.from_zarr import nodes_at
from fastchunk._datasets.locations import is_url


def state_of(location: str) -> object:
    """Moving a folder, or adding or removing a file in it, changes the folder's version."""
    if is_url(location):
        return {path: getattr(node, "shape", None) for path, node in nodes_at(location).items()}
    digest = hashlib.sha256(repr(_core.version_at(os.fsencode(location))).encode())
    for folder, _, names in os.walk(location, followlinks=True):
        for path in folder, *(os.path.join(folder, name) for name in ROOTS if name in names):
            digest.update(repr(_core.version_at(os.fsencode(path))).encode())
    return digest.digest()


def require_state(location: str, state: object) -> None:
    message = f"{location} has been changed, replaced or moved since it was opened"
    try:
        is_same = state_of(location) == state
    except (OSError, ValueError) as error:
        raise OSError(message) from error
    if not is_same:
        raise OSError(message)
