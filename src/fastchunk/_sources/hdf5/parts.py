"""Opens the datasets that a virtual dataset is made of, where HDF5 would look for them."""

import os
from collections.abc import Callable
from typing import Self

import h5py
from h5py import h5f

from fastchunk._plan.errors import NotNative
from fastchunk._sources.source import LibraryArray

# One call keeps at most this many files open, however many the virtual dataset has.
MOST_OPEN_FILES = 16


class OpenParts:
    """The files of one call. They are closed when it ends, or nobody could open them to write."""

    def __init__(
        self, master: h5py.File, path: str, adapt: Callable[[h5py.Dataset], LibraryArray]
    ) -> None:
        self._master, self._adapt = master, adapt
        self._folders = os.path.dirname(path), os.curdir, os.path.dirname(os.path.realpath(path))
        self._files: dict[str, tuple[h5py.File | None, dict[str, LibraryArray]]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        while self._files:
            self._close_oldest()

    def get(self, file_name: str, name: str) -> LibraryArray | None:
        """Returns None if the file is missing, in which case HDF5 gives the fill value."""
        try:
            if file_name not in self._files:
                if len(self._files) == MOST_OPEN_FILES:
                    self._close_oldest()
                self._files[file_name] = self._open(file_name), {}
            file, sources = self._files[file_name]
            if file is not None and name not in sources:
                sources[name] = self._adapt(file[name])
        except (OSError, KeyError) as error:
            message = f"{name} in {file_name}, a part of the virtual dataset, cannot be opened"
            if isinstance(error, OSError) and error.errno:  # HDF5 may give fill values for these.
                raise OSError(error.errno, f"{message}: {error.strerror}") from error
            raise NotNative(f"{message}: {error}") from error
        return sources.get(name)

    def _open(self, name: str) -> h5py.File | None:
        """HDF5 looks in these places, in this order, and uses the master file's settings."""
        if name == ".":
            return self._master
        if "%" in name:
            raise OSError("its name is a pattern")
        short = os.path.basename(name) if os.path.isabs(name) else name
        paths = [name] * os.path.isabs(name) + [os.path.join(at, short) for at in self._folders]
        if (path := next(filter(os.path.exists, paths), None)) is None:
            return None
        flags = h5f.ACC_RDONLY | (self._master.id.get_intent() & h5f.ACC_SWMR_READ)
        return h5py.File(h5f.open(os.fsencode(path), flags, self._master.id.get_access_plist()))

    def _close_oldest(self) -> None:
        file, _ = self._files.pop(next(iter(self._files)))
        if file is not None and file is not self._master:
            file.close()
