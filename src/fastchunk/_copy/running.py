"""Carries out the plan of a copy."""

import math
import os
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec

from fastchunk._copy.chunking import chunking_of
from fastchunk._copy.destinations import ArrayDestination, Destination
from fastchunk._copy.moving import Move, Moved, Report, move_here
from fastchunk._copy.plan import Budget, Chunking, Pass, Plan, plan_copy
from fastchunk._parts.arrays import ArrayPart
from fastchunk._parts.composed import Converted
from fastchunk._parts.part import Part
from fastchunk._plan.boxes import Box, boxes_of
from fastchunk._plan.conversion import Conversion, DType
from fastchunk._plan.encoding import Shape
from fastchunk._plan.queries import Indices
from fastchunk._plan.sizes import in_words
from fastchunk._progress import Progress
from fastchunk._storage.folders import remove_folder
from fastchunk._storage.forks import imported


@dataclass
class Copier:
    """What the copies of one call have in common."""

    budget: Budget
    scratch: str | None  # the folder for temporary storage, if any may be used
    progress: Progress
    mover: Callable[[Move, Iterable[Box], Report], None] = move_here

    def plan(self, source: Part, target: Chunking, *, may_use_scratch: bool = True) -> Plan:
        if not math.prod(source.shape):
            return Plan(())
        chunking, dtype = chunking_of(source), source.dtype
        is_plain = not (dtype.hasobject or dtype.shape)
        if may_use_scratch and self.scratch is not None and is_plain and find_spec("zarr"):
            plan = plan_copy(source.shape, chunking, target, self.budget, may_use_scratch=True)
            if plan.scratch_size < shutil.disk_usage(self.scratch).free:
                return plan
        return plan_copy(source.shape, chunking, target, self.budget, may_use_scratch=False)

    def run(
        self, plan: Plan, source: Part, target: Destination, slabs: list[Box] | None = None
    ) -> list[Indices]:
        """Returns the blobs that the target must now hold. `slabs` are the only ones to move."""
        if isinstance(target, ArrayDestination):
            target.array.omit_empty_chunks()
        if plan.scratch_chunk is None:
            return self._move(plan.passes[0], source, target, 1, slabs) if plan.passes else []
        first, second = plan.passes
        with self.scratch_array(source.shape, source.dtype, plan.scratch_chunk) as (between, held):
            written = self._move(first, source, between, 2)
            between.require_stored(written)
            blobs = self._move(second, held, target, 2)
            between.require_stored(written)
        return blobs

    @contextmanager
    def scratch_array(
        self, shape: Shape, dtype: DType, chunk: Shape
    ) -> Iterator[tuple[ArrayDestination, Part]]:
        """Yields a temporary array, to be written and to be read."""
        # The name is chosen first, so that Ctrl-C cannot leave a folder that nobody knows of.
        folder = os.path.join(self.scratch or "", f"fastchunk-scratch-{uuid.uuid4().hex}")
        try:
            os.mkdir(folder, 0o700)
            layout = {"chunks": chunk, "compressors": None, "zarr_format": 2}
            raw = f"V{dtype.itemsize}"
            array = imported("zarr").create_array(folder, shape=shape, dtype=raw, **layout)
            destination = ArrayDestination(array, is_checked=True)
            yield destination, Converted(ArrayPart(array), Conversion(dtype))
        finally:
            remove_folder(folder)

    def _move(
        self,
        plan: Pass,
        source: Part,
        target: Destination,
        passes: int,
        slabs: list[Box] | None = None,
    ) -> list[Indices]:
        def report(moved: Moved) -> None:
            self.progress.advance(moved.elements * source.dtype.itemsize // (2 * passes))
            if moved.blobs is not None and len(moved.blobs):
                blobs.append(moved.blobs)

        blobs: list[Indices] = []
        move = Move(source, target, plan, self.budget.for_indexes)
        self.mover(move, boxes_of(source.shape, plan.slab) if slabs is None else slabs, report)
        return blobs


def scratch_folder(given: "str | os.PathLike[str] | None", usual: str | None = None) -> str:
    if given is None:
        return usual or tempfile.gettempdir()
    if not os.path.isdir(folder := os.path.abspath(os.path.expanduser(given))):
        raise NotADirectoryError(f"scratch must be a folder that exists, not {given}")
    return folder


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
