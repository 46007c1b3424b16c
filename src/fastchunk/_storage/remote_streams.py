"""File objects over a remote file, which HDF5 can read safely while h5py's lock is held."""

import io
import weakref
from typing import Any

from fastchunk._storage.remote_files import RemoteFile, is_remote
from fastchunk._storage.replies import Bytes

# xarray's own engine keeps as much of a remote file.
_BLOCK, _ROOM = 4 * 2**20, 128 * 2**20

_by_file: dict[int, RemoteFile] = {}


class Stream(io.RawIOBase):
    def __init__(self, size: int) -> None:
        self._size, self._position = size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        room = memoryview(buffer).cast("B")
        if (stop := min(self._position + len(room), self._size)) <= self._position:
            return 0
        data = self.bytes_at(self._position, stop)
        room[: len(data)] = data.data
        self._position = stop
        return len(data)

    def bytes_at(self, start: int, stop: int) -> Bytes:
        raise NotImplementedError


class RemoteStream(Stream):
    """Reads one version of an fsspec file, also after it has been pickled or the process forked."""

    def __init__(self, file: Any, mark: str | None = None, room: int = _ROOM) -> None:
        super().__init__(file.size)
        self._file, self.remote = file, RemoteFile(file, room)
        self.remote.mark = mark or self.remote.mark

    def __repr__(self) -> str:
        return repr(self._file)  # h5py takes this for the file's name.

    def __reduce__(self) -> Any:
        file = self._file
        return _reopened, (file.fs, file.path, self._size, file.kwargs, self.remote.mark)

    def bytes_at(self, start: int, stop: int) -> Bytes:
        if (data := self.remote.find(start, stop)) is not None:
            return data
        with self.remote.requests(holds_lock=True) as requests:
            return requests.read(start, stop, self.remote.block_size)


def open_uncached(fs: Any, path: str, **options: Any) -> Any:
    return fs.open(path, "rb", **{"block_size": _BLOCK} | options | {"cache_type": "none"})


def _reopened(fs: Any, path: str, size: int, options: Any, mark: str | None) -> RemoteStream:
    stream = RemoteStream(open_uncached(fs, path, **options), mark)
    if stream.remote.size != size:
        raise stream.remote.replaced()
    return stream


def remote_behind(file: Any) -> RemoteFile | None:
    """Returns the RemoteFile that all users of a file object share, or None if it is not remote."""
    if isinstance(file, RemoteStream):
        return file.remote
    if id(file) not in _by_file and is_remote(file):
        _by_file[id(file)] = RemoteFile(file)
        weakref.finalize(file, _by_file.pop, id(file), None).atexit = False
    return _by_file.get(id(file))
