"""Opens the datasets that a virtual dataset is made of, where HDF5 would look for them."""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Any, Self

import h5py
from h5py import h5f

from fastchunk import _core
from fastchunk._plan.errors import NotNative
from fastchunk._sources.hdf5.file import files_open_for_writing
from fastchunk._sources.hdf5.known_parts import KnownParts
from fastchunk._sources.source import Source

# One call keeps at most this many files open through h5py, however many the virtual dataset has.
MOST_OPEN_FILES = 16


class OpenParts:
    """The files of one call. They are closed when it ends, or nobody could open them to write."""

    def __init__(
        self,
        master: h5py.Dataset,
        folders: tuple[str, ...],
        adapt: Callable[[h5py.Dataset], Any],
        known: KnownParts | None,
    ) -> None:
        """Without `known`, every part is opened through h5py."""
        self._master, self._folders, self._adapt, self._known = master, folders, adapt, known
        self._files: dict[str, tuple[h5py.File, dict[str, Any]]] = {}
        self._versions: dict[str, list[int] | None] = {}  # as they were before any opening

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        while self._files:
            self._close_oldest()

    def get(self, file_name: str, name: str) -> Source | None:
        """Returns None if the file is missing, in which case HDF5 gives the fill value."""
        if (path := self._locate(file_name)) is None:
            return None
        known = None if file_name == "." else self._known
        if known is not None and path not in self._versions:
            self._versions[path] = _core.version_at(os.fsencode(path))
        if (
            known is None
            or not (version := self._versions[path])
            or self._is_being_written(version[0])
        ):
            return self._opened(path, name)
        if (part := known.find(path, name, version)) is not None:
            return part
        source = self._opened(path, name)
        with suppress(NotNative):
            return known.add(path, name, version, source.structure_at(path))  # type: ignore[attr-defined]
        return source

    @cached_property
    def _is_being_written(self) -> Callable[[int], bool]:
        return files_open_for_writing()

    def _locate(self, name: str) -> str | None:
        """HDF5 looks in these places, in this order."""
        if name == ".":
            return name
        if "%" in name:
            raise NotNative(f"{name}, the name of a part of the virtual dataset, is a pattern")
        short = os.path.basename(name) if os.path.isabs(name) else name
        paths = [name] * os.path.isabs(name) + [os.path.join(at, short) for at in self._folders]
        return next(filter(os.path.exists, paths), None)

    def _opened(self, path: str, name: str) -> Source:
        try:
            if path not in self._files:
                if len(self._files) == MOST_OPEN_FILES:
                    self._close_oldest()
                self._files[path] = self._open(path), {}
            file, sources = self._files[path]
            if name not in sources:
                sources[name] = self._adapt(file[name])
        except (OSError, KeyError) as error:
            message = f"{name} in {path}, a part of the virtual dataset, cannot be opened"
            if isinstance(error, OSError) and error.errno:  # HDF5 may give fill values for these.
                raise OSError(error.errno, f"{message}: {error.strerror}") from error
            raise NotNative(f"{message}: {error}") from error
        return sources[name]  # type: ignore[no-any-return]

    def _open(self, path: str) -> h5py.File:
        """HDF5 opens a part with the master file's settings."""
        master = self._master.file
        if path == ".":
            return master
        flags = h5f.ACC_RDONLY | (master.id.get_intent() & h5f.ACC_SWMR_READ)
        return h5py.File(h5f.open(os.fsencode(path), flags, master.id.get_access_plist()))

    def _close_oldest(self) -> None:
        file, _ = self._files.pop(path := next(iter(self._files)))
        if path != ".":
            file.close()
