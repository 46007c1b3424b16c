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

def decode(
    chunks: list[Any],
    out: NDArray[Any],
    codecs: Codecs,
    chunk_shape: Sequence[int] | None,
    end_to_end: bool,
    threads: int | None,
    fill: bytes,
    picks: Sequence[tuple[range | NDArray[np.int64], range | NDArray[np.int64]]] | None,
    byte_order: NDArray[np.int64] | None,
    extents: NDArray[np.int64] | None,
    missing: NDArray[np.uint8] | None,
    /,
) -> None: ...
def apply_shard_index(entries: NDArray[np.int64], extents: NDArray[np.int64], /) -> None: ...
def format_names() -> list[str]: ...
def describe() -> dict[str, Any]: ...
def swap_tuning(sizes: Sequence[int], /) -> list[int]: ...
def cgroup_cpus(root: str, /) -> int | None: ...
