from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

class Failure(Exception):
    """args: the chunk's row, a message, whether the format is unsupported, and errno or 0."""

class Codecs:
    def __init__(self, steps: Sequence[tuple[str, int, int, bool]], /) -> None: ...

class Descriptor:
    def __init__(self, number: int, /) -> None: ...

_Integers = range | NDArray[np.int64]
_Plan = tuple[
    Sequence[tuple[_Integers, _Integers]],  # indices and positions, for each axis
    bool,  # whether the chunks lie end to end
    bytes,  # the fill value
    NDArray[np.int64] | None,  # byte order
    NDArray[np.int64] | None,  # extents
    NDArray[np.uint8] | None,  # missing files
    bool,  # whether `out` holds only zeros
]

def decode(
    chunks: list[Any],
    out: NDArray[Any],
    codecs: Codecs,
    chunk_shape: tuple[int, ...] | None,
    threads: int | None,
    plan: _Plan | None,
    /,
) -> None:
    """Without a plan, all of `out` is selected, and without `chunk_shape` chunks lie end to end."""

def apply_shard_index(entries: NDArray[np.int64], extents: NDArray[np.int64], /) -> None: ...
def blank_bytes(size: int, /) -> tuple[bytes, NDArray[np.uint8]]:
    """A new bytes object, and a writable view through which to fill it before it is shared."""

def format_names() -> list[str]: ...
def describe() -> dict[str, Any]: ...
def swap_tuning(sizes: Sequence[int], /) -> list[int]: ...
def cgroup_cpus(root: str, /) -> int | None: ...
