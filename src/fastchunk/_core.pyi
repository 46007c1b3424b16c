from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

_Indices = NDArray[np.int64]
_Extents = NDArray[np.void]
# The calling thread runs this once, while the other threads get on with the call.
_Meanwhile = Callable[[], object] | None

EXTENT: np.dtype[np.void]
ABSENT: int  # as an extent's blob
WHOLE: int  # as an extent's size

class Failure(Exception):
    chunk: int  # its number in the targets
    blob: int  # its number in the table
    job: int  # its number among those that are read together
    unsupported: bool
    errno: int

class SelectionError(IndexError, ValueError): ...

class Chain:
    def __init__(self, steps: tuple[Any, ...], /) -> None: ...

class Conversion:
    def __init__(self, operations: tuple[Any, ...], /) -> None: ...

class Encoding:
    can_encode: bool
    decoding_cost: int  # relative to LZ4
    stored_index_size: int
    def __init__(
        self,
        *,
        chunk_shape: Sequence[int],
        order: Sequence[int],
        element_size: int,
        chain: Chain,
        filters: Conversion,
        fill: bytes,
        shards: tuple[Any, ...],
    ) -> None: ...

class Selection:
    shape: tuple[int, ...]
    items: list[int | range | _Indices]  # for each axis, in the order of the result
    # The selection as a key of integers and slices with positive steps. It is None if the selection
    # is empty, or has a list or a negative step.
    basic_key: tuple[int | slice, ...] | None
    def __init__(self, selection: Any, shape: tuple[int, ...], /) -> None: ...
    def targets(self, encoding: Encoding, /) -> Targets: ...
    def chunks_touched(self, chunk_shape: tuple[int, ...], /) -> int: ...
    def chunks_covered(self, chunk_shape: tuple[int, ...], largest: tuple[int, ...], /) -> int: ...

class Gate:
    def __init__(
        self,
        shape: tuple[int, ...],
        chunk_shape: tuple[int, ...],
        least_elements: int,
        least_chunks: int,
        /,
    ) -> None: ...
    def stops(self, key: Any, /) -> bool:
        """True for a basic key that is invalid, or that selects too little.

        Too little means fewer than `least_elements` elements, in fewer than `least_chunks` chunks.
        """

class Targets:
    chunks: _Indices  # each chunk's position in the chunk grid
    blobs: _Indices  # in C order
    @staticmethod
    def of_boxes(
        encoding: Encoding,
        starts: _Indices,
        shape: Sequence[int],
        lengths: _Indices | None,
        threads: int | None,
        /,
    ) -> Targets: ...
    @staticmethod
    def of_points(
        encoding: Encoding,
        indices: tuple[_Indices, ...],
        count: int,
        positions: _Indices | None,
        threads: int | None,
        /,
    ) -> Targets: ...
    def __len__(self) -> int: ...
    def whole_blobs(self) -> _Extents: ...
    def wanted_blocks(self, chunk: int, element_size: int, block_size: int, /) -> list[int]: ...

class FileIndex:
    def __init__(self, positions: _Indices, extents: _Extents, /) -> None: ...
    def find(self, targets: Targets, /) -> _Extents: ...

class KeptIndex:
    """Keeps an index within the one bound on all that is kept."""

    def __init__(self, index: FileIndex, /) -> None: ...
    def get(self) -> FileIndex | None: ...

class File:
    """Borrows a descriptor, or opens a path. Freeing it never drops the program's file locks."""

    descriptor: int
    may_be_locked_by_program: bool
    def __init__(self, descriptor_or_path: int | bytes, /) -> None: ...

class Folder:
    def __init__(self, prefix: bytes, separator: str, /) -> None: ...

class Cache:
    bytes: int
    fills: int
    budget: int
    is_default: bool
    def __init__(self, budget: int, slot_size: int = 0, is_default: bool = False) -> None: ...
    def is_of_use(self, encoding: Encoding, targets: Targets, /) -> bool: ...
    def plan_read_ahead(
        self,
        encoding: Encoding,
        selection: Selection,
        shape: tuple[int, ...],
        threads: int | None,
        /,
    ) -> Selection | None:
        """Records a read, and returns a selection to prefetch into the cache first, or None."""

    def clear(self) -> None: ...

class Shortcut:
    def __init__(
        self,
        encoding: Encoding,
        shape: tuple[int, ...],
        dtype: np.dtype[Any],
        generation: int,
        descriptor: int,
        index: KeptIndex | None,
        stamp: tuple[int, ...] | None,
        /,
    ) -> None: ...
    def set_part(
        self,
        index: KeptIndex,
        path: bytes,
        version: list[int],
        virtual_shape: tuple[int, ...],
        mapping: list[tuple[int, int, int]],
        /,
    ) -> None: ...
    def read(self, key: Any, cache: Cache | None, threads: int | None, /) -> NDArray[Any] | None:
        """Does a small read in one call, or returns None to leave it to the usual path.

        It returns None unless the key is basic, the result is small and the file is unchanged. It
        also does so if the read fails, or needs more than this shortcut knows.
        """

class Writing:
    needs_old: list[bool]  # for each blob
    def __init__(self, encoding: Encoding, targets: Targets, origin: Any, /) -> None: ...
    def to_files(self, table: Any, /) -> None: ...
    def to_memory(self, olds: list[Any], /) -> list[NDArray[np.uint8] | None]: ...
    def cancel(self) -> None:
        """Makes a call that runs on another thread raise after its current chunk."""

class BlobLock:
    """The lock that `Writing.to_files` takes too. With `is_path`, it excludes other processes."""

    def __init__(self, name: bytes, is_path: bool, /) -> None: ...
    def try_lock(self) -> bool: ...
    def unlock(self) -> None: ...
    def is_unchanged(self) -> bool:
        """False if the file has been changed or replaced since it was locked."""

    def replace_file(self, contents: Any, only_if_unchanged: bool, /) -> bool:
        """Replaces the file safely, or removes it for None. Returns False if it has changed."""

def real_paths(paths: list[bytes], /) -> list[bytes]:
    """Resolves the folders of each path, which need not exist, but not its last component."""

def read(
    encoding: Encoding, targets: Targets, table: Any, destination: Any, meanwhile: _Meanwhile, /
) -> _Indices | None: ...
def read_together(reads: tuple[tuple[Encoding, Targets, Any, Any], ...], /) -> None: ...
def indices_from_start(indices: _Indices, length: int, threads: int | None, /) -> _Indices | None:
    """Returns a flat copy without negative indices, or None if one is out of range."""

def is_basic_key(key: Any, /) -> bool:
    """True if the key has only integers, slices with positive steps and an ellipsis."""

def version_at(path: bytes, /) -> list[int] | None:
    """Returns the file's version, whose first number is the inode.

    Returns None if the file is missing, or was modified so recently that another change might get
    the same timestamp.
    """

def enter_shard(encoding: Encoding, targets: Targets, extents: _Extents, index: Any, /) -> None:
    """Narrows each extent, in place, to its entry in the outermost shard."""

def large_result(
    shape: tuple[int, ...], dtype: np.dtype[Any], order: str, size: int, /
) -> tuple[NDArray[Any], bool]: ...
def blank_bytes(size: int, /) -> tuple[bytes, NDArray[np.uint8]]:
    """A new bytes object, and a writable view through which to fill it before it is shared."""

def stamp_of(descriptor: int, /) -> tuple[int, ...]:
    """Returns the file's inode, size and modification time."""

class Hdf5:
    """Direct calls into HDF5, each on a dataset's ID. The caller must hold h5py's lock."""

    def __init__(self, address_of: Callable[[str], int], /) -> None: ...
    def shape(self, dataset: int, /) -> tuple[int, ...]: ...
    def has_no_index(self, dataset: int, /) -> bool: ...
    def copy_index(self, dataset: int, encoding: Encoding, /) -> FileIndex: ...
    def fetch_chunks(self, dataset: int, corners: _Indices, extents: _Extents, room: Any, /) -> int:
        """Reads as many stored chunks as fit into `room`, and returns how many that is.

        An extent is marked as absent if its chunk was not read. The caller must ask h5py for those.
        """

    def store_chunks(
        self, dataset: int, encoding: Encoding, positions: _Indices, stored: list[Any], /
    ) -> None: ...
    def write(
        self, dataset: int, encoding: Encoding, targets: Targets, origin: Any, batches: list[int], /
    ) -> None:
        """Does a whole write, during which no signal handler runs."""

def format_names() -> list[str]: ...
def usable_memory() -> int: ...
def describe() -> dict[str, Any]: ...
def swap_tuning(sizes: Sequence[int], /) -> list[int]: ...
def cgroup_cpus(root: str, /) -> int | None: ...
