"""Carries out the plan of a copy."""

import math
import os
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

from numpy.typing import NDArray

from fastchunk._copy.moving import Move, Report, unreported
from fastchunk._copy.parts import ArrayPart, Joined, SourcesInUse
from fastchunk._copy.plan import Budget, Chunking, Plan, plan_copy
from fastchunk._copy.slabs import Box
from fastchunk._plan.sizes import in_words
from fastchunk._storage.forks import imported

RunPass = Callable[[Move, Report], None]


def plan_for(source: Joined, target: Chunking, budget: Budget, scratch: str | None) -> Plan:
    """Plans a copy, which may go through the folder `scratch` if that has enough free space."""
    if not math.prod(source.shape):
        return Plan(())
    chunking, dtype = source.chunking(), source.dtype
    if scratch is not None and find_spec("zarr") and not (dtype.hasobject or dtype.shape):
        plan = plan_copy(source.shape, chunking, target, budget, may_use_scratch=True)
        if plan.scratch_size < shutil.disk_usage(scratch).free:
            return plan
    return plan_copy(source.shape, chunking, target, budget, may_use_scratch=False)


def scratch_folder(given: "str | os.PathLike[str] | None", usual: str | None = None) -> str:
    if given is None:
        return usual or tempfile.gettempdir()
    if not os.path.isdir(folder := os.path.abspath(os.path.expanduser(given))):
        raise NotADirectoryError(f"scratch must be a folder that exists, not {given}")
    return folder


def run_plan(
    plan: Plan,
    source: Joined,
    target: ArrayPart,
    budget: Budget,
    scratch: str | None,
    run_pass: RunPass,
    report: Report,
) -> None:
    """Runs each pass of the plan with `run_pass`.

    `report` gets the number of bytes in each finished slab, halved if there are two passes.
    """

    def move(nth: int, origin: Joined, goal: ArrayPart) -> None:
        size = source.dtype.itemsize / len(plan.passes)
        one = Move(origin, goal, plan.passes[nth], budget.for_indexes)
        run_pass(one, lambda elements: report(int(elements * size)))

    target.array.omit_empty_chunks()
    if plan.scratch_chunk is not None:
        # The name is chosen first, so that Ctrl-C cannot leave a folder that nobody knows of.
        folder = f"{scratch}/fastchunk-scratch-{uuid.uuid4().hex}"
        try:
            os.mkdir(folder, 0o700)
            layout = {"chunks": plan.scratch_chunk, "compressors": None, "zarr_format": 2}
            zarr, dtype = imported("zarr"), f"V{source.dtype.itemsize}"
            between = zarr.create_array(folder, shape=source.shape, dtype=dtype, **layout)
            move(0, source, ArrayPart(between))
            move(1, Joined([_Scratch(between)], dtype=source.dtype), target)
        finally:
            remove_folder(folder)
    elif plan.passes:
        move(0, source, target)


def remove_folder(folder: str) -> None:
    """Removes the folder if it exists. After one Ctrl-C it still finishes, and only then raises."""
    try:
        shutil.rmtree(folder, ignore_errors=True)
    except KeyboardInterrupt:
        shutil.rmtree(folder, ignore_errors=True)
        raise


class _Scratch(ArrayPart):
    def __reduce__(self) -> Any:
        return _Scratch, (self.array.recipe(),)

    def read(self, box: Box, out: NDArray[Any], in_use: SourcesInUse) -> None:
        super().read(box, out.view(self.dtype), in_use)


@contextmanager
def progress_bar(total: int, *, is_wanted: bool) -> Iterator[Report]:
    if not is_wanted:
        yield unreported
        return
    # With `disable=None`, tqdm shows nothing unless standard error is a terminal.
    with imported("tqdm").tqdm(total=total, unit="B", unit_scale=True, disable=None) as bar:
        yield bar.update


def describe(plan: Plan) -> str:
    if not plan.passes:
        return "nothing to copy"
    passes = ", then ".join(f"slabs of {one.slab}" for one in plan.passes)
    count = "one pass" if len(plan.passes) == 1 else "two passes"
    times = plan.passes[0].reads
    reads = f", decoding the source {times:.1f} times" if times >= 1.05 else ""
    memory = in_words(max(one.memory for one in plan.passes))
    scratch = f"{in_words(plan.scratch_size)} of" if plan.scratch_size else "no"
    return f"{count} in {passes}{reads}; {memory} of memory; {scratch} scratch space"
