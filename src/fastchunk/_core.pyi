from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

_Indices = NDArray[np.int64]
_Extents = NDArray[np.void]
# The calling thread runs this once, while the other threads get on with the call.
_Meanwhile = Callable[[], object] | None

_Version = tuple[int, ...]  # a file's inode, size and times

LARGE_RESULT: int  # From this many bytes on, a new result may reuse the memory of a freed one.
EXTENT: np.dtype[np.void]
ABSENT: int  # as an extent's blob
WHOLE: int  # as an extent's size

class Failure(Exception):
    chunk: int  # its number in the targets
    blob: int  # its number in the table
    job: int  # its number among those that are read together
    position: list[int]  # of the chunk, in a reduction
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
    def shifted(self, axes: list[tuple[int, int, int]], /) -> Selection | None:
        """Each axis has a start, a stop and a shift. Returns None for a list, or out of bounds."""

    def chunks_touched(self, chunk_shape: tuple[int, ...], /) -> int: ...
    def chunks_covered(self, chunk_shape: tuple[int, ...], largest: tuple[int, ...], /) -> int: ...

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
    def wanted_blocks(self, chunk: int, element_size: int, block_size: int, /) -> list[int]: ...

class FileIndex:
    positions: _Indices  # of the stored chunks
    def find(self, targets: Targets, /) -> _Extents: ...

class File:
    """Opens a path. Freeing it never drops the program's file locks."""

    descriptor: int
    may_be_locked_by_program: bool
    def __init__(self, path: bytes, /) -> None: ...

class Folder:
    def __init__(self, prefix: bytes, separator: str, /) -> None: ...

class Cache:
    bytes: int
    fills: int
    budget: int
    is_default: bool
    def __init__(self, budget: int, slot_size: int = 0, is_default: bool = False) -> None: ...
    def clear(self) -> None: ...

class Array:
    """An opened array. Unless it is told where it lies, Python supplies its chunks."""

    index: FileIndex | None  # It is kept only within the one bound on all that is kept.
    def __init__(
        self, encoding: Any, shape: tuple[int, ...], order: str, generation: int | None, /
    ) -> None:
        """`generation` stands for the version of chunks that are not files of a folder.

        With None, a cached chunk is used only if its stored bytes are still the same.
        """

    def lies_in_folder(
        self, folder: Folder, may_be_missing: bool, shard_indexes: Cache | None, /
    ) -> None: ...
    def lies_in_file(self, descriptor_or_path: int | bytes, version: _Version, /) -> None:
        """Reads then fail with ESTALE if the file has another version."""

    def is_current(self) -> bool:
        """False if its file has another version now."""

    def read(
        self,
        query: Selection | Targets,
        out: NDArray[Any] | np.dtype[Any],
        conversion: Conversion | None,
        threads: int | None,
        cache: Cache | None,
        supply: Callable[[Reading], None],
        /,
    ) -> NDArray[Any]:
        """Checks the version, reads ahead, allocates and reads. `supply` gets what it lacks."""

class Reading:
    """One read of an array, which has not been done yet."""

    array: Array
    encoding: Any
    targets: Targets
    out: NDArray[Any]
    threads: int | None
    cache: Cache | None
    is_zeroed: bool  # so that zeros need not be written
    def __init__(
        self,
        array: Array,
        query: Selection | Targets,
        out: NDArray[Any] | np.dtype[Any],
        conversion: Conversion | None,
        threads: int | None,
        cache: Cache | None,
        /,
    ) -> None: ...
    def lacking(self) -> _Extents:
        """Returns the whole blob of each chunk that has not come from the cache."""

    def locate(self, index: FileIndex | None, /) -> bool:
        """True if `run` can read the chunks, by this index or by the array's."""

    def run(self) -> None: ...
    def decode(self, table: Any, meanwhile: _Meanwhile = None) -> list[int]:
        """Decodes supplied chunks, and returns the numbers of the blobs whose file is missing."""

class Reduction:
    """Adds values to the totals of a `Tile`."""

    done: int  # the number of elements so far, which another thread may watch
    def __init__(self, tile: Any, /) -> None: ...
    def add(self, shares: list[Any], threads: int | None, /) -> None:
        """A share is `(Array, index or only chunk, Selection, positions, Conversion)`."""

    def join(self, totals: list[NDArray[Any]], /) -> None:
        """Adds those of another reduction of the same tile."""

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

def rename_atomically(old: bytes, new: bytes, exchanges: bool) -> bool:
    """Swaps the two, or else refuses a name that is taken. Returns False if the system cannot."""

def copy_access_list(old: bytes, new: bytes, /) -> None: ...
def sync_path(path: bytes, /) -> None: ...
def read_together(located: list[Reading], /) -> None: ...
def decode_small(chain: Chain, chunks: Any, out: Any, threads: int | None, /) -> bool:
    """Decodes buffers end to end, or returns False if that takes a job or fails."""

def decode_small_to_bytes(chain: Chain, chunk: Any, /) -> bytes | None: ...
def indices_from_start(indices: _Indices, length: int, threads: int | None, /) -> _Indices | None:
    """Returns a flat copy without negative indices, or None if one is out of range."""

def is_basic_key(key: Any, /) -> bool:
    """True if the key has only integers, slices with positive steps and an ellipsis."""

def version_at(path: bytes, /) -> _Version | None: ...
def version_of(descriptor: int, /) -> _Version | None: ...
def settled_version_at(path: bytes, /) -> _Version | None:
    """Also returns None if the file changed so recently that another change might go unseen."""

def enter_shard(encoding: Encoding, targets: Targets, extents: _Extents, index: Any, /) -> None:
    """Narrows each extent, in place, to its entry in the outermost shard."""

def new_result(shape: tuple[int, ...], dtype: np.dtype[Any], /) -> NDArray[Any]: ...
def blank_bytes(size: int, /) -> tuple[bytes, NDArray[np.uint8]]:
    """A new bytes object, and a writable view through which to fill it before it is shared."""

class Hdf5:
    """Direct calls into HDF5, each on a dataset's ID. The caller must hold h5py's lock."""

    def __init__(self, address_of: Callable[[str], int], /) -> None: ...
    def shape(self, dataset: int, /) -> tuple[int, ...]: ...
    def identity(self, dataset: int, /) -> tuple[int, int]: ...
    def describe(self, dataset: int, /) -> tuple[Any, ...]: ...
    def describe_file(self, dataset: int, usual_driver: int, /) -> tuple[int, int, int, bool]: ...
    def fill_value(self, dataset: int, /) -> bytes: ...
    def index_of_contiguous(self, dataset: int, rank: int, /) -> FileIndex: ...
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
def most_descriptors() -> int: ...
def usable_memory() -> int: ...
def describe() -> dict[str, Any]: ...
def swap_tuning(sizes: Sequence[int], /) -> list[int]: ...
def cgroup_cpus(root: str, /) -> int | None: ...
