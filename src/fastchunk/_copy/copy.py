"""Defines `copy`, which copies an array into another with other chunks, codecs or storage."""

import math
import os
from typing import Any

from numpy.typing import NDArray

from fastchunk._api.adapt import checked_threads
from fastchunk._copy.moving import move_here
from fastchunk._copy.parts import ArrayPart, Joined, SourcesInUse
from fastchunk._copy.plan import Budget, Chunking
from fastchunk._copy.running import plan_for, progress_bar, run_plan, scratch_folder
from fastchunk._copy.slabs import Box
from fastchunk._core import Selection
from fastchunk._sources.reader import Reader


def copy(
    source: Any,
    target: Any,
    *,
    memory: int | str | None = None,
    threads: int | None = None,
    scratch: "str | os.PathLike[str] | None" = None,
    progress: bool = False,
) -> None:
    """Copies all of an array into another of the same shape, within a budget of memory.

    Each chunk or shard of the target is written once. Values convert as in `write`.

    Args:
        source: What `open` takes, or a list of those, which are joined along axis 0.
        target: A `zarr.Array` or an `h5py.Dataset`.
        memory: The most that the call adds to the process, in bytes or as text such as "2GB". By
            default it is a quarter of what the machine or the cgroup allows.
        threads: The most threads to use, this one included.
        scratch: The folder for a pass through temporary storage, where that is faster than reading
            the source several times. By default it is the system's temporary folder.
        progress: Show a progress bar, if standard error is a terminal.

    Raises:
        TypeError, ValueError: An argument is wrong, or `memory` is too small. Nothing has been
            written.
        DecodeError, OSError: The source is damaged, or storage failed. Some chunks are written.
    """
    if isinstance(target, str | os.PathLike):
        raise TypeError(
            "the target must be a zarr.Array or an h5py.Dataset; `convert` takes a path"
        )
    budget, folder = Budget.of(memory, checked_threads(threads)), scratch_folder(scratch)
    given = list(source) if isinstance(source, list | tuple) else [source]
    if not given:
        raise ValueError("there is no source")
    goal = ArrayPart(target)
    goal.array.require_writable()
    parts = [ArrayPart(one) for one in given]
    is_mixed = len({part.dtype for part in parts}) > 1
    joined = Joined([_Converted(part, goal) for part in parts] if is_mixed else parts)
    if joined.shape != goal.shape:
        raise ValueError(f"the source has shape {joined.shape}, and the target {goal.shape}")
    plan = plan_for(joined, goal.chunking(as_target=True), budget, folder)
    size = math.prod(joined.shape) * joined.dtype.itemsize
    with progress_bar(size, is_wanted=progress) as report:
        run_plan(plan, joined, goal, budget, folder, move_here, report)


class _Converted(ArrayPart):
    """A part that is converted to the target's dtype, by the target's rules, as it is read.

    It is used when the parts of a source differ in dtype.
    """

    def __init__(self, part: ArrayPart, target: ArrayPart) -> None:
        self.array, self.shape, self.dtype = part.array, part.shape, target.dtype
        self._convert = target.array.convert

    def chunking(self, *, as_target: bool = False) -> Chunking:
        chunking = super().chunking()
        size = max(chunking.element_size, self.array.dtype.itemsize)
        return chunking._replace(element_size=size, copies=chunking.copies + 2)

    def read(self, box: Box, out: NDArray[Any], in_use: SourcesInUse) -> None:
        self._convert(Reader(self.array, in_use.threads).read(Selection(box, self.shape)), out)
