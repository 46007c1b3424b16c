"""Turns paths, URLs and patterns into the locations of files."""

import glob
import os
import re
from typing import Any

from fastchunk._storage.file_urls import without_file_scheme
from fastchunk._storage.forks import imported


def is_url(location: str) -> bool:
    return "://" in location


def location_of(given: "str | os.PathLike[str]") -> str:
    """Returns the absolute path of a local file or a `file://` URL. Other URLs stay as they are."""
    text = without_file_scheme(os.fspath(given))
    return text if is_url(text) else os.path.join(os.getcwd(), os.path.expanduser(text))


def file_system_at(url: str, options: dict[str, Any] | None = None) -> tuple[Any, str]:
    """Returns fsspec's file system, and the path within it."""
    found: tuple[Any, str] = imported("fsspec.core").url_to_fs(url, **options or {})
    return found


def is_pattern(given: "str | os.PathLike[str]", options: dict[str, Any] | None = None) -> bool:
    """A name that exists is never a pattern."""
    if not is_url(location := location_of(given)):
        return glob.has_magic(os.fspath(given)) and not os.path.lexists(location)
    first = location.partition("::")[0]
    # In a web address, a question mark starts the query, and brackets may enclose the host.
    if not ("*" in first.partition("?")[0] if first.startswith("http") else glob.has_magic(first)):
        return False
    system, path = file_system_at(location, options)
    return not system.exists(path)


def expand(sources: Any, options: dict[str, Any] | None = None) -> list[list[str]]:
    """Returns the locations that each source matches, in the order of their names."""
    given = [sources] if isinstance(sources, str | os.PathLike) else list(sources)
    if wrong := [one for one in given if not isinstance(one, str | os.PathLike)]:
        raise TypeError(f"sources must be paths, URLs or patterns, not {type(wrong[0]).__name__}")
    if not given:
        raise ValueError("there is no source")
    return [_matches(one, options) for one in given]


def _matches(given: "str | os.PathLike[str]", options: dict[str, Any] | None) -> list[str]:
    location = location_of(given)
    if not is_pattern(given, options):
        found = [location] if is_url(location) or os.path.exists(location) else []
    elif is_url(location):
        system, pattern = file_system_at(location, options)
        outer = "".join(location.partition("::")[1:])  # as in zip://*.zarr::all.zip
        paths = system.glob(pattern.rstrip("/"))
        found = [system.unstrip_protocol(path.rstrip("/")) + outer for path in paths]
    else:
        pattern = os.path.expanduser(without_file_scheme(os.fspath(given)))
        found = [location_of(match) for match in glob.glob(pattern, recursive=True)]
    if not found:
        hint = "; in a pattern, a literal [ is written as [[]" if "[" in os.fspath(given) else ""
        raise FileNotFoundError(f"no file matches {given}{hint}")
    return sorted(found, key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(20), name))
