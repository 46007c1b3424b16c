"""Puts a finished target in its place. At every moment a whole old or a whole new one exists."""

import os

from fastchunk._convert.publishing.at_url import UrlPublisher
from fastchunk._convert.publishing.local import LocalPublisher
from fastchunk._convert.publishing.publisher import Publisher, canonical_name
from fastchunk._datasets.locations import is_url


def publisher_for(location: str) -> Publisher:
    name = location.partition("::")[0].rstrip("/" + os.sep).lower()
    if not name.endswith((".zarr", ".nc", ".nc4")):
        raise ValueError(f"the target's name must end in .zarr or .nc, unlike {location}")
    is_zarr, real = name.endswith(".zarr"), canonical_name(location)
    return UrlPublisher(location, is_zarr) if is_url(real) else LocalPublisher(real, is_zarr)
