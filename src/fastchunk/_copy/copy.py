"""Defines `copy`, which copies an array into another with other chunks, codecs or storage."""

import os
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastchunk._copy.destinations import ArrayDestination, MemoryDestination
from fastchunk._copy.plan import Budget
from fastchunk._copy.running import Copier, scratch_folder
from fastchunk._parts.arrays import part_for
from fastchunk._parts.calculated import Calculated
from fastchunk._parts.composed import joined
from fastchunk._parts.part import Part
from fastchunk._plan.conversion import DType
from fastchunk._progress import progress_bar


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
        source: What `open` takes, or a NumPy array or memory map. A list of those is joined along
            axis 0.
        target: A `zarr.Array`, an `h5py.Dataset`, or a NumPy array or memory map.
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
    budget, folder = Budget.of(memory, threads), scratch_folder(scratch)
    given = list(source) if isinstance(source, list | tuple) else [source]
    if not given:
        raise ValueError("there is no source")
    is_in_memory = isinstance(target, np.ndarray)
    goal = MemoryDestination(target) if is_in_memory else ArrayDestination(target)
    if is_in_memory and any(
        isinstance(one, np.ndarray) and np.may_share_memory(one, target) for one in given
    ):
        raise ValueError("the source and the target share memory")
    parts: list[Part] = list(map(part_for, given))
    if len({part.dtype for part in parts}) > 1:
        convert = partial(_converted, goal.convert, goal.dtype)
        parts = [Calculated(part, goal.dtype, convert) for part in parts]
    if (whole := joined(parts)).shape != goal.shape:
        raise ValueError(f"the source has shape {whole.shape}, and the target {goal.shape}")
    with progress_bar(is_wanted=progress) as bar:
        bar.stage, bar.total = "copying", whole.nbytes
        copier = Copier(budget, folder, bar)
        copier.run(copier.plan(whole, goal.chunking()), whole, goal)


def _converted(
    convert: Callable[[NDArray[Any], NDArray[Any]], None], dtype: DType, values: NDArray[Any]
) -> NDArray[Any]:
    convert(values, out := np.empty(values.shape, dtype))
    return out
