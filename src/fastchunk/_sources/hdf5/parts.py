"""Opens the datasets that a virtual dataset is made of, where HDF5 would look for them."""

import errno
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from functools import cached_property
from typing import Any, Self

import h5py
from h5py import h5f

from fastchunk import _core
from fastchunk._plan.errors import NotNative
from fastchunk._sources.hdf5 import h5py_internals as internals
from fastchunk._sources.hdf5.copied import CopiedParts, Version
from fastchunk._sources.hdf5.file import files_open_for_writing
from fastchunk._sources.source import Source

# One call keeps at most this many files open through h5py, however many the virtual dataset has.
MOST_OPEN_FILES = 16


class Locator:
    """Finds the files of one open virtual dataset, and remembers where they were."""

    def __init__(self, master: str) -> None:
        self._folders = os.path.dirname(master), None, os.path.dirname(os.path.realpath(master))
        self._found: dict[str, str] = {".": "."}

    def path_of(self, name: str) -> str | None:
        """Returns the path of the file that a mapping names, or None if it has never been found.

        Raises FileNotFoundError if the file was found earlier but has since gone.
        """
        if (known := self._found.get(name)) is not None and os.path.exists(known):
            return known
        if (path := next(filter(os.path.exists, self._places_for(name)), None)) is not None:
            self._found[name] = path
        elif known is not None:
            # Returning None would give the fill value, which would be wrong: HDF5 would still have
            # the file open, and would return its values.
            raise FileNotFoundError(errno.ENOENT, "a part of the virtual dataset has gone", known)
        return path

    def inode_of(self, name: str) -> int | None:
        return None if name == "." or not (path := self.path_of(name)) else os.stat(path).st_ino

    def _places_for(self, name: str) -> Iterator[str]:
        """Yields the paths at which HDF5 looks for the file, in HDF5's order.

        In `_folders`, None stands for the working directory.
        """
        if os.path.isabs(name):
            yield name
            name = os.path.basename(name)
        for folder in self._folders:
            with suppress(FileNotFoundError):  # The working directory may have been removed.
                yield os.path.join(folder or os.getcwd(), name)


class OpenParts:
    """Opens the parts' files for one call, and closes them when the call ends.

    If they stayed open, nobody could open them for writing.
    """

    def __init__(
        self,
        master: h5py.Dataset,
        names: list[tuple[str, str]],
        locator: Locator,
        adapt: Callable[[h5py.Dataset], Any],
        known: CopiedParts | None,
    ) -> None:
        """Without `known`, every part is opened through h5py."""
        self._master, self._locator, self._adapt, self._known = master, locator, adapt, known
        self._names = names
        self._files: dict[str, tuple[h5py.File, dict[str, Any]]] = {}
        self._versions: dict[str, Version | None] = {}  # taken before each file is opened
        self._locks = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._locks:
            while self._files:
                self._close_oldest()

    def get(self, tile: int) -> Source | None:
        """Returns the part, or None if its file is missing. HDF5 then gives the fill value."""
        file_name, name = self._names[tile]
        if (path := self._locator.path_of(file_name)) is None:
            return None
        known = None if file_name == "." else self._known
        if known is not None and path not in self._versions:
            self._versions[path] = _core.settled_version_at(os.fsencode(path))
        if (
            known is None
            or not (version := self._versions[path])
            or self._is_being_written(version[0])
        ):
            return self._opened(path, name)
        if (part := known.get((path, name))) and part.version == version and part.open().index:
            return part
        source: Any = self._opened(path, name)
        with suppress(NotNative):
            source = known[path, name] = source.copied(path, name, version)
        return source  # type: ignore[no-any-return]

    @cached_property
    def _is_being_written(self) -> Callable[[int], bool]:
        return files_open_for_writing()

    def _opened(self, path: str, name: str) -> Source:
        try:
            if path not in self._files:
                if len(self._files) == MOST_OPEN_FILES:
                    self._close_oldest()
                self._files[path] = self._open(path), {}
            file, sources = self._files[path]
            if name not in sources:
                if file.mode != "r":  # No other thread may write to it until the call ends.
                    self._locks.enter_context(internals.lock)
                sources[name] = self._adapt(file[name])
        except (OSError, KeyError) as error:
            message = f"{name} in {path}, a part of the virtual dataset, cannot be opened"
            # Raise a system error rather than fall back, because HDF5 might hide it by returning
            # fill values.
            if isinstance(error, OSError) and error.errno:
                raise OSError(error.errno, f"{message}: {error.strerror}") from error
            raise NotNative(f"{message}: {error}") from error
        return sources[name]  # type: ignore[no-any-return]

    def _open(self, path: str) -> h5py.File:
        """Opens a part's file with the master file's access settings, as HDF5 does."""
        master = self._master.file
        if path == ".":
            return master
        if _core.File(os.fsencode(path)).may_be_locked_by_program:
            raise NotNative(f"closing {path} would drop a lock on it, whereas HDF5 keeps it open")
        flags = h5f.ACC_RDONLY | (master.id.get_intent() & h5f.ACC_SWMR_READ)
        return h5py.File(h5f.open(os.fsencode(path), flags, master.id.get_access_plist()))

    def _close_oldest(self) -> None:
        file, _ = self._files.pop(path := next(iter(self._files)))
        if path != ".":
            file.close()
